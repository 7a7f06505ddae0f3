"""Streams Arrow tables to a CSV, xlsx or Parquet file, which appears whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
from gpmigrate.files.sheets import Blocks, Book
from gpmigrate.files.source import PARQUET, TEXT, File
from gpmigrate.storage import check_destination, replacing
from gpmigrate.tariff.columns import fold


def check_table_destination(path: Path, source: Source | None = None) -> None:
    check_destination(path, (*TEXT, ".xlsx", *PARQUET))
    if isinstance(source, str | Path | File) and path.exists() and Path(source).exists() and path.samefile(source):
        raise InputError(f"{path} is the input file. Name another file with --out.")


@dataclass
class Style:
    """The decimal mark may be set until the first rows are written, and the totals until the last."""

    separator: str = ","
    decimal: str = "."
    totals: Blocks = ()


@contextmanager
def table_writer(path: Path, style: Style | None = None) -> Iterator[Callable[[pa.Table], None]]:
    """Writing one table overlaps with making the next. The first, which may be empty, sets the columns."""
    suffix, writer, pending = path.suffix.lower(), None, None

    def write(table: pa.Table) -> None:
        nonlocal writer, pending
        writer = writer or _open(temporary, suffix, table.schema, stack, style or Style())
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


class _Text(NamedTuple):
    file: pa.NativeFile
    delimiter: str
    style: Style

    def write_table(self, table: pa.Table, *, header: bool = False) -> None:
        options = pacsv.WriteOptions(include_header=header, delimiter=self.delimiter)
        table = for_spreadsheets(table)
        if self.style.decimal != ".":
            table = pa.table([_with_mark(cells, self.style.decimal) for cells in table.columns], table.column_names)
        pacsv.write_csv(table, self.file, options)


def _with_mark(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.replace_substring(cells.cast(pa.string()), ".", mark) if pa.types.is_floating(cells.type) else cells


def _open(path: Path, suffix: str, schema: pa.Schema, stack: ExitStack, style: Style) -> Any:
    """The stack closes the file itself, since Windows will not rename or delete one that is open."""
    if suffix not in PARQUET + TEXT:
        return stack.enter_context(Book(path, schema.names, lambda: style.totals))
    file = stack.enter_context(pa.OSFile(str(path), "wb"))
    if suffix in PARQUET:
        # Predictions and amounts hardly repeat, so a dictionary of them would only cost time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return stack.enter_context(pq.ParquetWriter(file, schema, use_dictionary=repeating, write_statistics=False))
    text = _Text(file, "\t" if suffix == ".tsv" else style.separator, style)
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


def numbers_or_text(numbers: Floats, texts: pa.ChunkedArray) -> pa.Array:
    """A column for a workbook, which has the text where there is no number."""
    columns = [pa.array(numbers, mask=~np.isfinite(numbers)), texts.combine_chunks()]
    return pa.StructArray.from_arrays(columns, ["number", "text"])


def with_gaps(values: Floats, is_accepted: Bools) -> pa.Array:
    """A column for all rows, from the values of the accepted ones."""
    if len(values) == len(is_accepted):
        return pa.array(values)
    spread = np.zeros(len(is_accepted))
    spread[is_accepted] = values
    return pa.array(spread, mask=~is_accepted)
