"""`gpmigrate export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.cli.terminal import warn
from gpmigrate.places import DEFAULT_RUN


def export(
    out: Annotated[Path, Option(metavar="FILE", help="A .py, .xlsx or .onnx file, or a folder without an ending.")],
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Write the tariff as a Python module, a workbook, tables or ONNX, checked against the evidence."""
    from gpmigrate.api.status import standing

    made, status = gpmigrate.export(out, run=run, device=device), standing(run)
    if not made.recorded:
        warn(f"{run} is read-only, so the export's hash is not recorded there. Keep it yourself.")
    lines = [
        f"Wrote {out}, {'with' if out.suffix else 'whose parameters.json has the'} SHA-256 {made.sha256}.",
        f"On {made.checked:,} policies it is within {made.max_deviation_in_tolerances:.2g} tolerances of `predict`.",
        words.standing(status),
        *words.portfolios(status),
    ]
    o.finish(as_json, made.model_dump() | {"certified": status.certified}, lines)
