"""Rewrites a hypothesis that fits as an actuary would write it: the textbook's terms, and round numbers.

Equal formulas abound, since A = 1 − d·ä. The one whose numbers take the fewest digits is kept. Every step is a linear
condition on the posterior, and the result has to fit the answers as well as before.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.furnishing import usual_terms, with_reserve_costs
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.novelties import benefits_until
from gpmigrate.surrogates.families.basis.solver import Linearised, divided, factorised, settled
from gpmigrate.surrogates.families.basis.structure import (
    Effect,
    Factor,
    Inverse,
    Shape,
    Side,
    Term,
    is_running,
    is_yearly,
)
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary
from gpmigrate.tariff.axes import roundest


class _Belief(NamedTuple):
    """Numbers whose covariance is root·rootᵀ."""

    mean: Floats
    root: Floats

    def of(self, weights: Floats) -> tuple[float, float]:
        """A weighted sum of the numbers, and how far the answers let it move."""
        return float(weights @ self.mean), c.TIDY_REACH * float(np.linalg.norm(weights @ self.root))

    def given(self, weights: Floats, value: float) -> "_Belief | None":
        """None if the answers say otherwise."""
        (now, reach), along = self.of(weights), weights @ self.root
        if not abs(value - now) < reach:
            return None
        gain = self.root @ along / (along @ along)
        return _Belief(self.mean + gain * (value - now), self.root - np.outer(gain, along))

    def hypothesis(self, fit: Linearised) -> Hypothesis:
        spreads = (own.spread for own in fit.hypothesis.effects.values())
        return fit.circuit.fitted(fit.problem.policies.tensor(self.mean), spreads)

    def of_the_first(self, count: int) -> "_Belief":
        """The same, with no more columns than those numbers need. The others only follow them."""
        return _Belief(self.mean, self.root @ np.linalg.qr(self.root[:count].T)[0])


def _round_value(value: float, reach: float) -> float | None:
    """The roundest within reach, unless some number as round would be there by chance."""
    reach = max(reach, c.ARITHMETIC * abs(value))
    found = roundest(value - reach, value + reach)
    return found if found == roundest(found - c.NO_CHANCE * reach, found + c.NO_CHANCE * reach) else None


def _digits(value: float, reach: float) -> int:
    found = _round_value(value, reach)
    return c.MANY_DIGITS if found is None else len(np.format_float_positional(abs(found)).replace(".", "").strip("0"))


def _with_shared_denominators(hypothesis: Hypothesis) -> Hypothesis:
    """A reserve divides by what its premium divides by."""
    firsts: dict[Factor, Factor] = {}
    inner = {
        i: {t.factors: hypothesis.terms[t] for t in hypothesis.by_place.get(i, ())}
        for i in hypothesis.premium_annuities
    }
    for inverse, own in inner.items():
        alike = (i for i, other in inner.items() if i.lead == inverse.lead and other.keys() == own.keys())
        firsts[inverse] = next(
            i for i in alike if np.allclose([inner[i][key] for key in own], [*own.values()], c.SAME, 0)
        )
    terms: dict[Term, float] = {}
    for term, number in hypothesis.terms.items():
        merged = Term.of(term.place, *(firsts.get(factor, factor) for factor in term.factors))
        terms[merged] = terms.get(merged, 0.0) + number
    return replace(hypothesis, terms=terms).tidied()


class _Rewriting:
    """Chooses among equal sums of terms. A basis with unknown interest stands still, or it would take their place."""

    def __init__(self, wide: Linearised, used: Hypothesis, *, is_interest_known: bool) -> None:
        self._wide, self._used, self._is_interest_known = wide, used.terms, is_interest_known
        count = len(wide.circuit.terms)
        self._belief = _belief(wide).of_the_first(count)
        if not is_interest_known:
            factor = factorised(wide.design[:, :count])
            root = (wide.spreads[:count, None] * divided(factor.new_ones(count).diag(), factor)).cpu().numpy()
            self._belief = _Belief(
                wide.parameters.cpu().numpy(), np.pad(root, ((0, len(wide.parameters) - count), (0, 0)))
            )
        self._picks = dict(zip(wide.circuit.terms, np.eye(count, len(wide.parameters)), strict=True))
        self._dropped: list[Term] = []

    def _numbers(self, belief: _Belief, dropped: list[Term]) -> Hypothesis:
        hypothesis = belief.hypothesis(self._wide)
        return replace(hypothesis, terms={term: n for term, n in hypothesis.terms.items() if term not in dropped})

    def _options(self, own: list[Term]) -> Iterator[tuple[_Belief, list[Term]]]:
        """Without costs at the start, without running costs, or else with a round share of each premium for costs."""
        belief, premiums = self._belief, [term for term in own if term.is_premium]
        for term in (term for term in own if len(term.benefits) == 1 and not term.is_premium):
            sign = -1.0 if term.inverses else 1.0
            if belief.of(self._picks[term])[1] > c.FREE_REACH:
                belief = belief.given(self._picks[term], sign) or belief
        shares = c.COLLECTION_SHARES if self._is_interest_known else ()
        pinned = (belief.given(self._picks[term], 1 / (1 - share)) for term in premiums for share in shares)
        starts = [(start, sign) for start in (belief, self._belief) for sign in (1, -1)]
        for start, sign in [*starts, *((each, 1) for each in pinned if each)]:
            left, dropped = start, []
            for term in sorted(
                own,
                key=lambda t: (bool(t.benefits), bool(t.benefits) and t in self._used, sign * len(t.present_values)),
            ):
                if thinner := left.given(self._picks[term], 0.0):
                    left = thinner
                    dropped.append(term)
            yield left, dropped

    def _length(self, own: list[Term], option: tuple[_Belief, list[Term]]) -> float:
        belief, dropped = option
        hypothesis, total = self._numbers(belief, [*self._dropped, *dropped]), 0.0
        for term in (term for term in own if term not in dropped):
            (value, reach), scale = belief.of(self._picks[term]), hypothesis.scale(term)
            shown = (1 / value, reach / value**2) if term.is_premium else (value * scale, reach * abs(scale))
            total += c.TERM_DIGITS + _digits(*shown)
        return total

    def rewritten(self) -> Hypothesis:
        """Each sum in turn, and the denominators first: a term in one of those stands for no other."""
        for place in sorted(self._wide.hypothesis.by_place, key=lambda place: not isinstance(place, Inverse)):
            own = self._wide.hypothesis.by_place[place]
            options = self._options(own)
            self._belief, dropped = min(options, key=partial(self._length, own))
            self._dropped += dropped
        return self._numbers(self._belief, self._dropped).tidied()


def _belief(fit: Linearised) -> _Belief:
    """Around the numbers that the answers favour, which the search's last step may have stopped short of."""
    root = np.zeros((len(fit.parameters), len(fit.active)))
    root[fit.active.cpu().numpy()] = (fit.spreads[fit.active, None] * fit.inverse).cpu().numpy()
    pull = fit.residuals[: len(fit.rows)] @ fit.explained[: len(fit.rows)]
    return _Belief(fit.parameters.cpu().numpy() - root @ pull.cpu().numpy(), root)


