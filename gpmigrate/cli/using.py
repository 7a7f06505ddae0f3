"""The commands that use a run, and need no calculator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import gpmigrate
from gpmigrate.api import DEFAULT_RUN
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress

if TYPE_CHECKING:
    from gpmigrate.api.state import Standing

commands = Typer()


def _standing(run: Path) -> "Standing":
    from gpmigrate.api.state import standing

    return standing(run)


@commands.command()
def predict(
    file: Annotated[Path, Argument(metavar="FILE", help="Policies, as CSV or Parquet.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write them with their predictions.")],
    std: Annotated[bool, Option("--std", help="Add the model's own standard deviations. Far slower.")] = False,
    decimal: o.Decimal = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Predict every policy of a file, and refuse those outside the domain."""
    status = _standing(run)
    with live_progress() as listener:
        written = gpmigrate.predict_file(
            file, out, std=std, decimal=decimal, run=run, device=device, on_progress=listener
        )
    lines = [f"Wrote {written.rows:,} rows to {out}: {written.ok:,} ok, {written.refused:,} refused."]
    lines += [*words.refusals(written.refusals), words.standing(status)]
    o.finish(as_json, written.model_dump() | {"certified": status.certified}, lines, success=not written.refused)


@commands.command()
def status(run: o.RunOption = DEFAULT_RUN, as_json: o.AsJson = False) -> None:
    """Say where a run stands, and what to do next."""
    o.finish_with_status(as_json, gpmigrate.status(run))


@commands.command()
def explain(run: o.RunOption = DEFAULT_RUN, device: o.Device = "auto", as_json: o.AsJson = False) -> None:
    """Say what the model has learned, in the tariff's own words."""
    status, outputs = _standing(run), gpmigrate.explain(run, device=device)
    lines = [line for name, statements in outputs.items() for line in (name, *(f"  {s}" for s in statements))]
    o.finish(as_json, {"outputs": outputs, "certified": status.certified}, [*lines, words.standing(status)])
