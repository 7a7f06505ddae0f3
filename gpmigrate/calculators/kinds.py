"""Loads a tariff's calculator, once in each process that is asked for answers."""

import time
from typing import NamedTuple

from gpmigrate.arrays import Ints
from gpmigrate.calculators.base import Calculator, Ready, Reply
from gpmigrate.calculators.command import CommandCalculator
from gpmigrate.calculators.python import PythonCalculator
from gpmigrate.tariff import Tariff

_loaded: dict[str, Calculator] = {}


class Request(NamedTuple):
    session: str  # a new session loads the calculator anew, since it may have been corrected
    tariff: Tariff
    levels: Ints


def load_calculator(tariff: Tariff) -> Calculator:
    assert tariff.calculator
    return (PythonCalculator if tariff.calculator.python else CommandCalculator)(tariff)


def _calculator(request: Request) -> Calculator:
    if request.session not in _loaded:
        _loaded.clear()
        _loaded[request.session] = load_calculator(request.tariff)
    return _loaded[request.session]


def prepare(request: Request) -> int:
    """Returns the calculator's retries."""
    return _calculator(request).retries


def ready(request: Request) -> Ready:
    calculator = _calculator(request)
    return Ready(calculator.retries, calculator.files, calculator.written)


def answer(request: Request) -> Reply:
    calculator, started = _calculator(request), time.monotonic()
    outputs = calculator(request.levels)
    return Reply(outputs, time.monotonic() - started, calculator.files, calculator.written)
