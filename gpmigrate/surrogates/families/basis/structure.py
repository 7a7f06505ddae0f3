"""The parts that a tariff on one basis is made of. They are plain values, and hold no fitted number.

    output = exp(loading) · (value + adjustment · (1 + waiver))

Each of the four is a sum of terms, and a term is a coefficient times some factors.
A factor is a context (an amount, a frequency, a group), a present value, or a function of a further sum of terms: one
over it, its excess over 0, or what it adds up to over the years. Adjustments may read the value, which so is a hidden
reserve. Present values rest on the basis: each life's log q and the force of interest, which are sums of effects.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.formula.survival import Kind
from gpmigrate.tariff import Domain
from gpmigrate.tariff.axes import Axis, Weights


class Years(NamedTuple):
    """A weighted sum of inputs, plus a constant: an age, or a time since the start of the contract.

    A sum in months is rounded down to years. A value at that time may be `blended` with the one a year later.
    """

    weights: Weights = ()
    offset: int = 0
    per_year: int = 1
    is_blended: bool = False

    def plus(self, other: "Years", sign: int = 1) -> "Years":
        per_year = max(self.per_year, other.per_year)
        weights = {column: weight * per_year // self.per_year for column, weight in self.weights}
        for column, weight in other.weights:
            weights[column] = weights.get(column, 0) + sign * weight * per_year // other.per_year
        kept = tuple(sorted(pair for pair in weights.items() if pair[1]))
        return Years(kept, self.offset + sign * other.offset, per_year)

    @property
    def is_plain(self) -> bool:
        return self.per_year == 1 and all(abs(weight) == 1 for _, weight in self.weights)

    def span(self, domain: Domain) -> tuple[float, float]:
        least, greatest = _span(domain, self.weights)
        return self.whole(least), self.whole(greatest) + self.is_blended

    def whole(self, total: Any) -> Any:
        """`total` is the weighted sum, as an array or as a node."""
        return (total if self.per_year == 1 else np.floor(total / self.per_year)) + self.offset

    def fraction(self, total: Any) -> Any:
        return total / self.per_year - np.floor(total / self.per_year)


@lru_cache(maxsize=10_000)
def _span(domain: Domain, weights: Weights) -> tuple[float, float]:
    return domain.span(dict(weights))


Time = tuple[Years, ...]  # the earliest of these
NOW: Time = (Years(),)
FOR_LIFE: Time = ()
# Inside an `Accrued`, the year that is being added
EACH_YEAR: Time = (Years(per_year=0),)


def is_running(time: Time) -> bool:
    """Whether it is no fixed year of the contract."""
    return time == EACH_YEAR or any(years.weights for years in time)


def blended(time: Time) -> Years | None:
    return next((years for years in time if years.is_blended), None)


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

    @property
    def is_yearly(self) -> bool:
        return self.start == EACH_YEAR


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


class Reached(NamedTuple):
    """1 where an output, as it would be without this, is at least the `amount`: a rebate on the sum that is bought."""

    amount: float
    output: int


class Side(StrEnum):
    VALUE = "value"
    ADJUSTMENT = "adjustment"
    WAIVER = "waiver"
    LOADING = "loading"
    GROWTH = "growth"  # the force of interest on what has accrued


class Place(NamedTuple):
    """As a factor, the sum of its terms."""

    output: int
    side: Side = Side.VALUE


class Result(NamedTuple):
    """Another output."""

    output: int


class Inverse(NamedTuple):
    """One over the `lead` plus the terms that have this as their place. Other outputs than its own may use it."""

    lead: PresentValue
    output: int
    copy: int = 0  # tells apart those with one lead


class Excess(NamedTuple):
    """max(0, sign · (lead + the terms that have this as their place)). Floors, caps and maxima are made of it."""

    lead: "Factor"
    sign: int
    output: int
    copy: int
    is_blended: bool = False  # it is taken at the anniversaries, and interpolated afterwards


class Accrued(NamedTuple):
    """The sum of a `reserve` over the years from 1 `until` a time. Each part buys more cover, or is saved up."""

    reserve: Excess
    until: Time
    is_spent: bool
    growth: Place | None = None

    @property
    def price(self) -> Inverse:
        assert isinstance(self.reserve.lead, PresentValue)
        return Inverse(self.reserve.lead, self.reserve.output)


Factor = Context | PresentValue | Reached | Place | Result | Inverse | Excess | Accrued
Home = Place | Inverse | Excess
spelt = lru_cache(maxsize=100_000)(repr)  # an order among parts of different types


def sides(output: int) -> list[Place]:
    return [Place(output, side) for side in (Side.VALUE, Side.ADJUSTMENT, Side.WAIVER, Side.LOADING)]


def inside(factor: Factor) -> Iterator[Factor]:
    """What a factor is made of, apart from the terms whose place it is."""
    if isinstance(factor, Inverse | Excess):
        yield factor.lead
    elif isinstance(factor, Result):
        yield from sides(factor.output)
    elif isinstance(factor, Accrued):
        yield factor.reserve
        yield from [factor.price] * factor.is_spent
        yield from [factor.growth] if factor.growth else ()


def is_yearly(factor: Factor) -> bool:
    """Whether it has a meaning only inside an `Accrued`."""
    if isinstance(factor, Inverse | Excess):
        return is_yearly(factor.lead)
    return isinstance(factor, PresentValue) and factor.is_yearly


class Term(NamedTuple):
    place: Home
    factors: tuple[Factor, ...] = ()

    @staticmethod
    def of(place: Home, *factors: Factor) -> "Term":
        return Term(place, tuple(sorted(factors, key=spelt)))

    @property
    def is_value(self) -> bool:
        return self.place == Place(self.place.output)

    @property
    def is_of_output(self) -> bool:
        return self.place in sides(self.place.output)

    @property
    def contexts(self) -> list[Context]:
        return [factor for factor in self.factors if isinstance(factor, Context)]

    @property
    def present_values(self) -> list[PresentValue]:
        return [factor for factor in self.factors if isinstance(factor, PresentValue)]

    @property
    def benefits(self) -> list[PresentValue]:
        kinds = (Kind.INSURANCE, Kind.COVER, Kind.ENDOWMENT, Kind.DEFERRED)
        return [value for value in self.present_values if value.kind in kinds and value.status.lives]

    @property
    def is_premium(self) -> bool:
        """Whether it is a benefit over an annuity, and no more."""
        is_divided = [inverse.lead.kind for inverse in self.inverses] == [Kind.ANNUITY]
        return self.is_value and is_divided and len(self.present_values) == len(self.benefits) == 1

    @property
    def is_of_groups(self) -> bool:
        return all(isinstance(factor, Context) and factor.form == Form.EQUALS for factor in self.factors)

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
