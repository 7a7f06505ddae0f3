"""One candidate tariff with its fitted numbers, and the priors of its tables."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula.survival import Kind
from gpmigrate.mortality import AGES, OLDEST, LifeTable
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.structure import (
    EACH_YEAR,
    FOR_LIFE,
    NOW,
    Accrued,
    Context,
    Effect,
    Excess,
    Factor,
    Home,
    Inverse,
    Part,
    PresentValue,
    Shape,
    Term,
    Time,
    Years,
    inside,
    is_running,
    sides,
)
from gpmigrate.tariff import Domain


@cache
def functions(shape: Shape, years: int) -> Floats:
    """An effect's table is its weights times these, as [weight, age or year]. Young ages have the most detail."""
    match shape:
        case Shape.LEVEL:
            return np.ones((1, len(AGES)))
        case Shape.SMOOTH:
            waves, stretched = np.arange(1, c.WAVES + 1)[:, None], np.sqrt((AGES + 5) / (OLDEST + 5))
            return np.vstack([(AGES - 50) / 40, np.cos(np.pi * waves * stretched) / waves])
        case Shape.ROUGH:  # a random walk, outwards from the age of 50
            steps = AGES[1:, None]
            return np.asarray(((steps <= AGES) * 1.0 - (steps <= 50)) * (1 + 60 / steps**1.2))
    return np.tri(years, len(AGES))


class Weights(NamedTuple):
    values: Floats
    spread: float  # the prior's standard deviation

    @staticmethod
    def first(effect: Effect) -> "Weights":
        spread = c.SPREADS[effect.shape] * (1 if effect.life else c.FORCE_SPREAD)
        return Weights(np.zeros(len(functions(effect.shape, effect.years))), spread)


class Anchor(NamedTuple):
    """The table that the effects are relative to, for the policies of one group."""

    group: tuple[Context, ...]
    table: LifeTable

    @property
    def log_rates(self) -> tuple[Floats, Floats]:
        """By age, and what selection adds by entry age and year."""
        ultimate, select = np.log(self.table.ultimate), np.log(self.table.select)
        return ultimate, select - ultimate[np.minimum(AGES[:, None] + np.arange(select.shape[1]), OLDEST)]


def _usual_table() -> LifeTable:
    constant, at_65, growth = c.USUAL_HAZARD
    hazard = constant + at_65 * np.exp(growth * (AGES - 65))
    return LifeTable.of("", AGES.astype(np.float64), hazard / (1 + 2 * hazard))


_UNPUBLISHED = (Anchor((), _usual_table()),)


