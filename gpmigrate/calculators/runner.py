"""Buys answers: never twice, never past the budget, and stored before anything else happens."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, distinct
from gpmigrate.calculators.base import agree
from gpmigrate.calculators.fingerprint import Follower, edited_files
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.run import Run

RECHECKS = 3
NO_RECHECK = "A certificate needs a recheck of the calculator, and no call is left for it. Raise --budget."


def note_rechecks(run: Run, levels: Ints, outputs: Floats, source: int | None = None) -> None:
    """Compare fresh answers with the evidence. Where the ledger has only a guide, the answer takes its place."""
    stored = run.ledger.look_up(levels)
    is_new = np.isnan(stored[:, 0])
    run.ledger.rechecks.record(levels[~is_new], outputs[~is_new], agree(run.tariff, outputs[~is_new], stored[~is_new]))
    run.ledger.record(levels[is_new], outputs[is_new], source, paid=False)


class Runner(ABC):
    """`limit` caps the run's total calls."""

    in_few_rounds = False  # whether every purchase takes a night, however small it is

    def __init__(self, run: Run, limit: int | None) -> None:
        self._run, self._tariff, self._ledger, self._limit = run, run.tariff, run.ledger, limit
        self.spent = run.ledger.calls().total
        self._follower, self._has_followed = Follower(run), False

    def follow(self) -> None:
        """If the calculator's files have changed, see which calculator it is now. That costs no call."""
        if not self._has_followed and edited_files(self._tariff, self._follower.present):
            self.identify()
        elif not self._has_followed and self._lacks_a_fingerprint() and self.left:
            with suppress(InputError):  # it is not at hand
                self.open(RECHECKS)
        self._has_followed = True

    def _lacks_a_fingerprint(self) -> bool:
        """As the answers of an older release do. A recheck shows whether the files at hand can stand for them."""
        is_live = bool(self._tariff.calculator) and not self.in_few_rounds
        return is_live and not self._follower.present.files and self._ledger.evidence_count() > 0

    @property
    def owed(self) -> int:
        """The calls for the recheck without which no certificate is issued."""
        return 0

    @property
    def left(self) -> int:
        return 2**62 if self._limit is None else max(self._limit - self.spent, 0)

    def unpaid(self, levels: Ints) -> Ints:
        """The policies that the present calculator has neither answered nor rejected."""
        levels = distinct(levels)
        levels = levels[np.isnan(self._ledger.look_up(levels)[:, 0])]
        return levels[~among(levels, self._ledger.rejections().levels)]

    def has_rejected(self, levels: Ints) -> bool:
        return bool(among(levels, self._ledger.rejections().levels).any())

    def buy(self, levels: Ints, purpose: str, *, or_fewer: bool = False) -> Floats:
        """The true outputs of the policies, and NaN for rejected ones. A stored answer costs no call.

        Failed calls count too, so a budget can end midway. That is an error, unless `or_fewer`.
        """
        self.follow()
        wanted = self.unpaid(levels)
        if 0 < len(wanted) <= self.left:
            self._purchase(wanted, is_new=self._ledger.propose(wanted, purpose) > 0)
        outputs = self._ledger.look_up(levels)
        if not or_fewer and np.isnan(outputs).any() and (missing := len(self.unpaid(levels))):
            raise BudgetError(f"This needs {missing:,} more calls, and {self.left:,} are left. Raise --budget.")
        return outputs

    @abstractmethod
    def identify(self) -> None:
        """Load the calculator, and make the ledger's present calculator this one."""

    @abstractmethod
    def _purchase(self, levels: Ints, *, is_new: bool) -> None:
        """`is_new` unless these are all left over from an earlier purchase."""

    @abstractmethod
    def open(self, spare: int) -> None:
        """Before a command's first purchase, see that the calculator is what it was, within `spare` calls."""

    @abstractmethod
    def close(self) -> None:
        """Before a certificate, see that the calculator still gives the answers that the ledger holds."""
