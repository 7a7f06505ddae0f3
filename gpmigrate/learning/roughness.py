"""Rounding inside the calculator shows without any model: answers for nearly equal amounts scatter round a curve."""

from collections.abc import Callable

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.axes import Axes

_AMOUNTS, _LINES, _POINTS = 2, 6, 8
_TERMS = 3  # of a parabola
_LAST_ROUNDING = 0.6  # steps: the output's own rounding hardly ever scatters more
_LEAST_LEVELS = 200  # of an amount; neighbours on a coarser grid are not nearly equal
_SPAN = 0.004  # of an amount's range: a parabola then leaves nothing of a smooth curve, and a band's edge is rare
_ROUGH_LINES = 2  # along one amount, since one may cross a jump or a kink
_ROUGH = 0.5  # tolerances: with this deviation, one answer in twenty lies outside of any smooth model's tolerance


class ShortLines:
    """For each amount, runs of policies that differ only a little in it. Even steps could hide the rounding."""

    def __init__(self, axes: Axes, rng: np.random.Generator) -> None:
        self._tariff, domain = axes.tariff, axes.tariff.domain
        self._columns, lines = [], []
        for column in [column for column in axes.amounts if domain.sizes[column] >= _LEAST_LEVELS][:_AMOUNTS]:
            offsets = rng.choice(max(int(_SPAN * domain.sizes[column]), _POINTS), _POINTS, replace=False)
            steps = np.outer(offsets, np.arange(len(domain.sizes)) == column)
            own = [start + steps for start in domain.sample(10 * _LINES, rng) if domain.contains(start + steps).all()]
            lines += own[:_LINES]
            self._columns += [column] * len(own[:_LINES])
        self.policies = np.array(lines, dtype=np.int64).reshape(-1, len(domain.sizes))

    def scatter(self, truth: Floats, predict: Callable[[Ints], Floats]) -> dict[str, float]:
        """For each output, the deviation on the roughest lines, or 0 if that is too small to matter.

        It is empty while answers are missing. What the model follows is not rough.
        """
        if len(self._columns) < _ROUGH_LINES or np.isnan(truth).any():
            return {}
        parts = (np.split(part, len(self._columns)) for part in (self.policies, truth, predict(self.policies)))
        found = np.array([self._deviation(*line) for line in zip(self._columns, *parts, strict=True)])
        along = (np.sort(found[np.equal(self._columns, column)], axis=0) for column in set(self._columns))
        roughest = [own[-_ROUGH_LINES] for own in along if len(own) >= _ROUGH_LINES]
        return dict(zip(self._tariff.outputs, np.max([0 * found[0], *roughest], axis=0).tolist(), strict=True))

    def _deviation(self, column: int, levels: Ints, truth: Floats, predicted: Floats) -> Floats:
        x = levels[:, column] - levels[:, column].mean()
        curve = np.linalg.qr(np.vander(x / np.abs(x).max(), _TERMS))[0]
        left = (np.square(y - curve @ (curve.T @ y)).sum(axis=0) for y in (truth, truth - predicted))
        deviation = np.sqrt(np.fmin(*left) / (_POINTS - _TERMS))
        steps = np.array([spec.round or 0.0 for spec in self._tariff.outputs.values()])
        least = np.hypot(_ROUGH * self._tariff.units(truth).max(axis=0), _LAST_ROUNDING * steps)
        return np.asarray(deviation * (deviation > least))
