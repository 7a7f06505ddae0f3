"""Learn a legacy life-insurance calculator to the cent, and certify the result.

The verbs are those of the command line. They load on first use, so that importing this package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpmigrate.errors import BudgetError, CalculatorError, GpmigrateError, InputError, WaitingError

if TYPE_CHECKING:
    from gpmigrate.api.ask import ask
    from gpmigrate.api.benchmark import benchmark
    from gpmigrate.api.certify import certify
    from gpmigrate.api.compare import compare
    from gpmigrate.api.explain import explain
    from gpmigrate.api.export import export
    from gpmigrate.api.fit import fit
    from gpmigrate.api.init import init
    from gpmigrate.api.migrate import migrate
    from gpmigrate.api.models import models
    from gpmigrate.api.predict import Model, load, predict, predict_file
    from gpmigrate.api.refine import refine
    from gpmigrate.api.report import report
    from gpmigrate.api.status import Status, status
    from gpmigrate.api.tell import tell
    from gpmigrate.api.unchanged import unchanged
    from gpmigrate.api.verify import verify
    from gpmigrate.api.withdraw import withdraw

_HOMES = {"Model": "predict", "load": "predict", "predict_file": "predict", "Status": "status"}  # else its own name

__all__ = [
    "BudgetError", "CalculatorError", "GpmigrateError", "InputError", "Model", "Status", "WaitingError",
    "ask", "benchmark", "certify", "compare", "explain", "export", "fit", "init", "load", "migrate", "models",
    "predict", "predict_file", "refine", "report", "status", "tell", "unchanged", "verify", "withdraw",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"gpmigrate.api.{_HOMES.get(name, name)}"), name)
    raise AttributeError(f"module 'gpmigrate' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
