"""What a hypothesis pays for its intricacy.

Almost any new role can mimic part of a misfit, and would then hide the true one. So new roles are dear, and further
terms on familiar roles are cheap.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache

from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import (
    NOW,
    Accrued,
    Context,
    Effect,
    Excess,
    Factor,
    Form,
    Inverse,
    Part,
    PresentValue,
    Reached,
    Shape,
    Term,
    Time,
)

Roles = dict[Hashable, float]
_RISING = (Kind.RISING_ANNUITY, Kind.RISING_COVER)


def _time_roles(time: Time) -> Roles:
    parts = sum((len(years.weights) if years.per_year == 1 else 1) + bool(years.offset) for years in time) + max(
        len(time) - 1, 0
    )
    return {} if time == NOW else {("time", time): c.TIME + c.TIME_PART * max(parts - 1, 0)}


@lru_cache(maxsize=100_000)
def factor_roles(factor: Factor) -> Roles:
    if isinstance(factor, Inverse | Excess):
        return factor_roles(factor.lead) | {factor: c.DENOMINATOR if isinstance(factor, Inverse) else c.BEND}
    if isinstance(factor, Accrued):
        roles = factor_roles(factor.reserve) | _time_roles(factor.until) | {factor: c.ACCRUAL}
        return roles | ({factor.growth: c.GROWING} if factor.growth else {})
    if isinstance(factor, Context):
        is_condition = factor.axis.is_condition and factor.form == Form.EQUALS
        return {factor.axis: c.CONDITION if is_condition else c.COMPARISON if factor.axis.is_comparison else c.CONTEXT}
    if not isinstance(factor, PresentValue):
        return {factor: c.CONDITION if isinstance(factor, Reached) else c.CONTEXT}
    if factor.is_yearly:
        return {factor: c.VALUE}
    kind, status, start, end = factor
    roles = _time_roles(end) | _time_roles(start) | {("life", life): c.LIFE for life in status.lives}
    roles |= {("start", start): c.START} if start != NOW else {}
    roles |= {kind: c.RISING} if kind in _RISING else {}
    return roles | {factor: c.VALUE} | ({status: c.STATUS} if kind != Kind.YEARS else {})


@lru_cache(maxsize=100_000)
def roles_of(part: Part) -> Roles:
    if isinstance(part, Effect):
        inputs: Roles = {("effect", context.axis): c.EFFECT_INPUT for context in part.contexts}
        return inputs | {part: c.EFFECT + c.SELECT * (part.shape == Shape.SELECT)}
    found = {role: price for factor in part.factors for role, price in factor_roles(factor).items()}
    return found | {part: c.TERM + c.TWIN_VALUES * _has_twins(part) + c.FACTOR * len(part.factors)}


def _has_twins(term: Term) -> bool:
    return max(Counter((v.start, not v.status.lives) for v in term.present_values).values(), default=0) > 1


def is_overgrown(hypothesis: Hypothesis) -> bool:
    """Whether it is a heap of mimics. A true formula has few terms that no textbook has."""

    def is_unusual(term: Term) -> bool:
        values = [*term.present_values, *(inverse.lead for inverse in term.inverses)]
        has_fixed_time = any(years.offset for value in values if value.status.lives for years in value.end)
        return _has_twins(term) or has_fixed_time or any(value.kind in _RISING for value in values)

    return sum(map(is_unusual, hypothesis.terms)) > c.MOST_UNUSUAL * len(hypothesis.noise)


def all_roles(parts: Iterable[Part]) -> Roles:
    return {role: price for part in parts for role, price in roles_of(part).items()}


def novelty(roles: Roles, known: Roles) -> float:
    return sum(price for role, price in roles.items() if role not in known)


def part_price(part: Part) -> float:
    return c.PART_PRICE + c.FACTOR_PRICE * len(part.factors if isinstance(part, Term) else part.contexts)


def score(fit: Linearised, rate: float = c.RATES[1]) -> float:
    parts = fit.hypothesis.parts
    return fit.evidence - rate * fit.answers * sum(all_roles(parts).values()) - sum(map(part_price, parts))
