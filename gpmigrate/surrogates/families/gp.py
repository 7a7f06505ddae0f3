"""For an output that has no structure of a tariff's: an exact GP, rough along a few axes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.formula import Node, Program
from gpmigrate.formula.inputs import along
from gpmigrate.surrogates.base import Estimate, State
from gpmigrate.surrogates.encoding import features_of
from gpmigrate.surrogates.families import constants as c
from gpmigrate.surrogates.families.base import Family, Fit, Task
from gpmigrate.surrogates.families.samples import Rows, Sample, amount_share, can_divide
from gpmigrate.tariff.axes import Axes, Axis

if TYPE_CHECKING:
    from gpmigrate.surrogates.exact import ExactGP


class _Rough(NamedTuple):
    axis: Axis
    least: float
    width: float


@dataclass(frozen=True)
class _Shape:
    """The GP models the output for each unit of `amount`, or its logarithm, on the inputs and the `rough` axes."""

    axes: Axes
    amount: int | None = None
    log: bool = False
    rough: Sequence[_Rough] = ()

    @cached_property
    def features(self) -> list[Node]:
        tariff = self.axes.tariff
        return [*features_of(tariff.domain), *((along(tariff, a) - least) / width for a, least, width in self.rough)]

    @cached_property
    def share(self) -> Node:
        return amount_share(self.axes.tariff.domain, self.amount)

    def encode(self, rows: Rows) -> Floats:
        return Program(self.features)(rows.levels).T

    def output(self, mean: Any, share: Any) -> Any:
        return share * (np.exp(np.minimum(mean, c.LARGEST_LOG)) if self.log else mean)

    def untrained(self, device: torch.device) -> "ExactGP":
        from gpmigrate.surrogates.exact import ExactGP  # most runs never need GPyTorch's second of start-up

        width = len(self.features)
        return ExactGP(width, range(width - len(self.rough), width), device)


class Structured(Fit):
    def __init__(self, shape: _Shape, gp: "ExactGP", sample: Sample) -> None:
        self.shape, self.gp, self.sample = shape, gp, sample

    @staticmethod
    def trained(shape: _Shape, gp: "ExactGP", sample: Sample, steps: int) -> "Structured":
        rates = sample.y / sample.rows.evaluate(shape.share)
        gp.fit(shape.encode(sample.rows), np.log(rates) if shape.log else rates, steps, c.TUNING_ROWS)
        return Structured(shape, gp, sample)

    @cached_property
    def node(self) -> Node:
        node: Node = self.shape.output(self.gp.mean(self.shape.features), self.shape.share)
        return node

    @property
    def sources(self) -> list[Axis]:
        return self.shape.axes.inputs

    def rough_axes(self) -> list[Axis]:
        return [rough.axis for rough in self.shape.rough]

    @property
    def handicap(self) -> float:
        return 1.0 if len(self.sample.y) < c.MANY_ANSWERS else c.GP_HANDICAP

    def _slopes(self, rows: Rows) -> Floats:
        """Of the output in the GP's mean."""
        return self.predict(rows) if self.shape.log else rows.evaluate(self.shape.share)

    def variance(self, rows: Rows) -> Floats:
        return self.gp.variance(self.shape.encode(rows)) * self._slopes(rows) ** 2

    def misfit(self, rows: Rows) -> Floats:
        return self.gp.noise * self._slopes(rows) ** 2

    def covariance(self, rows: Rows) -> Tensor:
        slopes = torch.as_tensor(self._slopes(rows), device=self.gp.device)
        return self.gp.covariance(self.shape.encode(rows)) * torch.outer(slopes, slopes)

    @cached_property
    def _left_out(self) -> Estimate:
        (means, variance), shares = self.gp.leave_one_out(), self.sample.rows.evaluate(self.shape.share)
        outputs = self.shape.output(means, shares)
        return Estimate(outputs, variance * (outputs if self.shape.log else shares) ** 2)

    def leave_one_out(self) -> Estimate:
        return self._left_out

    def statements(self) -> Iterator[str]:
        yield "is interpolated by a Gaussian process, because no ratio of tables fits the answers as well"


class _GPLearner:
    _fit: Structured | None = None

    def __init__(self, family: Family) -> None:
        self._axes, self._device = family.axes, family.device

    def fit(self, task: Task) -> Structured:
        sample, last, candidates = task.sample, self._fit, []
        if last and not (last.shape.log and sample.y.min() <= 0):
            candidates.append(Structured.trained(last.shape, last.gp, sample, c.LATER_STEPS))
        for shape in self._shapes(task) if task.is_challenge or not candidates else ():
            candidates.append(Structured.trained(shape, shape.untrained(self._device), sample, c.FIRST_STEPS))
        self._fit = min(candidates, key=lambda fit: fit.left_out_error)
        return self._fit

    def _shapes(self, task: Task) -> list[_Shape]:
        """One with all that is known about the output, and a plain one."""
        tariff, rough = self._axes.tariff, []
        for axis in task.leader.rough_axes()[: c.ROUGH_AXES] if task.leader else ():
            values = axis.values(tariff, task.sample.rows.levels)
            rough.append(_Rough(axis, float(values.min()), float(np.ptp(values)) or 1.0))
        amount = task.amount if can_divide(tariff.domain, task.amount) else None
        informed, plain = _Shape(self._axes, amount, bool(task.sample.y.min() > 0), tuple(rough)), _Shape(self._axes)
        return [plain] if informed == plain else [informed, plain]

    def save(self) -> State:
        assert self._fit
        shape = self._fit.shape
        rough = [[axis.to_json(), *span] for axis, *span in shape.rough]
        return {"amount": shape.amount, "log": shape.log, "rough": rough}, self._fit.gp.save()

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Structured:
        rough = [_Rough(Axis.from_json(axis), *span) for axis, *span in data["rough"]]
        shape = _Shape(self._axes, data["amount"], data["log"], rough)
        self._fit = Structured(shape, shape.untrained(self._device), sample)
        self._fit.gp.load(tensors)
        return self._fit


class GPFamily(Family):
    is_challenger = True
    learns_remainders = True

    def learner(self, output: int) -> _GPLearner:
        return _GPLearner(self)
