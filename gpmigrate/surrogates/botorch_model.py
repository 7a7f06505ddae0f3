"""Any surrogate as a BoTorch model, so that BoTorch's acquisition functions can score policies."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.settings import cholesky_jitter, min_variance
from linear_operator.operators import DenseLinearOperator
from linear_operator.utils.warnings import NumericalWarning
from torch import Tensor

from gpmigrate.errors import InputError
from gpmigrate.surrogates.base import Surrogate

_JOINT_ROWS = 1_000


@contextmanager
def _without_floors() -> Iterator[None]:
    """Without jitter, a singular covariance is factored by its eigenvectors, with warnings that say so."""
    with min_variance(double_value=0.0), cholesky_jitter(double_value=0.0), warnings.catch_warnings():
        warnings.simplefilter("ignore", NumericalWarning)
        yield


class _Posterior(GPyTorchPosterior):  # type: ignore[misc]
    """GPyTorch raises a variance to 1e-10, and adds 1e-8 before it samples. A rate's whole tolerance can be less."""

    @property
    def variance(self) -> Any:
        with _without_floors():
            return super().variance

    def rsample(self, sample_shape: torch.Size | None = None) -> Any:
        with _without_floors():
            return super().rsample(sample_shape)

    def rsample_from_base_samples(self, sample_shape: torch.Size, base_samples: Tensor) -> Any:
        with _without_floors():
            return super().rsample_from_base_samples(sample_shape, base_samples)


class BotorchModel(Model):  # type: ignore[misc]
    """Policies are rows of input values in the tariff file's order; text stands for its position from 0.

    The domain is discrete, so the posterior has no gradient in X: use BoTorch's discrete optimisers.
    """

    def __init__(self, surrogate: Surrogate) -> None:
        super().__init__()
        self.surrogate = surrogate

    @property
    def num_outputs(self) -> int:
        return len(self.surrogate.tariff.outputs)

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,  # noqa: N803 - BoTorch passes it by this name
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: Callable[..., Any] | None = None,
    ) -> Any:
        """The joint posterior of each batch of X, [..., policy, input]. A calculator adds no noise."""
        domain, size = self.surrogate.tariff.domain, X.shape[-2]
        numbers = X.detach().reshape(-1, X.shape[-1]).cpu().numpy()
        levels = np.column_stack([spec.levels(column) for spec, column in zip(domain.inputs, numbers.T, strict=True)])
        if not domain.contains(levels).all():
            raise InputError("X holds a policy outside the tariff's domain. Pass float64 values that lie inside.")
        means = torch.as_tensor(self.surrogate.predict(levels).T.copy(), device=self.surrogate.device)
        blocks = []
        for part in np.array_split(
            levels.reshape(-1, size, levels.shape[1]), math.ceil(len(levels) / max(size, _JOINT_ROWS))
        ):
            joint = torch.stack(self.surrogate.covariances(part.reshape(-1, levels.shape[1])))
            blocks.append(joint.view(-1, len(part), size, len(part), size).diagonal(dim1=1, dim2=3).movedim(-1, 1))
        covariances = torch.cat(blocks, dim=1).reshape(-1, *X.shape[:-1], size)
        normals = [
            MultivariateNormal(means[output].reshape(X.shape[:-1]), DenseLinearOperator(covariances[output]))
            for output in output_indices or range(self.num_outputs)
        ]
        posterior = _Posterior(
            normals[0] if len(normals) == 1 else MultitaskMultivariateNormal.from_independent_mvns(normals)
        )
        if posterior_transform:
            posterior = posterior_transform(posterior=posterior, X=X)
        return _Posterior(posterior.distribution) if type(posterior) is GPyTorchPosterior else posterior