def _levels(fit: Linearised, effects: list[Effect]) -> Floats:
    """The sums of those effects' levels that policies have, as [sum, parameter]."""
    policies = fit.problem.policies
    weights = np.array([policies.product(effect.contexts, centred=True).cpu().numpy() for effect in effects]).T
    rows = np.array(list(dict.fromkeys(map(tuple, weights.tolist())))[: c.MOST_RATES])
    sums = np.zeros((len(rows), len(fit.parameters)))
    sums[:, [fit.circuit.parts[effect].start for effect in effects]] = rows
    return sums


def _forces(fit: Linearised) -> Floats:
    return _levels(fit, [effect for effect in fit.hypothesis.effects if not effect.life])


class _Number(NamedTuple):
    """A weighted sum of the parameters, and how it is written."""

    weights: Floats
    to_written: Callable[[float], float]
    from_written: Callable[[float], float]

    def round_value(self, belief: _Belief) -> tuple[float, float] | None:
        """How many times its reach a round number stands from the next as round, and the sum that gives it."""
        value, reach = belief.of(self.weights)
        written = self.to_written(value)
        reach = max(abs(self.to_written(value + min(reach, 1.0)) - written), c.ARITHMETIC * abs(written), 1e-30)
        if not (found := _round_value(written, reach)):
            return None
        return abs(found) / 10 ** _digits(found, 0) / reach, self.from_written(found)


def _factor(weights: Floats, offset: float = 0.0) -> _Number:
    return _Number(weights, lambda log: float(np.exp(log + offset)), lambda factor: float(np.log(factor)) - offset)


