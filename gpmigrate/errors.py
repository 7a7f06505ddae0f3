"""The errors a user can meet. Each message names the cause and the next step."""

import difflib
import re
from collections.abc import Iterable
from importlib.util import find_spec

_EXTRAS = {
    "xgboost": ["xgboost"],
    "onnx": ["onnx", "onnxruntime"],
    "dask": ["distributed"],
    "workbook": ["ironcalc", "openpyxl"],
}
_OUT_OF_MEMORY = re.compile(
    "out of memory|DefaultCPUAllocator|_STATUS_ALLOC_FAILED|bad.alloc|(failed to|cannot) allocate memory", re.IGNORECASE
)


class GpmigrateError(Exception):
    """Base of every expected failure; `exit_code` is what the command line returns."""

    exit_code = 2


class InputError(GpmigrateError):
    """A tariff file, policy file, option or run folder cannot be used."""


class ClusterError(InputError):
    """The Dask cluster has gone away during a command."""


class BudgetError(GpmigrateError):
    """The budget does not pay for what was asked."""

    exit_code = 1


class CalculatorError(GpmigrateError):
    """The calculator raised, or its answer is unusable."""

    exit_code = 3


class WaitingError(GpmigrateError):
    """The next step needs answers that are carried by hand, with `ask` and `tell`."""

    exit_code = 4


def is_out_of_memory(error: BaseException) -> bool:
    """torch, CUDA's libraries, XGBoost and ONNX Runtime each say so in their own words, and not as a MemoryError."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def suggest(word: str, choices: Iterable[str]) -> str:
    """The next step after an unknown name: the nearest choice, or all of them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(known) or '(none)'}."


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _EXTRAS[extra]))


def require_extra(extra: str, subject: str) -> None:
    if not has_extra(extra):
        raise InputError(
            f'{subject} needs the extra {extra}. In gpmigrate\'s source folder, run: pip install ".[{extra}]"'
        )
