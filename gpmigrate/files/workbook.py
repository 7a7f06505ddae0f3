"""Reads the sheet of an xlsx file that holds the policies."""

import re
import zipfile
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gpmigrate.errors import InputError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELLS = 50_000_000
_HEADER_ROWS = 50


def _check_size(path: Path) -> None:
    """The reader holds a sheet whole, empty cells included."""
    with zipfile.ZipFile(path) as archive:
        cells = 0
        for entry in archive.infolist():
            with archive.open(entry) as part:
                if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4_096)):
                    columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
                    cells = max(cells, columns * int(corner[2]))
        if cells > MAX_CELLS or sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells or unpacks to over 2 GB. Save its sheet as CSV.")


def read_sheet(path: Path, hits: Callable[[Sequence[Any]], int]) -> pa.Table:
    """The header is the early row with most `hits`, on whichever visible sheet."""
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: sheet for name in shown if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
            }
            scores = {name: list(map(hits, sheet.to_python(nrows=_HEADER_ROWS))) for name, sheet in sheets.items()}
            if not scores:
                raise InputError(f"{path} is empty. Save it with a header row.")
            most = max(map(max, scores.values()))
            name, *rivals = (name for name in sheets if max(scores[name]) == most)
            if rivals and most:
                raise InputError(
                    f"The sheets {name} and {rivals[0]} of {path} both hold policies. Save one on its own."
                )
            header, *rows = sheets[name].to_python()[scores[name].index(most) :]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it anew as xlsx, without a password.") from None
    rows = [row for row in rows if any(cell != "" for cell in row)]
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    return pa.table(list(map(_column, columns)), names=[_text(cell, exact=False) for cell in header])


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell != ""}
    values = [None if cell == "" else cell for cell in cells]
    if kinds and kinds <= {int, float}:
        is_whole = all(cell is None or (cell % 1 == 0 and abs(cell) < 2**53) for cell in values)
        return pa.array(values, pa.float64()).cast(pa.int64() if is_whole else pa.float64())
    if kinds == {date}:
        return pa.array(values)
    has_marks = any(isinstance(cell, str) and re.search(r"\d[.,]\d", cell) for cell in cells)
    return pa.array([_text(cell, exact=has_marks) for cell in cells], pa.string())


def _text(cell: Any, *, exact: bool) -> str:
    """A number among text must not be mistaken for one with a thousands mark, nor settle the text's marks."""
    if not isinstance(cell, float):
        return str(cell)
    if cell % 1 == 0:
        return f"{cell:.0f}"
    if exact:
        exponent = int(Decimal(repr(cell)).as_tuple().exponent)
        return f"{Decimal(repr(cell)).scaleb(-exponent)}e{exponent}"
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))
