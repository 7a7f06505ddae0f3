"""`gpmigrate refine`."""

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli.terminal import live_progress
from gpmigrate.places import DEFAULT_RUN


def refine(
    budget: o.Budget,
    acquisition: o.Acquisition = "risk",
    keep_going: o.KeepGoing = False,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Ask and refit until the model certifies, learning stalls, or the budget is spent."""
    with live_progress() as listener:
        status = gpmigrate.refine(
            budget,
            acquisition=acquisition,
            keep_going=keep_going,
            run=run,
            device=device,
            workers=workers,
            scheduler=scheduler,
            on_progress=listener,
        )
    o.finish_with_status(as_json, status, success=status.certified)
