"""The nodes for smooth curves and for rounding."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula.arrays import in_blocks
from gpmigrate.formula.node import Node, Values
from gpmigrate.tariff.columns import rounded


class Polynomial(Node):
    """A Chebyshev series in a number that runs from `least` to `greatest`, with the constant's coefficient first."""

    number: Node
    least: float
    greatest: float
    coefficients: tuple[Node, ...]

    def compute(self, of: Values) -> Any:
        x = (2 * of[self.number] - self.least - self.greatest) / (self.greatest - self.least)
        twice, following, last = 2 * x, of[self.coefficients[-1]], 0.0
        for coefficient in self.coefficients[-2:0:-1]:  # Clenshaw's recurrence
            following, last = twice * following + of[coefficient] - last, following
        return x * following + of[self.coefficients[0]] - last if len(self.coefficients) > 1 else following


class Kernel(Node):
    """A weighted sum of Gaussian bumps around fixed points, each times a Matérn-3/2 ridge along a `rough` feature."""

    features: tuple[Node, ...]
    points: Floats  # [feature, point]
    lengths: Floats  # [feature]
    weights: Floats  # [point]
    rough: int | None = None
    rough_length: float = 1.0

    def compute(self, of: Values) -> Any:
        widths = self.lengths * math.sqrt(2)
        points = self.points / widths[:, None]

        def square(feature: Any, centres: Floats) -> Any:
            # Expanding the square would be quicker, but loses digits that a noise-free GP's huge weights magnify.
            gap = feature[:, None] - centres
            gap *= gap
            return gap

        def total(*features: Any) -> Any:
            exponent = reduce(operator.iadd, map(square, features, points))
            if self.rough is None:
                return np.exp(-exponent) @ self.weights
            stretch = math.sqrt(3) * widths[self.rough] / self.rough_length
            distance = np.abs(features[self.rough][:, None] - points[self.rough]) * stretch
            return (np.exp(-(exponent + distance)) * (1 + distance)) @ self.weights

        scaled = [of[feature] / width for feature, width in zip(self.features, widths, strict=True)]
        return in_blocks(total, scaled, len(self.weights))


class Rounding(Node):
    """To whole steps, halves away from zero."""

    number: Node
    step: float

    def compute(self, of: Values) -> Any:
        return rounded(of[self.number], self.step)


def in_steps(number: Any, step: float) -> Any:
    """Programs multiply by 100 for cents, which float64 holds exactly, and 0.01 it does not."""
    return number * round(1 / step) if step < 1 else number / step


def of_steps(count: Any, step: float) -> Any:
    return count / round(1 / step) if step < 1 else count * step


def to_nearest(number: Any, step: float, hair: float, to_even: bool) -> Any:
    steps = in_steps(number, step)
    whole = np.floor(steps + (0.5 + hair))
    if to_even:
        whole = whole - (whole - steps >= 0.5 - hair) * (whole - 2 * np.floor(whole / 2))
    return of_steps(whole, step)


class TieRounding(Rounding):
    """As a calculator rounds inside: a number within a `hair` of a half goes up, or else to the even step."""

    hair: float
    to_even: bool

    def compute(self, of: Values) -> Any:
        return to_nearest(of[self.number], self.step, self.hair, self.to_even)
