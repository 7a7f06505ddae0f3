"""`dspp`: the deep sigma point process of Jankowiak, Pleiss and Gardner (2020): a deep GP with learned draws."""

from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Module, Parameter

from gpmigrate.surrogates.networks.deep import DeepGP, DeepSettings
from gpmigrate.surrogates.networks.predictive import PredictiveGP, PredictiveSettings
from gpmigrate.surrogates.per_output import Moments, PerOutput

if TYPE_CHECKING:
    from optuna import Trial


class DSPPSettings(DeepSettings, PredictiveSettings):
    samples: int = Field(default=5, ge=1, le=64)  # the quadrature sites
    inducing: int = Field(default=64, ge=1, le=4_000)

    widest = 5

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        trial.suggest_int("inducing", 50, 800, log=True)
        trial.suggest_int("hidden_inducing", 50, 800, log=True)
        trial.suggest_int("samples", 5, 10)


class Quadrature(Module):
    def __init__(self, sites: int, width: int) -> None:
        super().__init__()
        self.draws = Parameter(torch.randn(sites, 1, width))

    def forward(self, moments: Moments) -> Tensor:
        return moments.mean + (moments.variance + 1e-12).sqrt() * self.draws


class SigmaPoints(PredictiveGP, DeepGP):
    def __init__(self, settings: DSPPSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows)
        self.log_shares = Parameter(torch.zeros(settings.samples if len(self.hidden) else 1, 1))

    def sampler(self) -> Module:
        return Quadrature(self.settings.samples, self.settings.gp_width)

    def shares(self, draws: Tensor) -> Tensor:
        return self.log_shares.softmax(dim=0)


class DSPP(PerOutput):
    settings_type = DSPPSettings
    regressor_type = SigmaPoints
