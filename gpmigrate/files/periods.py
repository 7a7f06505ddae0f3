"""Works out ages and durations from the dates of a file, and from its valuation date."""

from collections.abc import Mapping
from datetime import date

import numpy as np

from gpmigrate.arrays import Ints
from gpmigrate.errors import InputError
from gpmigrate.files.cells import Fault
from gpmigrate.files.dates import date_of, number_of
from gpmigrate.files.reading import Table
from gpmigrate.tariff import Input
from gpmigrate.tariff.columns import VALUATION_DATE, Period

_DAYS = np.array([31, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])  # by month, from 1
_29_FEBRUARY = 229


def _month_length(day: Ints) -> Ints:
    year, month = day // 10_000, day // 100 % 100
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    return np.asarray(_DAYS[month] + (is_leap & (month == 2)))


def count(start: Ints, end: Ints, period: Period, months_each: int = 12) -> Ints:
    """Whole years, or with `months_each` = 1 whole months. It is -1 where the end lies before the start."""
    years = end // 10_000 - start // 10_000
    months = 12 * years + end // 100 % 100 - start // 100 % 100
    if period.rule == "calendar":
        return np.where(end < start, -1, years if months_each == 12 else months)
    due = start % 100  # the day on which a month is complete
    if period.month_end or period.leap_birthday:
        is_early = period.leap_birthday == "28 February" if period.leap_birthday else period.month_end
        is_shortened = np.where(start % 10_000 == _29_FEBRUARY, is_early, period.month_end)
        due = np.where(is_shortened, np.minimum(due, _month_length(end)), due)
    months -= end % 100 < due
    return np.where(months < 0, -1, (months + 6 * (period.rule == "nearest")) // months_each + (period.rule == "next"))


def date_columns(period: Period) -> list[str]:
    return [period.start, period.end] if isinstance(period.end, str) else [period.start]


class Periods:
    """The inputs that one file gives by dates. A `given` valuation date replaces the tariff file's fixed one."""

    def __init__(self, inputs: Mapping[str, Input], table: Table, own: Mapping[str, int], given: date | None) -> None:
        """`own` are the inputs that have a column."""
        self._inputs, self._table, self._given = inputs, table, given
        self.ends: dict[str, str | date] = {}  # for each input that is counted: a column, or a date
        self.places: dict[str, int] = {}  # of the date columns
        self._stated: set[int] = set()
        for name, spec in inputs.items():
            if period := spec.period:
                self._add(name, period, has_column=name in own)
        self._fixed = {p.end for name in self.ends if (p := inputs[name].period) and isinstance(p.end, date)}
        if given and len(self._fixed) > 1:
            raise InputError(
                f"The tariff file counts to {' and to '.join(map(str, sorted(self._fixed)))}, so it is not clear which "
                "of them --valuation-date replaces. Leave the option out, or give the inputs columns of their own."
            )
        if given and (place := table.place_of(VALUATION_DATE)) is not None:
            self.places[VALUATION_DATE] = place

    def _add(self, name: str, period: Period, *, has_column: bool) -> None:
        """An input's own column may date from another day, so it is checked against a given valuation date."""
        given = self._given if period.ends_at_valuation else None
        if has_column and not given:
            return
        end = given or (VALUATION_DATE if period.ends_at_valuation and isinstance(period.end, str) else period.end)
        found = {column: self._table.place_of(column) for column in (period.start, end) if isinstance(column, str)}
        if None not in found.values():
            self.ends[name] = end
            self.places |= {column: place or 0 for column, place in found.items()}

    @property
    def valuation_date(self) -> date | None:
        """Once the file is read: the date in force, if there is just one."""
        dates = {self._given} if self._given else self._fixed | set(map(date_of, self._stated))
        return min(dates) if len(dates) == 1 else None

    @property
    def identity(self) -> str | None:
        is_used = self._given in self.ends.values() and self._fixed != {self._given}
        return f"valuation={self._given}" if is_used else None

    def account(self) -> str:
        counted = [name for name, end in self.ends.items() if end == self._given]
        replaced = "".join(f", not to the tariff file's {day}" for day in self._fixed - {self._given})
        return f" Counted {' and '.join(counted)} to {self._given}{replaced}." if counted else ""

    def tolerated(self, column: str) -> tuple[Fault, ...]:
        """A given valuation date fills the gaps of the file's own."""
        return (Fault.EMPTY,) if self._given and column == VALUATION_DATE else ()

    def note_stated(self, days: Ints) -> None:
        """Takes the file's own valuation dates."""
        self._stated.update(np.unique(days[days > 0]).tolist())
        if self._given and (others := self._stated - {number_of(self._given)}):
            raise InputError(
                f"{self._table.subject} gives the valuation date {date_of(min(others))}, and --valuation-date gives "
                f"{self._given}. Leave out the one that is wrong."
            )

    def describe(self, name: str) -> str:
        period = self._inputs[name].period
        assert period
        return f"{name}, from {period.start} to {self.ends[name]},"

    def count(self, name: str, days: Mapping[str, Ints]) -> Ints:
        spec, end = self._inputs[name], self.ends[name]
        assert spec.period
        last = days[end] if isinstance(end, str) else np.array(number_of(end))
        return count(days[spec.period.start], last, spec.period, 12 if spec.years else 1)
