"""Streams Arrow tables to a CSV, xlsx or Parquet file, which appears whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from gpmigrate.arrays import Bools, Floats
from gpmigrate.errors import InputError
from gpmigrate.files.reading import Source
from gpmigrate.files.source import PARQUET, TEXT, File
from gpmigrate.storage import check_destination, replacing
from gpmigrate.tariff.columns import fold

_SHEET_ROWS = 1_048_576


def check_table_destination(path: Path, source: Source | None = None) -> None:
    check_destination(path, (*TEXT, ".xlsx", *PARQUET))
    if isinstance(source, str | Path | File) and path.exists() and Path(source).exists() and path.samefile(source):
        raise InputError(f"{path} is the input file. Name another file with --out.")


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Writing one table overlaps with making the next. The first, which may be empty, sets the columns."""
    suffix, writer, pending = path.suffix.lower(), None, None

    def write(table: pa.Table) -> None:
        nonlocal writer, pending
        writer = writer or _open(temporary, suffix, table.schema, stack)
        _wait(pending)
        pending = background.submit(writer.write_table, table) if len(table) else None

    with replacing(path) as temporary, ExitStack() as stack, ThreadPoolExecutor(1) as background:
        try:
            yield write
            _wait(pending)
        except pa.ArrowException as error:
            raise InputError(f"Cannot write {path}: {error}. Try another format.") from None


def write_tables(path: Path, tables: Iterable[pa.Table]) -> None:
    with table_writer(path) as write:
        for table in tables:
            write(table)


def _wait(pending: "Future[None] | None") -> None:
    if pending:
        pending.result()


class _Sheet(AbstractContextManager["_Sheet"]):
    """Text is written as text, and never as a formula or a link."""

    def __init__(self, path: Path, names: list[str]) -> None:
        import xlsxwriter

        options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True, "use_zip64": True}
        self._book = xlsxwriter.Workbook(path, options | {"default_date_format": "yyyy-mm-dd"})
        self._sheet, self._rows = self._book.add_worksheet(), 1
        self._sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, len(names) - 1, 16)
        self._sheet.write_row(0, 0, names, self._book.add_format({"bold": True}))

    def write_table(self, table: pa.Table) -> None:
        if self._rows + len(table) > _SHEET_ROWS:
            raise InputError(
                f"A sheet holds {_SHEET_ROWS - 1:,} rows, and there are more. Write CSV or Parquet instead."
            )
        for row in zip(*(_for_a_sheet(column).to_pylist() for column in table.columns), strict=True):
            for place, cell in enumerate(row):
                self._sheet.write(self._rows, place, cell)
            self._rows += 1

    def __exit__(self, *_: object) -> None:
        from xlsxwriter.exceptions import FileCreateError

        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _for_a_sheet(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A sheet keeps 15 digits of a number, which would change a long contract number."""
    kind = cells.type
    if kind == pa.float32():
        return cells.cast(pa.string()).cast(pa.float64())  # its 0.1 means 0.1
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        text = cells.cast(pa.large_string())
        digits = pc.replace_substring_regex(text, r"^[-0.]+|\.?0*$|\." if pa.types.is_decimal(kind) else "-", "")
        return text if (pc.max(pc.utf8_length(digits)).as_py() or 0) > 15 else cells
    return cells if pa.types.is_primitive(kind) else cells.cast(pa.large_string())


class _Text(NamedTuple):
    file: pa.NativeFile
    delimiter: str

    def write_table(self, table: pa.Table, *, header: bool = False) -> None:
        options = pacsv.WriteOptions(include_header=header, delimiter=self.delimiter)
        pacsv.write_csv(for_spreadsheets(table), self.file, options)


def _open(path: Path, suffix: str, schema: pa.Schema, stack: ExitStack) -> Any:
    """The stack closes the file itself, since Windows will not rename or delete one that is open."""
    if suffix not in PARQUET + TEXT:
        return stack.enter_context(_Sheet(path, schema.names))
    file = stack.enter_context(pa.OSFile(str(path), "wb"))
    if suffix in PARQUET:
        # Predictions and amounts hardly repeat, so a dictionary of them would only cost time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return stack.enter_context(pq.ParquetWriter(file, schema, use_dictionary=repeating, write_statistics=False))
    text = _Text(file, "\t" if suffix == ".tsv" else ",")
    text.write_table(schema.empty_table(), header=True)
    return text


def _as_text(cells: Any) -> Any:
    """A spreadsheet would run a cell such as =1+1. An apostrophe in front keeps it text; numbers stay numbers."""
    risky = pc.match_substring_regex(cells, r"^\s*[=+\-@]|^[\t\r]")
    if not pc.any(risky).as_py():
        return cells
    is_number = pc.match_substring_regex(cells, r"^\s*[+-][\d.,]*(\d[eE][+-]?\d+)?\s*$")
    return pc.if_else(pc.and_not(risky, is_number), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def for_spreadsheets(table: pa.Table) -> pa.Table:
    def column(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = cells.type
        if kind == pa.float64() and 1e10 <= (pc.max(pc.abs(cells)).as_py() or 0) < 2**63:
            is_whole = pc.all(pc.equal(pc.floor(cells), cells)).as_py()
            return cells.cast(pa.int64()) if is_whole else cells  # a long contract number, and not 1.2345e+11
        is_plain = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        return cells if is_plain else _as_text(cells.cast(pa.large_string()))

    return pa.table(list(map(column, table.columns)), names=_as_text(pa.array(table.column_names)).to_pylist())


def stepping_aside(names: list[Any], new: list[str]) -> list[Any]:
    """An input column that has a new column's name, such as `status`, becomes `status_input`."""
    taken, wanted, result = set(map(fold, [*names, *new])), set(map(fold, new)), []
    for name in names:
        if fold(name) in wanted:
            while fold(name) in taken:
                name = f"{name}_input"
            taken.add(fold(name))
        result.append(name)
    return result


def beside(table: pa.Table, new: dict[str, pa.Array]) -> pa.Table:
    return pa.table([*table.columns, *new.values()], names=[*stepping_aside(table.column_names, list(new)), *new])


def with_gaps(values: Floats, is_accepted: Bools) -> pa.Array:
    """A column for all rows, from the values of the accepted ones."""
    if len(values) == len(is_accepted):
        return pa.array(values)
    spread = np.zeros(len(is_accepted))
    spread[is_accepted] = values
    return pa.array(spread, mask=~is_accepted)
