"""BoTorch's integrated posterior variance, as a greedy batch over a pool of policies."""

from typing import Any

import torch
from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
from botorch.models.model import Model
from botorch.posteriors import TorchPosterior
from botorch.sampling import IIDNormalSampler
from torch import Tensor

_REFERENCE_POINTS = 400


class _Pool(Model):  # type: ignore[misc]
    """X holds places in the pool. The single output's variance is the sum over the tariff's outputs."""

    num_outputs = 1

    def __init__(self, covariances: Tensor, noise: float, asked: Tensor | None = None) -> None:
        super().__init__()
        self._covariances, self._noise, self._asked = covariances, noise, asked

    def fantasize(self, X: Tensor, **_: Any) -> "_Pool":  # noqa: N803 - BoTorch passes it by this name
        return _Pool(self._covariances, self._noise, X.flatten().long())

    def posterior(self, X: Tensor, **_: Any) -> Any:  # noqa: N803
        places, own = X.flatten().long(), self._covariances.diagonal(dim1=1, dim2=2).clamp(min=0)
        learned = self._covariances[:, :, places][:, self._asked] ** 2 / (own[:, self._asked, None] + self._noise)
        std = (own[:, None, places] - learned).clamp(min=0).sum(dim=0).sqrt()[None, ..., None]
        return TorchPosterior(torch.distributions.Normal(0 * std, std, validate_args=False))


def least_integrated_variance(covariances: Tensor, count: int, noise: float) -> list[int]:
    """Each pick leaves the least variance over the pool. `covariances` is [output, policy, policy]."""
    size = covariances.shape[1]
    places = torch.arange(size, dtype=torch.float64, device=covariances.device)[:, None]
    sampler = IIDNormalSampler(torch.Size([1]), seed=0)  # never drawn from: a variance needs no answer
    score = qNegIntegratedPosteriorVariance(
        _Pool(covariances, noise), places[:: 1 + size // _REFERENCE_POINTS], sampler
    )
    picks: list[int] = []
    for _ in range(min(count, size)):
        scores = score(places[:, None]).index_fill(0, places.new_tensor(picks).long(), -torch.inf)
        picks.append(pick := int(scores.argmax()))
        row = covariances[:, pick] / (covariances[:, pick, pick, None].clamp(min=0) + noise).sqrt()
        covariances.baddbmm_(row[:, :, None], row[:, None], alpha=-1)
    return picks
