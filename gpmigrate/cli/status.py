"""`gpmigrate status`."""

from pathlib import Path
from typing import TYPE_CHECKING

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.places import DEFAULT_RUN

if TYPE_CHECKING:
    from gpmigrate.api.status import Standing


def standing_of(run: Path) -> "Standing":
    from gpmigrate.api.status import standing

    return standing(run)


def standing_lines(status: "Standing") -> list[str]:
    return [words.standing(status), *words.portfolios(status)]


def status(run: o.RunOption = DEFAULT_RUN, project: o.ProjectOption = None, as_json: o.AsJson = False) -> None:
    """Say where a run or a project stands, and what to do next."""
    if project:
        found = gpmigrate.status(run, project=project)
        o.finish(as_json, found.model_dump(), words.project(found))
    o.finish_with_status(as_json, gpmigrate.status(run))
