"""The runner for answers that are carried by hand. A call is counted when its answer arrives."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, distinct, row_keys, without
from gpmigrate.calculators.base import agree, no_number
from gpmigrate.calculators.belongings import Belongings
from gpmigrate.calculators.runner import NO_RECHECK, RECHECKS, Runner, note_rechecks
from gpmigrate.errors import BudgetError, CalculatorError, InputError, WaitingError
from gpmigrate.run import Run
from gpmigrate.run.sources import Origin


class BatchRunner(Runner):
    in_few_rounds = True
    _spare = 0

    def identify(self) -> None:
        """Its files are those that the tariff file lists."""
        assert self._tariff.calculator
        listed = Belongings(self._tariff.folder)
        listed.note_listed(self._tariff.calculator.files)
        self._follower.loaded(listed.files, ())
        self._follower.answered(listed.files, ())

    @property
    def owed(self) -> int:
        return int(_owes_a_recheck(self._run))

    def open(self, spare: int) -> None:
        self._spare = spare
        self.identify()
        if change := self._ledger.rechecks.changed_answer():
            raise CalculatorError(change)

    def close(self) -> None:
        self.open(self.left)
        if self.owed and not self.left:
            raise BudgetError(NO_RECHECK)
        if self.owed:
            self._purchase(self._ledger.outstanding(), is_new=True)

    def _purchase(self, levels: Ints, *, is_new: bool) -> None:
        self.identify()
        room = min(RECHECKS, max(self._spare, self.owed), self.left - len(levels))
        if is_new and not self._ledger.rechecks.wanted().size:
            guides = self._ledger.untested_guides()[: max(0, min(self._spare, self.left - len(levels)) - room)]
            self._ledger.rechecks.want(without(np.vstack([self._ledger.to_recheck(room).levels, guides]), levels))
        raise WaitingError(f"{how_to_carry(self._run)} Then repeat this command.")


def _owes_a_recheck(run: Run) -> bool:
    """Rechecks travel with the batches. Only answers from another run may need a night of their own."""
    return bool(run.setup.data_sha256 and not run.ledger.rechecks.made() and run.ledger.unconfirmed())


def how_to_carry(run: Run) -> str:
    return (
        f"Waiting for {len(wanted(run)):,} answers. Write the policies with `gpmigrate ask --out FILE{run.option}`, "
        f"have them priced, and hand them in with `gpmigrate tell FILE{run.option}`."
    )


def wanted(run: Run) -> Ints:
    """Rechecks are wanted along with a batch, or where a certificate waits for them."""
    outstanding, rechecks = run.ledger.outstanding(), run.ledger.rechecks
    is_due = len(outstanding) or _owes_a_recheck(run)
    return distinct(np.vstack([outstanding, rechecks.wanted() if is_due else outstanding, rechecks.differing()]))


class Taken(NamedTuple):
    """Counts of rows."""

    new: int
    repeated: int
    rejected: int
    unasked: int
    corrected: int


def take(run: Run, levels: Ints, outputs: Floats, file: Origin, *, is_whole: bool) -> Taken:
    """Store a file's answers, in which NaN is a rejection. They replace earlier ones only if it has a reason."""
    tariff, ledger = run.tariff, run.ledger
    stored, usable = ledger.look_up(levels), np.isfinite(outputs).all(axis=1)
    is_old, is_recheck = ~np.isnan(stored[:, 0]), among(levels, ledger.rechecks.wanted())
    is_asked = among(levels, np.vstack([ledger.outstanding(), ledger.rejections().levels]))
    differs = is_old & usable & ~agree(tariff, outputs, stored)
    if differs.any() and not file.reason:
        note_rechecks(run, levels[differs], outputs[differs])
        raise CalculatorError(f"{ledger.rechecks.changed_answer()} No answer of this file was stored.")
    rows = np.flatnonzero((is_asked | is_old | is_recheck) & usable)
    _, firsts, group = np.unique(row_keys(levels[rows]), return_index=True, return_inverse=True)
    for row in rows[~agree(tariff, outputs[rows], outputs[rows[firsts[group]]])][:1]:
        raise InputError(f"The file gives two answers for {tariff.domain.show(levels[row])}. Remove the wrong one.")
    refused = np.flatnonzero(is_asked & ~among(levels, levels[rows]))
    if len(refused) > RECHECKS and not usable.any() and not ledger.answered():
        raise CalculatorError("No row of the file has a number for every output. Check the calculator's results.")

    rows, unasked = rows[firsts], int((~is_asked & ~is_old & ~is_recheck).sum())
    new, corrected, again = rows[is_asked[rows]], rows[differs[rows]], rows[~is_asked[rows]]
    source = ledger.sources.add(file if len(corrected) else file.model_copy(update={"reason": None}))
    ledger.record(levels[new], outputs[new], source)
    ledger.record(levels[corrected], outputs[corrected], source, paid=False)
    ledger.reject(levels[refused], [no_number(tariff, row) for row in outputs[refused]])
    again = again[is_recheck[again] | among(levels[again], ledger.rechecks.differing())]
    note_rechecks(run, levels[again], outputs[again], source)
    ledger.rechecks.charge(levels[again[is_recheck[again]]])
    if is_whole and not unasked:
        ledger.sources.mark_whole(source)
    repeated = len(levels) - len(new) - len(refused) - unasked - len(corrected)
    return Taken(len(new), repeated, len(refused), unasked, len(corrected))
