"""The commands and their options."""

import json
import tomllib
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import gpmigrate
from gpmigrate.api import DEFAULT_RUN
from gpmigrate.cli import words
from gpmigrate.cli.terminal import live_progress, say, warn
from gpmigrate.errors import InputError

if TYPE_CHECKING:
    from gpmigrate.api.state import Standing

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

RunOption = Annotated[Path, Option("--run", metavar="DIR", help="The run folder.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to fit and predict.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The file's decimal mark, where it is ambiguous.")]
TariffArgument = Annotated[
    str | None, Argument(metavar="[TARIFF]", help="A tariff file or a built-in name. Default: ./tariff.toml.")
]
ModelOption = Annotated[str, Option(metavar="NAME", help="The surrogate: auto, or gp as a plain baseline.")]
Hp = Annotated[list[str] | None, Option("--hp", metavar="K=V", help="Set a hyperparameter. Repeatable.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="Labelled rows to start from, in place of calls.")]
Set = Annotated[list[str] | None, Option("--set", metavar="K=V", help="Override a tariff parameter. Repeatable.")]
Seed = Annotated[int, Option(help="The same seed gives the same run.")]
Budget = Annotated[int, Option(metavar="N", help="The most calls that the run may have made, certificates included.")]
Acquisition = Annotated[str, Option(metavar="risk|variance|random|integrated", help="How to choose policies.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"gpmigrate {version('gpmigrate')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Learn a legacy life-insurance calculator to the cent, and certify the result.

    Try it in an empty folder: gpmigrate fit; gpmigrate refine --budget 10000; gpmigrate certify

    Exit codes: 0 done or certified, 1 not certified or rows refused, 2 bad input, 3 the calculator failed.
    """


def _pairs(option: str, texts: list[str] | None) -> dict[str, Any]:
    """Values are read as in the tariff file; anything else, such as a path, is text."""
    pairs = {}
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise InputError(f"{option} takes KEY=VALUE, and got '{text}'.")
        try:
            pairs[key] = json.loads(json.dumps(tomllib.loads(f"value = {value}")["value"], allow_nan=False))
        except (ValueError, TypeError):
            pairs[key] = value
    return pairs


def _finish(as_json: bool, data: dict[str, Any], lines: Iterable[str], *, success: bool = True) -> None:
    if as_json:
        print(json.dumps(data))
    else:
        say(*lines)
    raise typer.Exit(0 if success else 1)


def _finish_with_status(as_json: bool, status: "gpmigrate.Status", *, success: bool = True) -> None:
    warn(*status.notices)
    _finish(as_json, status.model_dump(), words.status(status), success=success and not status.refusals)


def _standing(run: Path) -> "Standing":
    from gpmigrate.api.state import standing

    return standing(run)


def _start(
    verb: Callable[..., "gpmigrate.Status"],
    tariff: str | None,
    hp: list[str] | None,
    set_: list[str] | None,
    **options: Any,
) -> "gpmigrate.Status":
    from gpmigrate.tariff.file import LOCAL_FILE, default_tariff

    if tariff is None and (tariff := default_tariff()) != str(LOCAL_FILE):
        warn(f"No tariff is named and there is no ./{LOCAL_FILE}, so this uses the built-in tariff {tariff}.")
    with live_progress() as listener:
        return verb(tariff, hp=_pairs("--hp", hp), parameters=_pairs("--set", set_), on_progress=listener, **options)


@app.command()
def init(
    path: Annotated[Path, Argument(metavar="[TARIFF]", help="The tariff file to write.")] = Path("tariff.toml"),
    data: Annotated[Path | None, Option("--from", metavar="FILE", help="Labelled rows to draft it from.")] = None,
    outputs: Annotated[str, Option(metavar="A,B", help="The output columns of that file.")] = "",
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Write a tariff file: a commented example, or a draft from data."""
    names = [name.strip() for name in outputs.split(",") if name.strip()]
    written = list(map(str, gpmigrate.init(path, data=data, outputs=names, decimal=decimal)))
    tariff = "" if path == Path("tariff.toml") else f" {path}"
    step = f"gpmigrate fit{tariff} --data {data}" if data else f"gpmigrate migrate{tariff} --budget 10000"
    _finish(
        as_json,
        {"written": written},
        [f"Wrote {' and '.join(written)}.", f"Next: read it through, then `{step}`."],
    )


@app.command()
def fit(
    tariff: TariffArgument = None,
    model: ModelOption = "auto",
    hp: Hp = None,
    data: Data = None,
    set_: Set = None,
    seed: Seed = 0,
    decimal: Decimal = None,
    run: RunOption = DEFAULT_RUN,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Start a run: buy a first design, or read labelled rows, and fit."""
    status = _start(
        gpmigrate.fit,
        tariff,
        hp,
        set_,
        model=model,
        data=data,
        seed=seed,
        decimal=decimal,
        run=run,
        device=device,
    )
    _finish_with_status(as_json, status)


@app.command()
def refine(
    budget: Budget,
    acquisition: Acquisition = "risk",
    run: RunOption = DEFAULT_RUN,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Ask and refit until the model certifies or the budget is spent."""
    with live_progress() as listener:
        status = gpmigrate.refine(budget, acquisition=acquisition, run=run, device=device, on_progress=listener)
    _finish_with_status(as_json, status, success=status.certified)


@app.command()
def certify(
    portfolio: Annotated[Path | None, Option(metavar="FILE", help="Check these contracts, not the domain.")] = None,
    budget: Annotated[int | None, Option(metavar="N", help="The most new calls to make.")] = None,
    decimal: Decimal = None,
    run: RunOption = DEFAULT_RUN,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure the frozen model against the truth, and write a certificate."""
    with live_progress() as listener:
        certificate = gpmigrate.certify(
            portfolio, budget=budget, decimal=decimal, run=run, device=device, on_progress=listener
        )
    status = gpmigrate.status(run)
    warn(*status.notices)
    lines = [*words.certificate(certificate, run), words.calls(status.calls)]
    if not certificate.certified and not portfolio:
        lines.append(f"Next: {status.next_step}")
    _finish(as_json, certificate.model_dump(), lines, success=certificate.certified)


@app.command()
def migrate(
    budget: Budget,
    tariff: TariffArgument = None,
    model: ModelOption = "auto",
    hp: Hp = None,
    data: Data = None,
    set_: Set = None,
    seed: Seed = 0,
    acquisition: Acquisition = "risk",
    decimal: Decimal = None,
    run: RunOption = DEFAULT_RUN,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Run fit and refine in one, within one budget."""
    options = {"model": model, "data": data, "seed": seed, "decimal": decimal, "run": run, "device": device}
    status = _start(gpmigrate.migrate, tariff, hp, set_, budget=budget, acquisition=acquisition, **options)
    _finish_with_status(as_json, status, success=status.certified)


@app.command()
def predict(
    file: Annotated[Path, Argument(metavar="FILE", help="Policies, as CSV or Parquet.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write them with their predictions.")],
    std: Annotated[bool, Option("--std", help="Add the model's own standard deviations. Far slower.")] = False,
    decimal: Decimal = None,
    run: RunOption = DEFAULT_RUN,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Predict every policy of a file, and refuse those outside the domain."""
    status = _standing(run)
    with live_progress() as listener:
        written = gpmigrate.predict_file(
            file, out, std=std, decimal=decimal, run=run, device=device, on_progress=listener
        )
    lines = [f"Wrote {written.rows:,} rows to {out}: {written.ok:,} ok, {written.refused:,} refused."]
    lines += [*words.refusals(written.refusals), words.standing(status)]
    _finish(as_json, written.model_dump() | {"certified": status.certified}, lines, success=not written.refused)


@app.command()
def status(run: RunOption = DEFAULT_RUN, as_json: AsJson = False) -> None:
    """Say where a run stands, and what to do next."""
    _finish_with_status(as_json, gpmigrate.status(run))


@app.command()
def explain(run: RunOption = DEFAULT_RUN, device: Device = "auto", as_json: AsJson = False) -> None:
    """Say what the model has learned, in the tariff's own words."""
    status, outputs = _standing(run), gpmigrate.explain(run, device=device)
    lines = [line for name, statements in outputs.items() for line in (name, *(f"  {s}" for s in statements))]
    _finish(as_json, {"outputs": outputs, "certified": status.certified}, [*lines, words.standing(status)])
