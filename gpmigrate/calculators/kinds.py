"""Loads a tariff's calculator, once in each process that is asked for answers."""

import time
from collections.abc import Generator
from typing import NamedTuple

from gpmigrate.arrays import Ints
from gpmigrate.calculators.base import Calculator, Ready, Reply
from gpmigrate.calculators.command import CommandCalculator
from gpmigrate.calculators.python import Process, PythonCalculator
from gpmigrate.tariff import Tariff
from gpmigrate.workers import Workers, holdings, release

_SPARE = "spare"


class Request(NamedTuple):
    session: str  # a new session loads the calculator anew, since it may have been corrected
    tariff: Tariff
    levels: Ints


def warm_up(workers: Workers, tariff: Tariff) -> None:
    """Start a Python calculator's process, so that it loads pandas while this one loads torch."""
    if tariff.calculator and tariff.calculator.is_hosted:
        for _ in range(workers.count):
            workers.submit(_start_spare, None)


def _start_spare(_: None) -> None:
    if not holdings():
        holdings()[_SPARE] = Process()


def processes_ahead(count: int) -> Generator[Process, None, None]:
    """For so many Python calculators in turn. Each one's process starts while the one before is in use."""
    upcoming = Process()
    try:
        for left in reversed(range(count)):
            process, upcoming = upcoming, Process() if left else upcoming
            yield process
    finally:
        upcoming.close()


def load_calculator(tariff: Tariff, spare: Process | None = None) -> Calculator:
    assert tariff.calculator
    return PythonCalculator(tariff, spare) if tariff.calculator.is_hosted else CommandCalculator(tariff)


def _calculator(request: Request) -> Calculator:
    held, tariff = holdings(), request.tariff
    assert tariff.calculator
    if request.session not in held:
        spare = held.pop(_SPARE, None) if tariff.calculator.is_hosted else None
        release()
        held[request.session] = load_calculator(tariff, spare)
    calculator: Calculator = held[request.session]
    return calculator


def ready(request: Request) -> Ready:
    calculator = _calculator(request)
    return Ready(calculator.retries, calculator.files, calculator.written)


def answer(request: Request) -> Reply:
    calculator, started = _calculator(request), time.monotonic()
    outputs = calculator(request.levels)
    return Reply(outputs, time.monotonic() - started, calculator.files, calculator.written)
