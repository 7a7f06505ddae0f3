"""One output's answers, with what they show before any fit: their rounding, and a minimum premium."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Role, Term, numbers
from gpmigrate.surrogates.shell.keys import Key, Keys, entries, grouped, size_of
from gpmigrate.survey.constants import ON_GRID
from gpmigrate.survey.rounding import grain
from gpmigrate.tariff import Domain, Output
from gpmigrate.tariff.axes import Axes


class Quotes(NamedTuple):
    domain: Domain
    amount: int | None
    levels: Ints
    y: Floats

    def take(self, rows: np.ndarray | slice) -> "Quotes":
        return self._replace(levels=self.levels[rows], y=self.y[rows])

    @property
    def amounts(self) -> Floats:
        return np.ones(len(self.y)) if self.amount is None else numbers(self.domain, self.levels, self.amount)

    @property
    def others(self) -> list[int]:
        """The inputs that vary, apart from the amount, those with the fewest values first."""
        sizes = self.domain.sizes
        return [
            int(column) for column in np.argsort(sizes, kind="stable") if sizes[column] > 1 and column != self.amount
        ]

    @property
    def few_valued(self) -> list[int]:
        return [column for column in self.others if self.domain.sizes[column] <= c.FEW_LEVELS]

    @property
    def lines(self) -> Ints:
        """Policies that differ in the amount alone have the same number."""
        return grouped(tuple(map(Key, self.others)), self.levels)

    def grains(self) -> tuple[float, float]:
        """The step that all answers are rounded to, and the coarsest one that those of some group are."""
        groups = (
            self.y[self.levels[:, column] == level]
            for column in self.few_valued
            for level in range(self.domain.sizes[column])
        )
        return grain(self.y), max(map(grain, [self.y, *groups]))

    def noise(self) -> float:
        """The most that rounding moves an answer: that of the output, and as much again inside."""
        return sum(self.grains()) / 2 + c.ARITHMETIC * float(np.abs(self.y).max(initial=0))

    def minimum(self) -> Term | None:
        """The lowest answer, overall or by one input, where quite different amounts share it."""
        choices: list[Keys] = [(), *((Key(column),) for column in self.few_valued)]
        found = [self._minimum_by(keys) for keys in choices]
        best = max(found, key=lambda term: self.is_at(term).sum())
        return best if self.is_at(best).any() else None

    def _minimum_by(self, keys: Keys) -> Term:
        entry, amounts, values = entries(self.domain, keys, self.levels), self.amounts, []
        for own in range(size_of(self.domain, keys)):
            least = self.y[entry == own].min(initial=np.inf)
            shared = np.unique(amounts[(entry == own) & (self.y == least)])
            is_flat = len(shared) >= c.LEAST_AT_MINIMUM and shared[-1] > c.FLAT_SPAN * shared[0]
            values.append(float(least) if is_flat else c.NO_MINIMUM)
        return Term(Role.OUTER, keys, values=tuple(values))

    def is_at(self, minimum: Term | None) -> Bools:
        return self.y == minimum.on(self.domain, self.levels) if minimum else np.zeros(len(self.y), dtype=bool)


def possible_amounts(axes: Axes) -> list[int]:
    """The amounts, or else the inputs that may be a sum in thousands."""
    inputs = axes.tariff.domain.inputs
    wide = (column for column in axes.varying if inputs[column].size > c.MANY_LEVELS)
    return axes.amounts or [column for column in wide if (inputs[column].min or 0) > 0]


def rounding_of(spec: Output, values: Floats) -> float:
    """The step of an output's answers, whether or not the tariff file names it."""
    return max(spec.round or 0.0, grain(values))


def coarse_step(spec: Output, values: Floats) -> float:
    """That step if a formula has to round the right way to be within tolerance, and otherwise 0."""
    step = rounding_of(spec, values)
    allowed = step if spec.round == step else step / 2
    return step if (spec.tolerance(values) < allowed * (1 - ON_GRID)).sum() > c.COARSE_SHARE * len(values) else 0.0
