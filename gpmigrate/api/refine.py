"""Makes a run learn."""

from pathlib import Path

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget
from gpmigrate.api.fit import warm_up_calculator
from gpmigrate.api.status import Status, status
from gpmigrate.errors import InputError, suggest
from gpmigrate.learning.progress import Listener, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.workers import open_workers

ACQUISITIONS = ("risk", "variance", "random", "integrated")


def refine(
    budget: int,
    *,
    run: str | Path = DEFAULT_RUN,
    acquisition: str = "risk",
    keep_going: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Status:
    """Learn until the model certifies, the run has made `budget` calls in all, or (unless `keep_going`) it stalls."""
    check_refining(budget, acquisition)
    folder = Run(Path(run))
    folder.tariff.require_calculator()

    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path):
        warm_up_calculator(pool, folder.tariff)
        from gpmigrate.learning.loop import Loop

        loop = Loop(folder, device, budget, on_progress, pool)
        loop.refine(acquisition, keep_going=keep_going)
        loop.certifier().judge().uphold()
    return status(run)


def check_refining(budget: int, acquisition: str) -> None:
    check_budget(budget)
    if acquisition not in ACQUISITIONS:
        raise InputError(f"There is no acquisition '{acquisition}'. {suggest(acquisition, ACQUISITIONS)}")
