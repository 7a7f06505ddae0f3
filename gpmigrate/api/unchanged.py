"""Records that an edit to the calculator has changed no answer."""

from pathlib import Path

import numpy as np

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import checked_reason
from gpmigrate.api.status import Status, status
from gpmigrate.calculators.base import agree
from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.rechecks import describe_change
from gpmigrate.workers import open_workers

_COMPARED = 20


def unchanged(reason: str, *, run: str | Path = DEFAULT_RUN) -> Status:
    """Declare that an edit to the calculator has changed no answer. Some answers are asked for again to test that."""
    from gpmigrate.calculators.choice import runner_for

    reason, folder = checked_reason(reason), Run(Path(run))
    folder.tariff.require_calculator()
    with open_workers(1, None, ASKING) as pool, Run.lock(folder.path):
        ledger, runner = folder.ledger, runner_for(folder, None, lambda _: None, pool)
        runner.identify()
        lineage = _earlier_lineage(folder)
        fresh, compared = ledger.of_lineage(lineage, _COMPARED)
        asked = fresh[: max(0, _COMPARED - len(compared.levels))]
        if np.isnan(runner.buy(asked, "verification")).any():
            raise CalculatorError("The calculator rejects a policy that it priced before, so it has changed.")
        if change := ledger.rechecks.changed_answer():
            raise CalculatorError(change)
        levels, before = ledger.of_lineage(lineage, 0)[1]
        now = ledger.look_up(levels)
        for row in np.flatnonzero(~agree(folder.tariff, now, before))[:1]:
            raise CalculatorError(
                f"The calculator has changed: {describe_change(folder.tariff, levels[row], before[row], now[row])}. "
                f"Restore it, or learn it as it is with `gpmigrate refine --budget N{folder.option}`."
            )
        present = ledger.sources.present()
        declared = {"created": "", "lineage": lineage, "reason": f"{reason} ({len(levels):,} answers were rechecked)"}
        ledger.follow(present.model_copy(update=declared), merging=present.lineage)
    return status(run)


def _earlier_lineage(run: Run) -> int:
    """Of the calculators before the present one, that with the most answers."""
    lineages = run.ledger.earlier_calculators()
    if not lineages:
        raise InputError("The run holds no answers of an earlier calculator, so there is nothing to declare.")
    return max(lineages, key=lineages.__getitem__)
