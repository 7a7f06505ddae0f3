"""`ensemble`: a deep ensemble (Lakshminarayanan, Pritzel and Blundell, 2017). Its members train side by side."""

from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Parameter, ParameterList
from torch.nn.functional import silu

from gpmigrate.surrogates.networks.network import Network, NetworkSettings, Split
from gpmigrate.surrogates.networks.training import Schedule, train
from gpmigrate.surrogates.per_output import Moments, PerOutput

if TYPE_CHECKING:
    from optuna import Trial


class EnsembleSettings(NetworkSettings):
    members: int = Field(default=5, ge=1, le=50)
    width: int = Field(default=64, ge=1, le=4_096)
    layers: int = Field(default=4, ge=1, le=12)
    lr: float = Field(default=0.01, gt=0)
    batch_size: int = Field(default=128, ge=2, le=16_384)

    batch_sizes = (256, 512, 1024, 2048)
    least_lr = 1e-5

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_int("width", 64, 1024)
        trial.suggest_int("layers", 2, 4)

    def schedule(self, rows: int) -> Schedule:
        schedule = super().schedule(rows)
        return schedule._replace(steps=self.steps or 2 * schedule.steps, weight_decay=0.01)


class Members(Network):
    def __init__(self, settings: EnsembleSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows)
        shapes = list(pairwise([inputs, *[settings.width] * (settings.layers - 1), 2]))

        def drawn(fan_in: int, *shape: int) -> Parameter:
            return Parameter(torch.empty(settings.members, *shape).uniform_(-1, 1) / fan_in**0.5)

        self.weights = ParameterList(drawn(before, before, after) for before, after in shapes)
        self.biases = ParameterList(drawn(before, 1, after) for before, after in shapes)

    def start(self, split: Split) -> None:
        """Members differ by their random weights alone."""

    def _each(self, x: Tensor) -> Moments:
        x = x.expand(self.settings.members, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, silu(x) if depth else x, weight)
        return Moments(x[..., 0], x[..., 1].clamp(-20, 10).exp())

    def moments(self, x: Tensor) -> Moments:
        means, variances = self._each(x)
        return Moments(means.mean(dim=0), (variances + (means - means.mean(dim=0)) ** 2).mean(dim=0))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The Gaussian likelihood, weighted so that hard rows are not explained away (Seitzer et al., 2022)."""
        means, variances = self._each(x)
        weights = variances.detach() / variances.detach().mean()
        return (weights * ((y - means).square() / variances + variances.log())).mean() / 2

    def conclude(self, x: Tensor, y: Tensor, schedule: Schedule) -> None:
        train(self, self.loss, x, y, schedule._replace(steps=1 + schedule.steps // 5, lr=schedule.lr / 10), None)


class Ensemble(PerOutput):
    settings_type = EnsembleSettings
    regressor_type = Members
