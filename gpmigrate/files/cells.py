"""Converts a column's cells against what the tariff declares for it."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.tariff import Input
from gpmigrate.tariff.columns import fold

_SPACES = " '’\u00a0\u202f"  # noqa: RUF001 - all of these group thousands
_CURRENCY = r"^(€|\$|£|EUR|CHF)\s*|[\s\x{00a0}]*(€|\$|£|EUR|CHF)$"
_MINUS_ELSEWHERE = r"^\((.+)\)$|^(.+?) ?-$"  # as accountants and mainframes write it


class Fault(IntEnum):
    NONE = 0
    EMPTY = 1
    UNREADABLE = 2
    AMBIGUOUS = 3
    OUTSIDE = 4
    NO_DATE = 5
    AMBIGUOUS_DATE = 6


class Converted(NamedTuple):
    values: NDArray[Any]
    faults: NDArray[np.int8] | None  # None where every cell is good


def _replaced(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Looking is several times quicker than replacing, and most columns need nothing replaced."""
    is_needed = pc.any(pc.match_substring_regex(text, pattern)).as_py()
    return pc.replace_substring_regex(text, pattern, replacement) if is_needed else text


def _numbers(text: pa.Array, mark: str) -> Floats:
    """The cells read with one decimal mark; NaN where that is not how a number is written."""
    grouping = "".join({".", ","} - {mark}) + _SPACES
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?\s*%?$"
    valid = pc.if_else(pc.match_substring_regex(text, pattern), text, None)
    plain = pc.replace_substring(_replaced(valid, rf"[{grouping}%\s]|^\+", ""), mark, ".")
    numbers: Floats = pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.asarray(pc.ends_with(text, "%")), numbers / 100, numbers)


class Converter:
    """One column of one file. It remembers which decimal marks the column has shown."""

    def __init__(self, decimal: str | None) -> None:
        self._forced = decimal
        self.marks: set[str] = set()

    def _read(self, text: pa.Array, usable: Callable[[Floats], Bools], hint: str | None) -> tuple[Floats, Bools]:
        """Numbers, and which are ambiguous: 1.234 is read by the column's other cells, or else by its range."""
        if not pc.all(pc.match_substring_regex(text, r"^-?[\d.,]*$")).as_py():
            text = pc.replace_substring(_replaced(text, _CURRENCY, ""), "−", "-")
            text = _replaced(text, r"([.,])--?$", r"\100")  # a round amount, as in 100,-
            text = _replaced(text, _MINUS_ELSEWHERE, r"-\1\2")
        if self._forced:
            return _numbers(text, self._forced), np.zeros(len(text), dtype=bool)
        point, comma = _numbers(text, "."), _numbers(text, ",")
        self.marks |= {m for m, a, b in ((".", point, comma), (",", comma, point)) if (np.isnan(b) > np.isnan(a)).any()}
        either = (point < comma) | (point > comma)
        mark = next(iter(self.marks)) if len(self.marks) == 1 else None
        if mark:
            return np.where(np.isnan(point) | (either & (mark == ",")), comma, point), np.zeros_like(either)
        both = either & usable(point) & usable(comma)
        use_comma = np.isnan(point) | (either & ~usable(point)) | (both & (hint == ","))
        return np.where(use_comma, comma, point), both & (hint is None)

    def numbers(self, column: pa.ChunkedArray, hint: str | None) -> Converted:
        """`hint` is the decimal mark that the rest of the file suggests."""
        if _is_numeric(column.type):
            values = _native(column).astype(np.float64)
            return Converted(values, _faults(~np.isfinite(values), Fault.UNREADABLE, np.isnan(values)))
        words, places = distinct_words(column)
        values, ambiguous = self._read(words, np.isfinite, hint)
        faults = np.select(
            [is_empty(words), ambiguous, ~np.isfinite(values)], [Fault.EMPTY, Fault.AMBIGUOUS, Fault.UNREADABLE]
        )
        return Converted(values[places], faults.astype(np.int8)[places] if faults.any() else None)

    def levels(self, column: pa.ChunkedArray, spec: Input) -> Converted:
        if _is_numeric(column.type) and not spec.is_text and not spec.aliases:
            values = _native(column)
            levels = spec.levels(values)
            return Converted(
                levels,
                _faults(levels < 0, Fault.OUTSIDE, np.isnan(values)) if levels.min(initial=0) < 0 else None,
            )
        words, places = distinct_words(column)
        levels = np.full(len(words), -1)
        faults = np.full(len(words), Fault.OUTSIDE, dtype=np.int8)
        if not spec.is_text:
            values, ambiguous = self._read(words, lambda numbers: spec.levels(numbers) >= 0, None)
            levels = np.where(ambiguous, -1, spec.levels(values))
            faults[np.isnan(values) & (not spec.listed)] = Fault.UNREADABLE
            faults[ambiguous] = Fault.AMBIGUOUS
        if spec.listed:
            spelled = np.array([_spelled(spec, fold(word)) for word in words.to_pylist()], dtype=np.int64)
            levels = np.where(spelled >= 0, spelled, levels)
        faults[is_empty(words)] = Fault.EMPTY
        faults[levels >= 0] = Fault.NONE
        return Converted(levels[places], faults[places] if faults.any() else None)


def _spelled(spec: Input, word: str) -> int:
    """An apostrophe in front is how a CSV file keeps a word such as -A from being run by a spreadsheet."""
    return spec.spellings.get(word, spec.spellings.get(word.removeprefix("'"), -1))


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _native(column: pa.ChunkedArray) -> NDArray[Any]:
    if not pa.types.is_integer(column.type) and column.type != pa.float64():
        column = column.cast(pa.string()).cast(pa.float64())  # float32's 0.1 means 0.1
    return np.asarray(column.to_numpy())


def distinct_words(column: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """The distinct cells as trimmed text, and each row's place among them."""
    encoded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    return pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()


def is_empty(words: pa.Array) -> Bools:
    return np.asarray(pc.equal(words, "").to_numpy(zero_copy_only=False))


def _faults(bad: Bools, fault: Fault, empty: Bools) -> NDArray[np.int8] | None:
    return np.where(empty, Fault.EMPTY, bad * fault).astype(np.int8) if bad.any() else None


def explain_fault(name: str, spec: Input | None, fault: Fault) -> str:
    if fault == Fault.OUTSIDE and spec and spec.listed:
        return f"{name} is not one of {', '.join(map(str, spec.listed[:12]))}{', …' if spec.size > 12 else ''}"
    if fault == Fault.OUTSIDE and spec:
        kind = "a whole number" if spec.stride == 1 and not spec.decimals else f"in steps of {spec.stride}"
        return f"{name} is not {kind} from {spec.show(0)} to {spec.show(spec.size - 1)}"
    if fault == Fault.NO_DATE:
        return f"{name} is not a date with a four-digit year, such as 1966-11-02 or 02.11.1966"
    if fault == Fault.AMBIGUOUS_DATE:
        return f"{name} could have the day or the month first; write it like 1966-11-02 or 02.11.1966"
    if fault == Fault.AMBIGUOUS:
        return f"{name} could hold a decimal mark or a thousands mark; say which with --decimal"
    return f"{name} is {'empty' if fault == Fault.EMPTY else 'not a number'}"
