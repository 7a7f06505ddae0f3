"""`gpmigrate models`."""

from typing import Annotated

from typer import Argument

import gpmigrate
from gpmigrate.cli import options as o


def models(
    name: Annotated[str | None, Argument(metavar="[MODEL]", help="Show this model's hyperparameters.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """List the models, and when to use each."""
    listed, lines = gpmigrate.models(name), []
    for model in listed:
        install = "" if model["installed"] else f' Needs: pip install ".[{model["extra"]}]"'
        lines.append(f"{model['name']:<9} {model['advice']}{install}")
        lines += (
            f"  --hp {key}={value}" for key, value in model.get("hyperparameters", {}).items() if value is not None
        )
    o.finish(as_json, {"models": listed}, lines)
