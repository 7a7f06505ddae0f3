"""Rounded answers as intervals: expectation propagation on the linearised posterior.

Each interval is stood in for by a Gaussian *site*: a made-up answer with its own variance. An answer in the middle
of its interval ends with a wide one. The few near an end get narrow ones, and pin the basis down.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, among, places
from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.growth import grown
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.problem import Problem
from gpmigrate.surrogates.families.basis.solver import Linearised, settled
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary
from gpmigrate.tariff.axes import Axes

# Narrow sites make a narrow, curved valley. So the ends are blurred at first, and the fit can move along it.
_COOLING = tuple(0.05 / 3**power for power in range(11))
_COLD = 0.03  # of the posterior's standard deviation; a smaller blur makes no difference
_SWEEPS, _STEPS = 6, 6  # for each blur
_STILL = 1.0  # in log probability
_DAMPING = 0.5  # all sites move at once, and neighbours would overshoot together
_WIDEST = 1e6  # a site's variance, in squares of its interval
_BLURS = (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)  # of an interval: what the formula itself may lack
_BLUR_EVIDENCE = 3.0  # in log evidence, that a wider blur has to gain
_SHARP, _SHARPER, _GROWTHS = 2e-3, 2.0, 3  # the blur that calls for more terms, what they must do to it, and how often
_ODD = 1e-60  # the least chance of any answer: a few that are missed make the blur wider, but one typo does not


class Narrowed(NamedTuple):
    problem: Problem  # with the sites in place of the output's answers
    hypothesis: Hypothesis
    blur: float  # the standard deviation of what the formula lacks


def _inside(low: Tensor, high: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The chance of the interval, and the first derivative of its logarithm in the mean, and minus the second."""
    spread = variance.sqrt()
    a, b = (low - mean) / spread, (high - mean) / spread
    side = torch.where(a + b > 0, -1.0, 1.0)  # a far tail keeps its digits only on the left
    chance = (
        torch.special.erfc(-side * b / math.sqrt(2)) - torch.special.erfc(-side * a / math.sqrt(2))
    ).abs() / 2 + _ODD
    at_a, at_b = (torch.exp(-(end**2) / 2) / math.sqrt(2 * math.pi) for end in (a, b))
    slope = (at_a - at_b) / (chance * spread)
    return chance, slope, slope**2 + (b * at_b - a * at_a) / (chance * variance)


def _sites(
    now: Linearised, own: Tensor, low: Tensor, high: Tensor, least: float
) -> tuple[Tensor, Tensor, float, float]:
    """The sites' means and variances, the blur, and the posterior's spread. `own` are their rows in the design."""
    is_other = torch.ones_like(now.residuals, dtype=torch.bool).index_fill(0, own, False)
    others, rows = now.explained[is_other], now.explained[own] * now.deviation[own, None]
    prior, pull = others.T @ others, -others.T @ now.residuals[is_other]
    fitted, width = now.errors[own] + now.stacked(now.targets.y)[own], high - low
    low, high, weakest = low - fitted, high - fitted, 1 / (_WIDEST * width**2)
    precision = now.deviation[own] ** -2
    shift = -now.errors[own] * precision
    for _ in range(_SWEEPS):
        factor = torch.linalg.cholesky_ex(prior + rows.T * precision @ rows)[0]
        roots = torch.linalg.solve_triangular(factor, rows.T, upper=False)
        variance = roots.square().sum(dim=0)
        mean = rows @ torch.cholesky_solve((pull + shift @ rows)[:, None], factor)[:, 0]
        free = (1 - variance * precision).clamp(min=1e-12)
        mean, variance = (mean - variance * shift) / free, variance / free  # without each one's own site
        scores = [float(_inside(low, high, mean, variance + (own * width) ** 2)[0].log().sum()) for own in _BLURS]
        blur = next(own for own, score in zip(_BLURS, scores, strict=True) if score >= max(scores) - _BLUR_EVIDENCE)
        _, slope, bend = _inside(low, high, mean, variance + (max(blur, least) * width) ** 2)
        new = torch.maximum(bend / (1 - variance * bend).clamp(min=1e-12), weakest)
        new_shift = new * mean + slope * (1 + variance * new) * (bend > weakest)
        precision, shift = torch.lerp(precision, new, _DAMPING), torch.lerp(shift, new_shift, _DAMPING)
    return fitted + shift / precision, 1 / precision, blur, float((variance.sqrt() / width).median())


def narrowed(
    problem: Problem, hypothesis: Hypothesis, output: int, levels: Ints, low: Floats, high: Floats
) -> Narrowed:
    """With the output of each of the policies between its bounds. The other outputs' answers count as before.

    Intervals show terms that are too small to be seen through the rounding's noise, so the formula may grow.
    """
    best, width = _propagated(problem, hypothesis, output, levels, low, high), float(np.median(high - low))
    rng, depth = np.random.default_rng(len(levels)), len(c.RATES) - 1
    for _ in range(_GROWTHS):
        if best.blur < _SHARP * width or seconds_left() < 0:
            break
        vocabulary = Vocabulary(Axes(problem.policies.tariff), [])
        larger = grown(Linearised(best.problem, best.hypothesis), vocabulary, depth, rng, [output])
        trial = _propagated(best.problem, settled(best.problem, larger).hypothesis, output, levels, low, high)
        if trial.blur > best.blur / _SHARPER:
            break
        best = trial
    return best


def _propagated(
    problem: Problem, hypothesis: Hypothesis, output: int, levels: Ints, low: Floats, high: Floats
) -> Narrowed:
    policies = problem.policies
    wanted = problem.targets.wanted[output].nonzero()[:, 0]
    asked = policies.levels[wanted.cpu().numpy()]
    assert among(asked, levels).all()
    bounds = [policies.tensor(side[places(levels, asked)]) for side in (low, high)]
    hypothesis = replace(hypothesis, noise={**hypothesis.noise, output: c.LEAST_NOISE})
    now = Linearised(problem, hypothesis)
    for least in _COOLING:
        own = now.is_of[now.circuit.outputs.index(output)].nonzero()[:, 0]
        y, floor = problem.targets.y.clone(), problem.targets.floor.clone()
        y[output, wanted], floor[output, wanted], blur, spread = _sites(now, own, bounds[0], bounds[1], least)
        problem = problem._replace(targets=problem.targets._replace(y=y, floor=floor))
        now = _descended(Linearised(problem, now.hypothesis, now.circuit))
        if least < _COLD * spread:
            break
    return Narrowed(problem, now.hypothesis, blur * float((bounds[1] - bounds[0]).median()))


def _descended(now: Linearised) -> Linearised:
    """Damped steps, with the noise held."""
    damping = 0.0
    for _ in range(_STEPS):
        for _ in range(c.DAMPING_TRIES):
            parameters, errors, foretold, found = now.step(damping)
            if found > c.POOR_STEP * foretold or not foretold > c.NEGLIGIBLE_GAIN:
                break
            damping = c.DAMPING_STEP * max(damping, 1.0)
        hypothesis = replace(now.reestimated(parameters, errors), noise=now.hypothesis.noise)
        now = Linearised(now.problem, hypothesis, now.circuit)
        if not foretold > _STILL or (not damping and found > c.FULL_STEP * foretold):
            break
        if found > c.GOOD_STEP * foretold:
            damping = damping / c.DAMPING_STEP if damping > c.DAMPING_STEP else 0.0
    return now
