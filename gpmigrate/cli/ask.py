"""`gpmigrate ask`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.places import DEFAULT_RUN


def ask(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write them: CSV, xlsx or Parquet.")],
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Write the policies that a batch calculator has to price."""
    rows = len(gpmigrate.ask(out, run=run))
    step = "add a column for each output, then `gpmigrate tell FILE`." if rows else gpmigrate.status(run).next_step
    o.finish(as_json, {"out": str(out), "rows": rows}, [f"Wrote {rows:,} policies to {out}.", f"Next: {step}"])
