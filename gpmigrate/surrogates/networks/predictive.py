"""Training on the predictive distribution itself, as Jankowiak, Pleiss and Gardner (2020) propose."""

from typing import TYPE_CHECKING, Any

import torch
from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.per_output import in_chunks

if TYPE_CHECKING:
    from optuna import Trial


class PredictiveSettings(SparseSettings):
    beta: float = Field(default=0.2, gt=0)  # the weight of the prior

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_categorical("beta", [0.01, 0.05, 0.2, 1.0])


class PredictiveGP(VariationalGP):
    """The head's variance counts as noise, so it is learned by gradient. Its mean is a weighted regression."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.head.root.requires_grad = True
        self.head.root.data *= 0.1

    def _densities(self, basis: Tensor, y: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """For each draw and row, the weighted log density of the answer, and the variance."""
        means, variances = self.components(basis, len(y), len(shares))
        variances = variances + self.noise
        return shares.log() - ((y - means).square() / variances + variances.log()) / 2, variances

    def _weighted(self, basis: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        densities, variances = self._densities(basis, y, shares)
        return self.products(basis, y, densities.softmax(dim=0) / variances / self.settings.beta)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        draws = self.latent(x)
        basis, shares = self.head.basis(draws.flatten(0, 1)), self.shares(draws)
        with torch.no_grad():
            self.solve(self.average(self._weighted(basis, y, shares), len(x)), mean_only=True)
        fit = self._densities(basis, y, shares)[0].logsumexp(dim=0).mean()
        return self.settings.beta * self.divergence() / self.rows - fit  # type: ignore[no-any-return]

    @torch.no_grad()
    def condition(self, x: Tensor, y: Tensor) -> None:
        products = y.new_zeros(())
        for part in in_chunks(torch.column_stack([x, y])):
            draws = self.latent(part[:, :-1])
            products = products + self._weighted(self.head.basis(draws.flatten(0, 1)), part[:, -1], self.shares(draws))
        self.solve(products, mean_only=True)
