"""What every family offers.

A model has one `Family` of each kind, and each of those a `Learner` for each output. A round begins with
`Family.prepare`. Then the outputs are finished one after another, and `Learner.fit` gives each a `Fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.formula import Node, Program, Reference
from gpmigrate.surrogates.base import Estimate, State
from gpmigrate.surrogates.families.constants import ERROR_QUANTILE, HOPELESS, SURPRISE
from gpmigrate.surrogates.families.samples import Rows, Sample, Source
from gpmigrate.surrogates.families.settings import AutoSettings
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff.axes import Axes, Axis


class Rate(NamedTuple):
    """The part of an output that multiplies its amount, scaled to be near 1. Later outputs may build on it."""

    node: Node
    slope: Node  # how far the output moves when the rate moves by 1


class Fit(ABC):
    """A formula for one output's sample, with its posterior. Everything is in the tariff's units."""

    sample: Sample

    @property
    @abstractmethod
    def node(self) -> Node: ...

    @property
    def rate(self) -> Rate | None:
        return None

    @property
    @abstractmethod
    def sources(self) -> Sequence[Source]:
        """All that the node depends on: axes, and the rates of earlier outputs."""

    def rough_axes(self) -> list[Axis]:
        """The axes along which the output has detail that no smooth curve gives, the strongest first."""
        return []

    @property
    def is_settled(self) -> bool:
        """Whether it explains the answers down to their noise, and only lacks answers. Later families then rest."""
        return False

    @property
    def handicap(self) -> float:
        """The factor on its left-out error in the contest."""
        return 1.0

    @abstractmethod
    def variance(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def misfit(self, rows: Rows) -> Floats:
        """What an answer's variance has beyond `variance` and rounding: detail that the formula cannot follow."""

    @abstractmethod
    def covariance(self, rows: Rows) -> Tensor:
        """On the family's device."""

    @abstractmethod
    def leave_one_out(self) -> Estimate:
        """For each answer of the sample, the prediction without it."""

    @abstractmethod
    def statements(self) -> Iterable[str]:
        """For `explain`. Each continues the output's name: "follows tables by …"."""

    def within(self, low: Floats, high: Floats) -> "Fit":
        """The fit once each answer is known to lie between bounds, if the family can make use of that."""
        return self

    @cached_property
    def _program(self) -> Program:
        return Program([self.node])

    def predict(self, rows: Rows) -> Floats:
        return np.asarray(self._program(*rows)[0])

    @cached_property
    def left_out_error(self) -> float:
        """In tolerances, what most answers stay within."""
        errors = np.abs(self.leave_one_out().mean - self.sample.y) / self.sample.units
        return float(np.quantile(np.fmin(errors, HOPELESS), ERROR_QUANTILE))

    def suffices(self, *, final: bool) -> bool:
        """When no more answers will come, none may be missed by more than its variance foretold."""
        if self.left_out_error > 1 or not final:
            return self.left_out_error <= 1
        mean, variance = self.leave_one_out()
        return not (np.abs(mean - self.sample.y) > np.maximum(self.sample.units, SURPRISE * np.sqrt(variance))).any()


class Round(NamedTuple):
    """All outputs, before any is finished. Each has its place in the tariff file as its number."""

    samples: Mapping[int, Sample]  # in the order of finishing; an output that its regimes give whole has none
    findings: Sequence[Findings]
    rng: np.random.Generator
    final: bool  # no more answers will come
    rivals: Mapping[int, Fit] = {}  # the last round's best fit, for each output in which this family had no part
    glance: Callable[[int], float] = lambda _: np.inf  # the left-out error of a quick fit by the other families


@dataclass(frozen=True)
class Task:
    """One output in one round.

    The sample is the round's, with the earlier outputs known. If its regimes then prove false, a second task
    has all the answers. A fit to other policies than the task's does not count.
    """

    sample: Sample
    findings: Findings
    links: Mapping[Reference, list[Axis]]  # the rates that may be built on, each with its rough axes
    amount: int | None  # the input that the output is roughly proportional to
    rng: np.random.Generator
    final: bool
    leader: Fit | None = None  # the best fit of the families before this one
    is_challenge: bool = True  # if not, a challenger only brings the fit with which it leads up to date
    is_glance: bool = False  # the fit will not be used, so one start is enough


class Learner(Protocol):
    """One family's work on one output, from round to round."""

    def fit(self, task: Task) -> Fit | None:
        """None where the family has nothing to offer."""

    def save(self) -> State: ...

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Fit | None:
        """The last fit again. If the learner has rested since, the sample is a newer one, and the fit is not used."""


class Family(ABC):
    # A challenger is too dear to fit in every round. It is called when the others are stuck, and stays if it leads.
    is_challenger: ClassVar[bool] = False
    learns_remainders: ClassVar[bool] = False  # it may be given what another family leaves over

    def __init__(self, axes: Axes, settings: AutoSettings, device: torch.device) -> None:
        self.axes, self.settings, self.device = axes, settings, device

    @abstractmethod
    def learner(self, output: int) -> Learner:
        """A new one."""

    def prepare(self, round_: Round) -> None:  # noqa: B027 - most families need no view of all outputs
        """The place to fit all outputs together."""

    def forget(self, output: int) -> None:  # noqa: B027
        """The output's next sample is of another quantity, such as the rate behind it. It gets a new learner."""

    def save(self) -> State:
        """What the learners share."""
        return {}, {}

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:  # noqa: B027
        """This comes before the learners' `load`."""
