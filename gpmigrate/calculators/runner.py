"""Buys answers: never twice, never past the budget, and stored before anything else happens."""

from abc import ABC, abstractmethod

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, distinct
from gpmigrate.errors import BudgetError
from gpmigrate.run import Run

RECHECKS = 3


class Runner(ABC):
    """`limit` caps the run's total calls."""

    in_few_rounds = False  # whether every purchase takes a night, however small it is

    def __init__(self, run: Run, limit: int | None) -> None:
        self._run, self._tariff, self._ledger, self._limit = run, run.tariff, run.ledger, limit
        self.spent = run.ledger.calls().total

    @property
    def left(self) -> int:
        return 2**62 if self._limit is None else max(self._limit - self.spent, 0)

    @property
    def is_limited(self) -> bool:
        return self._limit is not None

    def unpaid(self, levels: Ints) -> Ints:
        """The policies that are neither answered nor rejected."""
        levels = distinct(levels)
        levels = levels[np.isnan(self._ledger.look_up(levels)[:, 0])]
        return levels[~among(levels, self._ledger.rejections().levels)]

    def has_rejected(self, levels: Ints) -> bool:
        return bool(among(levels, self._ledger.rejections().levels).any())

    def buy(self, levels: Ints, purpose: str, *, or_fewer: bool = False) -> Floats:
        """The true outputs of the policies, and NaN for rejected ones. A stored answer costs no call.

        Failed calls count too, so a budget can end midway. That is an error, unless `or_fewer`.
        """
        wanted = self.unpaid(levels)
        if 0 < len(wanted) <= self.left:
            self._purchase(wanted, is_new=self._ledger.propose(wanted, purpose) > 0)
        outputs = self._ledger.look_up(levels)
        if not or_fewer and np.isnan(outputs).any() and (missing := len(self.unpaid(levels))):
            raise BudgetError(f"This needs {missing:,} more calls, and {self.left:,} are left. Raise --budget.")
        return outputs

    @abstractmethod
    def _purchase(self, levels: Ints, *, is_new: bool) -> None:
        """`is_new` unless these are all left over from an earlier purchase."""

    @abstractmethod
    def open(self, spare: int) -> None:
        """Before a command's first purchase, see that the calculator is what it was, within `spare` calls."""

    @abstractmethod
    def close(self) -> None:
        """Before a certificate, see that the calculator has not changed during the command."""
