"""Finds floors and caps: a regime that is the greater or the lesser of others. It needs no rule to say where."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.auto import constants as c


class Limited(NamedTuple):
    """The regime `first`, kept above or below each of some others in turn."""

    first: int
    limits: tuple[tuple[int, bool], ...] = ()  # the other regime, and whether it is a floor

    @property
    def members(self) -> list[int]:
        return [self.first, *(regime for regime, _ in self.limits)]

    def value(self, values: Sequence[Any]) -> Any:
        """`values` are what each regime predicts, as arrays or as nodes."""
        value = values[self.first]
        for regime, is_floor in self.limits:
            value = (np.maximum if is_floor else np.minimum)(value, values[regime])
        return value

    def regime(self, values: Floats) -> Ints:
        """The one that gives each policy's value. `values` are [regime, policy]."""
        members = np.array(self.members)
        return np.asarray(members[(values[members] == self.value(list(values))).argmax(axis=0)])

    def fits(self, values: Floats, fits: Bools) -> Bools:
        """Both are [regime, policy]."""
        return fits[self.regime(values), np.arange(fits.shape[1])]


def find_limited(values: Floats, fits: Bools) -> list[Limited]:
    """The one that gives most answers, then the one for most of the rest. Both arrays are [regime, policy]."""
    found: list[Limited] = []
    left = np.asarray(fits.any(axis=0))

    def merit(limited: Limited) -> int:
        """An answer that an earlier one gives already only breaks a tie."""
        return int(limited.fits(values, fits) @ (1 + len(left) * left))

    def grown(limited: Limited) -> Limited:
        best = max(_extended(limited, len(values)), key=merit, default=limited)
        return grown(best) if merit(best) > merit(limited) else limited

    while left.any() and len(found) < c.MAX_LIMITED:
        starts = np.argsort(-fits[:, left].sum(axis=1), kind="stable")[: c.RULE_STARTS].tolist()
        if not (best := max((grown(Limited(first)) for first in starts), key=merit)).limits:
            break
        found.append(best)
        left = left & ~best.fits(values, fits)
    return found


def _extended(limited: Limited, regimes: int) -> Iterator[Limited]:
    first, limits = limited
    for regime in (regime for regime in range(regimes) if regime not in limited.members):
        for is_floor, place in product((True, False), range(len(limits), -1, -1)):
            yield Limited(first, (*limits[:place], (regime, is_floor), *limits[place:]))
