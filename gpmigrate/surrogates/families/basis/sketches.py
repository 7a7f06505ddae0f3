"""First guesses at an output: the textbook's net formulas, on every way of casting the inputs in their roles."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import spread_evenly
from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.circuit import Circuit
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.novelties import accruals, benefits_until, hidden_reserves
from gpmigrate.surrogates.families.basis.problem import Problem
from gpmigrate.surrogates.families.basis.structure import (
    FOR_LIFE,
    NOW,
    Context,
    Factor,
    Form,
    Inverse,
    Place,
    PresentValue,
    Result,
    Status,
    Term,
    Time,
    Years,
)
from gpmigrate.surrogates.families.basis.survival import Paths, padded, products
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary, statuses

_YEAR_ONE: Time = (Years((), 1),)
_Formula = tuple[tuple[Factor, ...], ...]  # a product, less a second one if there is one


class Sketch(NamedTuple):
    misfit: float  # the mean square in the logarithm, times the prices of what is unusual about it
    terms: dict[Term, float]
    inner: dict[Term, float]  # inside their new factors


def _shares_inputs(one: Time, other: Time) -> bool:
    """Whether they are the same time, give or take some months."""
    return bool(other) and set(dict(other[0].weights)) <= set(dict(one[0].weights))


class Sketcher:
    """With a `known` hypothesis, the sketches keep to its lives and its basis."""

    def __init__(self, problem: Problem, vocabulary: Vocabulary, known: Hypothesis, output: int) -> None:
        self._vocabulary, self._known, self._output = vocabulary, known, output
        rows = problem.targets.wanted[output].nonzero()[:, 0].cpu().numpy()
        self._policies, targets = problem.take(rows[spread_evenly(len(rows), c.SKETCHED_POLICIES)])
        policies, y, size = self._policies, targets.y[output], targets.size[output]
        shares = [Context(axis, Form.RECIPROCAL) for axis in vocabulary.frequencies]
        scales = [*vocabulary.amounts, *shares]
        logs = torch.stack([policies.ones, *(policies.context(scale).clamp(min=1e-3).log() for scale in scales)], 1)
        powers = dict(zip(scales, (torch.linalg.pinv(logs)[1:] @ size.log()).tolist(), strict=True))
        amounts = sorted((a for a in vocabulary.amounts if powers[a] > c.LEAST_POWER), key=powers.__getitem__)
        self._amount: tuple[Factor, ...] = tuple(amounts[-1:])
        self._shares = [share for share in shares if powers[share] > c.LEAST_POWER]
        self._unit = policies.product(amounts[-1:]).clamp(min=1e-3)
        self._y = y / policies.product(self._shares)
        self._inner: dict[Term, float] = {}  # the terms inside new factors
        # A sum that is always paid would hide the shape of its bonuses.
        self._is_on_top = bool(
            known.lives and amounts and (y / self._unit >= 1).all() and (y / self._unit < c.MOST_WITH_BONUSES).all()
        )
        self._y = self._y - self._unit * self._is_on_top
        self._floor = c.ZERO_FLOOR if y.min() * y.max() <= 0 or (y.abs() < c.NEAR_ZERO * size).any() else 1e-4
        # Groups, ratings and birth years move every formula. A time that did so too would flatter one that omits it.
        times = {
            years.weights for years in vocabulary.counts if vocabulary.domain.inputs[years.weights[0][0]].stride == 1
        }
        numbers = [number for number in vocabulary.numbers if number.axis.weights not in times]
        free = [
            *(case for axis, cases in vocabulary.groups.items() if axis.weights not in times for case in cases),
            *numbers,
        ]
        self._nuisance = torch.stack([policies.ones, *(policies.context(each, centred=True) for each in free)], dim=1)

    def _is_before(self, early: Time, late: Time) -> bool:
        return bool((self._policies.time(early) <= self._policies.time(late)).double().mean() > c.MOSTLY)

    def _formulas(self, status: Status, lives: Sequence[Years]) -> Iterator[_Formula]:
        """Accounts, present values, premiums and reserves."""
        times, amount = self._vocabulary.plain_times(lives), self._amount
        for end in [*times, FOR_LIFE]:
            earlier = [time for time in times if time != end and self._is_before(time, end)]
            clocks = [time for time in self._vocabulary.clocks(earlier, self._output) if self._is_before(time, end)]
            yield from ((product,) for product in self._built_on_others(status, end, clocks))
            value = {kind: PresentValue(kind, status, NOW, end) for kind in Kind}
            if end:
                saved = value[Kind.ANNUITY], Inverse(value[Kind.ENDOWMENT], self._output)
                yield ((*amount, *saved),)
                for deposit, insured in permutations(self._vocabulary.amounts[: c.MOST_PARTNERS], 2):
                    yield (deposit, *saved), (insured, value[Kind.COVER], saved[1])
            for kind in [Kind.ANNUITY, Kind.COVER, *([Kind.INSURANCE, Kind.ENDOWMENT, Kind.DEFERRED] if end else [])]:
                benefit = value[kind]
                for start in [NOW, *clocks]:
                    yield ((*amount, benefit._replace(start=start)),)
                for paying in [*earlier, end] if kind != Kind.ANNUITY else ():
                    if self._policies.time(paying).min() > 0:
                        for payers in dict.fromkeys([status, Status(status.lives)]):
                            yield from self._priced(benefit, PresentValue(Kind.ANNUITY, payers, NOW, paying), clocks)

    def _built_on_others(self, status: Status, end: Time, clocks: list[Time]) -> Iterator[tuple[Factor, ...]]:
        """What another output buys as a single premium, and bonuses on the reserve."""
        known = self._known
        if not any(value.end == end and value.status == status for value in known.present_values) and end:
            return
        for now, kind in product(known.clocks, benefits_until(end)):
            for other in (other for other in known.noise if known.of_outputs([other]).clocks):
                yield Result(other), Inverse(PresentValue(kind, status, now, end), self._output)
        for reserve, terms in hidden_reserves(known, self._output).items():
            if reserve.lead[1::2] == (status, end):
                self._inner |= terms
                untils = [*clocks, *[end] * bool(end)]
                yield from ((*self._amount, each) for each in accruals(reserve, untils))

    def _priced(self, benefit: PresentValue, annuity: PresentValue, times: list[Time]) -> Iterator[_Formula]:
        """The premium and its reserves. A preliminary term reserve takes the premium of a year later."""
        for start in (NOW, _YEAR_ONE) if self._policies.time(annuity.end).min() > 1 else (NOW,):
            per_year = Inverse(annuity._replace(start=start), self._output)
            premium: tuple[Factor, ...] = (*self._amount, benefit._replace(start=start), per_year)
            if start == NOW:
                yield (premium,)
                yield ((*self._amount, annuity, Inverse(benefit, self._output)),)
            for now in (time for time in times if not _shares_inputs(time, annuity.end)):
                yield (*self._amount, benefit._replace(start=now)), (*premium, annuity._replace(start=now))

    def _values(self, formulas: list[_Formula]) -> Tensor:
        """As [basis, formula, policy]: on the basis as it is known, and then with each nudge."""
        policies, circuit = self._policies, Circuit(self._known, self._policies)
        factors = list(dict.fromkeys(factor for formula in formulas for side in formula for factor in side))
        number = {factor: place for place, factor in enumerate(factors, 2)}
        sides = [[*([number[factor] for factor in side] for side in formula), [1]][:2] for formula in formulas]
        plus, minus = (policies.tensor(padded(picks), np.int64) for picks in zip(*sides, strict=True))
        worth, values = circuit.values_for(circuit.parameters(self._known), factors, self._inner), []
        for more_force, times, more_deaths in ((0.0, 1.0, 0.0), *c.NUDGES):
            rates = {life: (q.exp() * times + more_deaths).log() for life, q in worth.paths.log_rates.items()}
            nudged = worth.on(Paths(rates, worth.paths.force + more_force)).dated(factors)
            table = torch.cat([policies.ones[None], 0 * policies.ones[None], nudged])
            values.append(products(table, plus) - products(table, minus))
        return torch.stack(values)

    def _misfits(self, values: Tensor, rows: Tensor) -> Tensor:
        """The sum of squares that is left in the logarithm, once the groups and the nudges have done their best."""
        directions, strengths, _ = torch.linalg.svd(self._nuisance[rows], full_matrices=False)
        directions = directions[:, strengths > 1e-9 * strengths[0]]

        def logs(outputs: Tensor) -> Tensor:
            rates = outputs[..., rows] / self._unit[rows]
            soft = (rates.square() + (self._floor * rates.abs().mean(dim=-1, keepdim=True)).square() + 1e-200).log() / 2
            return soft.sub((soft @ directions) @ directions.T)

        base, *nudged = logs(values)
        left, slopes = logs(self._y) - base, torch.stack(nudged, dim=1) - base[:, None]
        ridge = torch.diag_embed((left.square().mean(dim=1, keepdim=True) / 4 + 1e-12).expand(-1, len(nudged)))
        steps = torch.linalg.solve_ex(slopes @ slopes.mT + ridge, slopes @ left[:, :, None])[0].clamp(*c.NUDGE_RANGE)
        misfits: Tensor = (left - (steps * slopes).sum(dim=1)).square().sum(dim=1).nan_to_num(1e100, 1e100)
        return misfits

    def _splits(self) -> list[list[tuple[Context, ...]]]:
        """All policies as one case, and the levels of each small group, which may have formulas of their own."""
        splits: list[list[tuple[Context, ...]]] = [[()]]
        for axis, cases in self._vocabulary.groups.items():
            fewest = min(float(self._policies.context(case).sum()) for case in cases)
            if (
                axis not in [*self._vocabulary.frequencies, *self._vocabulary.generations]
                and len(cases) <= c.FEW_GROUPS
                and fewest >= c.LEAST_CASE
            ):
                splits.append([(case,) for case in cases])
        return splits

    def _of_lives(self, lives: Sequence[Years]) -> Iterator[Sketch]:
        own = statuses(lives) if self._known.lives else statuses(lives)[-len(lives) :]
        formulas = [formula for status in own for formula in self._formulas(status, lives)]
        values = self._values(formulas)
        price = c.SECOND_LIFE_PRICE ** (len(lives) - 1) * c.ODD_AGE_PRICE ** sum(map(self._vocabulary.oddity, lives))
        for cases in self._splits():
            rows = [self._policies.product(case) > 0 for case in cases]
            ranked = [self._misfits(values, some).sort(stable=True) for some in rows]
            for rank in range(1 if len(cases) > 1 else min(c.RACERS, len(formulas))):
                chosen, terms = [int(order[rank]) for _, order in ranked], {}
                for case, some, number in zip(cases, rows, chosen, strict=True):
                    scale = float(
                        (self._y / values[0, number])[some].nan_to_num(0, 0, 0).sort().values[int(some.sum()) // 2]
                    )
                    for side, sign in zip(formulas[number], (1, -1), strict=False):
                        terms[Term.of(Place(self._output), *side, *self._shares, *case)] = sign * scale
                terms |= {Term(Place(self._output), self._amount): 1.0} if self._is_on_top else {}
                used = Hypothesis({**self._inner, **terms}).reached_from([Place(self._output)])
                inner = {term: number for term, number in self._inner.items() if term.place in used}
                misfit = sum(float(misfits[rank]) for misfits, _ in ranked) / len(self._policies)
                if len(cases) == 1 or len(set(chosen)) > 1:
                    yield Sketch(misfit * price * (c.CASES_PRICE if len(cases) > 1 else 1), terms, inner)

    def ranked(self) -> list[Sketch]:
        ignored = self._vocabulary.ignored(self._output)
        ages = [age for age in self._vocabulary.ages if not ignored & dict(age.weights).keys()] or self._vocabulary.ages
        casts: list[Sequence[Years]] = [*([age] for age in ages), *combinations(sorted(ages[: c.MOST_PARTNERS]), 2)]
        casts = [sorted(self._known.lives)] if self._known.lives else casts
        return sorted((sketch for lives in casts for sketch in self._of_lives(lives)), key=lambda sketch: sketch.misfit)
