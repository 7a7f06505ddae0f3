"""`gpmigrate init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpmigrate
from gpmigrate.cli import options as o


def init(
    path: Annotated[Path, Argument(metavar="[TARIFF]", help="The tariff file to write.")] = Path("tariff.toml"),
    data: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Labelled rows, or a workbook that calculates.")
    ] = None,
    outputs: Annotated[str, Option(metavar="A,B", help="Its output columns, or its result cells.")] = "",
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a tariff file: a commented example, or a draft from data."""
    from gpmigrate.run.folder import quoted
    from gpmigrate.tariff import parse_tariff

    remarks: list[str] = []
    reading = {"decimal": decimal, "sheet": sheet, "encoding": encoding}
    written = list(
        map(str, gpmigrate.init(path, data=data, outputs=o.names_of(outputs), on_remark=remarks.append, **reading))
    )
    repeated = "".join(f" --{option} {quoted(value)}" for option, value in reading.items() if value)
    tariff = "" if path == Path("tariff.toml") else f" {path}"
    has_rows = not parse_tariff(path.read_text(encoding="utf-8")).calculator
    step = f"gpmigrate fit{tariff} --data {data}{repeated}" if has_rows else f"gpmigrate migrate{tariff} --budget 10000"
    o.finish(
        as_json,
        {"written": written, "remarks": remarks},
        [f"Wrote {' and '.join(written)}.", *remarks, f"Next: read it through, then `{step}`."],
    )
