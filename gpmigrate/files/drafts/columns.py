"""What a column of labelled rows becomes: a list of values, a range, or no input."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmigrate.arrays import Bools, Floats
from gpmigrate.files.drafts.document import Entry, range_of
from gpmigrate.files.undeclared import MAX_DECIMALS, Columns, decimals_in, is_category, names_a_contract, words_of
from gpmigrate.tariff.axes import MAX_TABLE
from gpmigrate.tariff.columns import MAX_LEVELS, fold

_MOST_BANDS = 150
_NO_VALUE = re.compile(r"|[-–—?.]+|n/?a|n\.a\.?|k\.a\.|nan|null|none|#.*")
_BAND = re.compile(r"\d+ ?(\+|(-|–|to|bis) ?\d+)|([<>]=?|[≤≥]|[^\W\d]{2,}( [^\W\d]+)?) ?\d+|\d+( [^\W\d]+)+")


class Candidate(NamedTuple):
    values: np.ndarray  # floats with NaN for a gap, or folded texts
    doubt: str = ""  # why it is left out, unless nothing else tells rows apart
    entry: Entry | None = None  # of a text input; for one from dates, its keys besides the range

    @property
    def is_present(self) -> Bools:
        return np.asarray(pd.notna(self.values))


def few_gaps(rows: int) -> int:
    """So many rows may lack an input's value, and it is still one."""
    return max(1, rows // 20)


def candidate(name: str, columns: Columns) -> Candidate | str:
    """Or the reason why the column cannot be an input."""
    values, rows = columns.inputs[name], columns.rows
    if values.dtype == object:
        return _listed(values, is_scale=False)
    unread = pd.Series(words_of(columns.cells[name].filter(np.isnan(values)))).value_counts()
    words = {fold(word): count for word, count in unread.items() if not _NO_VALUE.fullmatch(fold(word))}
    has_bands = any(count > 1 or _BAND.fullmatch(word) for word, count in words.items())
    if columns.is_contract_number(name):
        return "it looks like a contract number"
    if has_bands or unread.sum() > few_gaps(rows):
        listed = _listed(words_of(columns.cells[name]), is_scale=True)
        if isinstance(listed, Candidate):
            return listed
        if unread.sum() > few_gaps(rows):
            return f"{unread.sum():,} of its {rows:,} cells hold no number. Fill them if the price depends on it"
    present = values[np.isfinite(values)]
    if (decimals := decimals_in(present)) is None:
        return f"it has over {MAX_DECIMALS} decimals. Round it if the price depends on it"
    if 2 * np.abs(present).max() * 10**decimals > MAX_LEVELS:
        return "its numbers have too many digits. Round them if the price depends on it"
    return Candidate(values)


def _listed(cells: np.ndarray, *, is_scale: bool) -> Candidate | str:
    """An empty cell is a value like any other, as in a column that marks smokers alone."""
    places, distinct = pd.factorize(cells)
    if len(distinct) > 10 * _MOST_BANDS:
        return _no_category(len(distinct))
    folded = np.array(list(map(fold, distinct)), dtype=object)
    words = dict(zip(folded, distinct, strict=True))
    gaps = int(np.array([bool(_NO_VALUE.fullmatch(word)) for word in folded])[places].sum())
    is_short = len(words) < min(len(cells), 6)
    doubt = "" if is_scale or is_short or is_category(len(words), len(cells)) else _no_category(len(words))
    if gaps > len(cells) / 2:
        doubt = f"it is empty in {gaps:,} of {len(cells):,} rows"
    if len(words) > _MOST_BANDS:
        return doubt or _no_category(len(words))
    entry = Entry({"values": sorted(words.values(), key=_by_number)}, '"" is an empty cell' * ("" in words))
    return Candidate(folded[places], doubt, entry)


def _no_category(words: int) -> str:
    return f"with {words:,} different texts it is no category"


def _by_number(word: str) -> list[str | int]:
    """So that 5-9 comes before 10-14, and <5 before both."""
    parts = re.split(r"([0-9]{1,18})", re.sub("^[<≤]=? ?", "0 ", word.lstrip(">≥= ")))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def may_return(name: str, found: Candidate) -> bool:
    """Whether a column that was left out may become an input after all."""
    return bool(found.doubt) and not names_a_contract(name)


def numeric_entry(found: Candidate, top: float | None) -> Entry:
    """`top` is a maximum that follows from a constraint."""
    values = np.unique(found.values[found.is_present])
    decimals, (keys, note) = decimals_in(values) or 0, found.entry or Entry({})
    is_sparse = len(values) <= 6 and (len(values) < 3 or decimals or np.diff(values).max() > 1)
    if is_sparse and len(found.values) > 30 and not keys:
        return Entry({"values": _plain(values, decimals)})
    low, high = values[0], max(values[-1], top or -np.inf)
    if (high - low) * 10**decimals > MAX_TABLE and low >= 0:  # other contracts will lie a little outside
        low, high = _rounded(low, math.floor), _rounded(high, math.ceil)
    return Entry(range_of(low, high, decimals) | keys, note)


def _plain(values: Floats, decimals: int) -> list[float]:
    return list(dict.fromkeys(round(float(value), decimals or None) for value in values))


def _rounded(value: float, towards: Callable[[float], int]) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(value)) if value else 1.0
    return float(towards(round(value / unit, 14)) * unit)
