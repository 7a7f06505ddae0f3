"""A sparse GP on top of a latent map, which may be random. Every variational model is one choice of that map."""

import math
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Buffer, Parameter

from gpmigrate.surrogates.linalg import factor_of
from gpmigrate.surrogates.networks.layers import THESIS_KERNELS, KernelName, Layer, SparseLayer, centres, stationary
from gpmigrate.surrogates.networks.network import Network, NetworkSettings, Split
from gpmigrate.surrogates.per_output import Moments, in_chunks

if TYPE_CHECKING:
    from optuna import Trial

_LEAST_NOISE = 1e-8
_LEAST_NATURAL_STEP = 0.1
_NOISE_UPDATES = 20


class SparseSettings(NetworkSettings):
    kernel: KernelName = "rbf"
    inducing: int = Field(default=128, ge=1, le=4_000)
    inducing_start: Literal["kmeans", "random"] = "kmeans"

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        cls.search_layer(trial)

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        trial.suggest_categorical("kernel", THESIS_KERNELS)
        trial.suggest_int("inducing", 50, 1_000, log=True)


class LatentGP(Network):
    """The head's posterior is solved for, as a Bayesian linear regression on its basis."""

    head: Layer

    def __init__(self, settings: Any, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows)
        self.log_noise = Parameter(torch.tensor(math.log(0.05)))

    @property
    def noise(self) -> Tensor:
        return self.log_noise.exp() + _LEAST_NOISE

    def latent(self, x: Tensor) -> Tensor:
        """Draws of the head's input, as [draw, row, feature]. In evaluation mode all rows share fixed draws."""
        return x[None]

    def shares(self, draws: Tensor) -> Tensor:
        """The weight of each draw, as [draw, 1]."""
        return draws.new_full((len(draws), 1), 1 / len(draws))

    def components(self, basis: Tensor, rows: int, draws: int) -> Moments:
        """The head's moments for each draw, as [draw, row]."""
        return Moments(*(part.reshape(draws, rows) for part in self.head.moments(basis)))

    def predict(self, x: Tensor) -> Tensor:
        draws = self.latent(x)
        return (self.shares(draws) * self.head.predict(draws.flatten(0, 1)).view(len(draws), len(x))).sum(dim=0)

    def moments(self, x: Tensor) -> Moments:
        draws = self.latent(x)
        means, variances = self.components(self.head.basis(draws.flatten(0, 1)), len(x), len(draws))
        mean = (self.shares(draws) * means).sum(dim=0)
        return Moments(mean, (self.shares(draws) * (variances + (means - mean) ** 2)).sum(dim=0) + self.noise)

    def covariance(self, x: Tensor) -> Tensor:
        return self.head.covariance(self.latent(x).mean(dim=0))

    @staticmethod
    def products(basis: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        """The weighted Gram matrix of (basis, y). `weights` is [draw, row or 1]."""
        rows = torch.column_stack([basis, y.repeat(len(weights))]) * weights.sqrt().expand(-1, len(y)).reshape(-1, 1)
        return rows.T @ rows

    def solve(self, products: Tensor, *, mean_only: bool = False) -> None:
        """The best posterior of the head, for products weighted by the answers' precisions."""
        identity = torch.eye(len(products) - 1, dtype=products.dtype, device=products.device)
        factor = factor_of(products[:-1, :-1] + identity)
        self.head.mean.copy_(torch.cholesky_solve(products[:-1, -1:], factor).T)
        if not mean_only:
            self.head.root.copy_(torch.linalg.solve_triangular(factor, identity, upper=False).T)

    def statistics(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The expected products, and the variance that the head's basis cannot represent, summed over the rows."""
        draws = self.latent(x)
        basis, shares = self.head.basis(draws.flatten(0, 1)), self.shares(draws)
        return self.products(basis, y, shares), (self.head.unrepresented(basis).view(len(draws), -1) * shares).sum()

    @torch.no_grad()
    def condition(self, x: Tensor, y: Tensor) -> None:
        """The head's posterior and the noise that maximise the evidence lower bound."""
        products, missed = y.new_zeros(()), y.new_zeros(())
        for part in in_chunks(torch.column_stack([x, y])):
            more, more_missed = self.statistics(part[:, :-1], part[:, -1])
            products, missed = products + more, missed + more_missed
        strengths, directions = torch.linalg.eigh(products[:-1, :-1])
        strengths, aligned = strengths.clamp(min=0), (products[:-1, -1] @ directions).square()
        for _ in range(_NOISE_UPDATES):
            total = strengths + self.noise
            misfit = (products[-1, -1] - (aligned * (total + self.noise) / total**2).sum()).clamp(min=0)
            noise = (misfit + missed + self.noise * (strengths / total).sum()) / len(x)
            self.log_noise.copy_(noise.clamp(min=_LEAST_NOISE).log())
        self.solve(products / self.noise)


class VariationalGP(LatentGP):
    """Trained on the evidence lower bound in batches, with natural-gradient steps for the head's posterior."""

    head: SparseLayer

    def __init__(self, settings: Any, inputs: int, rows: int, features: int | None = None, kernel: Any = None) -> None:
        super().__init__(settings, inputs, rows)
        features, inducing = features or inputs, min(settings.inducing, rows)
        self.head = SparseLayer(kernel or stationary(settings.kernel, features), features, inducing)
        self.head.mean.requires_grad = self.head.root.requires_grad = False
        self.running = Buffer(torch.zeros(inducing + 1, inducing + 1))

    @torch.no_grad()
    def place(self, layer: SparseLayer, x: Tensor) -> None:
        layer.points.copy_(centres(x, len(layer.points), kmeans=self.settings.inducing_start == "kmeans"))

    @torch.no_grad()
    def start(self, split: Split) -> None:
        self.place(self.head, self.latent(split.x[:10_000]).mean(dim=0))

    def divergence(self) -> Tensor:
        return torch.stack([layer.divergence() for layer in self.modules() if isinstance(layer, Layer)]).sum()

    @torch.no_grad()
    def average(self, products: Tensor, batch: int) -> Tensor:
        """A running estimate of the products of all rows, from those of one batch."""
        step = max(batch / self.rows, _LEAST_NATURAL_STEP) if self.running.any() else 1.0
        return self.running.lerp_(products * (self.rows / batch), step)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        products, missed = self.statistics(x, y)
        with torch.no_grad():
            self.solve(self.average(products, len(x)) / self.noise)
            weights, root = torch.cat([self.head.mean[0], y.new_full((1,), -1)]), self.head.root[0]
            second_moment = torch.outer(weights, weights)
            second_moment[:-1, :-1] += root @ root.T
        misfit = ((products * second_moment).sum() + missed) / len(x)
        return (misfit / self.noise + self.noise.log()) / 2 + self.divergence() / self.rows
