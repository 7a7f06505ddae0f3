"""The fallback for an output that is no ratio of tables: an exact GP, rough along a few axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.auto.basis import Basis, Rows
from gpmigrate.surrogates.auto.fitted import Sample, amounts_of
from gpmigrate.surrogates.base import Estimate, State
from gpmigrate.surrogates.encoding import encode
from gpmigrate.tariff.axes import Axis

_TUNING_ROWS = 600


class Structured:
    """Models the output for each unit of `amount`, or its logarithm, on the inputs and the `rough` axes."""

    def __init__(self, basis: Basis, sample: Sample, amount: int | None, log: bool, rough: list[Axis]) -> None:
        from gpmigrate.surrogates.exact import ExactGP  # most runs never need GPyTorch's second of start-up

        self._basis, self.sample, self.amount, self.log, self.rough = basis, sample, amount, log, rough
        width = self._features(sample.rows).shape[1]
        self.gp = ExactGP(width, range(width - len(rough), width), basis.device)

    def _features(self, rows: Rows) -> Floats:
        tariff = self._basis.axes.tariff
        grids = [self._basis.dimensions[self._basis.number(axis)].grid for axis in self.rough]
        along = [(a.values(tariff, rows.levels) - g[0]) / np.ptp(g) for a, g in zip(self.rough, grids, strict=True)]
        return np.column_stack([encode(tariff.domain, rows.levels), *along])

    def fit(self, sample: Sample, steps: int) -> None:
        self.sample = sample
        rates = sample.y / amounts_of(self._basis, self.amount, sample.rows)
        self.gp.fit(self._features(sample.rows), np.log(rates) if self.log else rates, steps, _TUNING_ROWS)

    def _outputs(self, rows: Rows, means: Floats) -> tuple[Floats, Floats]:
        """The outputs for the GP's means, and their slopes in those."""
        amounts = amounts_of(self._basis, self.amount, rows)
        outputs = amounts * (np.exp(np.minimum(means, 100)) if self.log else means)
        return outputs, outputs if self.log else amounts

    def _at(self, rows: Rows) -> tuple[Floats, Floats]:
        return self._outputs(rows, self.gp.predict(self._features(rows)))

    def predict(self, rows: Rows) -> tuple[Floats, None]:
        return self._at(rows)[0], None

    def variance(self, rows: Rows) -> Floats:
        return self.gp.variance(self._features(rows)) * self._at(rows)[1] ** 2

    def misfit(self, rows: Rows) -> Floats:
        return self.gp.noise * self._at(rows)[1] ** 2

    def covariance(self, rows: Rows) -> Tensor:
        slopes = self._basis.tensor(self._at(rows)[1])
        return self.gp.covariance(self._features(rows)) * torch.outer(slopes, slopes)

    def leave_one_out(self) -> Estimate:
        means, variance = self.gp.leave_one_out()
        outputs, slopes = self._outputs(self.sample.rows, means)
        return Estimate(outputs, variance * slopes**2)

    def save(self) -> State:
        return {
            "amount": self.amount,
            "log": self.log,
            "rough": [a.to_json() for a in self.rough],
        }, self.gp.save()

    @staticmethod
    def load(basis: Basis, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> "Structured":
        model = Structured(basis, sample, data["amount"], data["log"], [Axis.from_json(a) for a in data["rough"]])
        model.gp.load(tensors)
        return model
