"""`gpmigrate certify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress, warn
from gpmigrate.places import DEFAULT_RUN

if TYPE_CHECKING:
    from gpmigrate.certification.records import Certificate
    from gpmigrate.certification.verdict import PortfolioVerdict


def _reconciliation(portfolio: Path, sheet: str | None) -> Path:
    """In the portfolio's format, or as CSV where that cannot be written."""
    from gpmigrate.files.source import GZIP, PARQUET, TEXT

    name = Path(portfolio.stem) if portfolio.suffix.lower() == GZIP else portfolio
    stem, suffix = f"{name.stem}-{sheet}" if sheet else name.stem, name.suffix.lower().replace(".xlsm", ".xlsx")
    return Path(f"{stem}-reconciliation{suffix if suffix in (*TEXT, *PARQUET, '.xlsx') else '.csv'}")


def certify(
    portfolio: o.Portfolio = None,
    budget: o.NewCalls = None,
    share: o.Share = None,
    out: Annotated[
        Path | None,
        Option(
            "--out", "--reconciliation", metavar="FILE", help="The portfolio's reconciliation. Default: in this folder."
        ),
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
    """Measure the frozen model against the truth, and write a certificate."""
    options = {key: value for key, value in locals().items() if key != "as_json"}
    if portfolio and not out:
        out = options["out"] = _reconciliation(portfolio, sheet)
    with live_progress() as listener:
        found: Certificate | PortfolioVerdict = gpmigrate.certify(**options, on_progress=listener)
    if project:
        o.finish_with_verdict(as_json, cast("PortfolioVerdict", found), out)
    certificate = cast("Certificate", found)
    status = gpmigrate.status(run)
    warn(*status.notices)
    lines = [*words.certificate(certificate, run), *[f"Reconciliation: {out}"] * bool(out), words.calls(status.calls)]
    if portfolio and status.certificate and status.reason:
        lines.append(f"The certificate about the domain does not stand. {status.reason}")
    lines += words.portfolios(status, but=certificate.file)
    if not certificate.certified and not portfolio:
        lines.append(f"Next: {status.next_step}")
    o.finish(
        as_json,
        certificate.model_dump() | ({"reconciliation": str(out)} if out else {}),
        lines,
        success=certificate.certified,
    )
