"""Writes the page for an auditor."""

from pathlib import Path

from gpmigrate.api.verify import verify
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.storage import check_destination


def report(
    out: str | Path, *, run: str | Path = DEFAULT_RUN, axes: tuple[str, ...] | list[str] = (), device: str = "auto"
) -> Path:
    """Write one offline page for an auditor. `axes` names the two inputs of its maps."""
    folder = Run(Path(run))
    check_destination(Path(out), (".html", ".htm"))
    check_outside_runs(Path(out))

    from gpmigrate.api.status import status
    from gpmigrate.reporting.page import write_report

    write_report(folder, Path(out), status(run).model_dump(), verify(run, device=device).faults, list(axes), device)
    return Path(out)
