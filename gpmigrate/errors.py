"""The errors a user can meet. Each message names the cause and the next step."""

import difflib
from collections.abc import Iterable


class GpmigrateError(Exception):
    """Base of every expected failure; `exit_code` is what the command line returns."""

    exit_code = 2


class InputError(GpmigrateError):
    """A tariff file, policy file, option or run folder cannot be used."""


class BudgetError(GpmigrateError):
    """The budget does not pay for what was asked."""

    exit_code = 1


class CalculatorError(GpmigrateError):
    """The calculator raised, or its answer is unusable."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """The next step after an unknown name: the nearest choice, or all of them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(known) or '(none)'}."
