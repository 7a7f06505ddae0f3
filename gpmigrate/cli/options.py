"""The options that commands share, and how every command ends."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import words
from gpmigrate.cli.terminal import say, warn
from gpmigrate.errors import InputError

if TYPE_CHECKING:
    from gpmigrate.certification.verdict import PortfolioVerdict

RunOption = Annotated[Path, Option("--run", metavar="DIR", help="The run folder.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to fit and predict.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The file's decimal mark, where it is ambiguous.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet, where several hold policies.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text file's encoding, such as cp850.")]
TariffArgument = Annotated[
    str | None, Argument(metavar="[TARIFF]", help="A tariff file or a built-in name. Default: ./tariff.toml.")
]
ModelOption = Annotated[str, Option(metavar="NAME", help="The surrogate. `gpmigrate models` lists them.")]
Hp = Annotated[list[str] | None, Option("--hp", metavar="K=V", help="Set a hyperparameter. Repeatable.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="Labelled rows to start from, in place of calls.")]
Set = Annotated[list[str] | None, Option("--set", metavar="K=V", help="Override a tariff parameter. Repeatable.")]
Seed = Annotated[int, Option(help="The same seed gives the same run.")]
Tune = Annotated[int, Option(metavar="N", help="Trials that search for hyperparameters before the first fit.")]
WorkerCount = Annotated[
    int | None, Option("--workers", metavar="N", help="Local processes (default 1), or tasks at a time on a cluster.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster of this scheduler.")]
Budget = Annotated[int, Option(metavar="N", help="The most calls that the run may have made, certificates included.")]
NewCalls = Annotated[int | None, Option(metavar="N", help="The most new calls to make.")]
Portfolio = Annotated[Path | None, Option(metavar="FILE", help="Check these contracts, not the domain.")]
ProjectOption = Annotated[
    Path | None, Option("--project", metavar="FILE", help="A project file, which names the runs of several tariffs.")
]
ValuationDate = Annotated[str | None, Option(metavar="DATE", help="The day to which ages and terms are counted.")]
ContractColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of contract numbers, or `none`. Duplicates are refused.")
]
Exceptions = Annotated[Path | None, Option(metavar="FILE", help="Contracts to accept, each with its reason.")]
Totals = Annotated[Path | None, Option(metavar="FILE", help="Delivered counts and sums that the file has to meet.")]
Share = Annotated[
    float | None, Option(metavar="S", help="The share of wrong policies that a sample bounds. Default: 0.001.")
]
Reason = Annotated[str, Option(metavar="TEXT", help="Why. Certificates and the report show it.")]
KeepGoing = Annotated[bool, Option("--keep-going", help="Use the budget even if learning has stalled.")]
Acquisition = Annotated[str, Option(metavar="risk|variance|random|integrated", help="How to choose policies.")]


def names_of(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def pairs_of(option: str, texts: list[str] | None) -> dict[str, Any]:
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


def finish(as_json: bool, data: dict[str, Any], lines: Iterable[str], *, success: bool = True) -> None:
    if as_json:
        print(json.dumps(data, default=str))
    else:
        say(*lines)
    raise typer.Exit(0 if success else 1)


def finish_with_status(as_json: bool, status: "gpmigrate.Status", *, success: bool = True) -> None:
    warn(*status.notices)
    finish(as_json, status.model_dump(), words.status(status), success=success and not status.refusals)


def finish_with_verdict(as_json: bool, verdict: "PortfolioVerdict", out: Path | None) -> None:
    lines, data = list(words.verdict(verdict)), verdict.model_dump()
    if out and verdict.unchecked:
        lines.append(f"{out} was not written, since the old calculator has not priced every contract.")
    elif out:
        lines.append(f"Reconciliation: {out}")
        data["reconciliation"] = str(out)
    finish(as_json, data, lines, success=verdict.certified)
