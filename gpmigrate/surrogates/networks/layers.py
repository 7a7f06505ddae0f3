"""Layers of sparse Gaussian processes, on GPyTorch's kernels.

With inducing points Z and K(Z, Z) = L Lᵀ, a function is f(x) = a(x) · w, plus what Z cannot represent. Here
a(x) = L⁻¹ K(Z, x), the prior of w is N(0, I), and its posterior N(mean, root rootᵀ). This is GPyTorch's
`VariationalStrategy`, written out so that w can be solved for, and so that predictions draw nothing at random.
"""

import math
from typing import Any, Literal, Self
from warnings import catch_warnings

import torch
from gpytorch.constraints import Positive
from gpytorch.kernels import MaternKernel, RBFKernel
from sklearn.cluster import k_means
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import Buffer, Module, Parameter

from gpmigrate.surrogates.linalg import factor_of
from gpmigrate.surrogates.per_output import Moments

KernelName = Literal["rbf", "matern0.5", "matern1.5", "matern2.5"]
THESIS_KERNELS = ("rbf", "matern0.5", "matern1.5")
_CLUSTERED_ROWS = 5_000
_LLOYD_STEPS = 5


def stationary(name: str, inputs: int, lengthscale: float | None = None) -> Any:
    """A kernel of variance 1, with a lengthscale for each input."""
    options = {"ard_num_dims": inputs, "lengthscale_constraint": Positive(transform=torch.exp, inv_transform=torch.log)}
    kernel = RBFKernel(**options) if name == "rbf" else MaternKernel(float(name.removeprefix("matern")), **options)
    kernel.raw_lengthscale.data.fill_(math.log(lengthscale or math.sqrt(inputs)))
    return kernel


def centres(x: Tensor, count: int, *, kmeans: bool = True) -> Tensor:
    """Starting places for inducing points."""
    x = x[torch.randperm(len(x), device=x.device)[:_CLUSTERED_ROWS]]
    points = x[torch.arange(count, device=x.device) % len(x)]
    if kmeans and len(x) > count:
        # Several threads would add in no fixed order. Repeated rows may leave some centres equal.
        with threadpool_limits(1), catch_warnings(action="ignore", category=ConvergenceWarning):
            found = k_means(x.cpu().numpy(), count, n_init=1, max_iter=_LLOYD_STEPS, random_state=0)[0]
        points = x.new_tensor(found)
    return points + 1e-3 * torch.randn_like(points)


def principal_axes(x: Tensor, count: int) -> Tensor:
    """As [axis, input]. Inputs that all fit in keep their own axes."""
    axes = (
        torch.diag(x.new_ones(x.shape[1])) if x.shape[1] <= count else torch.linalg.eigh(x.T @ x).eigenvectors.T.flip(0)
    )
    return axes[torch.arange(count, device=x.device) % len(axes)]


class Layer(Module):
    """Several functions, each linear in the same basis. With `tied`, they share one posterior covariance."""

    def __init__(
        self, size: int, outputs: int = 1, scale: float = 1.0, doubt: float = 1.0, *, tied: bool = False
    ) -> None:
        super().__init__()
        self.log_scale = Parameter(torch.tensor(math.log(scale)))
        self.mean = Parameter(torch.zeros(outputs, size))
        self.root = Parameter(doubt * torch.eye(size).repeat(1 if tied else outputs, 1, 1))

    def basis(self, x: Tensor) -> Tensor:
        """a(x), as [row, function]."""
        raise NotImplementedError

    def correlation(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def unrepresented(self, basis: Tensor) -> Tensor:
        return ((2 * self.log_scale).exp() - basis.square().sum(dim=1)).clamp(min=0)

    def moments(self, basis: Tensor) -> Moments:
        """As [output, row]."""
        variance = (basis @ self.root.triu()).square().sum(dim=-1) + self.unrepresented(basis)
        return Moments(self.mean @ basis.T, variance.expand(len(self.mean), -1))

    def predict(self, x: Tensor) -> Tensor:
        return self.basis(x) @ self.mean[0]

    def covariance(self, x: Tensor) -> Tensor:
        basis = self.basis(x)
        doubt = basis @ self.root[0].triu()
        return (2 * self.log_scale).exp() * self.correlation(x, x) - basis @ basis.T + doubt @ doubt.T

    def divergence(self) -> Tensor:
        """Of the posterior from the prior."""
        diagonal = self.root.diagonal(dim1=1, dim2=2)
        spread = self.root.triu().square().sum() - diagonal.numel() - diagonal.square().log().sum()
        return (self.mean.square().sum() + spread * len(self.mean) / len(self.root)) / 2


class SparseLayer(Layer):
    jitter = 1e-8

    def __init__(self, kernel: Any, inputs: int, inducing: int, *shape: Any, **options: Any) -> None:
        super().__init__(inducing, *shape, **options)
        self.kernel = kernel
        self.points = Parameter(torch.zeros(inducing, inputs))
        self.whitening: Tensor = Buffer(torch.eye(inducing))  # L⁻ᵀ, stored so that every device uses the same

    def correlation(self, a: Tensor, b: Tensor) -> Tensor:
        return self.kernel.forward(a, b)  # type: ignore[no-any-return]

    def _whitening(self) -> Tensor:
        identity = torch.eye(len(self.points), dtype=self.points.dtype, device=self.points.device)
        factor = factor_of(self.correlation(self.points, self.points) + self.jitter * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T * self.log_scale.exp()  # type: ignore[no-any-return]

    def train(self, mode: bool = True) -> Self:
        if self.training and not mode:
            self.whitening = self._whitening().detach().contiguous()
        return super().train(mode)

    def whitener(self) -> Tensor:
        return self._whitening() if self.training else self.whitening

    def basis(self, x: Tensor) -> Tensor:
        return self.correlation(self.points, x).T @ self.whitener()

    def predict(self, x: Tensor) -> Tensor:
        return (self.whitening @ self.mean[0]) @ self.correlation(self.points, x)
