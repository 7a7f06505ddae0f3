"""`dnsgp`: the Deeply Non-stationary GP of Salimbeni and Deisenroth (2017). A hidden GP sets local lengthscales."""

import math
from typing import TYPE_CHECKING, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Module, Parameter

from gpmigrate.surrogates.networks.deep import SampledSettings, Sampler, describe_lengthscales
from gpmigrate.surrogates.networks.layers import SparseLayer, stationary
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.networks.sparse import VariationalGP
from gpmigrate.surrogates.per_output import Moments, PerOutput

if TYPE_CHECKING:
    from optuna import Trial


class DNSGPSettings(SampledSettings):
    kernel: Literal["rbf"] = "rbf"
    inducing: int = Field(default=50, ge=1, le=4_000)
    hidden_inducing: int = Field(default=25, ge=1, le=4_000)
    samples: int = Field(default=1, ge=1, le=64)

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        trial.suggest_int("inducing", 25, 200, log=True)
        trial.suggest_int("hidden_inducing", 15, 100, log=True)


class Gibbs(Module):
    """Acts on (x, e), where exp(e + level) are the lengthscales at x."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.level = Parameter(torch.full((inputs,), math.log(inputs) / 2))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        (x, own), (z, other) = a.T.chunk(2), b.T.chunk(2)
        own, other = own + self.level[:, None], other + self.level[:, None]
        exponent = (own.sum(dim=0)[:, None] + other.sum(dim=0) + len(x) * math.log(2)) / 2
        for here, there, near, far in zip(x, z, (2 * own).exp(), (2 * other).exp(), strict=True):
            squares = near[:, None] + far  # one input at a time, which stays in the cache
            exponent = exponent - squares.log() / 2 - (here[:, None] - there).square() / squares
        return exponent.exp()


class NonStationary(VariationalGP):
    def __init__(self, settings: DNSGPSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows, 2 * inputs, Gibbs(inputs))
        inducing = min(settings.hidden_inducing, rows)
        self.field = SparseLayer(stationary("rbf", inputs), inputs, inducing, inputs, scale=0.1, doubt=0.1)
        self.sampler = Sampler(settings.samples, inputs)

    def latent(self, x: Tensor) -> Tensor:
        draws = self.sampler.forward(Moments(*(part.T[None] for part in self.field.moments(self.field.basis(x)))))
        return torch.cat([x.expand_as(draws), draws], dim=2)

    @torch.no_grad()
    def start(self, split: Split) -> None:
        self.place(self.field, split.x)
        super().start(split)

    def explain(self, x: Tensor, names: list[str], ranges: Tensor) -> list[str]:
        lengthscales = (self.field.basis(x) @ self.field.mean.T + self.head.kernel.level).exp()
        return describe_lengthscales(lengthscales / ranges, names)


class DNSGP(PerOutput):
    settings_type = DNSGPSettings
    regressor_type = NonStationary
