"""Hands the model to another system. It loads no calculator."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.errors import InputError, require_extra
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.storage import check_destination

if TYPE_CHECKING:
    from gpmigrate.certification.exports import Export


def export(out: str | Path, *, run: str | Path = DEFAULT_RUN, device: str = "auto") -> "Export":
    """Write the model as .py, .xlsx, .onnx or a folder of tables, once that has been checked against the evidence."""
    folder, path = Run(Path(run)), Path(out)

    from gpmigrate.exporting.forms import FORMS
    from gpmigrate.exporting.trial import export_checked

    if not (form := FORMS.get(path.suffix.lower())):
        raise InputError(
            f"Cannot write {path}: its name must end in .py, .xlsx or .onnx, or have no ending for a folder."
        )
    if path.suffix:
        check_destination(path, list(FORMS))
    elif path.is_file() or not path.parent.is_dir() or Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Cannot write {path}: name a new folder in one that exists.")
    check_outside_runs(path)
    if form.extra:
        require_extra(form.extra, f"export as {path.suffix.lower()}")
    with Run.alone(folder.path, may_be_read_only=True):
        return export_checked(folder, form, path, device)
