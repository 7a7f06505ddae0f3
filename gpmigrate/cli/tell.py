"""`gpmigrate tell`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.places import DEFAULT_RUN


def tell(
    file: Annotated[Path, Argument(metavar="FILE", help="Policies with their outputs, in any order.")],
    correct: Annotated[
        str | None, Option(metavar="REASON", help="Correct answers that were told wrongly. The old ones are kept.")
    ] = None,
    valuation_date: o.ValuationDate = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Hand in a batch calculator's answers: all, some, or some again."""
    told = gpmigrate.tell(
        file, run=run, valuation_date=valuation_date, decimal=decimal, sheet=sheet, encoding=encoding, correct=correct
    )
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
