"""`gp`: one plain exact GP for each output, on the raw inputs. The honest baseline."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Formula, Reference
from gpmigrate.surrogates.base import Estimate, Settings, State, nest, unnest
from gpmigrate.surrogates.encoding import encode, features_of
from gpmigrate.surrogates.exact import MAX_ROWS, ExactGP
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    from optuna import Trial


class GPSettings(Settings):
    steps: int = Field(default=60, ge=1)
    tuning_rows: int = Field(default=1_000, ge=2)
    max_rows: int = Field(default=MAX_ROWS, ge=2)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        trial.suggest_int("steps", 10, 200, log=True)
        trial.suggest_int("tuning_rows", 200, 2_000, log=True)


class PlainGP:
    settings_type: ClassVar[type[Settings]] = GPSettings
    formula: Formula

    def __init__(self, tariff: Tariff, settings: GPSettings, seed: int, device: torch.device) -> None:
        self.tariff, self.device, self._settings = tariff, device, settings
        self.trained = np.zeros((0, len(tariff.domain.names)), dtype=np.int64)
        width = encode(tariff.domain, self.trained).shape[1]
        self.outputs = [ExactGP(width, (), device, settings.max_rows) for _ in tariff.outputs]

    def fit(self, levels: Ints, answers: Floats, *, final: bool = False) -> None:
        settings = self._settings
        steps = max(1, settings.steps // 3) if len(self.trained) else settings.steps
        self.trained = levels
        for model, values in zip(self.outputs, answers.T, strict=True):
            model.fit(encode(self.tariff.domain, levels), values, steps, settings.tuning_rows)
        self._write_formula()

    def _write_formula(self) -> None:
        means = (model.mean(features_of(self.tariff.domain)) for model in self.outputs)
        names = map(Reference.unrounded, self.tariff.outputs)
        self.formula = Formula.of(self.tariff, dict(zip(names, means, strict=True)))

    def predict(self, levels: Ints) -> Floats:
        return self.formula.unrounded(levels)

    def variance(self, levels: Ints) -> Floats:
        return np.column_stack([model.variance(encode(self.tariff.domain, levels)) for model in self.outputs])

    def misfit(self, levels: Ints) -> Floats:
        return np.tile([model.noise for model in self.outputs], (len(levels), 1))

    def covariances(self, levels: Ints) -> list[Tensor]:
        return [model.covariance(encode(self.tariff.domain, levels)) for model in self.outputs]

    def leave_one_out(self) -> Estimate:
        means, variances = zip(*(model.leave_one_out() for model in self.outputs), strict=True)
        return Estimate(np.column_stack(means), np.column_stack(variances))

    def explain(self) -> dict[str, list[str]]:
        statement = "is a smooth interpolation between the answers; this model looks for no structure"
        return {name: [statement] for name in self.tariff.outputs}

    def save(self) -> State:
        tensors = {"levels": torch.from_numpy(self.trained)}
        for output, model in enumerate(self.outputs):
            tensors |= nest(str(output), model.save())
        return {}, tensors

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.trained = tensors["levels"].numpy()
        for output, model in enumerate(self.outputs):
            model.load(unnest(str(output), tensors))
        self._write_formula()
