"""New factors that are made of a hypothesis's own values: where they may bend, and what may accrue on them."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from torch import Tensor

from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.problem import Problem
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import (
    EACH_YEAR,
    NOW,
    Accrued,
    Excess,
    Factor,
    Inverse,
    Place,
    PresentValue,
    Reached,
    Side,
    Term,
    Time,
    blended,
    is_running,
    is_yearly,
)
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary

Inner = dict[Term, float]  # the terms inside new factors, with their first coefficients


def benefits_until(end: Time) -> list[Kind]:
    return [Kind.COVER, *[Kind.INSURANCE] * bool(end)]


def hidden_reserves(hypothesis: Hypothesis, output: int) -> dict[Excess, Inner]:
    """The positive part of the reserve for a sum of 1, year by year: those in use, or else the net ones."""
    if used := [factor for factor in hypothesis.factors if isinstance(factor, Excess) and is_yearly(factor)]:
        return {reserve: {} for reserve in used}
    found, copies = {}, hypothesis.free_copies()
    ends = dict.fromkeys(value.end for value in hypothesis.present_values if value.status.lives)
    for annuity, end in product(dict.fromkeys(inverse.lead for inverse in hypothesis.premium_annuities), ends):
        for benefit in (PresentValue(kind, annuity.status, NOW, end) for kind in benefits_until(end)):
            reserve = Excess(benefit._replace(start=EACH_YEAR), 1, output, next(copies))
            premiums = benefit, Inverse(annuity, output, next(copies)), annuity._replace(start=EACH_YEAR)
            found[reserve] = {Term.of(reserve, *premiums): -1.0}
    return found


def accruals(reserve: Excess, untils: Iterable[Time], growths: Iterable[Place] = ()) -> Iterator[Accrued]:
    for until in untils:
        yield from (Accrued(reserve, until, is_spent) for is_spent in (True, False))
        yield from (Accrued(reserve, until, False, growth) for growth in growths)


def usual_charges(problem: Problem, hypothesis: Hypothesis, output: int, vocabulary: Vocabulary) -> Iterator[Inner]:
    """A share of the sum less the value, between a floor and a cap. Only a charge in one piece can show its waiver."""
    own, rows = hypothesis.of_outputs([output]), problem.targets.wanted[output] > 0
    if not any(isinstance(factor, Excess) and factor.lead == Place(output) for factor in own.factors):
        return
    for amount, shares in product((each for each in vocabulary.amounts if each in own.factors), c.FIRST_LIMITS):
        at_risk = (problem.policies.context(amount) - problem.targets.y[output])[rows].cpu().numpy()
        terms = {Term(place := Place(output, Side.ADJUSTMENT)): 0.0}
        knots = np.quantile(at_risk, shares).tolist()
        for knot, sign, copy in zip(knots, (-1, 1), hypothesis.free_copies(), strict=False):
            bend = Excess(Place(output), -1, output, copy)
            terms |= {Term(place, (bend,)): sign * c.FIRST_SHARE, Term(bend, (amount,)): -1.0, Term(bend): knot}
        yield terms


def with_write_offs(found: Hypothesis, start: Hypothesis, output: int) -> Inner:
    """The choice between two ways of writing costs off, as `found`, for each such cost of the `start`."""
    terms: Inner = {}
    for bend in (f for f in found.of_outputs([output]).factors if isinstance(f, Excess) and f.lead in start.factors):
        if isinstance(bend.lead, PresentValue) and bend.lead.kind == Kind.YEARS:
            terms |= {term: found.terms[term] for term in found.by_place.get(bend, ())}
            for term in (term for term in start.by_place[Place(output)] if bend.lead in term.factors):
                terms[Term.of(term.place, bend, *(factor for factor in term.factors if factor != bend.lead))] = 0.0
    return terms


class Novelties:
    """For one output of a fit."""

    def __init__(self, fit: Linearised, vocabulary: Vocabulary, output: int, copies: Iterator[int]) -> None:
        self._fit, self._vocabulary, self._output, self._copies = fit, vocabulary, output, copies
        self._own = fit.hypothesis.of_outputs([output])
        self._rows = fit.problem.targets.wanted[output] > 0
        self.inner: Inner = {}
        self.factors: list[Factor] = [*self._rebates(), *self._accruals()]
        if self._own.clocks:
            self.factors += [*self._bends(), *self._write_offs()]

    def _excess(
        self, lead: Factor, sign: int, terms: dict[tuple[Factor, ...], float], *, is_blended: bool = False
    ) -> Excess:
        excess = Excess(lead, sign, self._output, next(self._copies), is_blended)
        self.inner |= {Term.of(excess, *factors): number for factors, number in terms.items()}
        return excess

    def _knots(self, values: Tensor) -> list[float]:
        return np.unique(np.quantile(values[self._rows].cpu().numpy(), c.KNOTS)).tolist()  # type: ignore[no-any-return]

    def _bends(self) -> Iterator[Excess]:
        """A floor of 0, and limits to a share of the value, of the sum, or of what lies between them."""
        value, circuit = Place(self._output), self._fit.circuit
        worth = circuit.values_for(self._fit.parameters, [value], {}).dated([value])[0]
        yield self._excess(value, -1, {}, is_blended=any(map(blended, self._own.clocks)))
        yield from (self._excess(value, 1, {(): -knot}) for knot in self._knots(worth))
        for amount in (amount for amount in self._vocabulary.amounts if amount in self._own.factors):
            money = circuit.policies.context(amount)
            yield from (self._excess(value, -1, {(amount,): -1.0, (): knot}) for knot in self._knots(money - worth))
            yield from (self._excess(amount, 1, {(): -knot}) for knot in self._knots(money))

    def _write_offs(self) -> Iterator[Excess]:
        """Costs are written off in equal parts, or else with the premiums: whichever leaves the larger reserve."""
        values, leads = self._own.present_values, {inverse.lead for inverse in self._own.premium_annuities}
        for left in (v for v in values if v.kind == Kind.YEARS and is_running(v.start) and not is_running(v.end)):
            for due in (v for v in values if v.start == left.start and v._replace(start=NOW) in leads):
                unpaid = due, Inverse(due._replace(start=NOW), self._output, next(self._copies))
                for is_blended in {False, bool(blended(left.start))}:
                    yield self._excess(left, 1, {unpaid: -float(left.end[0].offset)}, is_blended=is_blended)

    def _accruals(self) -> Iterator[Accrued]:
        """Only where some output has shown one: they are dear to work out."""
        hypothesis = self._fit.hypothesis
        if not (known := [factor for factor in hypothesis.factors if isinstance(factor, Accrued)]):
            return
        growths = list(dict.fromkeys(accrued.growth for accrued in known if accrued.growth))
        if not growths:
            growths = [Place(self._output, Side.GROWTH)]
            self.inner[Term(growths[0])] = c.FIRST_GROWTH
        untils = [*self._own.clocks, *(factor.until for factor in self._own.factors if isinstance(factor, Accrued))]
        for reserve in hidden_reserves(hypothesis, self._output):
            yield from accruals(reserve, dict.fromkeys(untils), growths)

    def _rebates(self) -> Iterator[Reached]:
        """Round values of an output that some money buys."""
        prices = (f.lead for f in self._own.factors if isinstance(f, Inverse) and f.lead.start == NOW)
        if any(price.kind in (Kind.COVER, Kind.INSURANCE) for price in prices):
            y = self._fit.problem.targets.y[self._output][self._rows]
            amounts = (digits * 10.0**power for power in range(2, 10) for digits in c.ROUND_SUMS)
            yield from (Reached(amount, self._output) for amount in amounts if y.min() < amount <= y.max())
