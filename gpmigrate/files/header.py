"""Finds the header among a file's first rows, and notices policies that stand elsewhere than below it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from gpmigrate.errors import InputError
from gpmigrate.tariff.columns import fold

FIRST_ROWS = 50
CURRENCY = r"€|\$|£|₹|₨|৳|EUR|USD|GBP|CHF|INR|PKR|NPR|LKR|BDT|R[sS]\.?"
CORNER = re.compile(r" *[/\\] *")  # as in the heading Age / Term of a wide table
_UNIT = re.compile(rf"(?<=.) ?(?:[(\[](?:in )?(?:{CURRENCY})[)\]]| (?:in )?(?:{CURRENCY}))$", re.IGNORECASE)
_NUMBER = re.compile(rf"(?=.*\d)(?>{CURRENCY}|[\W\deET])+")  # or a date

Row = Sequence[Any]


def plain(heading: object) -> str:
    """Folded, and without a currency: `Premium (EUR)` is premium."""
    return _UNIT.sub("", fold(heading))


def spaced(heading: str) -> str:
    """Folded, with its words apart: PolicyNo. is policy no."""
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))))


def hits(row: Row, expected: Collection[str]) -> int:
    """How many of the `expected` names, which are folded, the row holds."""
    corner = CORNER.split(next(filter(None, map(fold, row)), ""))[0]
    return len({*map(fold, row), *map(plain, row), corner}.intersection(expected))


def is_filled(row: Row) -> bool:
    return any(map(_kind, row))


def _kind(cell: Any) -> str:
    text = str(cell).strip()
    return text and ("number" if _NUMBER.fullmatch(text[:60]) else "text")


def _stacked(upper: list[str], lower: list[str]) -> list[str] | None:
    """The headings, if two rows are one header. An upper heading spans the empty cells to its right, as if merged."""
    pairs = list(zip_longest(map(str.strip, upper), map(str.strip, lower), fillvalue=""))
    shapes = [(_kind(top), _kind(below)) for top, below in pairs if top or below]
    if len(shapes) > 2 and shapes[0] == ("text", "text") and set(shapes[1:]) == {("number", "")}:
        return [f"{below} / {top}" if below else top for top, below in pairs]  # Term across, and Age beneath it
    starts = [i for i, (top, _) in enumerate(pairs) if top or not i]
    groups = [(pairs[a][0], [below for _, below in pairs[a:b]]) for a, b in pairwise([*starts, len(pairs)])]
    under = [sum(map(bool, cells)) for top, cells in groups if top]
    repeated = {cell for cell, count in Counter(below for _, below in pairs).items() if cell and count > 1}
    # A row of policies leaves no ordinary column empty, and does not repeat itself group by group.
    is_beside = 0 in under and 1 not in under and max(under) > 1
    is_repeated = any(count > 1 for count in Counter(tuple(c) for top, c in groups if top and len(set(c)) > 1).values())
    if not (is_beside or is_repeated) or _kind(pairs[starts[-1]][0]) == "number":
        return None
    return [
        f"{top} {cell}".strip() if cell in repeated else cell or top * (not i)
        for top, cells in groups
        for i, cell in enumerate(cells)
    ]


class Header(NamedTuple):
    place: int  # among the rows, from 0
    last: int  # it may take two rows
    names: list[str]
    hits: int
    kinds: dict[int, str]  # of the filled cells in the first row below it

    @staticmethod
    def among(rows: Sequence[Sequence[str]], scores: Sequence[int]) -> "Header":
        """Of the rows with the best score, the first that is too wide for a title."""
        best = max(scores)
        widths = {i: sum(bool(cell.strip()) for cell in row) for i, row in enumerate(rows) if scores[i] == best}
        widest = max(widths.values())
        place = last = next((i for i, width in widths.items() if width > widest / 2), min(widths))
        names = list(rows[place])
        for top in (place, place - 1):
            if 0 <= top < len(rows) - 1 and (stacked := _stacked(list(rows[top]), list(rows[top + 1]))):
                place, last, names = top, top + 1, stacked
                break
        first = next(filter(is_filled, rows[last + 1 :]), ())
        return Header(place, last, names, best, {i: kind for i, kind in enumerate(map(_kind, first)) if kind})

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
