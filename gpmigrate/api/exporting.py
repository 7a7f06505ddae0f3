"""The verb that hands the model to another system. It loads no calculator."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.errors import require_extra
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.storage import check_destination

if TYPE_CHECKING:
    from gpmigrate.certification.exports import Export


def export(out: str | Path, *, run: str | Path = DEFAULT_RUN, device: str = "auto") -> "Export":
    """Write the model as an ONNX graph, once that has been checked against the evidence."""
    folder = Run(Path(run))
    check_destination(Path(out), (".onnx",))
    check_outside_runs(Path(out))
    require_extra("onnx", "export")

    from gpmigrate.exporting.checking import export_checked

    with Run.alone(folder.path, may_be_read_only=True):
        return export_checked(folder, Path(out), device)
