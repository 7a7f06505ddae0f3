"""Finds an output's structure by alternating between fitting, growing and pruning."""

import logging
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Features
from gpmigrate.surrogates.families.ratio.growth import Growth, Space, closure
from gpmigrate.surrogates.families.ratio.pruning import prune
from gpmigrate.surrogates.families.ratio.system import CONSTANTS, Expansion, System, Targets

_log = logging.getLogger(__name__)


class Effort(NamedTuple):
    passes: int
    to_beat: float = -np.inf  # the evidence of the expansion that this one challenges


def search(
    features: Features, targets: Targets, expansion: Expansion, space: Space, rng: np.random.Generator, effort: Effort
) -> Expansion:
    """Each stall admits a more involved kind of block. The search ends when even those gain little."""
    is_broad = not expansion.is_fitted and len(expansion.weights) > len(CONSTANTS)
    depth, thinning = 0, c.THINNING_PASSES * is_broad
    gains, cost = [], 0.0
    for done in count():
        system = System(features, targets, expansion)
        covariance = _settle(system)
        before, expansion = expansion, system.expansion()
        _log.debug("pass %d, depth %d: %d weights, noise %.1e", done, depth, len(system.w), expansion.noise)
        is_exact = expansion.noise <= c.EXACT * targets.least_noise
        gain = expansion.evidence - before.evidence if done else np.inf
        gains.append(gain)
        cost += max(1.0, len(system.w) ** 2 * (system.rows + 3 * len(system.w)) / c.PASS_COST)
        hope = expansion.evidence + c.GRACE_PASSES * max(gains[-c.GRACE_PASSES :])
        is_hopeless = done > thinning + c.GRACE_PASSES and hope < effort.to_beat
        is_converged = (is_exact or depth == c.MAX_DEPTH) and gain < c.CONVERGED + c.CONVERGED_RATE * system.rows
        if is_converged or is_hopeless or (done and (cost > effort.passes or seconds_left() < 0)):
            break
        if not is_exact and done > thinning and gain < c.STALL * system.rows:
            depth = min(depth + 1, c.MAX_DEPTH)
        needed = closure(system.frame, Growth(system, space, depth, rng).choose()) if done >= thinning else {}
        weights = prune(system, covariance, needed)
        priors = {block: expansion.priors[block] for block in weights}
        for block, prior in needed.items():
            weights.setdefault(block, system.w.new_zeros(system.frame.size(block)))
            priors[block] = max(prior, priors.get(block, 0.0))
        is_steady = c.UNCHANGED_NOISE[0] < system.best_level < c.UNCHANGED_NOISE[1]
        if is_exact and is_steady and priors.keys() == expansion.priors.keys():
            break
        expansion = replace(expansion, weights=weights, priors=priors)
    return expansion


def _settle(system: System) -> Tensor:
    """Fit the weights, the priors and the noise in turn, until the noise holds still."""
    for _ in range(c.TURNS):
        system.factorise()
        system.descend()
        covariance = system.reestimate()
        if c.STEADY_NOISE[0] < system.best_level / system.level < c.STEADY_NOISE[1]:
            break
    return covariance
