"""Reads a column of dates, and counts the years between two."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Floats, Ints
from gpmigrate.files.cells import Converted, Fault, distinct_words, is_empty

_TIME = r"[ T]\d{1,2}:\d\d.*$"
_UNAMBIGUOUS = {
    r"\d{4}-\d+-\d+": "%Y-%m-%d",
    r"\d+\.\d+\.\d{4}": "%d.%m.%Y",
    r"\d{8}": "%Y%m%d",
    r"\d{4}/\d+/\d+": "%Y/%m/%d",
    r"\d+-\w{3}-\d{4}": "%d-%b-%Y",
    r"\d+ \w{3} \d{4}": "%d %b %Y",
}


def number_of(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def _parsed(words: "pd.Series[str]", pattern: str, form: str) -> Floats:
    days = pd.to_datetime(words.where(words.str.fullmatch(pattern)), format=form, errors="coerce").dt
    return np.asarray(days.year * 10_000.0 + days.month * 100 + days.day, dtype=np.float64)


class DateReader:
    """For all date columns of one file. It remembers which order of day and month their slashes have shown."""

    def __init__(self) -> None:
        self._orders: set[int] = set()

    def __call__(self, columns: list[pa.ChunkedArray]) -> list[Converted]:
        """Dates as YYYYMMDD."""
        readings = [self._readings(column) for column in columns]
        converted = []
        for certain, either, empty, places in readings:
            is_open = ~np.isnan(either).any(axis=0) & (either[0] != either[1]) & (len(self._orders) != 1)
            days = np.fmax(certain, either[min(self._orders)] if len(self._orders) == 1 else np.fmax(*either))
            faults = np.select([empty, is_open, np.isnan(days)], [Fault.EMPTY, Fault.AMBIGUOUS_DATE, Fault.NO_DATE])
            converted.append(Converted(np.nan_to_num(days).astype(np.int64)[places], faults.astype(np.int8)[places]))
        return converted

    def _readings(self, column: pa.ChunkedArray) -> tuple[Floats, Floats, np.ndarray, Ints]:
        cells, places = distinct_words(column)
        words = pc.replace_substring_regex(cells, _TIME, "").to_pandas()
        certain = np.fmax.reduce([_parsed(words, pattern, form) for pattern, form in _UNAMBIGUOUS.items()])
        slashed = words.str.replace("-", "/")
        either = np.array([_parsed(slashed, r"\d{1,2}/\d+/\d{4}", form) for form in ("%d/%m/%Y", "%m/%d/%Y")])
        self._orders |= {order for order in (0, 1) if (np.isnan(either[1 - order]) > np.isnan(either[order])).any()}
        return certain, either, is_empty(cells), places


def years_between(start: Ints, end: Ints, rule: str) -> Ints:
    """A month is complete on the same day of the next, so 29 February has its birthday on 1 March."""
    months = 12 * (end // 10_000 - start // 10_000) + end // 100 % 100 - start // 100 % 100 - (end % 100 < start % 100)
    return np.where(months < 0, -1, (months + 6 * (rule == "nearest")) // 12)
