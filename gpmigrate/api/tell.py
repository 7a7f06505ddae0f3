"""Takes a batch calculator's answers."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from gpmigrate.api.arguments import checked_reason
from gpmigrate.api.ask import batch_run
from gpmigrate.calculators.batch import take, wanted
from gpmigrate.files.source import as_date, chosen
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.sources import Origin
from gpmigrate.storage import file_sha256

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source


class Receipt(BaseModel):
    """rows = new + repeated + corrected + rejected + blank + refused."""

    rows: int
    new: int
    repeated: int
    corrected: int
    rejected: int  # by the calculator
    blank: int
    refused: int
    refusals: list[dict[str, Any]]
    account: str  # what was read, and what else the file holds
    waiting: int  # the answers that are still wanted


def tell(
    answers: "Source",
    *,
    run: str | Path = DEFAULT_RUN,
    valuation_date: str | date | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    correct: str | None = None,
) -> Receipt:
    """Take the calculator's answers: in any order, in parts, and more than once.

    With a reason in `correct`, they replace those that were told before.
    """
    from gpmigrate.api.given import name_of
    from gpmigrate.files.answers import read_told
    from gpmigrate.files.reading import Table

    folder, reason = batch_run(run), None if correct is None else checked_reason(correct)
    told = read_told(chosen(answers, sheet, encoding), folder.tariff, decimal, valuation_date=as_date(valuation_date))
    digest = file_sha256(Path(answers)) if isinstance(answers, str | Path) else Table(answers, ()).sha256()
    # A row that lacks one output may hold another.
    is_whole = not told.refusals and not (told.blank and len(folder.tariff.outputs) > 1)
    with Run.lock(folder.path):
        lineage = folder.ledger.sources.present().lineage
        file = Origin(kind="told", lineage=lineage, sha256=digest, name=name_of(answers), reason=reason)
        taken = take(folder, told.levels, told.outputs, file, is_whole=is_whole)
    unasked = {"reason": "the run has not asked for this policy", "rows": taken.unasked, "first_row": None}
    refusals = told.refusals + [unasked] * bool(taken.unasked)
    return Receipt(
        rows=told.rows,
        new=taken.new,
        repeated=taken.repeated,
        corrected=taken.corrected,
        rejected=taken.rejected,
        blank=told.blank,
        refused=sum(refusal["rows"] for refusal in refusals),
        refusals=refusals,
        account=told.account,
        waiting=len(wanted(folder)),
    )
