"""Finds the date columns of labelled rows, and the ages and terms that follow from them."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from gpmigrate.arrays import Ints
from gpmigrate.files.cells import Fault, explain_fault
from gpmigrate.files.dates import DateReader
from gpmigrate.files.drafts.columns import Candidate, few_gaps
from gpmigrate.files.drafts.document import Entry
from gpmigrate.files.header import spaced
from gpmigrate.files.periods import count
from gpmigrate.files.undeclared import Columns
from gpmigrate.tariff.columns import Period

AGE_RULES = "last", "nearest", "calendar"  # the age next birthday tells the same rows apart as the last
_ROLES = {
    "birth": r"birth|\bborn\b|\bdob\b|\bgeb",
    "valuation": r"valuation|stichtag|\bas (of|at)\b|bewertung",
    "end": r"\bend(e|datum)?\b|maturity|expir|ablauf",
    "start": r"start|begin|issue|incept|entry|commence|effective",
}
_PERIODS = (  # each with the headings by which a file gives it outright
    ("age", "birth", "start", r"\bage\b|alter\b"),
    ("term", "start", "end", r"^((policy|pol) )?term( years| y| m)?$|laufzeit|^(versicherungs)?dauer$"),
    ("elapsed", "start", "valuation", r"elapsed|duration"),
)
_SAMPLE = 200


def _role(heading: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, spaced(heading))), None)


class Dates:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.days: dict[str, Ints] = {}  # by heading; 0 for a gap
        self.unusable: dict[str, str] = {}  # and why
        names = list(filter(self._holds_dates, columns.inputs))
        read = DateReader(columns.table.epoch)([columns.cells[name] for name in names])
        for name, (days, faults) in zip(names, read, strict=True):
            assert faults is not None
            if (faults == Fault.AMBIGUOUS_DATE).any():
                self.unusable[name] = explain_fault("it", None, Fault.AMBIGUOUS_DATE)
            elif (gaps := np.count_nonzero(faults)) > few_gaps(columns.rows):
                self.unusable[name] = f"{gaps:,} of its {columns.rows:,} cells hold no date"
            else:
                self.days[name] = np.where(faults == 0, days, 0)

    def _holds_dates(self, name: str) -> bool:
        """Plain numbers are dates only under a heading that says so: 30000 may as well be a sum."""
        heading, is_text = spaced(name), self._columns.inputs[name].dtype == object
        is_named = re.search(r"\b(date|dt)\b|datum", heading) or any(re.fullmatch(p, heading) for p in _ROLES.values())
        reader = DateReader()
        [(days, faults)] = reader([self._columns.cells[name].slice(0, _SAMPLE)])
        assert faults is not None
        is_date = (faults == Fault.AMBIGUOUS_DATE) | ((faults == 0) & (days > 1880_00_00) & (days < 2200_00_00))
        is_meant = is_text or is_named or (_role(name) and (_role(name) == "birth" or not reader.has_read_serials))
        return bool(is_meant and is_date.sum() > (faults != Fault.EMPTY).sum() / 2)

    def _pairs(self) -> Iterator[tuple[str, str, str]]:
        """Each input's name, and the headings of its two dates."""
        by_role = {role: [name for name in self.days if _role(name) == role] for role in _ROLES}
        others = [spaced(name) for name in self._columns.inputs if name not in [*self.days, *self.unusable]]
        for name, first, last, outright in _PERIODS:
            ends = by_role[last] or by_role["valuation"] * (name == "age")
            starts = by_role[first] if name == "age" else by_role[first][:1]
            if ends and not any(re.search(outright, heading) for heading in others):
                yield from ((f"{name}_{i + 1}" if i else name, start, ends[0]) for i, start in enumerate(starts))
        if not any(by_role.values()):
            ordered = sorted(self.days, key=lambda name: float(np.median(self.days[name])))
            yield from ((re.sub(r"\W+", "_", f"years {a} to {b}"), a, b) for a, b in pairwise(ordered))

    def inputs(self, age_rule: str, taken: Collection[str]) -> dict[str, Candidate]:
        """A term often ends on the eve of an anniversary, so it is rounded."""
        found = {}
        for name, start, end in self._pairs():
            rule = age_rule if name.startswith("age") else "nearest" if name == "term" else "last"
            keys = {"from": start, "to": end, "rule": rule}
            first, last = self.days[start], self.days[end]
            years = count(first, last, Period.model_validate(keys)).astype(float)
            years[(first == 0) | (last == 0) | (years < 0)] = np.nan
            if spaced(name) not in map(spaced, taken) and np.isnan(years).sum() <= few_gaps(len(years)) < len(years):
                found[name] = Candidate(
                    years, entry=Entry({"years": keys}, "check the rule against the tariff's terms")
                )
        return found
