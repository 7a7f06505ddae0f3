"""The runner for answers that are carried by hand. A call is counted when its answer arrives."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, distinct, row_keys
from gpmigrate.calculators.base import agree, no_number
from gpmigrate.calculators.runner import RECHECKS, Runner
from gpmigrate.errors import CalculatorError, InputError, WaitingError
from gpmigrate.run import Run
from gpmigrate.run.ledger import describe_change


class BatchRunner(Runner):
    in_few_rounds = True
    _spare = 0

    def open(self, spare: int) -> None:
        self._spare = spare

    def close(self) -> None:
        """Rechecks travel with the batches, and `tell` compares them."""

    def _purchase(self, levels: Ints, *, is_new: bool) -> None:
        room = min(RECHECKS, self._spare, self.left - len(levels))
        if is_new and not self._ledger.wanted_rechecks().size:
            self._ledger.want_rechecks(self._ledger.to_recheck(room).levels)
        raise WaitingError(f"{how_to_carry(self._run)} Then repeat this command.")


def how_to_carry(run: Run) -> str:
    return (
        f"Waiting for {len(wanted(run)):,} answers. Write the policies with `gpmigrate ask --out FILE{run.option}`, "
        f"have them priced, and hand them in with `gpmigrate tell FILE{run.option}`."
    )


def wanted(run: Run) -> Ints:
    outstanding = run.ledger.outstanding()
    return np.vstack([outstanding, run.ledger.wanted_rechecks()]) if len(outstanding) else outstanding


class Taken(NamedTuple):
    """Counts of rows."""

    new: int
    repeated: int
    rejected: int
    unasked: int


def take(run: Run, levels: Ints, outputs: Floats) -> Taken:
    """Store answers, in which NaN is a rejection. If any contradicts another, none is stored."""
    tariff, ledger = run.tariff, run.ledger
    stored, usable = ledger.look_up(levels), np.isfinite(outputs).all(axis=1)
    is_old = ~np.isnan(stored[:, 0])
    for row in np.flatnonzero(is_old & usable & ~agree(tariff, outputs, stored))[:1]:
        raise CalculatorError(f"{describe_change(tariff, levels[row], stored[row], outputs[row])} Nothing was stored.")
    is_asked = among(levels, np.vstack([ledger.outstanding(), ledger.rejections().levels]))
    rows = np.flatnonzero(is_asked & usable)
    _, firsts, group = np.unique(row_keys(levels[rows]), return_index=True, return_inverse=True)
    for row in rows[~agree(tariff, outputs[rows], outputs[rows[firsts[group]]])][:1]:
        raise InputError(f"The file gives two answers for {tariff.domain.show(levels[row])}. Remove the wrong one.")
    refused = np.flatnonzero(is_asked & ~among(levels, levels[rows]))
    if len(refused) > RECHECKS and not usable.any() and not ledger.answered():
        raise CalculatorError("No row of the file has a number for every output. Check the calculator's results.")
    ledger.record(levels[rows[firsts]], outputs[rows[firsts]], count=True)
    ledger.reject(levels[refused], [no_number(tariff, row) for row in outputs[refused]])
    ledger.charge_rechecks(distinct(levels[usable & among(levels, ledger.wanted_rechecks())]))
    unasked = int((~is_asked & ~is_old).sum())
    return Taken(len(firsts), len(levels) - len(firsts) - len(refused) - unasked, len(refused), unasked)
