"""Opens a text, xlsx or Parquet file, or a data frame, as a stream of Arrow tables."""

import codecs
import csv
import hashlib
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Union

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpmigrate.arrays import Bools
from gpmigrate.errors import InputError
from gpmigrate.files.dates import EXCEL_EPOCH
from gpmigrate.files.header import plain
from gpmigrate.files.source import PARQUET, TABLES, WORKBOOK, File, check_choices
from gpmigrate.files.stored import Stored
from gpmigrate.files.text import NAME_IT, TextFile, recognised_encoding
from gpmigrate.files.wide import Wide
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.columns import fold

if TYPE_CHECKING:
    import pandas as pd

    from gpmigrate.files.workbook import Sheet

Source = Union[str, Path, File, "pd.DataFrame"]  # pandas is slow to load

BATCH_ROWS = 262_144


def is_table(source: Source) -> bool:
    return not isinstance(source, str | Path | File) or Path(source).suffix.lower() in TABLES


class Table:
    """A text file's cells are text. The header is the early row that holds most of the `expected` names."""

    def __init__(self, source: Source, expected: Collection[str], *, with_empty_rows: bool = False) -> None:
        self._source, self._with_empty = source, with_empty_rows
        self.rows: int | None = None  # where the file says so
        self.ragged: set[int] = set()  # the rows, from 0, that do not have one cell for each column
        self.sheet: Sheet | None = None
        self.text: TextFile | None = None
        self.wide: Wide | None = None
        self._titles, self._encoding, self._layout = 0, "utf-8", ""
        wanted = set(map(fold, expected))
        if not isinstance(source, str | Path | File):
            self.name, self.columns, self.rows = "the data frame", list(map(str, source.columns)), len(source)
            return
        self.name, options = str(source), source if isinstance(source, File) else File(Path(source))
        if not is_table(source):
            raise InputError(f"Cannot read {source}: its name must end in one of {', '.join(TABLES)}. Save it as one.")
        with self._reading():
            self._stored = stored = Stored(options.path)
            check_choices(stored.suffix, options.sheet, options.encoding)
            if stored.suffix in PARQUET:
                with pq.ParquetFile(stored.whole()) as file:
                    self.columns, self.rows = file.schema_arrow.names, file.metadata.num_rows
            elif stored.suffix in WORKBOOK:
                from gpmigrate.files.workbook import read_sheet

                self.sheet = sheet = read_sheet(stored, wanted, options.sheet)
                self.columns, self.rows, self._titles = sheet.values.column_names, len(sheet.values), sheet.titles
            else:
                self._encoding = codecs.lookup(options.encoding or recognised_encoding(stored)).name
                self.text = TextFile(stored, wanted, self._encoding)
                self.columns, self._titles = self.text.columns, self.text.titles

    @property
    def separator(self) -> str | None:
        return self.text.separator if self.text else None

    @property
    def subject(self) -> str:
        """What is read, in words."""
        return f"the sheet {self.sheet.name} of {self.name}" if self.sheet else self.name

    @property
    def epoch(self) -> date:
        """Day 0 of dates that are written as day numbers."""
        return self.sheet.epoch if self.sheet else EXCEL_EPOCH

    def place_of(self, name: str, column: str | None = None) -> int | None:
        names = fold(name), fold(column or name)
        found = [i for i, heading in enumerate(self.columns) if fold(heading) in names]
        found = found or [i for i, heading in enumerate(self.columns) if plain(heading) in names]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns for {name}. Remove or rename all but one.")
        return found[0] if found else None

    def unfold(self, wide: Wide) -> None:
        """From now on, each rate of a wide table is a row."""
        first, last = (self.columns[wide.places[end]] for end in (0, -1))
        self._layout = (
            f" Each cell of its {len(wide.places)} columns from '{first}' to '{last}' counts as a row, and gives the "
            f"{wide.output} for that {' and '.join(wide.across)}."
        )
        self.wide, self.columns, self.rows = wide, wide.headings(self.columns), None

    def account(self, rows: int) -> str:
        """What was read, and what else the file holds."""
        decoded = "" if self._encoding.startswith(("utf", "ascii")) else f", as {self._encoding} text"
        left = [f"{_counted(self._titles, 'title row')} above the header"] * bool(self._titles)
        left += [f"the sheet {name}" for name in (self.sheet.others if self.sheet else ())]
        if self.text and self.text.remarks:
            left.append(f"{_counted(self.text.remarks, 'line')} below the header with no model point")
        unread = f" Not read: {', '.join(left)}." if left else ""
        return f"Read {_counted(rows, 'row')} of {self.subject}{decoded}.{self._layout}{unread}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"There is no file {self.name}. Check the path.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"Cannot unpack {self.name}: {error}. Unpack it yourself, or pack it anew.") from None
        except (OSError, pa.ArrowException, UnicodeError, csv.Error) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(f"{self.name} is not {self._encoding} text throughout. {NAME_IT}") from None
            raise InputError(
                f"Cannot read {self.name}: {error}. Correct that, or save the file anew as UTF-8."
            ) from None

    def whole(self) -> Iterator[pa.Table]:
        """All rows of the file, without disturbing a reading that is under way."""
        return iter(copy(self))

    def as_shown(self, batch: pa.Table, start: int) -> pa.Table:
        """The batch that begins at a row, as its cells are to be passed on."""
        return self.sheet.shown.slice(start, len(batch)) if self.sheet and not self.wide else batch

    def sha256(self) -> str:
        if not isinstance(self._source, str | Path | File):
            from pandas.util import hash_pandas_object

            rows = hash_pandas_object(self._source, index=False).to_numpy()
            return hashlib.sha256(repr(self.columns).encode() + rows.tobytes()).hexdigest()
        return file_sha256(self._stored.path)

    def __iter__(self) -> Iterator[pa.Table]:
        """At least one batch, so that a file without rows still has columns."""
        self.ragged, given = set(), 0
        with self._reading():
            for table, is_ragged in self._as_laid_out():
                if self.wide:
                    table, origins = self.wide.unfold(table)
                    is_ragged = None if is_ragged is None else is_ragged[origins]
                if is_ragged is not None:
                    self.ragged.update((given + np.flatnonzero(is_ragged)).tolist())
                given += len(table)
                yield table

    def _as_laid_out(self) -> Iterator[tuple[pa.Table, Bools | None]]:
        size = max(1, BATCH_ROWS // len(self.wide.places)) if self.wide else BATCH_ROWS
        if not isinstance(self._source, str | Path | File):
            for start in range(0, len(self._source) or 1, size):
                part = self._source.iloc[start : start + size]
                yield pa.table([_arrow(cells) for _, cells in part.items()], names=list(map(str, part.columns))), None
        elif self.sheet is not None:
            values = self.sheet.values
            yield from ((values.slice(start, size), None) for start in range(0, len(values) or 1, size))
        elif self.text:
            yield from self.text.batches(with_empty=self._with_empty)
        else:
            with pq.ParquetFile(self._stored.whole(), pre_buffer=False, buffer_size=1 << 20) as file:
                yield file.schema_arrow.empty_table(), None
                yield from ((pa.table(batch), None) for batch in file.iter_batches(size))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _arrow(column: "pd.Series[float]") -> pa.Array:
    """A column of mixed Python objects is read as the text that each cell shows."""
    return pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
