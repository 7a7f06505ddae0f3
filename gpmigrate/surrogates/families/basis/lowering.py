"""A hypothesis as nodes of the formula."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula import Constant, Node, as_node
from gpmigrate.formula.inputs import along
from gpmigrate.formula.survival import ByYear, Commutation, Kind, SurvivalSum, Year
from gpmigrate.mortality import AGES
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, functions
from gpmigrate.surrogates.families.basis.structure import (
    Context,
    Factor,
    Inverse,
    Place,
    PresentValue,
    Term,
    Time,
    Years,
)
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axis


class Lowering:
    def __init__(self, tariff: Tariff, hypothesis: Hypothesis) -> None:
        self._tariff, self._hypothesis = tariff, hypothesis
        self._horizon = hypothesis.horizon(tariff.domain, hypothesis.present_values)
        self._factor, self._commutation = cache(self._new_factor), cache(self._new_commutation)

    def output(self, output: int, per: Context | None = None) -> Node:
        """With `per`, only the terms that have this factor, and without it."""
        terms = self._terms(Place(output))
        if per:
            terms = {
                Term.of(t.place, *(f for f in t.factors if f != per)): n for t, n in terms.items() if per in t.factors
            }
        loading = np.clip(self._sum(self._terms(Place(output, is_loading=True))), -c.LARGEST_LOADING, c.LARGEST_LOADING)
        return as_node(self._sum(terms) * np.exp(loading))

    def _terms(self, place: Place | Inverse) -> dict[Term, float]:
        return {term: number for term, number in self._hypothesis.terms.items() if term.place == place}

    def _sum(self, terms: dict[Term, float]) -> Any:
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
        return self._factor(common) * self._sum(inside) + self._sum(others)

    def _new_factor(self, factor: Factor) -> Any:
        if isinstance(factor, Context):
            return factor.of(along(self._tariff, factor.axis))
        if isinstance(factor, Inverse):
            denominator = self._factor(factor.lead) + self._sum(self._terms(factor))
            return np.where(denominator, 1 / denominator, 0.0)
        return self._present_value(factor)

    def _present_value(self, value: PresentValue) -> Any:
        start = self._year(value.start, Constant(0.0))
        end = self._year(value.end, start)
        if value.kind == Kind.YEARS:
            return (end - start) * 1.0
        total: Any = Constant(0.0)
        for sign, lives in value.status.joint_lives():
            joint = SurvivalSum(str(value.kind), self._commutation(lives), start, end)
            total = total + joint if sign > 0 else total - joint
        return total

    def _years(self, years: Years) -> Node:
        return as_node(along(self._tariff, Axis(years.weights)) + years.offset)

    def _year(self, time: Time, earliest: Node) -> Year:
        number: Any = self._years(time[0]) if time else Constant(float(self._horizon))
        for years in time[1:]:
            number = np.minimum(number, self._years(years))
        return Year(number, earliest, self._horizon)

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
