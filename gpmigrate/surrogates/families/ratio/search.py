"""Finds an output's structure by alternating between fitting, growing and pruning."""

import logging
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.families.ratio.frame import Features
from gpmigrate.surrogates.families.ratio.growth import MAX_DEPTH, Growth, Space, closure
from gpmigrate.surrogates.families.ratio.pruning import prune
from gpmigrate.surrogates.families.ratio.system import CONSTANTS, Expansion, System, Targets

_STALL = 0.35  # log evidence for each answer: the misfit fell by less than 30%
_TURNS = 6
_PASS_COST = 1e11  # a pass with more arithmetic than this counts as several
_THINNING_PASSES = 3  # a broad start is only pruned at first

_log = logging.getLogger(__name__)


class Effort(NamedTuple):
    passes: int
    to_beat: float = -np.inf  # the evidence of the expansion that this one challenges


def search(
    features: Features, targets: Targets, expansion: Expansion, space: Space, rng: np.random.Generator, effort: Effort
) -> Expansion:
    """Each stall admits a more involved kind of block. The search ends when even those gain little."""
    is_broad = not expansion.is_fitted and len(expansion.weights) > len(CONSTANTS)
    depth, thinning = 0, _THINNING_PASSES * is_broad
    gains, cost = [], 0.0
    for done in count():
        system = System(features, targets, expansion)
        covariance = _settle(system)
        before, expansion = expansion, system.expansion()
        _log.debug("pass %d, depth %d: %d weights, noise %.1e", done, depth, len(system.w), expansion.noise)
        is_exact = expansion.noise <= 1.5 * targets.least_noise
        gain = expansion.evidence - before.evidence if done else np.inf
        gains.append(gain)
        cost += max(1.0, len(system.w) ** 2 * (system.rows + 3 * len(system.w)) / _PASS_COST)
        is_hopeless = done > thinning + 3 and expansion.evidence + 3 * max(gains[-3:]) < effort.to_beat
        is_converged = (is_exact or depth == MAX_DEPTH) and gain < 10 + 0.02 * system.rows
        if is_converged or is_hopeless or (done and (cost > effort.passes or seconds_left() < 0)):
            break
        if not is_exact and done > thinning and gain < _STALL * system.rows:
            depth = min(depth + 1, MAX_DEPTH)
        needed = closure(system.frame, Growth(system, space, depth, rng).choose()) if done >= thinning else {}
        weights = prune(system, covariance, needed)
        priors = {block: expansion.priors[block] for block in weights}
        for block, prior in needed.items():
            weights.setdefault(block, system.w.new_zeros(system.frame.size(block)))
            priors[block] = max(prior, priors.get(block, 0.0))
        if is_exact and priors.keys() == expansion.priors.keys() and 0.5 < system.best_level < 2:
            break
        expansion = replace(expansion, weights=weights, priors=priors)
    return expansion


def _settle(system: System) -> Tensor:
    """Fit the weights, the priors and the noise in turn, until the noise holds still."""
    for _ in range(_TURNS):
        system.factorise()
        system.descend()
        covariance = system.reestimate()
        if 0.75 < system.best_level / system.level < 1.33:
            break
    return covariance
