"""Says where a model is weak, in the tariff's own words."""

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.columns import Input
from gpmigrate.tariff.domain import Domain

_ENOUGH = 20_000  # misses to choose a region from; later ones are only counted
_PHRASES = 4


class Misses:
    """Finds what sets the missed policies apart from the `background`, and counts how many that region holds."""

    def __init__(self, domain: Domain, background: Ints) -> None:
        self._domain, self._background, self._first = domain, background, background[:0]
        self._limits: dict[int, tuple[int, int]] = {}
        self._count = self._inside = 0

    def add(self, levels: Ints) -> None:
        self._count += len(levels)
        if len(levels) and len(self._first) < _ENOUGH:
            self._first = levels = np.vstack([self._first, levels])
            self._limits, self._inside = self._telling_limits(), 0
        is_inside = np.ones(len(levels), dtype=bool)
        for column, (low, high) in self._limits.items():
            is_inside &= (levels[:, column] >= low) & (levels[:, column] <= high)
        self._inside += int(is_inside.sum())

    def _telling_limits(self) -> dict[int, tuple[int, int]]:
        """For each input the range of all misses, or else that of most, where it leaves much of the background out."""
        if (self._first == self._first[0]).all():
            return {column: (level, level) for column, level in enumerate(self._first[0])}
        found = {}
        for column, spec in enumerate(self._domain.inputs):
            missed, usual = self._first[:, column], self._background[:, column]
            for tail in (0.0, 0.05, 0.15):
                low, high = np.quantile(missed, [tail, 1 - tail], method="nearest")
                share = np.mean((usual >= low) & (usual <= high))
                if share < (0.4 if tail else 0.9 if low == high else 0.6) and (low == high or not spec.is_text):
                    found[column] = share, (low, high)
                    break
        return {column: found[column][1] for column in sorted(sorted(found, key=found.__getitem__)[:_PHRASES])}

    def region(self, *, are_all: bool = True) -> str | None:
        """Such as "male, age 72 to 75", with its share unless it holds every miss there is."""
        if not self._limits or 2 * self._inside < self._count:
            return "in no one region" if self._count else None
        names, specs = self._domain.names, self._domain.inputs
        words = ", ".join(_phrase(names[column], specs[column], *ends) for column, ends in self._limits.items())
        if are_all and self._inside == self._count:
            return words
        share = "" if self._inside == self._count else f"{self._inside:,} of "
        misses = f"{self._count:,} {'' if are_all else 'largest '}misses" if self._count > 1 else "largest miss"
        return f"{words}: {share}the {misses}"


def weak_region(domain: Domain, levels: Ints, excess: Floats, background: Ints) -> str | None:
    """For a model that is still learning. Its largest misses cause the others, so only they are placed."""
    is_large = excess > max(1.0, min(excess.max(initial=0), 1e100) / 10)
    misses = Misses(domain, background)
    misses.add(levels[is_large])
    return misses.region(are_all=is_large.sum() == (excess > 1).sum())


def _phrase(name: str, spec: Input, low: int, high: int) -> str:
    if low == high:
        return spec.show(low) if spec.is_text and len(spec.show(low)) > 3 else f"{name} {spec.show(low)}"
    if low == 0 and high + 1 < spec.size:
        return f"{name} under {spec.show(high + 1)}"
    return f"{name} {spec.show(low)} to {spec.show(high)}"
