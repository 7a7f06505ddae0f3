"""A surrogate made of one regressor for each output. It scales, chunks, calibrates and stores for them all."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.surrogates.base import Estimate, Settings, State, nest, unnest
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.encoding import encode, feature_names
from gpmigrate.tariff import Tariff

_CPU_CHUNK = 2_048
_DEVICE_BYTES_PER_ROW = 1_000_000  # a generous bound: draws × inducing points × a few float64 copies
_REBUILD = 2  # answers that have grown by this factor get a fresh start
_REACH = 0.5  # how far errors that no kernel accounts for are correlated, in standard deviations of the inputs


class RegressorSettings(Settings):
    mean: Literal["constant", "linear"] = "constant"


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor


class Regressor(ABC):
    """One output as a function of the features. Both are standardised, and float64 on the device."""

    def __init__(self, settings: Any, inputs: int, rows: int) -> None:
        """`rows` is the number of answers of the first fit."""
        super().__init__()
        self.settings, self.inputs = settings, inputs

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor, seed: int, *, resume: bool) -> tuple[Tensor, Moments]:
        """Returns which rows were held out for a time, and what was predicted for them then."""

    @abstractmethod
    def moments(self, x: Tensor) -> Moments: ...

    def predict(self, x: Tensor) -> Tensor:
        return self.moments(x).mean

    def covariance(self, x: Tensor) -> Tensor:
        """The part of the variance whose correlations the model knows."""
        return x.new_zeros(len(x), len(x))

    def explain(self, x: Tensor, names: list[str], ranges: Tensor) -> list[str]:
        """`ranges` are the features' declared ranges, in standardised units."""
        return ["is an interpolation between the answers; this model looks for no structure"]

    @abstractmethod
    def save(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def load(self, tensors: Mapping[str, Tensor], device: torch.device) -> None: ...


def in_chunks(x: Tensor) -> tuple[Tensor, ...]:
    fitting = torch.cuda.mem_get_info(x.device)[0] // _DEVICE_BYTES_PER_ROW if x.is_cuda else 0
    return torch.split(x, max(_CPU_CHUNK, fitting))


@torch.no_grad()
def moments_of(regressor: Regressor, x: Tensor) -> Moments:
    return Moments(*map(torch.cat, zip(*map(regressor.moments, in_chunks(x)), strict=True)))


class Scaling(NamedTuple):
    """output = trend · (1, x) + size · regressor(x), where x = (features − centre) / spread."""

    centre: Tensor
    spread: Tensor
    trend: Tensor  # [1 + feature, output]
    size: Tensor

    @staticmethod
    def of(features: Tensor, answers: Tensor, *, linear: bool) -> "Scaling":
        centre, spread = features.mean(dim=0), features.std(dim=0, correction=0)
        spread = torch.where(spread > 1e-12, spread, 1.0)
        x, level = (features - centre) / spread, answers.mean(dim=0)
        slopes = torch.linalg.pinv(x, rtol=1e-3) @ (answers - level) * linear
        size = (answers - level - x @ slopes).std(dim=0, correction=0)
        return Scaling(centre, spread, torch.cat([level[None], slopes]), size + 1e-12 * level.abs() + 1e-100)

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread

    def trend_at(self, x: Tensor) -> Tensor:
        return self.trend[0] + x @ self.trend[1:]

    def residuals(self, features: Tensor, answers: Tensor) -> Tensor:
        return (answers - self.trend_at(self.standardise(features))) / self.size


class PerOutput:
    settings_type: ClassVar[type[Settings]]
    regressor_type: ClassVar[Callable[..., Regressor]]
    formula = None
    scaling: Scaling
    _calibration: Tensor  # for each output, a factor on the regressor's variance
    _left_out: Tensor  # [mean or variance, policy, output]

    def __init__(self, tariff: Tariff, settings: RegressorSettings, seed: int, device: torch.device) -> None:
        self.tariff, self.device, self._settings, self._seed = tariff, device, settings, seed
        self.trained = np.zeros((0, len(tariff.domain.names)), dtype=np.int64)
        self.regressors: list[Regressor] = []
        self._first_rows = 0

    def _features(self, levels: Ints) -> Tensor:
        return torch.as_tensor(encode(self.tariff.domain, levels), device=self.device)

    def _x(self, levels: Ints) -> Tensor:
        return self.scaling.standardise(self._features(levels))

    def _build(self, rows: int) -> None:
        self._first_rows, inputs = rows, len(self.scaling.centre)
        with torch.device("cpu"):
            self.regressors = [type(self).regressor_type(self._settings, inputs, rows) for _ in self.tariff.outputs]

    def fit(self, levels: Ints, answers: Floats, *, final: bool = False) -> None:
        features, truth = self._features(levels), torch.tensor(np.ascontiguousarray(answers), device=self.device)
        seeds = np.random.default_rng([self._seed, len(levels)]).integers(2**31, size=len(self.tariff.outputs)).tolist()
        # An output that was constant so far has a scale of next to nothing, which new answers may leave far behind.
        resume = len(levels) < _REBUILD * self._first_rows and self.scaling.residuals(features, truth).abs().max() < 100
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(seeds[0])
            if not resume:
                self.scaling = Scaling.of(features, truth, linear=self._settings.mean == "linear")
                self._build(len(levels))
            x, y = self.scaling.standardise(features), self.scaling.residuals(features, truth)
            self._calibration, self._left_out = y.new_ones(y.shape[1]), y.new_empty(2, *y.shape)
            for output, regressor in enumerate(self.regressors):
                with time_limit(seconds_left() / (len(self.regressors) - output)):
                    held, unseen = regressor.fit(x, y[:, output].contiguous(), seeds[output], resume=bool(resume))
                self._left_out[:, held, output] = torch.stack(unseen)
                self._left_out[:, ~held, output] = torch.stack(moments_of(regressor, x[~held]))
                self._calibration[output] = _widening(y[held, output], unseen)
        self.trained = levels
        self._left_out[0] = self.scaling.trend_at(x) + self.scaling.size * self._left_out[0]
        self._left_out[1] *= self._variance_unit

    @property
    def _variance_unit(self) -> Tensor:
        return self._calibration * self.scaling.size**2

    @torch.no_grad()
    def predict(self, levels: Ints) -> Floats:
        x = self._x(levels)
        means = [torch.cat([regressor.predict(part) for part in in_chunks(x)]) for regressor in self.regressors]
        return (self.scaling.trend_at(x) + self.scaling.size * torch.stack(means, dim=1)).cpu().numpy()

    def variance(self, levels: Ints) -> Floats:
        x = self._x(levels)
        variances = torch.stack([moments_of(regressor, x).variance for regressor in self.regressors], dim=1)
        return (variances * self._variance_unit).cpu().numpy()

    def misfit(self, levels: Ints) -> Floats:
        """None: `variance` is calibrated on whole errors."""
        return np.zeros((len(levels), len(self.regressors)))

    @torch.no_grad()
    def covariances(self, levels: Ints) -> list[Tensor]:
        x, covariances = self._x(levels), []
        nearness = torch.exp(-torch.cdist(x, x).square() / (2 * _REACH**2)).fill_diagonal_(1)
        for regressor, unit in zip(self.regressors, self._variance_unit, strict=True):
            known, variance = regressor.covariance(x), moments_of(regressor, x).variance
            share = (variance / known.diagonal().clamp(min=1e-300)).clamp(max=1).sqrt()
            rest = (variance - known.diagonal()).clamp(min=0).sqrt()
            covariances.append((known * torch.outer(share, share) + nearness * torch.outer(rest, rest)) * unit)
        return covariances

    def leave_one_out(self) -> Estimate:
        """Only the rows that the regressor held out were truly unseen. The others show its fit."""
        return Estimate(*self._left_out.cpu().numpy())

    @torch.no_grad()
    def explain(self) -> dict[str, list[str]]:
        x, names = self._x(self.trained[:_CPU_CHUNK]), feature_names(self.tariff.domain)
        statements = (regressor.explain(x, names, 1 / self.scaling.spread) for regressor in self.regressors)
        return dict(zip(self.tariff.outputs, statements, strict=True))

    def save(self) -> State:
        tensors = {"levels": torch.from_numpy(self.trained), "calibration": self._calibration}
        tensors |= {"left_out": self._left_out, **self.scaling._asdict()}
        for output, regressor in enumerate(self.regressors):
            tensors |= nest(str(output), regressor.save())
        return {"first_rows": self._first_rows, "settings": self._settings.model_dump()}, tensors

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.trained = tensors["levels"].numpy()
        self._settings = self._settings.model_validate(data["settings"])  # a later release may have other defaults
        self.scaling = Scaling(*(tensors[name].to(self.device) for name in Scaling._fields))
        self._calibration, self._left_out = tensors["calibration"].to(self.device), tensors["left_out"].to(self.device)
        self._build(data["first_rows"])
        for output, regressor in enumerate(self.regressors):
            regressor.load(unnest(str(output), tensors), self.device)


def _widening(truth: Tensor, unseen: Moments) -> float:
    """The factor on the variance with which 95% intervals would have covered 95% of the held-out answers."""
    if not len(truth):
        return 1.0
    ratios = ((truth - unseen.mean).square() / unseen.variance).sort().values
    return max(ratios[min(math.ceil(0.95 * (len(truth) + 1)), len(truth)) - 1].item() / 1.96**2, 1e-6)
