"""Reads the sheet of an xlsx file that holds the policies."""

import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from gpmigrate.errors import InputError, suggest
from gpmigrate.files.dates import EXCEL_EPOCH
from gpmigrate.files.header import FIRST_ROWS, Header, hits
from gpmigrate.files.padding import column_number, padded, padded_cells
from gpmigrate.files.stored import Stored
from gpmigrate.tariff.columns import fold

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELLS = 50_000_000

Place = tuple[int, int]  # a cell's row and column, from 0


class Sheet(NamedTuple):
    name: str
    others: list[str]  # the sheets that hold something, and were not read
    titles: int  # the filled rows above the header
    values: pa.Table  # to convert
    shown: pa.Table  # to pass on
    epoch: date  # of its day numbers


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    """The reader holds a sheet whole, empty cells included."""
    cells = 0
    for entry in archive.infolist():
        with archive.open(entry) as part:
            if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4_096)):
                cells = max(cells, column_number(corner[1]) * int(corner[2]))
    if cells > MAX_CELLS or sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} has over {MAX_CELLS:,} cells or unpacks to over 2 GB. Save its sheet as CSV.")


@contextmanager
def opened(path: Path, content: Path | BytesIO | None = None) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(content or path) as archive:
            _check_size(path, archive)
            yield archive
    except (CalamineError, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it anew as xlsx, without a password.") from None


def read_sheet(stored: Stored, expected: Collection[str], wanted: str | None) -> Sheet:
    """The `wanted` sheet, or else the only visible one that holds policies."""
    path, content = stored.path, stored.whole()
    with opened(path, content) as archive:
        # Loading merged cells parses each sheet a second time.
        has_merged = any(b"mergeCell" in archive.read(part) for part in archive.namelist() if "worksheets/" in part)
        with CalamineWorkbook.from_object(
            content if isinstance(content, Path) else BytesIO(content.getvalue())
        ) as book:
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merged) for name in book.sheet_names}
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        filled = [name for name in sheets if sheets[name].height]
        names = [name for name in filled if (name in visible if wanted is None else fold(name) == fold(wanted))]
        if not names and wanted is not None:
            raise InputError(f"{path} has no sheet '{wanted}' with rows. {suggest(wanted, filled)}")
        if not names:
            raise InputError(f"{path} is empty. Save it with a header row.")
        name, header, titles = _choose(path, {name: sheets[name] for name in names}, expected)
        merged = sheets[name].merged_cell_ranges if has_merged else []
        values, shown = _tables(sheets[name], header, merged, padded_cells(archive, name))
        return Sheet(name, [other for other in filled if other != name], titles, values, shown, _epoch(archive))


def _epoch(archive: zipfile.ZipFile) -> date:
    """Workbooks from older Macs count from 1904."""
    settings = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("/workbook.xml"))
    return date(1904, 1, 1) if re.search(rb"\bdate1904=.(1|true)", settings) else EXCEL_EPOCH


def _choose(path: Path, sheets: dict[str, CalamineSheet], expected: Collection[str]) -> tuple[str, Header, int]:
    """The sheet, its header, and the number of title rows."""
    tops: dict[str, list[list[str]]] = {
        name: [*[[]] * _corner(sheet)[0], *(list(map(_text, row)) for row in sheet.to_python(nrows=FIRST_ROWS + 1))]
        for name, sheet in sheets.items()
    }
    scores = {name: [hits(row, expected) if row else -1 for row in rows] for name, rows in tops.items()}
    headers = {name: Header.among(tops[name], scores[name]) for name in sheets}
    best = max(sheets, key=lambda name: (headers[name].hits, bool(headers[name].kinds)))
    header = headers[best]
    holders = [n for n in sheets if n == best or header.first_policy(tops[n], scores[n]) is not None]
    if len(holders) > 1:
        raise InputError(
            f"The sheets {', '.join(holders[:-1])} and {holders[-1]} of {path} seem to hold policies. "
            f'Name one at a time, as with --sheet "{best}".'
        )
    return best, header, header.titles(tops[best], scores[best], f"the sheet {best} of {path}")


def _corner(sheet: CalamineSheet) -> Place:
    return sheet.start or (0, 0)


def _tables(
    sheet: CalamineSheet, header: Header, merged: Iterable[tuple[Place, Place]], formats: Iterable[tuple[int, int, str]]
) -> tuple[pa.Table, pa.Table]:
    top, left = _corner(sheet)
    cells: list[list[Any]] = sheet.to_python(preserve_errors=True)
    headings, rows = header.names, cells[header.last + 1 - top :]
    kept = [place for place, row in enumerate(rows) if any(cell != "" for cell in row)]
    _fill_merged(rows, merged, header.last + 1, left)
    columns = list(zip(*(rows[place] for place in kept), strict=True)) or [()] * len(headings)
    shown = list(map(_column, columns))
    values = [
        _exact(column) if pa.types.is_string(own.type) and float in map(type, column) else own
        for column, own in zip(columns, shown, strict=True)
    ]
    changed = set()
    for row, column, code in formats:
        i, j = row - header.last - 1, column - left
        cell = rows[i][j] if 0 <= i < len(rows) and 0 <= j < len(headings) else ""
        if isinstance(cell, float) and cell % 1 == 0 and cell >= 0:
            rows[i][j] = padded(int(cell), code)
            changed.add(j)
    for j in changed:
        shown[j] = _column([rows[place][j] for place in kept])
    return pa.table(values, names=headings), pa.table(shown, names=headings)


def _fill_merged(rows: list[list[Any]], ranges: Iterable[tuple[Place, Place]], top: int, left: int) -> None:
    """A merged cell's value is that of every cell that it covers. `rows` begin at `top` and `left` of the sheet."""
    for (first_row, first), (last_row, last) in ranges:
        if 0 <= first_row - top < len(rows) and 0 <= first - left < len(rows[0]):
            value, covered = rows[first_row - top][first - left], slice(first - left, last - left + 1)
            for row in rows[first_row - top : last_row - top + 1]:
                row[covered] = [value if cell == "" else cell for cell in row[covered]]


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell != ""}
    values = [None if cell == "" else cell for cell in cells]
    if kinds and kinds <= {int, float}:
        is_whole = all(cell is None or (cell % 1 == 0 and abs(cell) < 2**53) for cell in values)
        return pa.array(values, pa.float64()).cast(pa.int64() if is_whole else pa.float64())
    if kinds == {date}:
        return pa.array(values)
    return pa.array(list(map(_text, cells)), pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{Decimal(repr(cell)).normalize():f}"
    return cell.value if isinstance(cell, CellError) else str(cell)


def _exact(cells: Sequence[Any]) -> pa.Array:
    """A number among text must not be mistaken for one with a thousands mark, nor settle the text's marks."""
    has_marks = any(isinstance(cell, str) and re.search(r"\d[.,]\d", cell) for cell in cells)

    def text(cell: Any) -> str:
        if not isinstance(cell, float) or cell % 1 == 0:
            return _text(cell)
        whole, _, decimals = _text(cell).partition(".")
        return f"{whole}{decimals}e-{len(decimals)}" if has_marks else _text(cell) + "0" * (len(decimals) == 3)

    return pa.array(list(map(text, cells)), pa.string())
