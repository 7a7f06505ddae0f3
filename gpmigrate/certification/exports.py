"""The record of the exports that were made from a run."""

from pydantic import BaseModel

from gpmigrate.run import Run

_LOG = "exports.json"


class Export(BaseModel):
    file: str
    sha256: str  # for a folder, that of the file which holds the hashes of the others
    model_sha256: str
    certificates: list[str]  # those that have passed, and whose evidence the file passes too
    checked: int  # policies
    max_deviation_in_tolerances: float  # from `predict`, before rounding
    created: str
    recorded: bool = True  # not where the run folder is read-only


class _Log(BaseModel):
    exports: list[Export] = []


def exports_of(run: Run) -> list[Export]:
    return run.read(_LOG, _Log).exports if (run.path / _LOG).exists() else []


def record_export(run: Run, export: Export) -> None:
    run.write(_LOG, _Log(exports=[*(old for old in exports_of(run) if old.sha256 != export.sha256), export]))
