"""Converts a column's cells against what the tariff declares for it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.files.header import CURRENCY
from gpmigrate.files.marks import Marks, is_open
from gpmigrate.tariff import Input, Output
from gpmigrate.tariff.columns import fold

_SPACES = " '’\u00a0\u202f"  # noqa: RUF001 - all of these group thousands
_CURRENCY = (
    rf"^([-−(]?)(?:{CURRENCY})[\s\x{{00a0}}]*|[\s\x{{00a0}}]*(?:{CURRENCY}|/-)$"  # 500/- is a round amount in India
)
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
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" * (mark == ".")  # as in 12,50,000
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+{lakhs})"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?\s*%?$"
    valid = pc.if_else(pc.match_substring_regex(text, pattern), text, None)
    plain = pc.replace_substring(_replaced(valid, rf"[{grouping}%\s]|^\+", ""), mark, ".")
    numbers: Floats = pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.asarray(pc.ends_with(text, "%")), numbers / 100, numbers)


def _bare(text: pa.Array) -> pa.Array:
    """Without currency signs, and with any minus in front."""
    if pc.all(pc.match_substring_regex(text, r"^-?[\d.,]*$")).as_py():
        return text
    text = pc.replace_substring(_replaced(text, _CURRENCY, r"\1"), "−", "-")
    text = _replaced(text, r"([.,])--?$", r"\100")  # a round amount, as in 100,-
    return _replaced(text, _MINUS_ELSEWHERE, r"-\1\2")


def _under_both_marks(words: pa.Array) -> tuple[Floats, Floats]:
    text = _bare(words)
    return _numbers(text, "."), _numbers(text, ",")


def _plain_amounts(words: pa.Array) -> tuple[Floats, Floats] | None:
    """The same, several times faster, if all cells are like 1234.56 or all like 1234,56."""
    mark = "," if pc.any(pc.match_substring(words, ",")).as_py() else "."
    if not pc.all(pc.match_substring_regex(words, rf"^(-?\d+([{mark}]\d\d?)?)?$")).as_py():
        return None
    text = pc.if_else(pc.equal(words, ""), None, pc.replace_substring(words, ",", ".") if mark == "," else words)
    own = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    other = np.where(np.asarray(pc.match_substring(words, mark)), np.nan, own)
    return (own, other) if mark == "." else (other, own)


class Words(NamedTuple):
    """A text column's distinct cells, and their values under each decimal mark."""

    words: pa.Array
    places: Ints  # of each row among them
    point: Floats
    comma: Floats


class Converter:
    """One column of one file, batch by batch: to an input's levels, or else to numbers.

    Cells must follow `decimal`. The `default` mark only settles a column that shows none.
    """

    def __init__(self, spec: Input | Output | None, decimal: str | None = None, default: str | None = None) -> None:
        self._input, self._forced = spec if isinstance(spec, Input) else None, decimal
        self.marks = Marks(spec, default)

    def __call__(self, column: pa.ChunkedArray, separator: str | None = None) -> Converted:
        return self.convert(self.see(column), set(), separator)

    def see(self, column: pa.ChunkedArray) -> NDArray[Any] | Words:
        """The first half of converting, which notes the column's marks."""
        spec = self._input
        if _is_numeric(column.type) and not (spec and (spec.is_text or spec.aliases)):
            return _native(column)
        words, places = distinct_words(column)
        if spec and spec.is_text:
            return Words(words, places, *np.full((2, len(words)), np.nan))
        if mark := "." if _is_numeric(column.type) else self._forced:
            return Words(words, places, *[_numbers(_bare(words), mark)] * 2)
        point, comma = _plain_amounts(words) or _under_both_marks(words)
        self.marks.see(point, comma)
        return Words(words, places, point, comma)

    def convert(self, seen: NDArray[Any] | Words, others: set[str], separator: str | None) -> Converted:
        """`others` are the decimal marks that the file's other columns have shown."""
        spec = self._input
        if not isinstance(seen, Words):
            values: NDArray[Any] = spec.levels(seen) if spec else seen.astype(np.float64)
            is_bad = values < 0 if spec else ~np.isfinite(values)
            if not is_bad.any():
                return Converted(values, None)
            fault = Fault.OUTSIDE if spec else Fault.UNREADABLE
            return Converted(values, np.where(np.isnan(seen), Fault.EMPTY, is_bad * fault).astype(np.int8))
        words, places, point, comma = seen
        mark, is_either = self.marks.settle(others, separator), is_open(point, comma)
        ambiguous = is_either & (mark is None)
        values = np.where(np.isnan(point) | (is_either & (mark == ",")), comma, point)
        values[ambiguous] = np.nan
        faults = np.where(np.isfinite(values), Fault.NONE, Fault.UNREADABLE).astype(np.int8)
        if spec:
            faults[np.isfinite(values) | ambiguous | bool(spec.listed)] = Fault.OUTSIDE
            if ambiguous.any():
                ambiguous &= (spec.levels(point) >= 0) | (spec.levels(comma) >= 0)
            values = _levels(spec, words, values)
        faults[ambiguous] = Fault.AMBIGUOUS
        faults[is_empty(words)] = Fault.EMPTY
        if spec:
            faults[values >= 0] = Fault.NONE
        return Converted(values[places], faults[places] if faults.any() else None)


def _levels(spec: Input, words: pa.Array, numbers: Floats) -> Ints:
    levels = np.full(len(words), -1) if spec.is_text else spec.levels(numbers)
    if not spec.listed:
        return levels
    spelled = np.array([_spelled(spec, fold(word)) for word in words.to_pylist()], dtype=np.int64)
    return np.where(spelled >= 0, spelled, levels)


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
