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
    project: o.ProjectOption = None,
    valuation_date: o.ValuationDate = None,
    contract_column: o.ContractColumn = None,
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
    options = {key: value for key, value in locals().items() if key not in ("file", "as_json")}
    with live_progress() as listener:
        written = gpmigrate.predict_file(file, **options, on_progress=listener)
    lines = [written.account, f"Wrote {written.rows:,} rows to {out}: {written.ok:,} ok, {written.refused:,} refused."]
    lines += words.refusals(written.refusals)
    if project:
        whole = gpmigrate.status(project=project)
        tariffs = {name: whole.tariffs[name] for name in written.tariffs}
        lines += (f"  {name}: {written.tariffs[name]:,} rows. {words.standing(own)}" for name, own in tariffs.items())
        certified = all(own.certified for own in tariffs.values())
        checked = [v for v in whole.verdicts if v.certified and v.subject == "model"]
        passed = [p for v in checked for t in v.tariffs[:1] if t.certificate and (p := t.certificate.portfolio)]
        known = [(p.sha256, p.sheet, p.decimal, checked[0].valuation_dates, checked[0].accepted) for p in passed]
    else:
        certified = (status := standing_of(run)).certified
        lines += standing_lines(status)
        known = [
            (p.sha256, p.sheet, p.decimal, [p.valuation_date] if p.valuation_date else [], p.accepted)
            for p in status.portfolios
            if p.state == "certified" and not p.tariff
        ]
    own = [file_sha256(file), written.sheet, decimal, written.valuation_dates] if known else None
    accepted = next((count for *reading, count in known if reading == own), None)
    if is_vouched := accepted is not None:
        but = f", apart from its accepted exceptions ({accepted:,})" if accepted else ""
        lines.append(f"This very file has passed as a portfolio{but}.")
    verdicts = {"certified": certified, "file_certified": is_vouched}
    o.finish(as_json, written.model_dump() | verdicts, lines, success=not written.refused)
