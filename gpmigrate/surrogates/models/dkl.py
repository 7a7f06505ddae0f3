"""`dkl`: deep kernel learning on KISS-GP (Wilson et al., 2016).

The features are squashed onto a fixed grid, and the kernel is interpolated from it, one feature at a time.
Training maximises the exact marginal likelihood of each batch. The posterior takes in all rows, through the
leading eigenvectors of the grid's Kronecker kernel, so no iterative solver is needed.
"""

from functools import reduce
from typing import TYPE_CHECKING, Literal, Self

import torch
from gpytorch.kernels import SpectralMixtureKernel
from pydantic import Field
from torch import Tensor
from torch.nn import Buffer, ModuleList

from gpmigrate.surrogates.linalg import factor_of
from gpmigrate.surrogates.networks.extractor import Extractor, ExtractorSettings
from gpmigrate.surrogates.networks.layers import THESIS_KERNELS, KernelName, Layer, stationary
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.networks.sparse import LatentGP
from gpmigrate.surrogates.per_output import PerOutput

if TYPE_CHECKING:
    from optuna import Trial

REACH = 4.0  # features are squashed to within this many of their first standard deviations
_SCORED_ROWS = 5_000


class DKLSettings(ExtractorSettings):
    features: int = Field(default=2, ge=1, le=8)
    kernel: KernelName | Literal["spectral"] = "rbf"
    mixtures: int = Field(default=4, ge=1, le=32)
    grid_size: int = Field(default=40, ge=6, le=1_000)
    rank: int = Field(default=256, ge=1, le=4_000)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_int("grid_size", 10, {2: 400, 3: 50, 4: 20}[trial.suggest_int("features", 2, 4)])
        trial.suggest_categorical("mean", ["constant", "linear"])
        if trial.suggest_categorical("kernel", [*THESIS_KERNELS, "spectral"]) == "spectral":
            trial.suggest_int("mixtures", 2, 8)


def _spectral(mixtures: int) -> SpectralMixtureKernel:
    kernel = SpectralMixtureKernel(mixtures)
    return kernel.initialize(
        mixture_means=torch.linspace(0.01, 0.2, mixtures).view(-1, 1, 1),
        mixture_scales=torch.full((mixtures, 1, 1), 0.1),
    )


class Grid(Layer):
    def __init__(self, settings: DKLSettings) -> None:
        size, features = settings.grid_size, settings.features
        super().__init__(rank := min(settings.rank, size**features))
        self.mean.requires_grad = self.root.requires_grad = False
        self.kernels = ModuleList(
            _spectral(settings.mixtures) if settings.kernel == "spectral" else stationary(settings.kernel, 1, 2.0)
            for _ in range(features)
        )
        self.step = 2 * REACH / (size - 3)  # one more node beyond each end, for the cubic
        self.nodes: Tensor = Buffer((torch.arange(size, dtype=torch.float64) - (size - 1) / 2) * self.step)
        self.eigenvectors: Tensor = Buffer(torch.zeros(features, size, rank))  # scaled, and one factor for each feature

    def _on_grid(self) -> Tensor:
        matrices = torch.stack([kernel.forward(self.nodes[:, None], self.nodes[:, None]) for kernel in self.kernels])
        return matrices / matrices[:, :1, :1]

    def weights(self, x: Tensor) -> Tensor:
        """Keys' cubic convolution, as [feature, row, node]."""
        gap = ((x.T[:, :, None] - self.nodes) / self.step).abs().clamp(max=2)
        return torch.where(gap < 1, (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2)

    def correlation(self, a: Tensor, b: Tensor) -> Tensor:
        left = self.weights(a)
        return reduce(torch.mul, (left @ self._on_grid() @ (left if a is b else self.weights(b)).mT).unbind())

    def train(self, mode: bool = True) -> Self:
        if self.training and not mode:
            self._decompose()
        return super().train(mode)

    @torch.no_grad()
    def _decompose(self) -> None:
        values, vectors = torch.linalg.eigh(self._on_grid())
        values, size = values.clamp(min=0), len(self.nodes)
        leading, picks = values.new_ones(1), values.new_zeros(0, 1, dtype=torch.int64)
        for factor in values:
            leading, best = torch.outer(leading, factor).flatten().topk(min(self.mean.shape[1], len(leading) * size))
            picks = torch.cat([picks[:, best // size], (best % size)[None]])
        self.eigenvectors = (vectors * values.sqrt()[:, None]).gather(2, picks[:, None].expand(-1, size, -1))

    def basis(self, x: Tensor) -> Tensor:
        return reduce(torch.mul, (self.weights(x) @ self.eigenvectors).unbind()) * self.log_scale.exp()

    def unrepresented(self, basis: Tensor) -> Tensor:
        return basis.new_zeros(len(basis))  # what the rank leaves out is counted as noise


class GridKernel(LatentGP):
    def __init__(self, settings: DKLSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows)
        self.extractor, self.head = Extractor(settings, inputs), Grid(settings)

    def latent(self, x: Tensor) -> Tensor:
        return (REACH * torch.tanh(self.extractor.forward(x) / REACH))[None]

    @torch.no_grad()
    def _match_noise(self, split: Split) -> None:
        self.eval().condition(split.x[:_SCORED_ROWS], split.y[:_SCORED_ROWS])

    def start(self, split: Split) -> None:
        self.extractor.start(split)
        self._match_noise(split)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        features = self.latent(x)[0]
        matrix = (2 * self.head.log_scale).exp() * self.head.correlation(features, features)
        matrix = matrix + torch.diag(self.noise.expand(len(x)))
        with torch.no_grad():  # the closed-form gradient is several times cheaper than autograd's
            precision = torch.cholesky_inverse(factor_of(matrix))
            slope = precision - torch.outer(precision @ y, precision @ y)
        return (slope * matrix).sum() / (2 * len(x))

    def score(self, split: Split) -> Tensor:
        self._match_noise(split)
        return super().score(split)


class DKL(PerOutput):
    settings_type = DKLSettings
    regressor_type = GridKernel
