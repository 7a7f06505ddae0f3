"""An exact Gaussian process for one noise-free output.

GPyTorch supplies the kernels. The algebra is a plain float64 Cholesky factorisation, because the
library's defaults (a noise floor, iterative solves above 800 points, clamped variances) each cost digits.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import gpytorch
import numpy as np
import torch
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel
from torch import Tensor

from gpmigrate.arrays import Floats, spread_evenly
from gpmigrate.formula import Node, Program, Reference, as_node
from gpmigrate.formula.functions import Kernel
from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.linalg import cholesky, gram

MAX_ROWS = 10_000  # 800 MB for the kernel matrix
_LEAST_NOISE = 1e-13  # of the signal variance
_CHUNK_CELLS = 4_000_000


class _PreciseRBF(RBFKernel):  # type: ignore[misc]
    """The library expands the square, which is quick but loses digits that a noise-free GP's huge weights magnify."""

    def covar_dist(self, x1: Tensor, x2: Tensor, diag: bool = False, **options: Any) -> Tensor:
        if diag or torch.is_grad_enabled():
            return super().covar_dist(x1, x2, diag=diag, **options)  # type: ignore[no-any-return]
        return torch.cdist(x1, x2, compute_mode="donot_use_mm_for_euclid_dist").square_()


class ExactGP:
    """RBF over all features, plus Matérn-3/2 × RBF along each `rough` one. Features lie in 0 to 1."""

    def __init__(self, width: int, rough: Sequence[int], device: torch.device, max_rows: int = MAX_ROWS) -> None:
        self.device, self._rough, self._max_rows = device, rough, max_rows
        with device:
            positive = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
            terms = [_PreciseRBF(ard_num_dims=width, lengthscale_constraint=positive)]
            for feature in rough:
                ridge = MaternKernel(nu=1.5, active_dims=[feature], lengthscale_constraint=positive)
                terms.append(ridge * _PreciseRBF(ard_num_dims=width, lengthscale_constraint=positive))
            scaled = [ScaleKernel(term, outputscale_constraint=positive) for term in terms]
            self.kernel = gpytorch.kernels.AdditiveKernel(*scaled).double()
            self.log_noise = torch.tensor(-6.0, dtype=torch.float64)
        for term in scaled[1:]:
            term.raw_outputscale.data.fill_(-5.0)
            term.base_kernel.kernels[0].raw_lengthscale.data.fill_(-1.5)
        self.x = self.y = self.weights = self.moments = self.log_noise.new_empty(0)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _spread(self, most: int) -> Tensor:
        return torch.as_tensor(spread_evenly(len(self.x), most), device=self.device)

    @property
    def support(self) -> Tensor:
        return self.x if len(self.x) <= self._max_rows else self.x[self._spread(self._max_rows)]

    def _between(self, a: Tensor, b: Tensor) -> Tensor:
        step = max(1, _CHUNK_CELLS // max(1, len(b)))
        parts = [self.kernel(part, b).to_dense() for part in torch.split(a, step)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _factor(self, matrix: Tensor) -> Tensor:
        noise = matrix.diagonal() * (self.log_noise.exp() + _LEAST_NOISE)
        return cholesky(matrix, noise)[0]

    def fit(self, features: Floats, values: Floats, steps: int, rows: int) -> None:
        """Tune the kernel for `steps` steps on at most `rows` rows, and condition on up to `max_rows`."""
        self.moments = self._tensor(np.array([values.mean(), values.std() or 1e-12 * abs(values[0]) or 1e-12]))
        self.x, self.y = self._tensor(features), (self._tensor(values) - self.moments[0]) / self.moments[1]
        some = self._spread(rows)
        self._tune(self.x[some], self.y[some], steps)
        vars(self).pop("factor", None)
        self.weights = torch.cholesky_solve(self.y[self._spread(self._max_rows), None], self.factor)[:, 0]

    def _tune(self, x: Tensor, y: Tensor, steps: int) -> None:
        parameters = [*self.kernel.parameters(), self.log_noise]
        with self.device:
            # Gradients shrink by many orders as the fit improves, so only their signs steer.
            optimiser = torch.optim.Rprop(parameters, lr=0.3, step_sizes=(1e-3, 1.5))
            best, lowest = [parameter.detach().clone() for parameter in parameters], math.inf
            for _ in range(steps):
                optimiser.zero_grad()
                matrix = self._between(x, x)
                factor = self._factor(matrix.detach().clone())
                weights = torch.cholesky_solve(y[:, None], factor)
                loss = (y @ weights / 2 + factor.diagonal().log().sum()).item()
                if loss < lowest:
                    best, lowest = [parameter.detach().clone() for parameter in parameters], loss
                if seconds_left() < 0:
                    break
                # The closed-form gradient is several times cheaper than autograd through a factorisation.
                slope = (torch.cholesky_inverse(factor) - weights @ weights.T) / 2
                self.log_noise.grad = slope.diagonal() @ matrix.detach().diagonal() * self.log_noise.exp()
                slope.diagonal().mul_(1 + self.log_noise.exp())
                matrix.backward(slope)  # type: ignore[no-untyped-call]
                optimiser.step()
                for parameter in parameters:
                    parameter.data.clamp_(-32.0 if parameter.numel() == parameter.dim() + 1 else -6.0, 9.0)
        for parameter, value in zip(parameters, best, strict=True):
            parameter.data.copy_(value)

    @cached_property
    @torch.no_grad()
    def factor(self) -> Tensor:
        return self._factor(self._between(self.support, self.support))

    def _chunks(self, features: Floats) -> Sequence[Tensor]:
        return torch.split(self._tensor(features), max(1, _CHUNK_CELLS // len(self.x)))

    def mean(self, features: Sequence[Node]) -> Node:
        """The prediction, as a formula in the features."""
        level, spread = self.moments.tolist()
        points, total = self.support.T.cpu().numpy(), as_node(level)
        for term, rough in zip(self.kernel.kernels, [None, *self._rough], strict=True):
            ridge, bump = (None, term.base_kernel) if rough is None else term.base_kernel.kernels
            lengths = bump.lengthscale.detach()[0].cpu().numpy()
            weights = self.weights.cpu().numpy() * (term.outputscale.item() * spread)
            total += Kernel(tuple(features), points, lengths, weights, rough, ridge.lengthscale.item() if ridge else 1)
        return total

    def _explained(self, x: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor, self._between(self.support, x), upper=False)  # type: ignore[no-any-return]

    @torch.no_grad()
    def variance(self, features: Floats) -> Floats:
        parts = [self.kernel(x, diag=True) - self._explained(x).square().sum(dim=0) for x in self._chunks(features)]
        return (torch.cat(parts).clamp(min=0) * self.moments[1] ** 2).cpu().numpy()

    @property
    @torch.no_grad()
    def noise(self) -> float:
        return float(self.kernel(self.x[:1], diag=True) * self.log_noise.exp() * self.moments[1] ** 2)

    @torch.no_grad()
    def covariance(self, features: Floats) -> Tensor:
        x = self._tensor(features)
        return (self._between(x, x) - gram(self._explained(x).T)) * self.moments[1] ** 2

    def leave_one_out(self) -> tuple[Floats, Floats]:
        kept = spread_evenly(len(self.x), self._max_rows)
        mean, variance = np.empty((2, len(self.x)))
        if len(unseen := np.setdiff1d(np.arange(len(self.x)), kept)):
            features = self.x.cpu().numpy()[unseen]
            columns = {Reference(str(place)): column for place, column in enumerate(features.T)}
            mean[unseen] = Program([self.mean(list(columns))])(unseen[:, None], columns)[0]
            variance[unseen] = self.variance(features)
        precision = torch.cholesky_inverse(self.factor).diagonal()
        standard = self.y[self._spread(self._max_rows)] - self.weights / precision
        mean[kept] = (standard * self.moments[1] + self.moments[0]).cpu().numpy()
        variance[kept] = (self.moments[1] ** 2 / precision).cpu().numpy()
        return mean, variance

    _OWN = ("x", "y", "weights", "moments", "log_noise")

    def save(self) -> dict[str, Tensor]:
        return {**dict(self.kernel.named_parameters()), **{name: getattr(self, name) for name in self._OWN}}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for name, parameter in self.kernel.named_parameters():
            parameter.data.copy_(tensors[name])
        for name in self._OWN:
            setattr(self, name, tensors[name].to(self.device))
