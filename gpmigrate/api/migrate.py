"""Fits, refines and reports in one."""

from pathlib import Path
from typing import Any

from gpmigrate.api.fit import fit
from gpmigrate.api.refine import check_refining, refine
from gpmigrate.api.report import report
from gpmigrate.api.status import Status
from gpmigrate.places import REPORT


def migrate(
    tariff: str | Path | None = None,
    *,
    budget: int,
    acquisition: str = "risk",
    keep_going: bool = False,
    **options: Any,
) -> Status:
    """`fit`, `refine` and `report`, within one budget. Takes the options of `fit`. The report goes into the run."""
    check_refining(budget, acquisition)
    started = fit(tariff, budget=budget, **options)
    shared = {key: options[key] for key in ("run", "device", "workers", "scheduler", "on_progress") if key in options}
    refined = refine(budget, acquisition=acquisition, keep_going=keep_going, **shared)
    report(Path(refined.run, REPORT), run=refined.run, device=options.get("device", "auto"))
    return refined.model_copy(update={"refusals": started.refusals, "account": started.account})
