"""Learn a legacy life-insurance calculator to the cent, and certify the result.

The verbs are those of the command line. They load on first use, so that importing this package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpmigrate.errors import BudgetError, CalculatorError, GpmigrateError, InputError, WaitingError

if TYPE_CHECKING:
    from gpmigrate.api.auditing import report, verify
    from gpmigrate.api.benchmarking import benchmark, models
    from gpmigrate.api.checking import certify
    from gpmigrate.api.comparing import compare
    from gpmigrate.api.declaring import unchanged, withdraw
    from gpmigrate.api.exchanging import ask, tell
    from gpmigrate.api.exporting import export
    from gpmigrate.api.serving import Model, explain, load, predict, predict_file
    from gpmigrate.api.starting import fit, init, migrate, refine
    from gpmigrate.api.state import Status, status

_HOMES = {
    "auditing": ("report", "verify"),
    "checking": ("certify",),
    "benchmarking": ("benchmark", "models"),
    "comparing": ("compare",),
    "declaring": ("unchanged", "withdraw"),
    "exchanging": ("ask", "tell"),
    "exporting": ("export",),
    "serving": ("Model", "explain", "load", "predict", "predict_file"),
    "starting": ("fit", "init", "migrate", "refine"),
    "state": ("Status", "status"),
}

__all__ = [
    "BudgetError", "CalculatorError", "GpmigrateError", "InputError", "Model", "Status", "WaitingError",
    "ask", "benchmark", "certify", "compare", "explain", "export", "fit", "init", "load", "migrate", "models",
    "predict", "predict_file", "refine", "report", "status", "tell", "unchanged", "verify", "withdraw",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gpmigrate.api.{module}"), name)
    raise AttributeError(f"module 'gpmigrate' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