def _numbers(fit: Linearised, belief: _Belief, *, is_interest_known: bool) -> Iterator[_Number]:
    hypothesis = belief.hypothesis(fit)
    yield from (_factor(sums, c.USUAL_FORCE) for sums in _forces(fit) if is_interest_known)
    for life in hypothesis.published:
        own = [e for e in hypothesis.effects if e.life == life and e.shape == Shape.LEVEL and e.is_of_groups]
        yield from map(_factor, _levels(fit, own))
    for term, weights in zip(fit.circuit.terms, np.eye(len(fit.circuit.terms), len(fit.parameters)), strict=True):
        scale = hypothesis.scale(term)
        if term.place[1] in (Side.LOADING, Side.GROWTH) and term.is_of_groups:
            yield _factor(weights)
        elif term.is_premium and np.isclose(scale * hypothesis.terms[term], 1):
            yield _Number(weights, np.reciprocal, np.reciprocal)
        elif scale == 1 or _digits(scale, 0) < c.MANY_DIGITS:  # or else it waits for the share that it is written times
            yield _Number(weights, scale.__mul__, scale.__rtruediv__)


def _snapped(fit: Linearised, *, is_interest_known: bool) -> Hypothesis:
    """The surest goes first, since each round number narrows the others down. What was round already stays so."""
    belief, done = _belief(fit), set[bytes]()
    before = _Belief(fit.parameters.cpu().numpy(), 0 * belief.root)
    for number in _numbers(fit, before, is_interest_known=False):
        if (found := number.round_value(before)) and found[0] > c.SURELY_ROUND:
            belief = belief.given(number.weights, found[1]) or belief
    while True:
        waiting = (
            n for n in _numbers(fit, belief, is_interest_known=is_interest_known) if n.weights.tobytes() not in done
        )
        if not (options := [(found, n.weights) for n in waiting if (found := n.round_value(belief))]):
            break
        (_, value), weights = max(options, key=lambda option: option[0])
        belief = belief.given(weights, value) or belief
        done.add(weights.tobytes())
    return belief.hypothesis(fit)


def _insurances(hypothesis: Hypothesis) -> Iterator[Term]:
    """Where a sum of terms has no benefit, an annuity in it stands for one."""
    for term in (term for term in hypothesis.terms if term.is_value or is_yearly(term.place)):
        alike = (other for other in hypothesis.by_place[term.place] if other.inverses == term.inverses)
        has_benefit = any(other.benefits for other in alike)
        for value in term.present_values if not has_benefit else ():
            is_due = is_running(value.start) and bool(term.inverses)
            if value.kind == Kind.ANNUITY and value.status.lives and not is_due:
                others = (factor for factor in term.factors if factor != value)
                yield Term.of(term.place, *others, value._replace(kind=benefits_until(value.end)[-1]))


def _with_equal_terms(hypothesis: Hypothesis, vocabulary: Vocabulary) -> Hypothesis:
    wider = hypothesis.with_parts(_insurances(hypothesis))
    return with_reserve_costs(wider.with_parts(usual_terms(wider, wider.terms, vocabulary)), vocabulary)


def _fits_as_well(fit: Linearised, before: Linearised) -> bool:
    squares = [float((each.errors / before.deviation).square().sum()) for each in (fit, before)]
    return squares[0] <= squares[1] + c.TIDY_REACH**2 * len(before.circuit.terms)


def tidied_up(fit: Linearised, vocabulary: Vocabulary) -> Hypothesis:
    """It also notes whether the answers would still tell the interest if the tariff had every usual cost."""
    problem, plain = fit.problem, _with_shared_denominators(fit.hypothesis)
    plain = plain if plain.terms.keys() == fit.hypothesis.terms.keys() else settled(problem, plain).hypothesis
    wide = Linearised(problem, _with_equal_terms(plain, vocabulary))
    is_flat = all(effect.life or effect.shape == Shape.LEVEL for effect in plain.effects)
    belief = _belief(wide)
    is_known = is_flat and all(0 < belief.of(weights)[1] < c.KNOWN_INTEREST for weights in _forces(wide))
    rewritten = Linearised(problem, _Rewriting(wide, plain, is_interest_known=is_known).rewritten())
    best = rewritten if _fits_as_well(rewritten, fit) else fit
    snapped = Linearised(problem, _snapped(best, is_interest_known=is_known), best.circuit)
    return replace(
        (snapped if _fits_as_well(snapped, fit) else best).hypothesis, is_tidy=True, is_interest_known=is_known
    )
