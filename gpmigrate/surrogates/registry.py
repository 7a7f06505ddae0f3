"""The models by name. A model's module, and with it torch, loads only when the model is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from gpmigrate.errors import InputError, suggest
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    import torch

    from gpmigrate.surrogates.base import Surrogate

MODELS = {
    "auto": "gpmigrate.surrogates.auto.model:Auto",
    "gp": "gpmigrate.surrogates.gp:PlainGP",
}


def create(name: str, tariff: Tariff, hyperparameters: Mapping[str, Any], seed: int, device: str) -> "Surrogate":
    if name not in MODELS:
        raise InputError(f"There is no model '{name}'. {suggest(name, MODELS)}")
    model: type[Surrogate] = resolve_name(MODELS[name])
    try:
        settings = model.settings_type.model_validate(hyperparameters)
    except ValidationError as error:
        problem = error.errors()[0]
        key, known = str(problem["loc"][0]), model.settings_type.model_fields
        reason = f"{problem['msg']}." if key in known else f"{name} has no such setting. {suggest(key, known)}"
        raise InputError(f"Cannot use the hyperparameter '{key}': {reason}") from None
    return model(tariff, settings, seed, resolve_device(device))


def resolve_device(name: str) -> "torch.device":
    import torch

    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"There is no device '{name}'. Choose from: auto, cpu, cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch sees no CUDA device. Use --device cpu, or install a CUDA build of torch.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
