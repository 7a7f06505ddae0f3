"""Reads columns of dates. A date is the number YYYYMMDD."""

from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Floats, Ints
from gpmigrate.files.cells import Converted, Fault, distinct_words, is_empty

if TYPE_CHECKING:
    import pandas as pd

_TIME = r"[ T]\d{1,2}:\d\d.*$"
_UNAMBIGUOUS = {
    r"\d{4}-\d+-\d+": "%Y-%m-%d",
    r"\d+\.\d+\.\d{4}": "%d.%m.%Y",
    r"\d{8}": "%Y%m%d",
    r"\d{4}/\d+/\d+": "%Y/%m/%d",
    r"\d+-\w{3}-\d{4}": "%d-%b-%Y",
    r"\d+ \w{3} \d{4}": "%d %b %Y",
}
EXCEL_EPOCH = date(1899, 12, 30)  # Excel's day 0, for every day from March 1900
_SERIALS = 2_200, 73_050  # the years 1906 to 2099. A smaller number could be a year.


def number_of(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def date_of(number: int) -> date:
    return date(number // 10_000, number // 100 % 100, number % 100)


def _numbers_of(days: "pd.Series[pd.Timestamp]") -> Floats:
    return np.asarray(days.dt.year * 10_000.0 + days.dt.month * 100 + days.dt.day, dtype=np.float64)


def _parsed(words: "pd.Series[str]", pattern: str, form: str) -> Floats:
    import pandas as pd

    return _numbers_of(pd.to_datetime(words.where(words.str.fullmatch(pattern)), format=form, errors="coerce"))


def _serials(words: "pd.Series[str]", epoch: date) -> Floats:
    """Excel's day numbers. Beside a 311280, a 10180 is rather 1 January 1980 with its zero lost."""
    import pandas as pd

    days = words.where(words.str.fullmatch(r"\d{4,6}([.,]\d+)?|\d+e-\d+")).str.replace(",", ".").astype(float)
    is_serial = days.between(*_SERIALS) & (10_000 <= days.max() < 100_000)
    return _numbers_of(pd.Timestamp(epoch) + pd.to_timedelta(days.where(is_serial), unit="D"))


class DateReader:
    """For all date columns of one file. It remembers which order of day and month their slashes have shown."""

    def __init__(self, epoch: date = EXCEL_EPOCH) -> None:
        self._orders: set[int] = set()
        self._epoch, self.has_read_serials = epoch, False

    def __call__(self, columns: list[pa.ChunkedArray]) -> list[Converted]:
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
        if np.isnan(certain).any() and not np.isnan(serials := _serials(words, self._epoch)).all():
            certain, self.has_read_serials = np.fmax(certain, serials), True
        slashed = words.str.replace("-", "/")
        either = np.array([_parsed(slashed, r"\d{1,2}/\d+/\d{4}", form) for form in ("%d/%m/%Y", "%m/%d/%Y")])
        self._orders |= {order for order in (0, 1) if (np.isnan(either[1 - order]) > np.isnan(either[order])).any()}
        return certain, either, is_empty(cells), places
