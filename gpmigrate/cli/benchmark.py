"""`gpmigrate benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress, warn
from gpmigrate.places import DEFAULT_BENCHMARK


def benchmark(
    dataset: Annotated[
        str | None,
        Argument(metavar="[DATASET]", help="A tariff, a labelled file, or wine, elevators, diamonds or year."),
    ] = None,
    models: Annotated[str, Option(metavar="A,B", help="The models to compare. Default: all.")] = "",
    target: Annotated[str, Option(metavar="A,B", help="The columns to predict. A labelled file needs it.")] = "",
    size: Annotated[int | None, Option(metavar="N", help="Use this many policies or rows.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Outer folds. Default: 5.")] = None,
    first: Annotated[int | None, Option(metavar="N", help="Run only the first N outer folds.")] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials in each fold. Default: 0, for the defaults.")
    ] = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="For each trial and final fit.")] = None,
    loop: Annotated[int | None, Option(metavar="CALLS", help="Compare inside the loop, on this budget each.")] = None,
    preset: Annotated[str | None, Option(metavar="thesis", help="The thesis's full protocol. It takes weeks.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for results, and for resuming.")] = DEFAULT_BENCHMARK,
    hp: o.Hp = None,
    set_: o.Set = None,
    seed: o.Seed = 0,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Compare the models by nested resampling, or inside the loop."""
    with live_progress() as listener:
        found = gpmigrate.benchmark(
            dataset,
            models=o.names_of(models),
            target=o.names_of(target),
            size=size,
            folds=folds,
            first=first,
            trials=trials,
            time_limit=time_limit,
            loop=loop,
            preset=preset,
            out=out,
            hp=o.pairs_of("--hp", hp),
            parameters=o.pairs_of("--set", set_),
            seed=seed,
            decimal=decimal,
            sheet=sheet,
            encoding=encoding,
            device=device,
            workers=workers,
            scheduler=scheduler,
            on_progress=listener,
        )
    warn(*found.notices)
    lines = [line for title, rows in found.tables().items() for line in (title, *words.table(rows), "")]
    success = any(not result.error for result in found.results)
    o.finish(as_json, found.model_dump(), [*lines, f"Wrote {' and '.join(found.files)}."], success=success)
