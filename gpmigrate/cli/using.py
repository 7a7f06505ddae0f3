"""The commands that use a run, and need no calculator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.storage import file_sha256

if TYPE_CHECKING:
    from gpmigrate.api.state import Standing

commands = Typer()


def _standing(run: Path) -> "Standing":
    from gpmigrate.api.state import standing

    return standing(run)


def _lines(status: "Standing") -> list[str]:
    return [words.standing(status), *words.portfolios(status)]


@commands.command()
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
    status = _standing(run)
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
    lines += [*words.refusals(written.refusals), *_lines(status)]
    lines += ["This very file has passed as a portfolio."] * is_vouched
    verdicts = {"certified": status.certified, "file_certified": is_vouched}
    o.finish(as_json, written.model_dump() | verdicts, lines, success=not written.refused)


@commands.command()
def status(run: o.RunOption = DEFAULT_RUN, as_json: o.AsJson = False) -> None:
    """Say where a run stands, and what to do next."""
    o.finish_with_status(as_json, gpmigrate.status(run))


@commands.command()
def explain(run: o.RunOption = DEFAULT_RUN, device: o.Device = "auto", as_json: o.AsJson = False) -> None:
    """Write the tariff down: its basis, its formulas, and what else the model has learned."""
    status, found = _standing(run), gpmigrate.explain(run, device=device)
    result = {"outputs": found, "basis": found.basis, "formulas": found.formulas, "notation": found.notation}
    o.finish(as_json, result | {"certified": status.certified}, [*str(found).split("\n"), *_lines(status)])


@commands.command()
def report(
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    axes: Annotated[str, Option(metavar="A,B", help="The two inputs that the maps show.")] = "",
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Write one offline page that an auditor can read and print."""
    gpmigrate.report(out, run=run, axes=o.names_of(axes), device=device)
    status = _standing(run)
    o.finish(as_json, {"out": str(out), "certified": status.certified}, [f"Wrote {out}.", *_lines(status)])


@commands.command()
def verify(run: o.RunOption = DEFAULT_RUN, device: o.Device = "auto", as_json: o.AsJson = False) -> None:
    """Check a run's hashes, and recompute its certificates without the calculator."""
    found = gpmigrate.verify(run, device=device)
    lines = ["Verified: the files are unchanged, and each certificate follows from its evidence."]
    lines += map(words.verified, found.certificates)
    lines += dict.fromkeys(f"  {text}" for c in found.certificates for text in c["declarations"])
    faults = ["Not verified.", *(f"  {fault}" for fault in found.faults)]
    o.finish(as_json, found.model_dump(), lines if found.verified else faults, success=found.certified)
