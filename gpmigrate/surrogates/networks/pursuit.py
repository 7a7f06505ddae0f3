"""Projection pursuit: the direction w for which y is most nearly a curve in design · w."""

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from gpmigrate.surrogates.networks.training import Schedule, train

_STARTS = 128
_STAGES = (60, 60, 120)  # steps; a quarter of the starts survives each stage
_KNOTS = 13
_PRIOR_WEIGHT = 4.0  # favours the simple field among those that fit alike


class _Race(Module):
    def __init__(self, directions: Tensor) -> None:
        super().__init__()
        self.directions = Parameter(directions)

    def costs(self, design: Tensor, y: Tensor) -> Tensor:
        """For each direction, the log misfit of its best curve, and the cost of a normal prior on it."""
        knots = torch.linspace(-4, 4, _KNOTS, dtype=y.dtype, device=y.device)
        bumps = torch.exp(-((self.directions @ design.T)[:, :, None] - knots).square().clamp(max=100) / 2)
        with torch.no_grad():
            curves = torch.linalg.solve(bumps.mT @ bumps + torch.diag(torch.full_like(knots, 0.1)), y @ bumps)
        misfit = ((bumps @ curves[:, :, None])[..., 0] - y).square().mean(dim=1)
        return torch.log(misfit + 1e-8) + _PRIOR_WEIGHT * self.directions.square().sum(dim=1) / len(y)


def pursue(design: Tensor, y: Tensor) -> Tensor:
    """The curve may fold back on itself, which makes many local optima. So many random starts race each other."""
    directions = y.new_empty(_STARTS, design.shape[1]).normal_()
    directions /= (directions @ design.T).std(dim=1, keepdim=True, correction=0) + 1e-3
    for steps in _STAGES:
        race = _Race(directions)
        train(race, lambda x, y, race=race: race.costs(x, y).mean(), design, y, Schedule(steps, 0.3, 256), None)  # type: ignore[misc]
        with torch.no_grad():
            directions = race.directions[race.costs(design, y).argsort()[: max(1, len(directions) // 4)]]
    return directions[0]
