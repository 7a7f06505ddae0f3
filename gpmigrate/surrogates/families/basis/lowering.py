"""A hypothesis as nodes of the formula."""

import math
from collections import Counter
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
from gpmigrate.surrogates.families.basis.describe import basis_in_words
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, functions, last_year
from gpmigrate.surrogates.families.basis.structure import (
    EACH_YEAR,
    NOW,
    Accrued,
    Context,
    Excess,
    Factor,
    Form,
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


def _written(number: float) -> Constant:
    return Constant(float(f"{number:.{c.WRITTEN_DIGITS}g}"))


class Lowering:
    """A `step` is 0 or 1 for the anniversary before or after."""

    def __init__(self, tariff: Tariff, hypothesis: Hypothesis) -> None:
        self._tariff, self._hypothesis = tariff, hypothesis
        self._horizon = hypothesis.horizon(tariff.domain, hypothesis.factors)
        self._factor, self._commutation = cache(self._new_factor), cache(self._new_commutation)
        self._notes = tuple(basis_in_words(hypothesis, tariff, self._path(None)))
        self._clock = next(filter(None, map(blended, hypothesis.clocks)), None)

    def output(self, output: int, per: Context | None = None) -> Node:
        """With `per`, only the value's terms that have this factor, and without it."""
        if not per:
            return as_node(self._factor(Result(output), 0))
        terms = self._terms(Place(output)).items()
        own = {Term.of(t.place, *(f for f in t.factors if f != per)): n for t, n in terms if per in t.factors}
        return as_node(self._dated(partial(self._sum, own)) * self._exponential(Place(output, Side.LOADING)))

    def _exponential(self, place: Place) -> Any:
        """The loading of a group is written as its factor."""
        terms, total = self._terms(place), as_node(1)
        for term in [term for term in terms if term.is_of_groups]:
            factor = _written(math.exp(np.clip(terms.pop(term), -c.LARGEST_LOADING, c.LARGEST_LOADING)))
            holds = [self._factor(each, 0) for each in term.factors]
            total = total * (np.where(reduce(np.minimum, holds), factor, 1.0) if holds else factor)
        return total * np.exp(np.clip(self._dated(partial(self._sum, terms)), -c.LARGEST_LOADING, c.LARGEST_LOADING))

    def _dated(self, at: Callable[[int], Any]) -> Any:
        if not self._clock or at(0) == at(1):
            return at(0)
        return at(0) + self._clock.fraction(along(self._tariff, Axis(self._clock.weights))) * (at(1) - at(0))

    def _terms(self, place: Home) -> dict[Term, float]:
        hypothesis = self._hypothesis
        return {term: hypothesis.terms[term] * hypothesis.scale(term) for term in hypothesis.by_place.get(place, ())}

    def _sum(self, terms: dict[Term, float], step: int) -> Any:
        """A factor that several terms share is taken out, as an actuary would write it."""
        factors = sorted((factor for term in terms for factor in dict.fromkeys(term.factors)), key=self._precedence)
        if not factors:
            return _written(sum(terms.values()))
        counts, inside, others = Counter(factors), {}, {}
        common = max(counts, key=lambda each: (counts[each] == len(terms), isinstance(each, Inverse), counts[each]))
        for term, number in terms.items():
            if common in term.factors:
                place = term.factors.index(common)
                inside[Term(term.place, term.factors[:place] + term.factors[place + 1 :])] = number
            else:
                others[term] = number
        benefits = [number for term, number in inside.items() if term.factors and list(term.factors) == term.benefits]
        lead = next(iter(inside.values())) if len(inside) == 1 else next(iter(benefits), 1.0) or 1.0
        rest = self._sum({term: number / (lead or 1.0) for term, number in inside.items()}, step)
        if isinstance(factor := self._factor(common, step), Quotient) and isinstance(common, Inverse):
            product = Quotient(as_node(_written(lead) * rest), factor.denominator)
        elif isinstance(common, Context) and common.form == Form.RECIPROCAL:
            product = _written(lead) * rest / along(self._tariff, common.axis)
        else:
            product = _written(lead) * factor * rest
        return product + self._sum(others, step)

    def _precedence(self, factor: Factor) -> int:
        """Amounts are taken out first. Then come what divides, and the premiums that are still due."""
        if isinstance(factor, PresentValue):
            return 3 if factor.kind in (Kind.ANNUITY, Kind.SHORTFALL) and factor.start == NOW else 2
        return 1 if isinstance(factor, Inverse) else 0

    def _new_factor(self, factor: Factor, step: int) -> Any:
        match factor:
            case Context(axis, Form.EQUALS, case) if axis.is_condition:
                return (np.greater_equal if case else np.less)(
                    along(self._tariff, replace(axis, threshold=-np.inf)), axis.threshold
                )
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
                return (value + adjustment * (1 + waiver)) * self._exponential(Place(output, Side.LOADING))
            case Accrued():
                return self._accrued(factor, step)

        def total(step: int) -> Any:
            share = _written(self._hypothesis.kept_share(factor) if isinstance(factor, Inverse) else 1.0)
            sign = factor.sign if isinstance(factor, Excess) else 1
            terms = {term: sign * number for term, number in self._terms(factor).items()}
            return sign * share * self._factor(factor.lead, step) + self._sum(terms, step)

        if isinstance(factor, Inverse):
            return Quotient(Constant(1.0), as_node(self._dated(total)))
        return np.maximum(total(step) if factor.is_blended else self._dated(total), 0.0)

    def _before(self, reached: Reached) -> Node:
        """The output without what this amount, or a larger one, brings about."""

        def is_later(factor: Factor) -> bool:
            return isinstance(factor, Reached) and factor.output == reached.output and factor >= reached

        terms = {term: n for term, n in self._hypothesis.terms.items() if not any(map(is_later, term.factors))}
        return Lowering(self._tariff, replace(self._hypothesis, terms=terms)).output(reached.output)

    def _accrued(self, accrued: Accrued, step: int) -> Accrual:
        added = self._factor(accrued.reserve, 0) * (self._factor(accrued.price, 0) if accrued.is_spent else 1)
        growth = self._exponential(accrued.growth) if accrued.growth else 1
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
        return Commutation(self._path(None), tuple(map(self._path, lives)), self._horizon + 1, self._notes)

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
