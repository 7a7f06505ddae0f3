"""Opens a CSV, xlsx or Parquet file, or a data frame, as a stream of Arrow tables."""

import codecs
import csv
import hashlib
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import date
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from gpmigrate.arrays import Bools
from gpmigrate.errors import InputError
from gpmigrate.files.dates import EXCEL_EPOCH
from gpmigrate.files.header import FIRST_ROWS, Header, hits, plain
from gpmigrate.files.source import PARQUET, TEXT, WORKBOOK, File
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.columns import fold

if TYPE_CHECKING:
    from gpmigrate.files.workbook import Sheet

Source = str | Path | File | pd.DataFrame

BATCH_ROWS = 262_144
MAX_COLUMNS = 16_384
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 4_000_000
_NAME_IT = "Name its encoding, as with --encoding cp850, or save it as UTF-8."


def is_table(source: Source) -> bool:
    return isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in PARQUET + TEXT + WORKBOOK


class Table:
    """A CSV file's cells are text. Its header is the early line that holds most of the `expected` names."""

    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self._source = source
        self.separator: str | None = None
        self.rows: int | None = None  # where the file says so
        self.ragged: set[int] = set()  # the rows, from 0, that do not have one cell for each column
        self.overlong: str | None = None  # a row that a number's unquoted comma may have given a cell too many
        self.sheet: Sheet | None = None
        self._titles, self._encoding = 0, "utf-8"
        wanted = set(map(fold, expected))
        if isinstance(source, pd.DataFrame):
            self.name, self.columns, self.rows = "the data frame", list(map(str, source.columns)), len(source)
            return
        self._path, self.name = Path(source), str(source)
        options = source if isinstance(source, File) else File(self._path)
        if not is_table(source):
            raise InputError(
                f"Cannot read {source}: its name must end in .csv, .tsv, .txt, .xlsx or .parquet. Save it as one."
            )
        with self._reading():
            if self._path.suffix.lower() in PARQUET:
                with pq.ParquetFile(self._path) as file:
                    self.columns, self.rows = file.schema_arrow.names, file.metadata.num_rows
            elif self._path.suffix.lower() in WORKBOOK:
                from gpmigrate.files.workbook import read_sheet

                self.sheet = sheet = read_sheet(self._path, wanted, options.sheet)
                self.columns, self.rows, self._titles = sheet.values.column_names, len(sheet.values), sheet.titles
            else:
                self._find_header(wanted, options.encoding)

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

    def account(self, rows: int) -> str:
        """What was read, and what else the file holds."""
        decoded = "" if self._encoding.startswith(("utf", "ascii")) else f", as {self._encoding} text"
        left = [f"{_counted(self._titles, 'title row')} above the header"] * bool(self._titles)
        left += [f"the sheet {name}" for name in (self.sheet.others if self.sheet else ())]
        unread = f" Not read: {', '.join(left)}." if left else ""
        return f"Read {_counted(rows, 'row')} of {self.subject}{decoded}.{unread}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"There is no file {self.name}. Check the path.") from None
        except (OSError, pa.ArrowException, UnicodeError, csv.Error) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(f"{self.name} is not {self._encoding} text throughout. {_NAME_IT}") from None
            raise InputError(
                f"Cannot read {self.name}: {error}. Correct that, or save the file anew as UTF-8."
            ) from None

    def _recognised_encoding(self) -> str:
        """From the first block of the file that is more than ASCII."""
        with self._path.open("rb") as file:
            while (block := file.read(_HEAD_BYTES)) and block.isascii():
                pass
            if len(block) == _HEAD_BYTES:  # end beside a line break, and at an even place for UTF-16
                block += file.read(_HEAD_BYTES // 4)
                end = max(block.rfind(b"\n"), block.rfind(b"\r"))
                block = block[: end + end % 2] if end > 0 else block
        found = charset_normalizer.from_bytes(block, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if found is None:
            raise InputError(f"{self.name} is not UTF-8, UTF-16 or Windows-1252 text. {_NAME_IT}")
        return found.encoding

    def _find_header(self, expected: set[str], encoding: str | None) -> None:
        self._encoding = codecs.lookup(encoding or self._recognised_encoding()).name
        with self._path.open(encoding=self._encoding) as file:
            head = file.read(_HEAD_BYTES).removeprefix("\ufeff")
        if not head.strip():
            raise InputError(f"{self.name} is empty. Save it as CSV with a header line.")
        if len(head) >= _HEAD_BYTES - 1 and "\n" not in head:
            raise InputError(
                f"{self.name} has a line of over {_HEAD_BYTES:,} bytes. Save it as CSV, with a row a line."
            )
        lines = head.split("\n", FIRST_ROWS + 1)[: FIRST_ROWS + 1]
        scores = [hits(re.split(f'["{_SEPARATORS}]', line), expected) for line in lines]
        line = lines[scores.index(max(scores))]
        self.separator = max(_SEPARATORS, key=line.count) if set(line) & set(_SEPARATORS) else "\t"
        rows = [self._cells(other if other is line else other[: csv.field_size_limit()]) for other in lines]
        header = Header.among(rows, scores)
        self.columns, self._skipped = rows[header.place], header.place + 1
        self._titles = header.titles(rows, scores, self.name)
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{self.name} has over {MAX_COLUMNS:,} columns. Keep those that the tariff needs.")

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self.separator or ","), [])

    def whole(self) -> Iterator[pa.Table]:
        """All rows of the file, without disturbing a reading that is under way."""
        return iter(copy(self))

    def as_shown(self, batch: pa.Table, start: int) -> pa.Table:
        """The batch that begins at a row, as its cells are to be passed on."""
        return self.sheet.shown.slice(start, len(batch)) if self.sheet else batch

    def sha256(self) -> str:
        if isinstance(self._source, pd.DataFrame):
            rows = pd.util.hash_pandas_object(self._source, index=False).to_numpy()
            return hashlib.sha256(repr(self.columns).encode() + rows.tobytes()).hexdigest()
        return file_sha256(self._path)

    def __iter__(self) -> Iterator[pa.Table]:
        """At least one batch, so that a file without rows still has columns."""
        with self._reading():
            if isinstance(self._source, pd.DataFrame):
                for start in range(0, len(self._source) or 1, BATCH_ROWS):
                    part = self._source.iloc[start : start + BATCH_ROWS]
                    yield pa.table([_arrow(column) for _, column in part.items()], names=self.columns)
            elif self.sheet is not None:
                yield from (
                    self.sheet.values.slice(start, BATCH_ROWS) for start in range(0, self.rows or 1, BATCH_ROWS)
                )
            elif self.separator:
                yield from self._text_batches()
            else:
                with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 20) as file:
                    yield file.schema_arrow.empty_table()
                    yield from (pa.table(batch) for batch in file.iter_batches(BATCH_ROWS))

    def _text_batches(self) -> Iterator[pa.Table]:
        self.ragged = set()
        names = [str(place) for place in range(len(self.columns))]
        yield pa.table([pa.array([], pa.string())] * len(names), names=self.columns)
        with self._path.open(encoding=self._encoding) as file:
            lines = iter(lambda: file.readline(_HEAD_BYTES), "")
            if not any(line.strip() for number, line in enumerate(lines) if number >= self._skipped):
                return
        misfits: deque[Any] = deque()
        reader = pacsv.open_csv(
            self._path,
            pacsv.ReadOptions(
                skip_rows=self._skipped,
                column_names=names,
                encoding=self._encoding,
                block_size=1 << 22,
                use_threads=False,
            ),
            pacsv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,  # so that a misfit's number says where it belongs
                invalid_row_handler=lambda row: misfits.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pacsv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        number, given = self._skipped + 1, 0
        with reader:
            for batch in chain(map(pa.table, reader), [reader.schema.empty_table()]):
                own: list[Any] = []
                while misfits and misfits[0].number <= number + len(batch) + len(own):
                    own.append(misfits.popleft())
                table, is_ragged = self._with_misfits(batch, {row.number - number: row.text for row in own})
                number += len(table)
                joined = pc.utf8_trim(pc.binary_join_element_wise(*table.columns, ""), " \t\x1a\xa0")
                if pc.any(pc.match_substring(joined, "\n")).as_py():  # a quote left open swallows the rows after it
                    row = f"\n([^\n]*[{self.separator}]){{{max(len(names) - 1, 2)}}}"
                    is_ragged |= np.asarray(pc.match_substring_regex(joined, row))
                is_kept = np.asarray(pc.not_equal(joined, ""))
                self.ragged.update((given + np.flatnonzero(is_ragged[is_kept])).tolist())
                given += int(is_kept.sum())
                yield (table if is_kept.all() else table.filter(is_kept)).rename_columns(self.columns)

    def _with_misfits(self, batch: pa.Table, misfits: dict[int, str]) -> tuple[pa.Table, Bools]:
        """Puts rows with too few or too many cells back in their places. Spare empty cells at the end do no harm."""
        is_ragged = np.zeros(len(batch) + len(misfits), dtype=bool)
        if not misfits:
            return batch, is_ragged
        width, rows = len(self.columns), list(map(self._cells, misfits.values()))
        for row in rows if self.separator == "," and not self.overlong else ():
            if "".join(row[width:]).strip() and re.search(r"\d,\d+(\.\d+)?(,|$)", ",".join(row[width - 1 :])):
                self.overlong = ",".join(row)
        is_ragged[list(misfits)] = [bool("".join([*row[width:], *self.columns[len(row) :]]).strip()) for row in rows]
        added = pa.table(
            list(map(list, zip(*((row + [""] * width)[:width] for row in rows), strict=True))), schema=batch.schema
        )
        places = np.concatenate([np.setdiff1d(np.arange(len(is_ragged)), list(misfits)), list(misfits)])
        return pa.concat_tables([batch, added]).take(np.argsort(places)), is_ragged


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _arrow(column: "pd.Series[float]") -> pa.Array:
    """A column of mixed Python objects is read as the text that each cell shows."""
    return pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
