"""Opens a CSV file, a Parquet file or a data frame as a stream of Arrow tables."""

import csv
import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from gpmigrate.errors import InputError
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.columns import fold

Source = str | Path | pd.DataFrame

BATCH_ROWS = 262_144
PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 4_000_000
_HEADER_LINES = 50


def is_table(source: Source) -> bool:
    return isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in PARQUET + TEXT


class Table:
    """A CSV file's cells are text. Its header is the early line that holds most of the `expected` names."""

    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self._source = source
        self.separator: str | None = None
        self.rows: int | None = None  # where the file says so
        if isinstance(source, pd.DataFrame):
            self.name, self.columns, self.rows = "the data frame", list(map(str, source.columns)), len(source)
            return
        self._path, self.name = Path(source), str(source)
        if self._path.suffix.lower() not in PARQUET + TEXT:
            raise InputError(
                f"Cannot read {source}: its name must end in .csv, .tsv, .txt or .parquet. Save it as one."
            )
        with self._reading():
            if self._path.suffix.lower() in PARQUET:
                with pq.ParquetFile(self._path) as file:
                    self.columns, self.rows = file.schema_arrow.names, file.metadata.num_rows
            else:
                self._find_header({fold(name) for name in expected})

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"There is no file {self.name}. Check the path.") from None
        except (OSError, pa.ArrowException, UnicodeError, csv.Error) as error:
            raise InputError(
                f"Cannot read {self.name}: {error}. Correct that, or save the file anew as UTF-8."
            ) from None

    def _find_header(self, expected: set[str]) -> None:
        with self._path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        head = head[: head.rfind(b"\n")] if len(head) == _HEAD_BYTES else head
        text = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if text is None or not str(text).strip():
            raise InputError(f"{self.name} is empty or is not text. Save it as CSV with a header line.")
        lines = re.split(r"\r\n|\r|\n", str(text), maxsplit=_HEADER_LINES)[:_HEADER_LINES]
        hits = [len(expected & set(map(fold, re.split(f'["{_SEPARATORS}]', line)))) for line in lines]
        self._encoding, self._skipped = text.encoding, hits.index(max(hits)) + 1
        header = lines[self._skipped - 1]
        self.separator = max(_SEPARATORS, key=header.count)
        self.columns = next(csv.reader([header], delimiter=self.separator), [])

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
            elif self.separator:
                yield from self._text_batches()
            else:
                with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 20) as file:
                    yield file.schema_arrow.empty_table()
                    yield from (pa.table(batch) for batch in file.iter_batches(BATCH_ROWS))

    def _text_batches(self) -> Iterator[pa.Table]:
        names = [str(place) for place in range(len(self.columns))]
        yield pa.table([pa.array([], pa.string())] * len(names), names=self.columns)
        with self._path.open(encoding=self._encoding) as file:
            if not any(line.strip() for number, line in enumerate(file) if number >= self._skipped):
                return
        reader = pacsv.open_csv(
            self._path,
            pacsv.ReadOptions(skip_rows=self._skipped, column_names=names, encoding=self._encoding, block_size=1 << 22),
            pacsv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(f" \x1a{_SEPARATORS}") else "skip",
            ),
            pacsv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        with reader:
            for batch in reader:
                joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*batch.columns, ""))
                yield pa.table(batch).filter(pc.not_equal(joined, "")).rename_columns(self.columns)


def _arrow(column: "pd.Series[float]") -> pa.Array:
    """A column of mixed Python objects is read as the text that each cell shows."""
    return pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
