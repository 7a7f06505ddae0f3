"""Covers a constrained set of policies with disjoint boxes, so that it need never be listed.

A box that interval arithmetic cannot decide is halved. Inputs that share no constraint are covered
separately, and the domain is the product of those covers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.expressions import Expression

MAX_OPEN_BOXES = 400_000


@dataclass(frozen=True)
class Cover:
    """Boxes over `columns`. Unless `exact`, some of them also hold policies that break a constraint."""

    columns: list[int]
    low: Ints
    width: Ints
    exact: bool

    @property
    def high(self) -> Ints:
        return self.low + self.width - 1

    @property
    def volume(self) -> int:
        if self._volumes.sum() < 2**53:
            return int(self._volumes.sum())
        return sum(map(math.prod, self.width.tolist()))

    @property
    def _volumes(self) -> Floats:
        return np.asarray(self.width.prod(axis=1, dtype=np.float64))

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        boxes = rng.choice(len(self.low), size=count, p=self._volumes / self._volumes.sum())
        return self.low[boxes] + rng.integers(self.width[boxes])

    def enumerate(self) -> Ints:
        volumes = self.width.prod(axis=1)
        boxes = np.repeat(np.arange(len(volumes)), volumes)
        place = np.arange(len(boxes)) - (np.cumsum(volumes) - volumes)[boxes]
        levels = self.low[boxes]
        for column in range(len(self.columns)):
            place, offset = np.divmod(place, self.width[boxes, column])
            levels[:, column] += offset
        return levels


def covers(sizes: Ints, constraints: Sequence[Expression]) -> list[Cover]:
    """One cover for each group of inputs that constraints tie together."""
    groups = [{column} for column in range(len(sizes))]
    for constraint in constraints:
        tied = [group for group in groups if group & set(constraint.columns)]
        groups = [group for group in groups if group not in tied] + [set().union(*tied)]
    return [
        _cover(sorted(group), sizes, [rule for rule in constraints if group & set(rule.columns)]) for group in groups
    ]


def _cover(columns: list[int], sizes: Ints, constraints: Sequence[Expression]) -> Cover:
    low, high = np.zeros((1, len(sizes)), dtype=np.int64), sizes[None] - 1
    lows, highs = [], []
    while 0 < len(low) <= MAX_OPEN_BOXES:
        possible, doubts = _judge(low, high, constraints)
        undecided = doubts.any(axis=1)
        lows.append(low[possible & ~undecided])
        highs.append(high[possible & ~undecided])
        low, high, doubts = (part[possible & undecided] for part in (low, high, doubts))
        # An input in several open constraints goes first: fixing it makes them independent.
        rows, split = np.arange(len(low)), np.argmax(doubts * 1e3 + (doubts > 0) * _urge(high - low), axis=1)
        middle = (low[rows, split] + high[rows, split]) // 2
        low, high = np.tile(low, (2, 1)), np.tile(high, (2, 1))
        high[rows, split], low[rows + len(rows), split] = middle, middle + 1
    start, end = np.vstack([*lows, low])[:, columns], np.vstack([*highs, high])[:, columns]
    return Cover(columns, start, end - start + 1, exact=not len(low))


def _urge(spans: Ints) -> Floats:
    """Halve the widest input, but leave amounts for last: each halving of one doubles the open boxes."""
    return np.where(spans > 1000, 0.01, 1.0) * np.log1p(spans)


def _judge(low: Ints, high: Ints, constraints: Sequence[Expression]) -> tuple[np.ndarray, Ints]:
    """Which boxes may hold a policy, and in how many undecided constraints each input can still vary."""
    possible = np.ones(len(low), dtype=bool)
    doubts = np.zeros_like(low)
    for constraint in constraints:
        surely, maybe = constraint.bounds(low, high)
        varies = (high > low)[:, constraint.columns]
        single = ~varies.any(axis=1)
        possible &= np.where(single, constraint(low), maybe) > 0
        doubts[:, constraint.columns] += varies & (surely == 0)[:, None]
    return possible, doubts