@dataclass(frozen=True)
class Hypothesis:
    terms: Mapping[Term, float] = field(default_factory=dict)
    effects: Mapping[Effect, Weights] = field(default_factory=dict)
    noise: Mapping[int, float] = field(default_factory=dict)  # each output's misfit, relative to its size
    published: Mapping[Years, tuple[Anchor, ...]] = field(default_factory=dict)
    last_age: int = OLDEST  # at which everyone dies
    is_tidy: bool = False  # whether it explains the answers, and has been tidied up
    is_interest_known: bool = False  # whether the answers tell it from mortality and running costs

    @property
    def parts(self) -> list[Part]:
        return [*self.terms, *self.effects]

    @cached_property
    def by_place(self) -> dict[Home, list[Term]]:
        places: dict[Home, list[Term]] = {}
        for term in self.terms:
            places.setdefault(term.place, []).append(term)
        return places

    def reached_from(self, starts: Iterable[Factor]) -> dict[Factor, None]:
        """Those factors, and all that they are made of."""
        found, waiting = dict[Factor, None](), list(starts)
        for factor in waiting:
            if factor not in found:
                found[factor] = None
                terms = self.by_place.get(factor, ())  # type: ignore[arg-type]
                waiting += [*inside(factor), *(part for term in terms for part in term.factors)]
        return found

    @cached_property
    def factors(self) -> list[Factor]:
        return list(self.reached_from(factor for term in self.terms for factor in term.factors))

    @cached_property
    def present_values(self) -> list[PresentValue]:
        """Without those inside an `Accrued`."""
        return [factor for factor in self.factors if isinstance(factor, PresentValue) and not factor.is_yearly]

    @cached_property
    def lives(self) -> list[Years]:
        values = (factor for factor in self.factors if isinstance(factor, PresentValue))
        return list(dict.fromkeys(life for value in values for life in value.status.lives))

    @cached_property
    def clocks(self) -> list[Time]:
        """The times during the contract at which it is valued."""
        ends = {value.end for value in self.present_values}
        untils = (f.until for f in self.factors if isinstance(f, Accrued) and f.until not in ends)
        return list(dict.fromkeys(filter(is_running, [*(value.start for value in self.present_values), *untils])))

    @property
    def is_during_contract(self) -> bool:
        return bool(self.clocks) or any(isinstance(factor, Accrued) for factor in self.factors)

    @cached_property
    def timed(self) -> set[int]:
        """The inputs that are ages or times. A date that helps to make an age may still set a trend."""
        times = [*self.clocks, *(time for value in self.present_values for time in (value.start, value.end))]
        ages = [life for life in self.lives if len(life.weights) == 1]
        return {column for time in (*times, ages) for years in time for column, _ in years.weights}

    @property
    def can_show_select_years(self) -> bool:
        """Not if the ages are its only times: any select table then has a twin by age alone."""
        return bool(self.timed - {column for life in self.lives for column, _ in life.weights})

    @cached_property
    def premium_annuities(self) -> list[Inverse]:
        inverses = (factor for factor in self.factors if isinstance(factor, Inverse))
        return [inverse for inverse in inverses if inverse.lead.kind == Kind.ANNUITY and inverse.lead.start == NOW]

    def kept_share(self, inverse: Inverse) -> float:
        """What a premium keeps after the costs of collecting it. A denominator is written times this."""
        premiums = (number for term, number in self.terms.items() if term.is_premium and inverse in term.factors)
        first = next(premiums, 1.0)
        return 1 / first if c.KEPT_SHARES[0] < first < c.KEPT_SHARES[1] else 1.0

    def scale(self, term: Term) -> float:
        """The factor between a term's coefficient and the number that is written."""
        inverses = (each for each in (term.place, *term.factors) if isinstance(each, Inverse))
        return math.prod(map(self.kept_share, inverses), start=1.0)

    def free_copies(self) -> Iterator[int]:
        return count(1 + max((f.copy for f in self.factors if isinstance(f, Inverse | Excess)), default=0))

    def anchors(self, life: Years) -> tuple[Anchor, ...]:
        return self.published.get(life, _UNPUBLISHED)

    def horizon(self, domain: Domain, factors: Iterable[Factor]) -> int:
        """The last year of any contract that the factors themselves look at."""

        def latest(factor: Factor) -> Iterator[float]:
            if isinstance(factor, Accrued):
                yield last_year(factor.until, domain)
            elif isinstance(factor, PresentValue):
                times = (time for time in (factor.start, factor.end) if time not in (FOR_LIFE, EACH_YEAR))
                yield from (last_year(time, domain) for time in times)
                if is_for_life(factor):
                    yield from (self.last_age + 1 - life.span(domain)[0] for life in factor.status.lives)

        return int(np.clip(max((year for each in set(factors) for year in latest(each)), default=1), 1, OLDEST))

    def with_parts(self, parts: Iterable[Part], spreads: Mapping[Effect, float] | None = None) -> "Hypothesis":
        """New parts start at 0."""
        terms, effects = dict(self.terms), dict(self.effects)
        for part in parts:
            if isinstance(part, Term):
                terms.setdefault(part, 0.0)
            elif part not in effects:
                first = Weights.first(part)
                effects[part] = first._replace(spread=(spreads or {}).get(part, first.spread))
        return replace(self, terms=terms, effects=effects).tidied()

    def without(self, parts: Collection[Part]) -> "Hypothesis":
        terms = {term: number for term, number in self.terms.items() if term not in parts}
        return replace(self, terms=terms, effects={e: w for e, w in self.effects.items() if e not in parts}).tidied()

    def of_outputs(self, outputs: Collection[int]) -> "Hypothesis":
        """It keeps the terms of any other output that those are built on."""
        used = self.reached_from(place for output in outputs for place in sides(output))
        others = [term for term in self.terms if term.place not in used]
        return replace(self.without(others), noise={o: noise for o, noise in self.noise.items() if o in outputs})

    def is_needed(self, effect: Effect) -> bool:
        """Interest and each life have a level, and a life with no published table also a curve."""
        shapes = [Shape.LEVEL, *[Shape.SMOOTH] * (effect.life is not None and effect.life not in self.published)]
        return not effect.contexts and effect.shape in shapes

    def tidied(self) -> "Hypothesis":
        """With the effects that are needed, and without what nothing uses."""
        used = self.reached_from(term.place for term in self.terms if term.is_of_output)
        terms = {term: number for term, number in self.terms.items() if term.place in used}
        homes = [None, *Hypothesis(terms).lives]
        usual = (Effect(life, (), shape) for life in homes for shape in Shape)
        effects = {effect: Weights.first(effect) for effect in usual if self.is_needed(effect)}
        effects |= {effect: weights for effect, weights in self.effects.items() if effect.life in homes}
        published = {life: anchors for life, anchors in self.published.items() if life in homes}
        return replace(self, terms=terms, effects=effects, published=published)


def last_year(time: Time, domain: Domain) -> int:
    return int(min(years.span(domain)[1] for years in time))


def is_for_life(value: PresentValue) -> bool:
    return value.end == FOR_LIFE or value.kind == Kind.DEFERRED
