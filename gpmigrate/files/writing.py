"""Streams Arrow tables to a CSV or Parquet file, which appears whole or not at all."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from gpmigrate.errors import InputError
from gpmigrate.files.reading import PARQUET, TEXT
from gpmigrate.storage import replacing


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in PARQUET + TEXT:
        raise InputError(f"Cannot write {path}: its name must end in .csv, .tsv, .txt or .parquet.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_tables(path: Path, tables: Iterable[pa.Table]) -> None:
    """Writing one table overlaps with making the next."""
    is_parquet = path.suffix.lower() in PARQUET
    with replacing(path) as temporary, ExitStack() as stack:
        writer, pending = None, None
        try:
            for table in tables if is_parquet else map(_for_spreadsheets, tables):
                if writer is None:
                    writer = stack.enter_context(_open(temporary, path.suffix.lower(), table.schema))
                    background = stack.enter_context(ThreadPoolExecutor(1))
                _wait(pending)
                pending = background.submit(writer.write_table, table) if len(table) else None
            _wait(pending)
        except pa.ArrowException as error:
            raise InputError(f"Cannot write {path}: {error}. Try the other format, CSV or Parquet.") from None


def _wait(pending: "Future[None] | None") -> None:
    if pending:
        pending.result()


def _open(path: Path, suffix: str, schema: pa.Schema) -> Any:
    if suffix in PARQUET:
        # Predictions and amounts hardly repeat, so a dictionary of them would only cost time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return pq.ParquetWriter(path, schema, use_dictionary=repeating, write_statistics=False)
    return pacsv.CSVWriter(path, schema, write_options=pacsv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ","))


def _as_text(cells: Any) -> Any:
    """A spreadsheet would run a cell such as =1+1. An apostrophe in front keeps it text; numbers stay numbers."""
    risky = pc.match_substring_regex(cells, r"^\s*[=+\-@]|^[\t\r]")
    if not pc.any(risky).as_py():
        return cells
    is_number = pc.match_substring_regex(cells, r"^\s*[+-][\d.,]*(\d[eE][+-]?\d+)?\s*$")
    return pc.if_else(pc.and_not(risky, is_number), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    def column(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = cells.type
        is_plain = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        return cells if is_plain else _as_text(cells.cast(pa.large_string()))

    return pa.table(list(map(column, table.columns)), names=_as_text(pa.array(table.column_names)).to_pylist())
