"""The parts that a tariff on one basis is made of. They are plain values, and hold no fitted number.

    output = exp(Σ loading terms) · Σ value terms,    term = coefficient · Π factors

A factor is a context (an amount, a frequency, a group), a present value, or one over a sum of further terms.
Present values rest on the basis: each life's log q and the force of interest, which are sums of effects.
"""

from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.formula.survival import Kind
from gpmigrate.tariff import Domain
from gpmigrate.tariff.axes import Axis, Weights


class Years(NamedTuple):
    """A signed sum of inputs, plus a constant: an age, or a time since the start of the contract."""

    weights: Weights = ()
    offset: int = 0

    def plus(self, other: "Years", sign: int = 1) -> "Years":
        weights = dict(self.weights)
        for column, weight in other.weights:
            weights[column] = weights.get(column, 0) + sign * weight
        return Years(tuple(sorted(pair for pair in weights.items() if pair[1])), self.offset + sign * other.offset)

    @property
    def is_plain(self) -> bool:
        return all(abs(weight) == 1 for _, weight in self.weights)

    def span(self, domain: Domain) -> tuple[float, float]:
        least, greatest = _span(domain, self.weights)
        return least + self.offset, greatest + self.offset


@lru_cache(maxsize=10_000)
def _span(domain: Domain, weights: Weights) -> tuple[float, float]:
    return domain.span(dict(weights))


Time = tuple[Years, ...]  # the earliest of these
NOW: Time = (Years(),)
FOR_LIFE: Time = ()


class Rule(StrEnum):
    JOINT = "joint"  # while all are alive
    LAST = "last"  # while either is
    REVERSION = "reversion"  # while the second is, after the death of the first


class Status(NamedTuple):
    """Whose survival counts: each life is its age at entry. With no life, payments are certain."""

    lives: tuple[Years, ...] = ()
    rule: Rule = Rule.JOINT

    def joint_lives(self) -> list[tuple[int, tuple[Years, ...]]]:
        """The status as a signed sum of joint ones."""
        if self.rule == Rule.JOINT:
            return [(1, self.lives)]
        alone = self.lives[1:] if self.rule == Rule.REVERSION else self.lives
        return [*((1, (life,)) for life in alone), (-1, tuple(sorted(self.lives)))]


class PresentValue(NamedTuple):
    """Valued at `start` with every life alive, for the time until `end`."""

    kind: Kind
    status: Status
    start: Time
    end: Time


class Form(StrEnum):
    VALUE = "value"
    RECIPROCAL = "reciprocal"
    WITHIN_YEAR = "within year"  # (m − 1) / 2m, for m payments a year
    EQUALS = "equals"  # the number
    LOG = "log"  # of 1 + number · value, or of the value where the number is 0


class Context(NamedTuple):
    """A function of the policy alone."""

    axis: Axis
    form: Form = Form.VALUE
    number: float = 0.0

    def of(self, values: Any) -> Any:
        """`values` are the axis's, as an array or as a node."""
        match self.form:
            case Form.RECIPROCAL:
                return 1 / values
            case Form.WITHIN_YEAR:
                return (values - 1) / (2 * values)
            case Form.EQUALS:
                return np.equal(values, self.number) * 1.0
            case Form.LOG:
                return np.log(1 + self.number * values if self.number else values)
        return values

    def centred(self, values: Any, domain: Domain) -> Any:
        """As `of`, but from −1 to 1 over the domain. A condition stays 0 or 1."""
        if self.form == Form.EQUALS:
            return self.of(values)
        ends = self.of(np.array(_span(domain, self.axis.weights)))
        return (self.of(values) - ends.mean()) / (np.ptp(ends) / 2 or 1.0)


class Inverse(NamedTuple):
    """One over the `lead` plus the terms that have this as their place. Other outputs than its own may use it."""

    lead: PresentValue
    output: int


class Place(NamedTuple):
    output: int
    is_loading: bool = False


Factor = Context | PresentValue | Inverse
spelt = lru_cache(maxsize=100_000)(repr)  # an order among parts of different types


class Term(NamedTuple):
    place: Place | Inverse
    factors: tuple[Factor, ...] = ()

    @staticmethod
    def of(place: Place | Inverse, *factors: Factor) -> "Term":
        return Term(place, tuple(sorted(factors, key=spelt)))

    @property
    def is_value(self) -> bool:
        return self.place == Place(self.place.output)

    @property
    def contexts(self) -> list[Context]:
        return [factor for factor in self.factors if isinstance(factor, Context)]

    @property
    def present_values(self) -> list[PresentValue]:
        return [factor for factor in self.factors if isinstance(factor, PresentValue)]

    @property
    def inverses(self) -> list[Inverse]:
        return [factor for factor in self.factors if isinstance(factor, Inverse)]


class Shape(StrEnum):
    LEVEL = "level"
    SMOOTH = "smooth"  # by age
    ROUGH = "rough"  # by age
    SELECT = "select"  # by year of the contract, for the first `years`


class Effect(NamedTuple):
    """A table with a Gaussian prior, times contexts. It adds to a life's log q, or else to the force of interest."""

    life: Years | None
    contexts: tuple[Context, ...] = ()
    shape: Shape = Shape.LEVEL
    years: int = 0

    @property
    def is_by_age(self) -> bool:
        return self.life is not None and self.shape != Shape.SELECT

    @property
    def is_of_groups(self) -> bool:
        return all(context.form == Form.EQUALS for context in self.contexts)


Part = Term | Effect
