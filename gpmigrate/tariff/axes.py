"""Directions along which an output may vary: inputs, their sums and differences, and conditions on those.

Every candidate follows from the declared types and ranges alone. The answers decide which ones matter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.columns import Input
from gpmigrate.tariff.domain import Domain
from gpmigrate.tariff.file import Tariff

MAX_TABLE = 600  # an axis with more levels than this is treated as continuous

Weights = tuple[tuple[int, int], ...]


@dataclass(frozen=True, order=True)
class Axis:
    """A weighted sum of inputs or a hint, or else the condition that this is at least `threshold`."""

    weights: Weights = ()
    hint: str = ""
    threshold: float = -np.inf

    @property
    def is_condition(self) -> bool:
        return self.threshold > -np.inf

    @property
    def column(self) -> int | None:
        """The input that this axis is, if it is nothing more."""
        return self.weights[0][0] if len(self.weights) == 1 and not self.is_condition else None

    @property
    def is_comparison(self) -> bool:
        return self.is_condition and len(self.weights) > 1

    @property
    def opposite(self) -> "Axis":
        """For a condition on whole numbers, the one that holds where this does not."""
        return Axis(tuple((column, -sign) for column, sign in reversed(self.weights)), threshold=1 - self.threshold)

    def values(self, tariff: Tariff, levels: Ints) -> Floats:
        total = self.evaluate(tariff, lambda column: tariff.domain.inputs[column].numbers(levels[:, column]))
        return np.broadcast_to(total, len(levels)).astype(np.float64)

    def evaluate(self, tariff: Tariff, read: Callable[[int], Any]) -> Any:
        """`read` gives an input's numbers, as anything that NumPy's functions work on."""
        if self.hint:
            total = tariff.hints[self.hint].evaluate(read)
            total = np.where(np.abs(total) < np.inf, total, 0.0)
        else:
            total = 0.0
            for column, sign in sorted(self.weights, key=lambda weight: -weight[1]):
                part = read(column) if abs(sign) == 1 else abs(sign) * read(column)
                total = total + part if sign > 0 else total - part
        return total >= self.threshold if self.is_condition else total

    def columns(self, tariff: Tariff) -> list[int]:
        return tariff.hints[self.hint].columns if self.hint else [column for column, _ in self.weights]

    def show(self, domain: Domain, *, holds: bool = True) -> str:
        """The axis in the tariff's words; for a condition, either it or its opposite."""
        turn = -1 if len(self.weights) > 1 and not self.is_condition and domain.span(dict(self.weights))[1] <= 0 else 1
        parts = [(f"{abs(w)} × " * (abs(w) != 1) + domain.names[c], w * turn > 0) for c, w in self.weights]
        plus = " + ".join(part for part, is_added in parts if is_added)
        minus = [part for part, is_added in parts if not is_added]
        name = self.hint or " - ".join([plus or "0", *minus])
        if not self.is_condition:
            return name
        spec = domain.inputs[self.weights[0][0]] if len(self.weights) == 1 else None
        if spec and spec.is_text:
            chosen = [str(value) for i, value in enumerate(spec.listed) if (i >= self.threshold) == holds]
            return f"{name} is {' or '.join(chosen)}"
        if plus and minus and self.threshold in (0, 1):
            symbols = (("<", ">="), ("<=", ">"))[int(self.threshold)]
            return f"{plus} {symbols[holds]} {' + '.join(minus)}"
        values = spec.numbers(np.arange(len(spec.listed))) if spec else np.zeros(0)
        threshold = min(values[values >= self.threshold], default=self.threshold)
        return f"{name} {'>=' if holds else '<'} {threshold:.15g}"

    def to_json(self) -> list[Any]:
        return [self.weights, self.hint, self.threshold if self.is_condition else None]

    @staticmethod
    def from_json(data: list[Any]) -> "Axis":
        weights, hint, threshold = data
        return Axis(tuple(map(tuple, weights)), hint, -np.inf if threshold is None else threshold)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`: where a tariff would draw the line."""
    if low < 0 <= high:
        return 0.0
    for power in range(15, -16, -1):
        for step in (5 * 10.0**power, 10.0**power):
            first, last = np.floor(low / step + 1e-9) + 1, np.floor(high / step + 1e-9)
            if first <= last:
                return min(round(float((first + last) // 2 * step), max(0, -power)), high)
    return high


def is_amount(spec: Input) -> bool:
    """Whether an input looks like money: no negative values, and a range far wider than an age's."""
    least, greatest = spec.numbers(np.array([0, spec.size - 1]))
    return not spec.is_text and least >= 0 and greatest >= max(MAX_TABLE, 2 * least)


def is_frequency(spec: Input) -> bool:
    """Whether an input looks like payments in a year, which act through their reciprocal."""
    values = spec.numbers(np.arange(len(spec.listed)))
    return len(values) > 2 and not spec.is_text and values[0] == 1 and not (values[-1] % values).any()


def is_count(spec: Input) -> bool:
    """Whether an input can be added to others: whole numbers such as ages, terms and years."""
    if spec.is_text or not 2 < spec.size <= MAX_TABLE or is_amount(spec) or is_frequency(spec):
        return False
    return not (spec.numbers(np.arange(spec.size)) % 1).any()


class Axes:
    """The candidate axes of one tariff."""

    def __init__(self, tariff: Tariff) -> None:
        self.tariff = tariff
        self._domain = tariff.domain
        self.varying = [column for column, size in enumerate(self._domain.sizes) if size > 1]
        self.counts = [column for column in self.varying if is_count(self._domain.inputs[column])]
        self.amounts = [column for column in self.varying if is_amount(self._domain.inputs[column])]
        self.continuous = [
            c for c in self.varying if self._domain.sizes[c] > MAX_TABLE and not self._domain.inputs[c].listed
        ]
        self.inputs = [Axis(((column, 1),)) for column in self.varying]
        self.hints = [Axis(hint=name) for name in tariff.hints]

    @cached_property
    def pairs(self) -> list[Axis]:
        axes = [Axis(((a, 1), (b, sign))) for a, b in combinations(self.counts, 2) for sign in (1, -1)]
        return list(filter(self.is_tabled, axes))

    def is_tabled(self, axis: Axis) -> bool:
        return bool(0 < np.ptp(self._domain.span(dict(axis.weights))) < MAX_TABLE)

    @cached_property
    def comparisons(self) -> list[Axis]:
        """Conditions that one input exceeds another, either way round, where the domain allows both."""
        axes = [Axis(((a, 1), (b, -1)), threshold=1) for a in self.counts for b in self.counts if a != b]
        spans = [self._domain.span(dict(axis.weights)) for axis in axes]
        return [axis for axis, (least, greatest) in zip(axes, spans, strict=True) if least < 0 < greatest]

    @cached_property
    def probe(self) -> Ints:
        """Policies that show the range of a hint or of an output."""
        rng = np.random.default_rng(0)
        return np.vstack([self._domain.sample(10_000, rng), self._domain.edges(10_000, rng)])

    @property
    def all(self) -> list[Axis]:
        return [*self.inputs, *self.hints, *self.pairs]
