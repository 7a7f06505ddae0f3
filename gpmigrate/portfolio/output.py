"""Writes a file's rows with new columns beside them, in the file's own style."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.files.cells import Converter
from gpmigrate.files.policies import Batch
from gpmigrate.files.reading import Table
from gpmigrate.files.writing import Style, beside, numbers_or_text, table_writer

Columns = dict[str, pa.Array]
Sink = Callable[[Batch, Columns], None]


class Rows(NamedTuple):
    """As in a batch."""

    table: pa.Table
    cells: pa.Table
    marks: dict[int, str | None]


class Output(AbstractContextManager["Output"]):
    """Nothing is written unless rows are given, and the block ends without an error."""

    def __init__(self, path: Path, source: Table) -> None:
        self._path, self._separator, self._stack = path, source.separator, ExitStack()
        self._is_sheet, self._style = path.suffix.lower() == ".xlsx", Style()
        self._write: Callable[[pa.Table], None] | None = None
        self._has_rows = False
        # Tabs in a file called .csv would surprise.
        if source.separator and source.separator != "\t":
            self._style.separator = source.separator
        elif source.separator and len(source.columns) > 1 and path.suffix.lower() != ".csv":
            self._style.separator = "\t"

    def __call__(self, rows: Batch | Rows, new: Columns) -> None:
        if len(rows.table) and not self._has_rows and self._separator:
            marks = Counter(filter(None, rows.marks.values())).most_common(1)
            self._style.decimal = marks[0][0] if marks else "," if self._separator == ";" else "."
        self._has_rows |= bool(len(rows.table))
        self._write = self._write or self._stack.enter_context(table_writer(self._path, self._style))
        self._write(beside(_with_numbers(rows) if self._is_sheet else rows.table, new))

    def write_all(self, parts: Iterable[tuple[Batch | Rows, Columns]]) -> None:
        for rows, new in parts:
            self(rows, new)

    def add_totals(self, blocks: Sequence[Sequence[Sequence[Any]]]) -> None:
        """Only a workbook has room for them."""
        self._style.totals = blocks

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)


def _with_numbers(rows: Batch | Rows) -> pa.Table:
    """Text that was read as a number becomes one, so that a spreadsheet can add it up."""
    table = rows.table
    for place, mark in rows.marks.items():
        if pa.types.is_string(table[place].type) or pa.types.is_large_string(table[place].type):
            numbers = Converter(None, default=mark)(rows.cells[place]).values if len(table) else np.zeros(0)
            table = table.set_column(place, table.column_names[place], numbers_or_text(numbers, table[place]))
    return table
