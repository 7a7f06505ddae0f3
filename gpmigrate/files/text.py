"""A text file's encoding, separator and header, and its rows as a stream of Arrow tables."""

import codecs
import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from gpmigrate.arrays import Bools
from gpmigrate.errors import InputError
from gpmigrate.files.header import FIRST_ROWS, Header, hits
from gpmigrate.files.prophet import ModelPoints, are_remarks
from gpmigrate.files.stored import Stored

MAX_COLUMNS = 16_384
NAME_IT = "Name its encoding, as with --encoding cp850, or save it as UTF-8."
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 4_000_000


def recognised_encoding(stored: Stored) -> str:
    """From the first block of the file that is more than ASCII."""
    with stored.open() as file:
        while (block := file.read(_HEAD_BYTES)) and block.isascii():
            pass
        if len(block) == _HEAD_BYTES:  # end beside a line break, and at an even place for UTF-16
            block += file.read(_HEAD_BYTES // 4)
            end = max(block.rfind(b"\n"), block.rfind(b"\r"))
            block = block[: end + end % 2] if end > 0 else block
    fitting = charset_normalizer.from_bytes(block, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1_000)
    # The library ranks them by how much the text is like prose, and would read a lone ₹ as three letters.
    found = min(fitting, key=lambda match: match.encoding == "cp1252", default=None)
    if found is None:
        raise InputError(f"{stored.path} is not UTF-8, UTF-16 or Windows-1252 text. {NAME_IT}")
    return codecs.lookup(found.encoding).name


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])


class _Split:
    """The first lines, as one separator divides them."""

    def __init__(self, lines: list[str], separator: str, expected: Collection[str]) -> None:
        self.separator = separator
        self.rows = [_cells(line[: csv.field_size_limit()], separator) for line in lines]
        self.scores = [hits(row, expected) for row in self.rows]
        self.header = Header.among(self.rows, self.scores)

    def merit(self) -> tuple[int, bool, int, bool]:
        """A comma may as well be a decimal mark, so it loses a tie."""
        width = len(self.header.names)
        return self.header.hits, width > 1, sum(len(row) == width for row in self.rows), self.separator != ","


class TextFile:
    """Its header is the early line that holds most of the `expected` names."""

    def __init__(self, stored: Stored, expected: Collection[str], encoding: str) -> None:
        self._stored, self._encoding, name = stored, encoding, str(stored.path)
        self.overlong: str | None = None  # a row that a number's unquoted comma may have given a cell too many
        self.remarks = 0  # the lines below a Prophet file's header that are no model points
        with stored.text(encoding) as file:
            head = file.read(_HEAD_BYTES).removeprefix("\ufeff")
        if not head.strip():
            raise InputError(f"{name} is empty. Save it as CSV with a header line.")
        if len(head) >= _HEAD_BYTES - 1 and "\n" not in head:
            raise InputError(f"{name} has a line of over {_HEAD_BYTES:,} bytes. Save it as CSV, with a row a line.")
        lines = head.split("\n", FIRST_ROWS + 1)[: FIRST_ROWS + 1]
        self._points = ModelPoints.among(lines)
        first = self._points.header if self._points else 0
        candidates = lines[first : first + 1] if self._points else lines
        used = [separator for separator in _SEPARATORS if any(separator in line for line in candidates)]
        split = max((_Split(candidates, separator, expected) for separator in used or "\t"), key=_Split.merit)
        header, line = split.header, candidates[split.header.place]
        self.separator = split.separator if len(header.names) > 1 else "\t"
        is_cut = len(line) > csv.field_size_limit()
        self._names = self._cells(line) if is_cut or len(header.names) == 1 else header.names
        self._skipped = first + header.last + 1
        self.titles = sum(bool(line.strip()) for line in lines[:first]) + header.titles(split.rows, split.scores, name)
        self.columns = self._names[1:] if self._points else self._names
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} columns. Keep those that the tariff needs.")

    def _cells(self, line: str) -> list[str]:
        return _cells(line, self.separator)

    def batches(self, *, with_empty: bool) -> Iterator[tuple[pa.Table, Bools]]:
        """With each, which of its rows do not have one cell for each column."""
        yield pa.table([pa.array([], pa.string())] * len(self.columns), names=self.columns), np.zeros(0, dtype=bool)
        rows = remarks = 0
        for table, is_ragged in self._lines(with_empty=with_empty):
            joined = pc.utf8_trim(pc.binary_join_element_wise(*table.columns, ""), " \t\x1a\xa0")
            if pc.any(pc.match_substring(joined, "\n")).as_py():  # a quote left open swallows the rows after it
                row = f"\n([^\n]*[{self.separator}]){{{max(len(self._names) - 1, 2)}}}"
                is_ragged |= np.asarray(pc.match_substring_regex(joined, row))
            is_kept = np.asarray(pc.not_equal(joined, ""), dtype=bool) | with_empty
            if self._points and len(table):
                is_remark = is_kept & are_remarks(table, is_ragged)
                remarks += int(is_remark.sum())
                is_kept &= ~is_remark
            rows += int(is_kept.sum())
            table = table.remove_column(0) if self._points else table
            yield (table if is_kept.all() else table.filter(is_kept)).rename_columns(self.columns), is_ragged[is_kept]
        if self._points:
            self.remarks = remarks
            self._points.check_count(rows, str(self._stored.path))

    def _lines(self, *, with_empty: bool) -> Iterator[tuple[pa.Table, Bools]]:
        with self._stored.text(self._encoding) as file:
            lines = enumerate(iter(lambda: file.readline(_HEAD_BYTES), ""))
            if not any(with_empty or line.strip() for number, line in lines if number >= self._skipped):
                return
        names, number = [str(place) for place in range(len(self._names))], self._skipped + 1
        misfits: deque[Any] = deque()
        options = (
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
        with self._stored.open() as source, pacsv.open_csv(source, *options) as reader:
            for batch in chain(map(pa.table, reader), [reader.schema.empty_table()]):
                own: list[Any] = []
                while misfits and misfits[0].number <= number + len(batch) + len(own):
                    own.append(misfits.popleft())
                table, is_ragged = self._with_misfits(batch, {row.number - number: row.text for row in own})
                number += len(table)
                yield table, is_ragged

    def _with_misfits(self, batch: pa.Table, misfits: dict[int, str]) -> tuple[pa.Table, Bools]:
        """Puts rows with too few or too many cells back in their places. Spare empty cells at the end do no harm."""
        is_ragged = np.zeros(len(batch) + len(misfits), dtype=bool)
        if not misfits:
            return batch, is_ragged
        width, rows = len(self._names), list(map(self._cells, misfits.values()))
        for row in rows if self.separator == "," and not self.overlong else ():
            if "".join(row[width:]).strip() and re.search(r"\d,\d+(\.\d+)?(,|$)", ",".join(row[width - 1 :])):
                self.overlong = ",".join(row)
        is_ragged[list(misfits)] = [bool("".join([*row[width:], *self._names[len(row) :]]).strip()) for row in rows]
        added = pa.table(
            list(map(list, zip(*((row + [""] * width)[:width] for row in rows), strict=True))), schema=batch.schema
        )
        places = np.concatenate([np.setdiff1d(np.arange(len(is_ragged)), list(misfits)), list(misfits)])
        return pa.concat_tables([batch, added]).take(np.argsort(places)), is_ragged
