"""Lists the models."""

from typing import Any

from gpmigrate.errors import has_extra
from gpmigrate.surrogates.registry import MODELS, settings_of


def models(name: str | None = None) -> list[dict[str, Any]]:
    """Every model, and when to use it. Given a name, that model with its hyperparameters' defaults."""
    listed: dict[str, dict[str, Any]] = {
        key: {
            "name": key,
            "advice": entry.advice,
            "extra": entry.extra,
            "installed": not entry.extra or has_extra(entry.extra),
        }
        for key, entry in MODELS.items()
    }
    if name is None:
        return list(listed.values())
    defaults = settings_of(name, {}).model_dump()
    return [listed[name] | {"hyperparameters": defaults}]
