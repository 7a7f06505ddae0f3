"""A regressor that is a torch module, and how it is fitted."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Module

from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.networks.training import Schedule, train
from gpmigrate.surrogates.per_output import Moments, Regressor, RegressorSettings, moments_of

if TYPE_CHECKING:
    from optuna import Trial

_HELD_SHARE = 0.1
_MOST_HELD = 2_000


class NetworkSettings(RegressorSettings):
    steps: int | None = Field(default=None, ge=1)  # by default they grow with the rows
    lr: float = Field(default=0.02, gt=0)
    batch_size: int = Field(default=256, ge=2, le=16_384)

    batch_sizes: ClassVar[tuple[int, ...]] = (256, 512, 1024)
    least_lr: ClassVar[float] = 1e-4

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_float("lr", cls.least_lr, 0.1, log=True)
        trial.suggest_categorical("batch_size", cls.batch_sizes)

    def schedule(self, rows: int) -> Schedule:
        return Schedule(self.steps or min(400 + rows // 4, 6_000), self.lr, self.batch_size)


class Split:
    """Some rows are held out, for early stopping and calibration. They stay the same as more rows arrive."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        held = np.random.default_rng(0).random(len(x)) < min(_HELD_SHARE, _MOST_HELD / len(x))
        self.held = torch.as_tensor(held & (len(x) >= 30), device=x.device)
        self.x, self.y, self.held_x, self.held_y = x[~self.held], y[~self.held], x[self.held], y[self.held]


class Network(Regressor, Module):
    rows = 1  # the number of answers being trained on, which weighs the data against the prior

    @abstractmethod
    def start(self, split: Split) -> None:
        """Set the parameters from the data, before the first training."""

    @abstractmethod
    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """For each answer of a batch."""

    def condition(self, x: Tensor, y: Tensor) -> None:
        """Set whatever has a closed form, given the other parameters."""

    def conclude(self, x: Tensor, y: Tensor, schedule: Schedule) -> None:
        """Take in the held-out rows too. `schedule` is that of the steps that proved useful."""
        self.condition(x, y)

    def score(self, split: Split) -> Tensor:
        return (moments_of(self, split.held_x).mean - split.held_y).square().mean()

    def fit(self, x: Tensor, y: Tensor, seed: int, *, resume: bool) -> tuple[Tensor, Moments]:
        split, schedule = Split(x, y), self.settings.schedule(len(x))
        self.rows = len(split.x)
        if resume:
            schedule = schedule._replace(steps=1 + schedule.steps // 3, lr=schedule.lr / 3)
        else:
            self.to(x.device, torch.float64)
            with time_limit(seconds_left() / 3):
                self.start(split)
        with time_limit(0.8 * seconds_left()):
            score = (lambda: self.score(split)) if len(split.held_x) else None
            steps = train(self, self.loss, split.x, split.y, schedule, score)
        self.condition(split.x, split.y)
        unseen = moments_of(self, split.held_x)
        self.conclude(x, y, schedule._replace(steps=steps))
        return split.held, unseen

    def save(self) -> dict[str, Tensor]:
        return dict(self.state_dict())

    def load(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self.to(device, torch.float64).eval().load_state_dict(tensors)
