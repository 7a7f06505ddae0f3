"""Writes a workbook: a sheet of rows, and perhaps one of totals. Text stays text, and is never a formula or a link."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.errors import InputError

Blocks = Sequence[Sequence[Sequence[Any]]]  # small tables, one below the other. The first row of each is its header.

_SHEET_ROWS = 1_048_576
_NARROWEST, _WIDEST = 8, 90


class Book(AbstractContextManager["Book"]):
    def __init__(self, path: Path, names: list[str], totals: Callable[[], Blocks]) -> None:
        import xlsxwriter

        options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True, "use_zip64": True}
        self._book = xlsxwriter.Workbook(path, options | {"default_date_format": "yyyy-mm-dd"})
        self._bold, self._cents = (self._book.add_format(f) for f in ({"bold": True}, {"num_format": "#,##0.00"}))
        self._names, self._totals, self._sheet, self._rows = names, totals, self._add_sheet(), 1
        self._sheet.freeze_panes(1, 0)
        self._sheet.write_row(0, 0, names, self._bold)

    def _add_sheet(self, name: str | None = None) -> Any:
        sheet = self._book.add_worksheet(name)
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        return sheet

    def write_table(self, table: pa.Table) -> None:
        if self._rows + len(table) > _SHEET_ROWS:
            raise InputError(
                f"A sheet holds {_SHEET_ROWS - 1:,} rows, and there are more. Write CSV or Parquet instead."
            )
        columns = list(map(_cells, table.columns))
        for place, (name, cells) in enumerate(zip(self._names, columns, strict=True) if self._rows == 1 else ()):
            self._sheet.set_column(place, place, _width([name, *cells]), self._cents if _are_cents(cells) else None)
        for row in zip(*columns, strict=True):
            for place, cell in enumerate(row):
                self._sheet.write(self._rows, place, cell)
            self._rows += 1

    def _write_totals(self, blocks: Blocks) -> None:
        sheet, number = self._add_sheet("Totals"), 0
        counts, figures = (self._book.add_format({"num_format": code}) for code in ("#,##0_W", "#,##0.00####_W"))
        heads = [self._book.add_format({"bold": True, "bottom": 1, "align": side}) for side in ("left", "right")]
        for header, *rows in blocks:
            for place, title in enumerate(header):
                sheet.write(number, place, title, heads[any(isinstance(row[place], int | float) for row in rows)])
            for i, row in enumerate(rows, start=number + 1):
                for place, cell in enumerate(row):
                    sheet.write(i, place, cell, {int: counts, float: figures}.get(type(cell)))
            number += len(rows) + 2
        for place in range(max(len(block[0]) for block in blocks)):  # a row's last cell may run on
            cells = [row[place] for block in blocks for row in block if place < len(row) - (row is not block[0])]
            sheet.set_column(place, place, _width(cells))

    def __exit__(self, *_: object) -> None:
        from xlsxwriter.exceptions import FileCreateError

        if blocks := self._totals():
            self._sheet.autofilter(0, 0, self._rows - 1, len(self._names) - 1)
            self._write_totals(blocks)
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _width(cells: list[Any]) -> int:
    longest = max((len(f"{cell:,.2f}" if isinstance(cell, float) else str(cell)) for cell in cells), default=0)
    return min(max(longest, _NARROWEST), _WIDEST) + 3


def _are_cents(cells: list[Any]) -> bool:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    return any(number % 1 for number in numbers) and all(round(number, 2) == number for number in numbers)


def _cells(cells: pa.ChunkedArray) -> list[Any]:
    """A sheet keeps 15 digits of a number, which would change a long contract number."""
    kind = cells.type
    if pa.types.is_struct(kind) and [field.name for field in kind] == ["number", "text"]:
        numbers, texts = (part.to_pylist() for part in cells.flatten())
        return [text or None if number is None else number for number, text in zip(numbers, texts, strict=True)]
    if kind == pa.float32():
        cells = cells.cast(pa.string()).cast(pa.float64())  # its 0.1 means 0.1
    elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        text = cells.cast(pa.large_string())
        digits = pc.replace_substring_regex(text, r"^[-0.]+|\.?0*$|\." if pa.types.is_decimal(kind) else "-", "")
        cells = text if (pc.max(pc.utf8_length(digits)).as_py() or 0) > 15 else cells
    elif not pa.types.is_primitive(kind):
        cells = cells.cast(pa.large_string())
    return list(cells.to_pylist())
