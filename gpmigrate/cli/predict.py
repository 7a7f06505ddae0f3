"""`gpmigrate predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.status import standing_lines, standing_of
from gpmigrate.cli.terminal import live_progress
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.storage import file_sha256


def predict(
    file: Annotated[Path, Argument(metavar="FILE", help="Policies, as CSV, xlsx or Parquet.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write them with their predictions.")],
    std: Annotated[bool, Option("--std", help="Add the model's own standard deviations. Far slower.")] = False,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Predict every policy of a file, and refuse those outside the domain."""
    status = standing_of(run)
    with live_progress() as listener:
        written = gpmigrate.predict_file(
            file,
            out,
            std=std,
            decimal=decimal,
            sheet=sheet,
            encoding=encoding,
            run=run,
            device=device,
            workers=workers,
            scheduler=scheduler,
            on_progress=listener,
        )
    lines = [written.account, f"Wrote {written.rows:,} rows to {out}: {written.ok:,} ok, {written.refused:,} refused."]
    passed = [
        p.sha256 for p in status.portfolios if (p.state, p.sheet, p.decimal) == ("certified", written.sheet, decimal)
    ]
    is_vouched = bool(passed) and file_sha256(file) in passed
    lines += [*words.refusals(written.refusals), *standing_lines(status)]
    lines += ["This very file has passed as a portfolio."] * is_vouched
    verdicts = {"certified": status.certified, "file_certified": is_vouched}
    o.finish(as_json, written.model_dump() | verdicts, lines, success=not written.refused)
