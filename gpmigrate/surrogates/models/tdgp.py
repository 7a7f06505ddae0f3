"""`tdgp`: the Thin and Deep GP of de Souza et al. (2023).

A matrix field maps x to h(x) = W(x) · (x, 1), and a GP of lengthscale 1 acts on h. Each row of W has a kernel
of its own, whose variance is the relevance of that latent dimension. The constant input is the bias dimension:
without it h(0) = 0 whatever W is. h(x) is Gaussian, so the kernel's moments ψ1 and ψ2 have closed forms.
"""

from typing import TYPE_CHECKING, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import ModuleList

from gpmigrate.surrogates.networks.deep import describe_lengthscales
from gpmigrate.surrogates.networks.layers import SparseLayer, principal_axes, stationary
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.networks.pursuit import pursue
from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.per_output import Moments, PerOutput

if TYPE_CHECKING:
    from optuna import Trial

_STARTING_ROWS = 2_000
_KEPT = 0.01  # of the largest relevance


class TDGPSettings(SparseSettings):
    kernel: Literal["rbf"] = "rbf"
    features: int = Field(default=4, ge=1, le=40)  # latent dimensions; never more than there are inputs
    inducing: int = Field(default=32, ge=1, le=300)
    hidden_inducing: int = Field(default=25, ge=1, le=4_000)

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        trial.suggest_int("features", 1, 8)
        trial.suggest_int("inducing", 25, 100, log=True)
        trial.suggest_int("hidden_inducing", 15, 100, log=True)


def _extended(x: Tensor) -> Tensor:
    return torch.column_stack([x, x.new_ones(len(x))])


def expected_bumps(latent: Moments, centres: Tensor, power: int) -> Tensor:
    """E exp(−power · ‖h − centre‖² / 2), as [row, centre]. The expanded square makes it one matrix product."""
    widening = 1 + power * latent.variance
    precision = power / widening
    own = -(widening.log() + precision * latent.mean**2).sum(dim=1) / 2
    factors = torch.column_stack([own, precision * latent.mean, -precision / 2])
    return (factors @ torch.column_stack([centres.new_ones(len(centres)), centres, centres**2]).T).exp()


class ThinAndDeep(VariationalGP):
    def __init__(self, settings: TDGPSettings, inputs: int, rows: int) -> None:
        features, inducing = min(settings.features, inputs), min(settings.hidden_inducing, rows)
        super().__init__(settings, inputs, rows, features, stationary("rbf", features, 1.0))
        self.head.kernel.requires_grad_(False)
        self.head.jitter = 1e-6  # ψ2 is whitened from both sides, which squares the rounding errors
        self.field = ModuleList(
            SparseLayer(
                stationary("rbf", inputs, 0.7 * inputs**0.5), inputs, inducing, inputs + 1, 0.5, 0.02, tied=True
            )
            for _ in range(features)
        )

    @property
    def _rows(self) -> list[SparseLayer]:
        return [row for row in self.field if isinstance(row, SparseLayer)]

    def matrices(self, x: Tensor) -> Moments:
        """W(x), as [row of x, latent dimension, input and bias]."""
        entries = zip(*(row.moments(row.basis(x)) for row in self._rows), strict=True)
        return Moments(*(torch.stack(part).permute(2, 0, 1) for part in entries))

    def embedding(self, x: Tensor) -> Moments:
        (mean, variance), extended = self.matrices(x), _extended(x)[:, None]
        return Moments((mean * extended).sum(dim=2), (variance * extended**2).sum(dim=2))

    def latent(self, x: Tensor) -> Tensor:
        return self.embedding(x).mean[None]

    def _psi(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """ψ1; ψ2 for each pair of inducing points, in a row's part and a shared one; and those pairs."""
        points, embedding = self.head.points, self.embedding(x)
        pairs = torch.triu_indices(len(points), len(points), device=x.device)
        one, other = points[pairs]
        shared = torch.exp(-(one - other).square().sum(dim=1) / 4)
        return expected_bumps(embedding, points, 1), expected_bumps(embedding, (one + other) / 2, 2), shared, pairs

    def statistics(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        (first, second, shared, pairs), whitener = self._psi(x), self.head.whitener()
        upper = torch.zeros_like(whitener).index_put(tuple(pairs), second.sum(dim=0) * shared)
        gram, moment = whitener.T @ (upper + upper.triu(1).T) @ whitener, y @ first @ whitener
        products = torch.column_stack([torch.vstack([gram, moment]), torch.cat([moment, (y @ y)[None]])])
        return products, (len(x) * (2 * self.head.log_scale).exp() - gram.trace()).clamp(min=0)

    def predict(self, x: Tensor) -> Tensor:
        return expected_bumps(self.embedding(x), self.head.points, 1) @ (self.head.whitening @ self.head.mean[0])

    def moments(self, x: Tensor) -> Moments:
        (first, second, shared, pairs), head = self._psi(x), self.head
        weights, root = head.whitening @ head.mean[0], head.whitening @ head.root[0]
        matrix = torch.outer(weights, weights) + root @ root.T - head.whitening @ head.whitening.T
        mean, square = first @ weights, second @ (shared * (matrix + matrix.triu(1))[tuple(pairs)])
        return Moments(mean, ((2 * head.log_scale).exp() + square - mean**2).clamp(min=0) + self.noise)

    def start(self, split: Split) -> None:
        """The first row of W starts where it explains most on its own, and the others faintly, along principal axes."""
        x, y = split.x[:_STARTING_ROWS], split.y[:_STARTING_ROWS]
        with torch.no_grad():
            for row, axis in zip(self._rows, principal_axes(x, len(self.field)), strict=True):
                self.place(row, x)
                basis = row.basis(x)
                ridge = torch.diag(x.new_full((basis.shape[1],), 0.1))
                row.mean[:-1] = torch.outer(axis, torch.linalg.solve(basis.T @ basis + ridge, basis.sum(dim=0))) / 30
            first, *others = self._rows
            design = (_extended(x)[:, :, None] * first.basis(x)[:, None]).flatten(1)
            for row in others:
                row.log_scale.sub_(1.5)
        first.mean.data = pursue(design, y).view_as(first.mean).clone()
        super().start(split)

    def relevance(self) -> Tensor:
        variances = torch.stack([2 * row.log_scale for row in self._rows]).exp()
        return (variances / variances.max()).sort(descending=True).values

    def explain(self, x: Tensor, names: list[str], ranges: Tensor) -> list[str]:
        relevance = self.relevance().tolist()
        kept, shown = sum(share >= _KEPT for share in relevance), ", ".join(f"{share:.2g}" for share in relevance)
        lengthscales = 1 / self.matrices(x).mean[..., :-1].norm(dim=1)
        return [
            f"keeps {kept} of {len(relevance)} latent dimensions; their relevance is {shown}",
            *describe_lengthscales(lengthscales / ranges, names),
        ]


class TDGP(PerOutput):
    settings_type = TDGPSettings
    regressor_type = ThinAndDeep
