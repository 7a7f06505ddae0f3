"""The commands that start a run, make it learn, and certify it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress, warn
from gpmigrate.places import DEFAULT_RUN, REPORT

commands = Typer()


def _start(verb: Callable[..., "gpmigrate.Status"], given: dict[str, Any]) -> "gpmigrate.Status":
    """`given` holds the command's arguments, by name."""
    from gpmigrate.tariff.file import LOCAL_FILE, default_tariff

    options = {key: value for key, value in given.items() if key not in ("as_json", "set_")}
    if options["tariff"] is None and (tariff := default_tariff()) != str(LOCAL_FILE):
        warn(f"No tariff is named and there is no ./{LOCAL_FILE}, so this uses the built-in tariff {tariff}.")
    options |= {"hp": o.pairs_of("--hp", given["hp"]), "parameters": o.pairs_of("--set", given["set_"])}
    with live_progress() as listener:
        return verb(**options, on_progress=listener)


@commands.command()
def init(
    path: Annotated[Path, Argument(metavar="[TARIFF]", help="The tariff file to write.")] = Path("tariff.toml"),
    data: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Labelled rows, or a workbook that calculates.")
    ] = None,
    outputs: Annotated[str, Option(metavar="A,B", help="Its output columns, or its result cells.")] = "",
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a tariff file: a commented example, or a draft from data."""
    from gpmigrate.run.folder import quoted
    from gpmigrate.tariff import parse_tariff

    reading = {"decimal": decimal, "sheet": sheet, "encoding": encoding}
    written = list(map(str, gpmigrate.init(path, data=data, outputs=o.names_of(outputs), **reading)))
    repeated = "".join(f" --{option} {quoted(value)}" for option, value in reading.items() if value)
    tariff = "" if path == Path("tariff.toml") else f" {path}"
    has_rows = not parse_tariff(path.read_text(encoding="utf-8")).calculator
    step = f"gpmigrate fit{tariff} --data {data}{repeated}" if has_rows else f"gpmigrate migrate{tariff} --budget 10000"
    o.finish(
        as_json, {"written": written}, [f"Wrote {' and '.join(written)}.", f"Next: read it through, then `{step}`."]
    )


@commands.command()
def fit(
    tariff: o.TariffArgument = None,
    model: o.ModelOption = "auto",
    hp: o.Hp = None,
    tune: o.Tune = 0,
    data: o.Data = None,
    set_: o.Set = None,
    seed: o.Seed = 0,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Start a run: buy a first design, or read labelled rows, and fit."""
    o.finish_with_status(as_json, _start(gpmigrate.fit, locals()))


@commands.command()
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


@commands.command()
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
    if portfolio and not out:
        stem = f"{portfolio.stem}-{sheet}" if sheet else portfolio.stem
        out = Path(f"{stem}-reconciliation{portfolio.suffix.lower().replace('.xlsm', '.xlsx')}")
    with live_progress() as listener:
        certificate = gpmigrate.certify(
            portfolio,
            budget=budget,
            share=share,
            out=out,
            decimal=decimal,
            sheet=sheet,
            encoding=encoding,
            run=run,
            device=device,
            workers=workers,
            scheduler=scheduler,
            on_progress=listener,
        )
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


@commands.command()
def migrate(
    budget: o.Budget,
    tariff: o.TariffArgument = None,
    acquisition: o.Acquisition = "risk",
    keep_going: o.KeepGoing = False,
    model: o.ModelOption = "auto",
    hp: o.Hp = None,
    tune: o.Tune = 0,
    data: o.Data = None,
    set_: o.Set = None,
    seed: o.Seed = 0,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Run fit, refine and report in one, within one budget."""
    status = _start(gpmigrate.migrate, locals())
    warn(f"Report: {run / REPORT}")
    o.finish_with_status(as_json, status, success=status.certified)


@commands.command()
def ask(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write them: CSV, xlsx or Parquet.")],
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Write the policies that a batch calculator has to price."""
    rows = len(gpmigrate.ask(out, run=run))
    step = "add a column for each output, then `gpmigrate tell FILE`." if rows else gpmigrate.status(run).next_step
    o.finish(as_json, {"out": str(out), "rows": rows}, [f"Wrote {rows:,} policies to {out}.", f"Next: {step}"])


@commands.command()
def tell(
    file: Annotated[Path, Argument(metavar="FILE", help="Policies with their outputs, in any order.")],
    correct: Annotated[
        str | None, Option(metavar="REASON", help="Correct answers that were told wrongly. The old ones are kept.")
    ] = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Hand in a batch calculator's answers: all, some, or some again."""
    told = gpmigrate.tell(file, run=run, decimal=decimal, sheet=sheet, encoding=encoding, correct=correct)
    counts = f"{told.new:,} new, {told.repeated:,} repeated, {told.rejected:,} rejected, {told.blank:,} blank"
    counts += f", {told.corrected:,} corrected" * bool(told.corrected)
    step = (
        f"{told.waiting:,} answers are still wanted; `gpmigrate ask` lists them."
        if told.waiting
        else "repeat the command that was waiting."
    )
    lines = [told.account, f"Of these: {counts}, {told.refused:,} refused.", *words.refusals(told.refusals)]
    lines += ["A blank row counts as not yet priced. If the calculator rejects it, write ERROR there."] * bool(
        told.blank
    )
    o.finish(as_json, told.model_dump(), [*lines, f"Next: {step}"], success=not told.refused)


@commands.command()
def unchanged(reason: o.Reason, run: o.RunOption = DEFAULT_RUN, as_json: o.AsJson = False) -> None:
    """Declare that an edit to the calculator has changed no answer."""
    o.finish_with_status(as_json, gpmigrate.unchanged(reason, run=run))


@commands.command()
def withdraw(
    certificate: Annotated[int, Argument(metavar="NUMBER", help="The number of the portfolio's certificate.")],
    reason: o.Reason,
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Declare that a portfolio's own values were wrong."""
    o.finish_with_status(as_json, gpmigrate.withdraw(certificate, reason, run=run))
