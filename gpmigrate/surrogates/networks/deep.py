"""Hidden layers of Gaussian processes."""

from typing import TYPE_CHECKING, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Buffer, Module, ModuleList, Parameter

from gpmigrate.surrogates.networks.layers import SparseLayer, principal_axes, stationary
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.per_output import Moments

if TYPE_CHECKING:
    from optuna import Trial

_FIXED_DRAWS = 16


class SampledSettings(SparseSettings):
    inducing: int = Field(default=96, ge=1, le=4_000)
    hidden_inducing: int = Field(default=48, ge=1, le=4_000)
    samples: int = Field(default=2, ge=1, le=64)

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        super().search_layer(trial)
        trial.suggest_int("hidden_inducing", 50, 1_000, log=True)
        trial.suggest_int("samples", 2, 15)


class DeepSettings(SampledSettings):
    gp_layers: int = Field(default=2, ge=1, le=8)  # the head included
    gp_width: int = Field(default=4, ge=1, le=32)

    widest: ClassVar[int] = 4

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_int("gp_layers", 1, 5, log=True)
        trial.suggest_int("gp_width", 1, cls.widest, log=True)


class Sampler(Module):
    """Fresh draws in training. Afterwards one stored set, so that a prediction depends on its row alone."""

    def __init__(self, samples: int, width: int) -> None:
        super().__init__()
        self._samples = samples
        half = torch.randn(_FIXED_DRAWS // 2, 1, width)
        self.draws: Tensor = Buffer(torch.cat([half, -half]) / half.square().mean(dim=0).sqrt())

    def forward(self, moments: Moments) -> Tensor:
        """From [draw or 1, row, width] to [draw, row, width]."""
        mean, variance = moments
        draws = mean.new_empty(self._samples, *mean.shape[1:]).normal_() if self.training else self.draws
        return mean + (variance + 1e-12).sqrt() * draws


class Hidden(Module):
    """A linear map, plus a GP for each of its outputs that starts out small (Salimbeni and Deisenroth, 2017)."""

    def __init__(self, settings: DeepSettings, inputs: int, rows: int, sampler: Module) -> None:
        super().__init__()
        kernel, inducing = stationary(settings.kernel, inputs), min(settings.hidden_inducing, rows)
        self.layer = SparseLayer(kernel, inputs, inducing, settings.gp_width, scale=0.1, doubt=0.1)
        self.linear = Parameter(torch.zeros(settings.gp_width, inputs))
        self.sampler = sampler

    def forward(self, draws: Tensor) -> Tensor:
        moments = self.layer.moments(self.layer.basis(draws.flatten(0, 1)))
        mean, variance = (torch.unflatten(part.T, 0, draws.shape[:2]) for part in moments)
        return self.sampler(Moments(mean + draws @ self.linear.T, variance))  # type: ignore[no-any-return]


class DeepGP(VariationalGP):
    def __init__(self, settings: Any, inputs: int, rows: int, features: int | None = None) -> None:
        widths = [features or inputs, *[settings.gp_width] * (settings.gp_layers - 1)]
        super().__init__(settings, inputs, rows, features=widths[-1])
        self.hidden = ModuleList(Hidden(settings, width, rows, self.sampler()) for width in widths[:-1])

    def sampler(self) -> Module:
        return Sampler(self.settings.samples, self.settings.gp_width)

    def features(self, x: Tensor) -> Tensor:
        return x

    def latent(self, x: Tensor) -> Tensor:
        draws = self.features(x)[None]
        for hidden in self.hidden:
            draws = hidden(draws)
        return draws

    @torch.no_grad()
    def start(self, split: Split) -> None:
        features = self.features(split.x[:10_000])
        for hidden in self.hidden:
            assert isinstance(hidden, Hidden)
            self.place(hidden.layer, features)
            hidden.linear.copy_(principal_axes(features, len(hidden.linear)))
            features = features @ hidden.linear.T
        self.place(self.head, features)


def describe_lengthscales(field: Tensor, names: list[str]) -> list[str]:
    """`field` is [policy, feature], in shares of each feature's range."""
    low, middle, high = field.quantile(field.new_tensor([0.05, 0.5, 0.95]), dim=0).tolist()
    return [
        f"has a lengthscale along {name} of {m:.2g} of its range ({a:.2g} to {b:.2g} on nine policies in ten)"
        for name, a, m, b in zip(names, low, middle, high, strict=True)
    ]
