"""The verbs for a calculator whose answers are carried by hand."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from gpmigrate.api.declaring import checked_reason
from gpmigrate.calculators.batch import take, wanted
from gpmigrate.errors import InputError
from gpmigrate.files.source import WORKBOOK, chosen
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.run.sources import Origin
from gpmigrate.storage import file_sha256

if TYPE_CHECKING:
    import pandas as pd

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


def _batch_run(path: str | Path) -> Run:
    run = Run(Path(path))
    if not run.tariff.is_batch:
        raise InputError("ask and tell need `batch = true` under [calculator]. This run has no such calculator.")
    return run


def ask(out: str | Path | None = None, *, run: str | Path = DEFAULT_RUN) -> "pd.DataFrame":
    """The policies that the run is waiting for. With `out`, they are also written to that file."""
    import pandas as pd
    import pyarrow as pa

    from gpmigrate.files.writing import check_table_destination, write_tables

    folder = _batch_run(run)
    policies = pd.DataFrame(folder.tariff.domain.native(wanted(folder)))
    if out is not None:
        check_table_destination(Path(out))
        check_outside_runs(Path(out))
        _keep_answers(Path(out), folder)
        write_tables(Path(out), [pa.Table.from_pandas(policies, preserve_index=False).replace_schema_metadata()])
    return policies


def _may_hold_answers(path: Path, run: Run) -> bool:
    """Not if it is as `ask` wrote it, with no cell beside the inputs, or if `tell` has taken all of it."""
    from gpmigrate.files.policies import Policies

    is_told = file_sha256(path) in [source.sha256 for source in run.ledger.sources.all("whole")]
    try:
        policies = Policies(path, run.tariff, ".", with_outputs=False)
        if (sheet := policies.table.sheet) and sheet.others:
            return True
        is_bare = policies.table.columns == run.tariff.domain.names
        return not is_told and not (is_bare and not any(batch.reasons.any() for batch in policies))
    except InputError:
        return not is_told or path.suffix.lower() in WORKBOOK


def _keep_answers(path: Path, run: Run) -> None:
    """The last file of policies may have been filled in where it lay."""
    if path.exists() and path.stat().st_size and _may_hold_answers(path, run):
        raise InputError(
            f"{path} may hold answers that have not been handed in. Run `gpmigrate tell {path}{run.option}` until it "
            "refuses no row, or name another file with --out."
        )


def tell(
    answers: "Source",
    *,
    run: str | Path = DEFAULT_RUN,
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

    folder, reason = _batch_run(run), None if correct is None else checked_reason(correct)
    told = read_told(chosen(answers, sheet, encoding), folder.tariff, decimal)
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
