"""A hypothesis as nodes of the formula."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula import Constant, Node, as_node
from gpmigrate.formula.inputs import along
from gpmigrate.formula.node import Quotient
from gpmigrate.formula.survival import Accrual, ByYear, Commutation, EachYear, Kind, SurvivalSum, Year
from gpmigrate.mortality import AGES
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, functions, last_year
from gpmigrate.surrogates.families.basis.structure import (
    EACH_YEAR,
    Accrued,
    Context,
    Factor,
    Home,
    Inverse,
    Place,
    PresentValue,
    Reached,
    Result,
    Side,
    Term,
    Time,
    Years,
    blended,
    sides,
)
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axis


class Lowering:
    """A `step` is 0 or 1 for the anniversary before or after."""

    def __init__(self, tariff: Tariff, hypothesis: Hypothesis) -> None:
        self._tariff, self._hypothesis = tariff, hypothesis
        self._horizon = hypothesis.horizon(tariff.domain, hypothesis.factors)
        self._factor, self._commutation = cache(self._new_factor), cache(self._new_commutation)
        self._clock = next(filter(None, map(blended, hypothesis.clocks)), None)

    def output(self, output: int, per: Context | None = None) -> Node:
        """With `per`, only the value's terms that have this factor, and without it."""
        if not per:
            return as_node(self._factor(Result(output), 0))
        terms = self._terms(Place(output)).items()
        own = {Term.of(t.place, *(f for f in t.factors if f != per)): n for t, n in terms if per in t.factors}
        return as_node(self._dated(partial(self._sum, own)) * self._loading(output))

    def _loading(self, output: int) -> Any:
        total = self._dated(partial(self._factor, Place(output, Side.LOADING)))
        return np.exp(np.clip(total, -c.LARGEST_LOADING, c.LARGEST_LOADING))

    def _dated(self, at: Callable[[int], Any]) -> Any:
        if not self._clock or at(0) == at(1):
            return at(0)
        return at(0) + self._clock.fraction(along(self._tariff, Axis(self._clock.weights))) * (at(1) - at(0))

    def _terms(self, place: Home) -> dict[Term, float]:
        return {term: self._hypothesis.terms[term] for term in self._hypothesis.by_place.get(place, ())}

    def _sum(self, terms: dict[Term, float], step: int) -> Any:
        """A factor that several terms share is taken out, as an actuary would write it."""
        factors = [factor for term in terms for factor in dict.fromkeys(term.factors)]
        if not factors:
            return Constant(sum(terms.values()) * 1.0)
        common, inside, others = max(factors, key=factors.count), {}, {}
        for term, number in terms.items():
            if common in term.factors:
                place = term.factors.index(common)
                inside[Term(term.place, term.factors[:place] + term.factors[place + 1 :])] = number
            else:
                others[term] = number
        return self._factor(common, step) * self._sum(inside, step) + self._sum(others, step)

    def _new_factor(self, factor: Factor, step: int) -> Any:
        match factor:
            case Context():
                return factor.of(along(self._tariff, factor.axis))
            case PresentValue():
                return self._present_value(factor, step)
            case Reached():
                return np.greater_equal(self._before(factor), factor.amount)
            case Place():
                return self._sum(self._terms(factor), step)
            case Result(output):
                value, adjustment, waiver, _ = (self._dated(partial(self._factor, place)) for place in sides(output))
                return (value + adjustment * (1 + waiver)) * self._loading(output)
            case Accrued():
                return self._accrued(factor, step)

        def total(step: int) -> Any:
            return self._factor(factor.lead, step) + self._sum(self._terms(factor), step)

        if isinstance(factor, Inverse):
            return Quotient(Constant(1.0), as_node(self._dated(total)))
        return np.maximum(factor.sign * (total(step) if factor.is_blended else self._dated(total)), 0.0)

    def _before(self, reached: Reached) -> Node:
        """The output without what this amount, or a larger one, brings about."""

        def is_later(factor: Factor) -> bool:
            return isinstance(factor, Reached) and factor.output == reached.output and factor >= reached

        terms = {term: n for term, n in self._hypothesis.terms.items() if not any(map(is_later, term.factors))}
        return Lowering(self._tariff, replace(self._hypothesis, terms=terms)).output(reached.output)

    def _accrued(self, accrued: Accrued, step: int) -> Accrual:
        added = self._factor(accrued.reserve, 0) * (self._factor(accrued.price, 0) if accrued.is_spent else 1)
        growth = np.exp(self._dated(partial(self._factor, accrued.growth))) if accrued.growth else 1
        until, years = self._year(accrued.until, Constant(0.0), step), last_year(accrued.until, self._tariff.domain)
        return Accrual(added, until, as_node(growth), years)

    def _present_value(self, value: PresentValue, step: int) -> Any:
        start = self._year(value.start, Constant(0.0), step)
        end = self._year(value.end, start, step)
        if value.kind == Kind.YEARS:
            return (end - start) * 1.0
        total: Any = Constant(0.0)
        for sign, lives in value.status.joint_lives():
            joint = SurvivalSum(str(value.kind), self._commutation(lives), start, end)
            total = total + joint if sign > 0 else total - joint
        return total

    def _years(self, years: Years) -> Node:
        return as_node(years.whole(along(self._tariff, Axis(years.weights))))

    def _year(self, time: Time, earliest: Node, step: int) -> Year:
        if time == EACH_YEAR:
            return Year(EachYear(), earliest, self._horizon)
        each = [self._years(years) + step * years.is_blended for years in time]
        return Year(reduce(np.minimum, each) if each else as_node(self._horizon), earliest, self._horizon)

    def _new_commutation(self, lives: tuple[Years, ...]) -> Commutation:
        return Commutation(self._path(None), tuple(map(self._path, lives)), self._horizon + 1)

    def _weight(self, contexts: Iterable[Context]) -> Node:
        centred = (context.centred(along(self._tariff, context.axis), self._tariff.domain) for context in contexts)
        return as_node(math.prod(centred))

    def _path(self, life: Years | None) -> Node:
        """A life's log q, or else the force of interest. Effects with the same contexts make one table."""
        hypothesis, years = self._hypothesis, self._horizon + 1
        tables: dict[tuple[tuple[Context, ...], bool], Floats] = (
            {} if life else {((), False): np.full(len(AGES), c.USUAL_FORCE)}
        )
        age, selections = self._years(life) if life else Constant(0.0), []
        for anchor in hypothesis.anchors(life) if life else ():
            tables[anchor.group, True], select = anchor.log_rates
            selections += [ByYear(age, self._weight(anchor.group), select, years)] * bool(select.size)
        for effect, weights in hypothesis.effects.items():
            if effect.life == life:
                key, table = (effect.contexts, effect.is_by_age), weights.values @ functions(effect.shape, effect.years)
                tables[key] = tables.get(key, 0) + table
        path: Any = sum(selections, Constant(0.0))
        for (contexts, by_age), table in tables.items():
            if by_age:
                path = path + ByYear(age, self._weight(contexts), table, years, sliding=True)
            else:
                path = path + ByYear(Constant(0.0), self._weight(contexts), table[None, :years], years)
        if not life:
            return as_node(path)
        is_past_the_end = ByYear(
            age, Constant(1.0), np.where(hypothesis.last_age <= AGES, 1.0, 0.0), years, sliding=True
        )
        return as_node(np.where(is_past_the_end, 0.0, np.minimum(path, 0.0)))
