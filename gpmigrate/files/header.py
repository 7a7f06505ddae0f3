"""Finds the header among a file's first rows, and notices policies that stand elsewhere than below it."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from gpmigrate.errors import InputError
from gpmigrate.tariff.columns import fold

FIRST_ROWS = 50
CURRENCY = r"€|\$|£|EUR|USD|GBP|CHF"
_UNIT = re.compile(rf"(?<=.) ?(?:[(\[](?:in )?(?:{CURRENCY})[)\]]| (?:in )?(?:{CURRENCY}))$", re.IGNORECASE)
_NUMBER = re.compile(r"(?=.*\d)(?:[\W\deET]|EUR|USD|GBP|CHF)+")  # or a date

Row = Sequence[Any]


def plain(heading: object) -> str:
    """Folded, and without a currency: `Premium (EUR)` is premium."""
    return _UNIT.sub("", fold(heading))


def hits(row: Row, expected: Collection[str]) -> int:
    """How many of the `expected` names, which are folded, the row holds."""
    return len({*map(fold, row), *map(plain, row)}.intersection(expected))


def is_filled(row: Row) -> bool:
    return any(map(_kind, row))


def _kind(cell: Any) -> str:
    text = str(cell).strip()
    return text and ("number" if _NUMBER.fullmatch(text[:60]) else "text")


class Header(NamedTuple):
    place: int  # among the rows, from 0
    hits: int
    kinds: dict[int, str]  # of the filled cells in the first row below it

    @staticmethod
    def among(rows: Sequence[Row], scores: Sequence[int]) -> "Header":
        place = scores.index(max(scores))
        first = next(filter(is_filled, rows[place + 1 :]), ())
        return Header(place, scores[place], {i: kind for i, kind in enumerate(map(_kind, first)) if kind})

    def first_policy(self, rows: Sequence[Row], scores: Sequence[int]) -> int | None:
        """Of other rows, the first that is like those below this header, or that stands below a header like it."""
        is_headed = False
        for place, (row, score) in enumerate(zip(rows, scores, strict=True) if self.hits else ()):
            kinds = dict(enumerate(map(_kind, row)))
            shared = [kind for i, kind in self.kinds.items() if kinds.get(i) == kind]
            is_like = "number" in shared and len(shared) >= 0.75 * len(self.kinds)
            if score >= max(self.hits / 2, min(self.hits, 2)):
                is_headed = True
            elif is_like or (is_headed and "number" in kinds.values()):
                return place
        return None

    def titles(self, rows: Sequence[Row], scores: Sequence[int], where: str) -> int:
        """Counts the filled rows above it. None of them may be a policy, which would go unread."""
        if (stray := self.first_policy(rows[: self.place], scores[: self.place])) is not None:
            raise InputError(
                f"Line {stray + 1} of {where} looks like a policy, but stands above the header in line "
                f"{self.place + 1}. Keep one header, above all policies."
            )
        return sum(map(is_filled, rows[: self.place]))
