"""`xgb`: XGBoost (Chen and Guestrin, 2016). Several boosters each stop early on another part of the answers.

Their mean is the prediction, and their disagreement its spread.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
import xgboost
from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.per_output import Moments, PerOutput, Regressor, RegressorSettings

if TYPE_CHECKING:
    from optuna import Trial

_PATIENCE = 30


class BoostingSettings(RegressorSettings):
    mean: Literal["constant", "linear"] = "linear"
    members: int = Field(default=5, ge=2, le=50)
    rounds: int = Field(default=10_000, ge=1)
    max_depth: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=0.05, gt=0, le=1)
    colsample_bytree: float = Field(default=1.0, gt=0, le=1)
    subsample: float = Field(default=0.7, gt=0, le=1)
    reg_alpha: float = Field(default=0.01, ge=0)
    reg_lambda: float = Field(default=1.0, ge=0)
    gamma: float = Field(default=0.0, ge=0)
    min_child_weight: float = Field(default=2.0, ge=0)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        trial.suggest_int("max_depth", 5, 75)
        ranges = {
            "learning_rate": (0.001, 0.1),
            "colsample_bytree": (0.2, 0.6),
            "subsample": (0.4, 0.8),
            "reg_alpha": (0.01, 10),
            "reg_lambda": (1e-8, 10),
            "gamma": (1e-8, 10),
            "min_child_weight": (2, 100),
        }
        for name, (low, high) in ranges.items():
            trial.suggest_float(name, low, high, log=True)


class _OnTime(xgboost.callback.TrainingCallback):
    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return seconds_left() < 0


class Boosters(Regressor):
    boosters: list[xgboost.Booster]
    misfit: Tensor

    def fit(self, x: Tensor, y: Tensor, seed: int, *, resume: bool) -> tuple[Tensor, Moments]:
        members = min(self.settings.members, len(x))
        options = self.settings.model_dump(exclude={"mean", "members", "rounds"})
        options |= {"seed": seed, "nthread": torch.get_num_threads()}
        rows, truth = x.cpu().numpy(), y.cpu().numpy()
        part = np.random.default_rng(seed).permutation(len(x)) % members
        self.boosters = []
        for member in range(members):
            held = part == member
            stopping = xgboost.callback.EarlyStopping(rounds=_PATIENCE, min_delta=1e-5, save_best=True)
            with time_limit(seconds_left() / (members - member)):
                booster = xgboost.train(
                    options,
                    xgboost.DMatrix(rows[~held], truth[~held]) if members > 1 else xgboost.DMatrix(rows, truth),
                    self.settings.rounds,
                    evals=[(xgboost.DMatrix(rows[held], truth[held]), "held")],
                    callbacks=[stopping, _OnTime()],
                    verbose_eval=False,
                )
            self.boosters.append(booster)
        each = self._each(x)
        unseen = each.gather(0, torch.as_tensor(part, device=x.device)[None])[0]
        self.misfit = (unseen - y).square().mean() + 1e-12
        # On its own rows a booster's disagreement with the others gives its error away, so it cannot calibrate.
        return y.new_ones(len(y), dtype=torch.bool), Moments(unseen, self.misfit.expand(len(y)))

    def _each(self, x: Tensor) -> Tensor:
        rows = x.cpu().numpy()
        return x.new_tensor(np.array([booster.inplace_predict(rows) for booster in self.boosters]))

    def moments(self, x: Tensor) -> Moments:
        """The mean of the boosters errs less than one does, whose error `misfit` is."""
        each = self._each(x)
        return Moments(each.mean(dim=0), (each - each.mean(dim=0)).square().mean(dim=0) + 0.75 * self.misfit)

    def save(self) -> dict[str, Tensor]:
        """In XGBoost's own binary JSON, which holds no code."""
        stored = (np.frombuffer(booster.save_raw("ubj"), dtype=np.uint8) for booster in self.boosters)
        return {"misfit": self.misfit, **{str(member): torch.from_numpy(raw) for member, raw in enumerate(stored)}}

    def load(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self.misfit = tensors["misfit"].to(device)
        stored = (tensors[str(member)].numpy() for member in range(len(tensors) - 1))
        self.boosters = [xgboost.Booster(model_file=bytearray(raw)) for raw in stored]


class XGBoost(PerOutput):
    settings_type = BoostingSettings
    regressor_type = Boosters
