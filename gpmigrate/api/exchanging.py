"""The verbs for a calculator whose answers are carried by hand."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from gpmigrate.calculators.batch import BatchRunner, take, wanted
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run

if TYPE_CHECKING:
    import pandas as pd

    from gpmigrate.files.reading import Source


class Receipt(BaseModel):
    """rows = new + repeated + rejected + blank + refused."""

    rows: int
    new: int
    repeated: int
    rejected: int  # by the calculator
    blank: int
    refused: int
    refusals: list[dict[str, Any]]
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
        _keep_answers(Path(out), folder)
        write_tables(Path(out), [pa.Table.from_pandas(policies, preserve_index=False).replace_schema_metadata()])
    return policies


def _keep_answers(path: Path, run: Run) -> None:
    """The last file of policies may have been filled in where it lay."""
    from gpmigrate.files.answers import read_told

    try:
        told = read_told(path, run.tariff, None)
    except InputError:
        return
    if len(BatchRunner(run, None).unpaid(told.levels)):
        raise InputError(
            f"{path} holds answers that have not been handed in. Run `gpmigrate tell {path}{run.option}` first."
        )


def tell(answers: "Source", *, run: str | Path = DEFAULT_RUN, decimal: str | None = None) -> Receipt:
    """Take the calculator's answers: in any order, in parts, and more than once."""
    from gpmigrate.files.answers import read_told

    folder = _batch_run(run)
    told = read_told(answers, folder.tariff, decimal)
    with Run.lock(folder.path):
        taken = take(folder, told.levels, told.outputs)
    unasked = {"reason": "the run has not asked for this policy", "rows": taken.unasked, "first_row": None}
    refusals = told.refusals + [unasked] * bool(taken.unasked)
    return Receipt(
        rows=told.rows,
        new=taken.new,
        repeated=taken.repeated,
        rejected=taken.rejected,
        blank=told.blank,
        refused=sum(refusal["rows"] for refusal in refusals),
        refusals=refusals,
        waiting=len(wanted(folder)),
    )
