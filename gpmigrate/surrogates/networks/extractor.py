"""The neural network that turns inputs into features."""

from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Linear, Module, Sequential, SiLU

from gpmigrate.surrogates.networks.network import NetworkSettings, Split
from gpmigrate.surrogates.networks.training import Schedule, train

if TYPE_CHECKING:
    from optuna import Trial


class ExtractorSettings(NetworkSettings):
    lr: float = Field(default=0.01, gt=0)
    width: int = Field(default=64, ge=1, le=4_096)
    layers: int = Field(default=3, ge=1, le=12)
    features: int = Field(default=4, ge=1, le=64)
    pretrain: bool = True

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_int("width", 64, 1024)
        trial.suggest_int("layers", 2, 5)
        trial.suggest_categorical("pretrain", [True, False])


class Extractor(Module):
    """SiLU, because a tariff is smooth, and ONNX runs it in float64. `layers` counts the last, linear one."""

    def __init__(self, settings: ExtractorSettings, inputs: int) -> None:
        super().__init__()
        self._settings = settings
        widths = [inputs, *[settings.width] * (settings.layers - 1)]
        hidden = [module for pair in pairwise(widths) for module in (Linear(*pair), SiLU())]
        self.last = Linear(widths[-1], settings.features)
        self.hidden = Sequential(*hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.hidden(x))  # type: ignore[no-any-return]

    def start(self, split: Split) -> None:
        """Pre-train as a plain regression, if that is wanted, and then standardise the features."""
        if self._settings.pretrain:
            self._pretrain(split)
        with torch.no_grad():
            features = self(split.x[:10_000])
            spread = features.std(dim=0, correction=0).clamp(min=1e-3)
            self.last.weight /= spread[:, None]
            self.last.bias.sub_(features.mean(dim=0)).div_(spread)

    def _pretrain(self, split: Split) -> None:
        def error(x: Tensor, y: Tensor) -> Tensor:
            return (self.forward(x)[:, 0] - y).square().mean().log()

        steps = self._settings.schedule(len(split.x)).steps
        held_x, held_y = split.held_x.float(), split.held_y.float()
        score = (lambda: error(held_x, held_y)) if len(held_x) else None
        train(self.float(), error, split.x.float(), split.y.float(), Schedule(steps, 0.01, 256, 0.01), score)
        self.double()
