"""Finds the conditions that set the differing policies apart from the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Ints
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import MAX_TABLE, Axes, Axis, roundest

_MOST_CONDITIONS, _MOST_REGIONS = 4, 3
_SURPRISE = 10  # differences that chance would have put among the policies that a condition leaves out
_LEAST_GAIN = 0.05  # of the policies that meet the other conditions
_WORTH_A_SPLIT = 0.6  # two regions must hold no more than this share of the policies that one would hold


class Condition(NamedTuple):
    axis: Axis
    holds: Bools
    text: str
    low: float = -np.inf
    high: float = np.inf


class Region(NamedTuple):
    conditions: list[Condition]
    inside: Bools  # less the policies of earlier regions


def axes_of(tariff: Tariff) -> list[Axis]:
    return Axes(tariff).all


class Regions:
    def __init__(self, tariff: Tariff, levels: Ints) -> None:
        self._tariff, self._count = tariff, len(levels)
        self._values = {axis: axis.values(tariff, levels) for axis in axes_of(tariff)}

    def of(self, differs: Bools) -> list[Region]:
        """Together they hold every differing policy."""
        found, left = list[Region](), np.ones(self._count, dtype=bool)
        whole = self._around(differs, left)
        while len(found) + 1 < _MOST_REGIONS and (split := self._split(differs, left, whole)):
            first, whole = split
            found.append(first)
            left = left & ~first.inside
        return [*found, whole]

    def _split(self, differs: Bools, left: Bools, whole: Region) -> tuple[Region, Region] | None:
        """Two slips in one output: one that spoils nearly all policies with some value, and one elsewhere."""
        if differs[whole.inside].mean() > _WORTH_A_SPLIT:
            return None
        best, size = None, _WORTH_A_SPLIT * whole.inside.sum()
        for values in self._values.values():
            distinct, place, counts = np.unique(values[left], return_inverse=True, return_counts=True)
            spoilt = distinct[(np.bincount(place, differs[left]) >= 0.95 * counts) & (counts >= 3 * _SURPRISE)]
            if len(spoilt) and len(distinct) <= MAX_TABLE:
                first = self._around(differs & np.isin(values, spoilt), left)
                if (differs & left & ~first.inside).any():
                    second = self._around(differs, left & ~first.inside)
                    if (both := first.inside.sum() + second.inside.sum()) < size:
                        best, size = (first, second), both
        return best

    def _around(self, differs: Bools, left: Bools) -> Region:
        """Each condition holds for all differing policies, and is kept only if it leaves many others out."""
        differs = differs & left
        candidates, chosen = list(self._candidates(differs)), list[Condition]()

        def inside(conditions: list[Condition]) -> Bools:
            return np.asarray(np.logical_and.reduce([left, *(condition.holds for condition in conditions)]))

        def tells(condition: Condition, others: list[Condition]) -> bool:
            before, after = inside(others).sum(), inside([*others, condition]).sum()
            return bool(1 - after / before >= _LEAST_GAIN and differs.sum() * np.log(before / after) >= _SURPRISE)

        for _ in range(2 * _MOST_CONDITIONS):
            so_far = inside(chosen)
            best = min(candidates, key=lambda one: np.count_nonzero(one.holds & so_far), default=None)
            if best is None or len(chosen) == _MOST_CONDITIONS or not tells(best, chosen):
                break
            chosen.append(best)
            for condition in chosen[:-1]:
                others = [other for other in chosen if other is not condition]
                chosen = chosen if tells(condition, others) else others
        for place in range(len(chosen)):  # where another condition says the same, the plainest axis wins
            rest = inside([*chosen[:place], *chosen[place + 1 :]])
            same = rest & chosen[place].holds
            chosen[place] = next(one for one in candidates if np.array_equal(rest & one.holds, same))
        order = list(self._values)
        return Region(sorted(chosen, key=lambda one: (order.index(one.axis), -one.low)), inside(chosen))

    def _candidates(self, differs: Bools) -> Iterator[Condition]:
        domain = self._tariff.domain
        for axis, values in self._values.items():
            name, spec = axis.show(domain), None if axis.column is None else domain.inputs[axis.column]
            if len(axis.weights) > 1 and domain.span(dict(axis.weights))[1] <= 0:
                values = 0.0 - values  # as `show` has turned it
            seen = np.unique(values[differs])
            low, high = seen[0], seen[-1]
            if spec and (spec.is_text or spec.listed):
                shown = [spec.show(level) for level in (seen.astype(int) if spec.is_text else spec.levels(seen))]
                if spec.is_text or len(seen) <= 3:
                    yield Condition(axis, np.isin(values, seen), f"{name} is {' or '.join(shown)}")
                    continue
            if low == high:
                yield Condition(axis, values == low, f"{name} is {low:.15g}")
            if len(below := values[values < low]):
                limit = roundest(below.max(), low) if spec and spec.size > MAX_TABLE else low
                yield Condition(axis, values >= low, f"{name} >= {limit:.15g}", low=low)
            if len(above := values[values > high]):
                limit = 0.0 - roundest(-above.min(), -high) if spec and spec.size > MAX_TABLE else high
                yield Condition(axis, values <= high, f"{name} <= {limit:.15g}", high=high)
