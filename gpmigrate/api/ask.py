"""Lists the policies that a batch calculator has to price."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.calculators.batch import wanted
from gpmigrate.errors import InputError
from gpmigrate.files.source import WORKBOOK
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.storage import file_sha256

if TYPE_CHECKING:
    import pandas as pd


def batch_run(path: str | Path) -> Run:
    run = Run(Path(path))
    if not run.tariff.is_batch:
        raise InputError("ask and tell need `batch = true` under [calculator]. This run has no such calculator.")
    return run


def ask(out: str | Path | None = None, *, run: str | Path = DEFAULT_RUN) -> "pd.DataFrame":
    """The policies that the run is waiting for. With `out`, they are also written to that file."""
    import pandas as pd
    import pyarrow as pa

    from gpmigrate.files.writing import check_table_destination, write_tables

    folder = batch_run(run)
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
