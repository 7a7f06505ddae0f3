"""Writes the page for an auditor."""

from pathlib import Path

from gpmigrate.api.arguments import open_project
from gpmigrate.api.verify import verify, verify_project
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.storage import check_destination


def report(
    out: str | Path,
    *,
    run: str | Path = DEFAULT_RUN,
    project: str | Path | None = None,
    axes: tuple[str, ...] | list[str] = (),
    device: str = "auto",
) -> Path:
    """Write one offline page for an auditor. `axes` names the two inputs of its maps."""
    folder = Run(Path(run)) if project is None else open_project(project, run)
    check_destination(Path(out), (".html", ".htm"))
    check_outside_runs(Path(out))
    if not isinstance(folder, Run):
        from gpmigrate.reporting.project import write_project_report

        if axes:
            raise InputError("--axes is for the maps in the report of one run. Leave it out.")
        found = verify_project(folder, device)
        write_project_report(folder, Path(out), found.verdicts, found.faults, certified=found.certified)
        return Path(out)

    from gpmigrate.api.status import status
    from gpmigrate.reporting.page import write_report

    write_report(folder, Path(out), status(run).model_dump(), verify(run, device=device).faults, list(axes), device)
    return Path(out)
