"""The models by name. A model's module, and with it torch, loads only when the model is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from gpmigrate.errors import InputError, require_extra, suggest
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    import torch

    from gpmigrate.surrogates.base import Settings, Surrogate


class Entry(NamedTuple):
    home: str  # module:class, below this package
    advice: str
    extra: str | None = None


MODELS = {
    "auto": Entry("auto.model:Auto", "Finds a tariff's basis, rate book or tables. The one that reaches cents."),
    "gp": Entry("models.gp:PlainGP", "Exact GP. For smooth outputs and up to 10,000 answers."),
    "svgp": Entry("models.svgp:SVGP", "Sparse variational GP. For smooth outputs and many answers."),
    "ppgpr": Entry("models.ppgpr:PPGPR", "Parametric predictive GP. As svgp, where the error varies by region."),
    "dkl": Entry("models.dkl:DKL", "Deep kernel on a grid. Where a few learned features explain the output."),
    "vdkl": Entry("models.vdkl:VDKL", "Variational deep kernel. The thesis's best on tariffs; for many answers."),
    "dgp": Entry("models.dgp:DGP", "Deep GP. Where smoothness varies, and a network would overfit."),
    "nndgp": Entry("models.nndgp:NNDGP", "Deep GP on a network's features. As dgp, for many inputs."),
    "dspp": Entry("models.dspp:DSPP", "Deep sigma point process. As dgp, where the intervals matter most."),
    "ensemble": Entry("models.ensemble:Ensemble", "Five neural networks. A sturdy choice for many answers."),
    "rf": Entry("models.rf:RandomForest", "Random forest. For noisy tables and steps, with no tuning."),
    "xgb": Entry("models.xgb:XGBoost", "Gradient-boosted trees. Often the best on noisy tables.", extra="xgboost"),
    "tdgp": Entry("models.tdgp:TDGP", "Thin and Deep GP. To see how many latent dimensions an output has."),
    "dnsgp": Entry("models.dnsgp:DNSGP", "Deeply Non-stationary GP. To see where an output changes quickly."),
}


def check_name(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"There is no model '{name}'. {suggest(name, MODELS)}")


def model_type(name: str) -> "type[Surrogate]":
    check_name(name)
    if extra := MODELS[name].extra:
        require_extra(extra, f"The model {name}")
    return resolve_name(f"{__package__}.{MODELS[name].home}")  # type: ignore[no-any-return]


def settings_of(name: str, hyperparameters: Mapping[str, Any]) -> "Settings":
    kind = model_type(name).settings_type
    try:
        return kind.model_validate(hyperparameters)
    except ValidationError as error:
        problem = error.errors()[0]
        key, known = str(problem["loc"][0]), kind.model_fields
        reason = problem["msg"] if key in known else f"{name} has no such setting. {suggest(key, known)}"
        raise InputError(f"Cannot use the hyperparameter '{key}': {reason}{'.' * (reason[-1] not in '.?')}") from None


def create(name: str, tariff: Tariff, hyperparameters: Mapping[str, Any], seed: int, device: str) -> "Surrogate":
    return model_type(name)(tariff, settings_of(name, hyperparameters), seed, resolve_device(device))


def check_device(name: str) -> None:
    """This loads torch only where the name asks for CUDA."""
    if name not in ("auto", "cpu"):
        resolve_device(name)


def resolve_device(name: str) -> "torch.device":
    import torch

    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"There is no device '{name}'. Choose from: auto, cpu, cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch sees no CUDA device. Use --device cpu, or install a CUDA build of torch.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
