"""`gpmigrate report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.status import standing_lines, standing_of
from gpmigrate.places import DEFAULT_RUN


def report(
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    axes: Annotated[str, Option(metavar="A,B", help="The two inputs that the maps show.")] = "",
    run: o.RunOption = DEFAULT_RUN,
    project: o.ProjectOption = None,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Write one offline page that an auditor can read and print."""
    gpmigrate.report(out, run=run, project=project, axes=o.names_of(axes), device=device)
    if project:
        whole = gpmigrate.status(project=project)
        o.finish(
            as_json,
            {"out": str(out), "certified": whole.certified},
            [f"Wrote {out}.", *map(words.headline, whole.verdicts)],
        )
    status = standing_of(run)
    o.finish(as_json, {"out": str(out), "certified": status.certified}, [f"Wrote {out}.", *standing_lines(status)])
