"""What each factor is worth on fixed policies, given the basis and the coefficients."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, last_year
from gpmigrate.surrogates.families.basis.structure import (
    Accrued,
    Context,
    Excess,
    Factor,
    Home,
    Inverse,
    Place,
    PresentValue,
    Reached,
    Result,
    Time,
    blended,
    is_yearly,
    sides,
)
from gpmigrate.surrogates.families.basis.survival import Commutation, Paths, Policies, padded, products, reciprocal


class Sum(NamedTuple):
    """The terms of one place."""

    factors: list[Factor]
    picks: Tensor  # [term, factor]: each one's place in `factors`, counted from 1
    coefficients: slice


def sums_of(hypothesis: Hypothesis, policies: Policies) -> dict[Home, Sum]:
    sums, first = {}, 0
    for place, terms in hypothesis.by_place.items():
        factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
        picks = padded([[factors.index(factor) + 1 for factor in term.factors] for term in terms])
        sums[place] = Sum(factors, policies.tensor(picks, np.int64), slice(first, first := first + len(terms)))
    return sums


class Values:
    """A value is [time, policy]. It has one time, or the anniversaries before and after, or else each year from 1."""

    def __init__(
        self,
        policies: Policies,
        paths: Paths,
        sums: Mapping[Home, Sum],
        coefficients: Tensor,
        offsets: Mapping[Home, Tensor],
    ) -> None:
        self._policies, self.paths, self._commutation = policies, paths, Commutation(policies, paths)
        self._sums, self._coefficients, self._offsets = sums, coefficients, offsets
        self._known: dict[Factor, Tensor] = {}
        self._yearly: dict[tuple[Factor, int], Tensor] = {}
        self._fraction, self._ones = policies.ones, policies.ones[None]
        self._clearances: list[Tensor] = []

    def on(self, paths: Paths) -> "Values":
        return Values(self._policies, paths, self._sums, self._coefficients, self._offsets)

    @property
    def is_clear_of_poles(self) -> bool:
        return all(map(bool, self._clearances))

    def prepare(self, values: Sequence[PresentValue]) -> None:
        """Together they take less time."""
        whole = [value for value in values if not blended(value.start)]
        self._known.update(zip(whole, self._commutation.values(whole)[:, None], strict=True))

    def dated(self, factors: Sequence[Factor]) -> Tensor:
        """As [factor, policy], between the anniversaries."""
        values = [factor for factor in factors if isinstance(factor, PresentValue)]
        if len(values) == len(factors):
            return self._commutation.values(values)
        rows = dict(zip(values, self._commutation.values(values)[:, None], strict=True)) if values else {}
        return torch.cat([rows[f] if isinstance(f, PresentValue) else self._blend(self._of(f)) for f in factors])

    def _blend(self, value: Tensor) -> Tensor:
        return value[:1].lerp(value[1:], self._fraction) if len(value) == 2 else value

    def _anniversaries(self, time: Time) -> Tensor:
        """As [policy, time]."""
        years = self._policies.time(time)[:, None]
        if not (clock := blended(time)):
            return years
        self._fraction = self._policies.fraction(clock)
        return torch.cat([years, years + 1], dim=1)

    def _of(self, factor: Factor, years: int = 0) -> Tensor:
        """Inside an `Accrued`, for so many `years`."""
        if is_yearly(factor):
            if (factor, years) not in self._yearly:
                self._yearly[factor, years] = self._compute(factor, years)
            return self._yearly[factor, years]
        if factor not in self._known:
            self._known[factor] = self._compute(factor, 0)
        return self._known[factor]

    def _sum(self, place: Home, years: int) -> Tensor:
        total = self._offsets[place][None] if place in self._offsets else 0 * self._ones
        if place not in self._sums:
            return total
        factors, picks, coefficients = self._sums[place]
        rows = [self._ones, *(self._of(factor, years) for factor in factors)]
        table = torch.stack([row.expand(max(map(len, rows)), -1) for row in rows])
        return total + (products(table, picks) * self._coefficients[coefficients, None]).sum(dim=0)

    def _compute(self, factor: Factor, years: int) -> Tensor:
        policies = self._policies
        match factor:
            case Context():
                return policies.context(factor)[None]
            case Reached(amount, output):
                assert policies.answers is not None
                return (policies.answers[output] >= amount).double()[None]
            case PresentValue():
                return self._present_value(factor, years)
            case Place():
                return self._sum(factor, 0)
            case Result(output):
                value, adjustment, waiver, loading = (self._blend(self._of(place)) for place in sides(output))
                return (value + adjustment * (1 + waiver)) * loading.clamp(-c.LARGEST_LOADING, c.LARGEST_LOADING).exp()
            case Inverse():
                lead, rest = self._of(factor.lead, years), self._sum(factor, years)
                lead, rest = (lead, rest) if years else (self._blend(lead), self._blend(rest))
                self._clearances.append(((lead + rest >= c.LEAST_DENOMINATOR * lead) | (lead == 0)).all())
                return reciprocal(lead + rest)
            case Excess():
                total = factor.sign * (self._of(factor.lead, years) + self._sum(factor, years))
                return (total if years or factor.is_blended else self._blend(total)).relu()
        return self._accrued(factor)

    def _present_value(self, value: PresentValue, years: int) -> Tensor:
        last = self._policies.time(value.end)[:, None]
        each = torch.arange(1, years + 1, device=last.device).expand(len(last), -1)
        return self._commutation.between(value, each if years else self._anniversaries(value.start), last).T

    def _accrued(self, accrued: Accrued) -> Tensor:
        years, until = last_year(accrued.until, self._policies.tariff.domain), self._anniversaries(accrued.until).T
        each = torch.arange(1, years + 1, device=until.device)[:, None]
        growth = self._blend(self._of(accrued.growth)) if accrued.growth else 0 * self._ones
        added = self._of(accrued.reserve, years) * (-growth * each).exp()
        added = added * self._of(accrued.price, years) if accrued.is_spent else added
        totals = torch.nn.functional.pad(added.cumsum(dim=0), (0, 0, 1, 0))
        return totals.gather(0, until.clamp(max=years)) * (growth * until).exp()
