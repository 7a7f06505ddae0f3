"""`gpmigrate compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress, warn
from gpmigrate.places import DEFAULT_RUN

_NEW = "FILE.py:FUNCTION, a workbook, a file of results, a .toml file, or a program with its arguments after --."


def compare(
    new: Annotated[list[str] | None, Argument(metavar="[NEW]", help=_NEW)] = None,
    portfolio: o.Portfolio = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write the contracts' reconciliation.")] = None,
    budget: o.NewCalls = None,
    policies: Annotated[
        int | None, Option(metavar="N", help="How many to compare with the model. Default: 300,000, or a minute's.")
    ] = None,
    share: o.Share = None,
    set_: Annotated[
        list[str] | None, Option("--set", metavar="K=V", help="Pass a parameter to NEW. Repeatable.")
    ] = None,
    project: o.ProjectOption = None,
    valuation_date: o.ValuationDate = None,
    contract_column: o.ContractColumn = None,
    exceptions: o.Exceptions = None,
    totals: o.Totals = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Find where a new calculator differs from the old one, or else certify it."""
    options = {key: value for key, value in locals().items() if key not in ("as_json", "set_")}
    with live_progress() as listener:
        found = gpmigrate.compare(**options, parameters=o.pairs_of("--set", set_), on_progress=listener)
    if project:
        o.finish_with_verdict(as_json, found, out)
    status = gpmigrate.status(run)
    warn(*status.notices)
    lines = list(words.comparison(found, run))
    if out and found.certificate:
        lines.append(f"Reconciliation: {out}")
    elif out:
        lines.append(f"{out} was not written, since the old calculator has not priced every contract.")
    if status.certificate and status.reason:
        lines.append(f"The model's certificate does not stand. {status.reason}")
    o.finish(as_json, found.model_dump(), lines, success=found.certified)
