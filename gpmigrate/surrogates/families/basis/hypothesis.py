"""One candidate tariff with its fitted numbers, and the priors of its tables."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula.survival import Kind
from gpmigrate.mortality import AGES, OLDEST, LifeTable
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.structure import (
    FOR_LIFE,
    Context,
    Effect,
    Factor,
    Inverse,
    Part,
    Place,
    PresentValue,
    Shape,
    Term,
    Years,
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

    @property
    def parts(self) -> list[Part]:
        return [*self.terms, *self.effects]

    @cached_property
    def factors(self) -> list[Factor]:
        used = [factor for term in self.terms for factor in term.factors]
        return list(dict.fromkeys([*used, *(factor.lead for factor in used if isinstance(factor, Inverse))]))

    @cached_property
    def present_values(self) -> list[PresentValue]:
        return [factor for factor in self.factors if isinstance(factor, PresentValue)]

    @cached_property
    def lives(self) -> list[Years]:
        return list(dict.fromkeys(life for value in self.present_values for life in value.status.lives))

    @cached_property
    def timed(self) -> set[int]:
        """The inputs that are ages or times. A date that helps to make an age may still set a trend."""
        times = [years for value in self.present_values for years in (*value.start, *value.end)]
        ages = [life for life in self.lives if len(life.weights) == 1]
        return {column for years in (*times, *ages) for column, _ in years.weights}

    def anchors(self, life: Years) -> tuple[Anchor, ...]:
        return self.published.get(life, _UNPUBLISHED)

    def horizon(self, domain: Domain, values: Iterable[PresentValue]) -> int:
        """The last year of any contract that the present values look at."""

        def latest(value: PresentValue) -> Iterator[float]:
            for time in filter(None, (value.start, value.end)):
                yield min(years.span(domain)[1] for years in time)
            if is_for_life(value):
                yield from (self.last_age + 1 - life.span(domain)[0] for life in value.status.lives)

        return int(np.clip(max((year for value in set(values) for year in latest(value)), default=1), 1, OLDEST))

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
        others = [term for term in self.terms if isinstance(term.place, Place) and term.place.output not in outputs]
        return replace(self.without(others), noise={o: noise for o, noise in self.noise.items() if o in outputs})

    def is_needed(self, effect: Effect) -> bool:
        """Interest and each life have a level, and a life with no published table also a curve."""
        shapes = [Shape.LEVEL, *[Shape.SMOOTH] * (effect.life is not None and effect.life not in self.published)]
        return not effect.contexts and effect.shape in shapes

    def tidied(self) -> "Hypothesis":
        """With the effects that are needed, and without what nothing uses."""
        used = {factor for term in self.terms if isinstance(term.place, Place) for factor in term.factors}
        terms = {t: number for t, number in self.terms.items() if isinstance(t.place, Place) or t.place in used}
        homes = [None, *Hypothesis(terms).lives]
        usual = (Effect(life, (), shape) for life in homes for shape in Shape)
        effects = {effect: Weights.first(effect) for effect in usual if self.is_needed(effect)}
        effects |= {effect: weights for effect, weights in self.effects.items() if effect.life in homes}
        published = {life: anchors for life, anchors in self.published.items() if life in homes}
        return replace(self, terms=terms, effects=effects, published=published)


def is_for_life(value: PresentValue) -> bool:
    return value.end == FOR_LIFE or value.kind == Kind.DEFERRED
