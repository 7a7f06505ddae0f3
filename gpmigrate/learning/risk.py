"""Residual risk: where the model was confidently wrong about answers that it had not seen."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, among
from gpmigrate.surrogates.base import Estimate, Surrogate
from gpmigrate.tariff import Tariff

_MAX_SURPRISES = 200
_EXPECTED = 3.0  # standard deviations; errors up to this are already counted as variance
_REACH = 0.12  # of each input's range


class Surprises(NamedTuple):
    levels: Ints
    sizes: Floats  # the error beyond what the variance foretold, in tolerances

    @staticmethod
    def of(tariff: Tariff, levels: Ints, truth: Floats, estimate: Estimate) -> "Surprises":
        beyond = np.abs(estimate.mean - truth) - _EXPECTED * np.sqrt(estimate.variance)
        sizes = np.nan_to_num(beyond / tariff.units(truth), nan=1e30, posinf=1e30).max(axis=1)
        worst = np.argsort(-sizes)[: min(_MAX_SURPRISES, int((sizes > 0.5).sum()))]
        return Surprises(levels[worst], sizes[worst])

    def without(self, policies: Ints) -> "Surprises":
        kept = ~among(self.levels, policies)
        return Surprises(self.levels[kept], self.sizes[kept])

    def joined(self, other: "Surprises") -> "Surprises":
        return Surprises(np.vstack([self.levels, other.levels]), np.concatenate([self.sizes, other.sizes]))


def closeness(model: Surrogate, a: Ints, b: Ints) -> Tensor:
    """1 between equal policies, falling with distance. Inputs with few levels count little."""
    domain = model.tariff.domain
    scales = np.where(domain.sizes > 4, _REACH * domain.sizes, domain.sizes) * np.sqrt(len(domain.sizes) / 3)
    here, there = (torch.as_tensor(levels / scales, device=model.device) for levels in (a, b))
    return torch.exp(-torch.cdist(here, there).square() / 2)


def risk(model: Surrogate, surprises: Surprises, levels: Ints) -> Tensor:
    """For each policy, the largest surprise nearby, in tolerances."""
    if not len(surprises.sizes):
        return torch.zeros(len(levels), dtype=torch.float64, device=model.device)
    sizes = torch.as_tensor(surprises.sizes, device=model.device)
    return (closeness(model, levels, surprises.levels) * sizes).amax(dim=1)
