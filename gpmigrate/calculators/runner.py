"""Buys answers: never twice, never past the budget, and stored before anything else happens."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints, distinct
from gpmigrate.calculators.python import PythonCalculator
from gpmigrate.errors import BudgetError, CalculatorError, InputError
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.columns import fold
from gpmigrate.workers import HERE, Workers

_CHUNK_SECONDS = 1.0
_FIRST_CHUNK, _LARGEST_CHUNK = 8, 4_096
_KEPT = "Every earlier answer is kept: fix the cause, then repeat the command."


class Calculator(Protocol):
    def __call__(self, policies: pd.DataFrame) -> Any:
        """A table with a column for each output and a row for each policy, or else CalculatorError."""


class Runner:
    """`limit` caps the run's total calls."""

    def __init__(
        self,
        run: Run,
        limit: int | None,
        on_progress: Callable[[int], None] = lambda calls: None,
        workers: Workers = HERE,
    ) -> None:
        self._workers = workers
        self._run, self._limit, self._on_progress = run, limit, on_progress
        self._calculator: Calculator | None = None
        self._chunk = _FIRST_CHUNK
        self.spent = run.ledger.calls().total

    @property
    def left(self) -> int:
        return 2**62 if self._limit is None else max(self._limit - self.spent, 0)

    @property
    def is_limited(self) -> bool:
        return self._limit is not None

    def unpaid(self, levels: Ints) -> Ints:
        levels = distinct(levels)
        return levels[np.isnan(self._run.ledger.look_up(levels)[:, 0])]

    def buy(self, levels: Ints, purpose: str) -> Floats:
        """The true outputs of the policies. Only those without a stored answer cost a call."""
        ledger, wanted = self._run.ledger, self.unpaid(levels)
        if len(wanted) > self.left:
            raise BudgetError(f"This needs {len(wanted):,} more calls, and {self.left:,} are left. Raise --budget.")
        if len(wanted):
            calculator = self._calculator = self._calculator or self._load()
            ledger.propose(wanted, purpose)
        while len(wanted):
            chunk, wanted = wanted[: self._chunk], wanted[self._chunk :]
            ledger.charge(chunk)
            self.spent += len(chunk)
            started = time.monotonic()
            self._ask(calculator, chunk)
            # A chunk is what a crash can lose, so it grows only while the calculator is quick.
            affordable = int(len(chunk) * _CHUNK_SECONDS / max(time.monotonic() - started, 1e-6))
            self._chunk = max(1, min(affordable, 2 * self._chunk, _LARGEST_CHUNK))
            self._on_progress(self.spent)
        return ledger.look_up(levels)

    def _load(self) -> Calculator:
        run = self._run
        run.tariff.require_calculator()
        for key, expected in run.setup.parameter_files.items():
            path = run.tariff.folder / run.setup.parameters[key]
            if not path.is_file() or file_sha256(path) != expected:
                raise InputError(
                    f"{path} is missing or has changed since the run began. Restore it, or start a new run."
                )
        calculator = PythonCalculator(run.tariff)
        _ = calculator.function  # a calculator that cannot load must not be charged for
        return calculator

    def _ask(self, calculator: Calculator, levels: Ints) -> None:
        tariff = self._run.tariff
        try:
            policies = pd.DataFrame(tariff.domain.native(levels))
            outputs = self._outputs(calculator(policies.copy()), policies)
        except CalculatorError as error:
            asked = f"It was asked for {len(levels):,} policies, the first of them: {tariff.domain.show(levels[0])}."
            raise CalculatorError(f"{error} {asked} {_KEPT}") from error.__cause__
        usable = np.isfinite(outputs).all(axis=1)
        self._run.ledger.record(levels[usable], outputs[usable])
        if not usable.all():
            row, output = np.argwhere(~np.isfinite(outputs))[0]
            raise CalculatorError(
                f"The calculator gave NaN or no finite number for {list(tariff.outputs)[output]} on "
                f"{(~usable).sum():,} of {len(levels):,} policies, such as: {tariff.domain.show(levels[row])}. "
                f"If the tariff does not allow these, add a constraint and start a new run. {_KEPT}"
            )

    def _outputs(self, answer: Any, policies: pd.DataFrame) -> Floats:
        rows = len(policies)
        if not isinstance(answer, pd.DataFrame):
            raise CalculatorError(f"The calculator returned {type(answer).__name__}, not a pandas DataFrame.")
        if len(answer) != rows:
            raise CalculatorError(f"The calculator returned {len(answer):,} rows for {rows:,} policies.")
        if answer.index.dtype.kind == "i" and np.array_equal(np.sort(answer.index), policies.index):
            answer = answer.sort_index()  # grouping or sorting keeps each row's label
        echoed = [name for name in policies if list(answer.columns).count(name) == 1]
        asked, echo = (list(frame[echoed].itertuples(index=False)) for frame in (policies, answer))
        if asked != echo and Counter(map(str, asked)) == Counter(map(str, echo)):
            raise CalculatorError(
                "The calculator returned the policies in another order. Keep their order or their index."
            )
        columns, returned = [], ", ".join(map(str, answer.columns))
        for name, spec in self._run.tariff.outputs.items():
            found = [
                i for i, column in enumerate(answer.columns) if fold(column) in (fold(name), fold(spec.column or name))
            ]
            if len(found) != 1:
                raise CalculatorError(f"The calculator must return one column '{name}', and returned: {returned}.")
            columns.append(
                pd.to_numeric(answer.iloc[:, found[0]], errors="coerce").to_numpy(np.float64, na_value=np.nan)
            )
        return np.column_stack(columns)
