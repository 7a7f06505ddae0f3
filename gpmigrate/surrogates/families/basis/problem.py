"""All outputs' answers on one list of policies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, distinct, places, spread_evenly
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.survival import Policies
from gpmigrate.surrogates.families.samples import Sample
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axes


class Targets(NamedTuple):
    """Each is [output, policy]."""

    y: Tensor
    size: Tensor  # what a misfit is relative to
    floor: Tensor  # the variance of rounding, and of detail that the tolerance makes not worth fitting
    unit: Tensor  # the tolerance
    wanted: Tensor  # 1, or else 0 where the answer follows some regime's own formula


class Problem(NamedTuple):
    policies: Policies
    targets: Targets

    @staticmethod
    def of(axes: Axes, samples: Mapping[int, Sample], device: torch.device) -> "Problem":
        levels = distinct(np.vstack([sample.rows.levels for sample in samples.values()]))
        targets = np.zeros((len(Targets._fields), max(samples) + 1, len(levels)))
        for output, sample in samples.items():
            has_cents = np.allclose(sample.y / c.CENT, np.rint(sample.y / c.CENT), rtol=1e-13, atol=0)
            step = sample.rounding or c.CENT * (has_cents and sample.units.min() >= c.CENT)
            floor = step**2 / 12 + (sample.units / c.MARGIN) ** 2
            size = sizes(axes, sample, sample.rows.levels, sample.y)
            rows = places(levels, sample.rows.levels)
            targets[:, output, rows] = sample.y, size, floor, sample.units, np.ones(len(rows))
        return Problem.at(axes.tariff, levels, Targets(*torch.as_tensor(targets, device=device)))

    @staticmethod
    def at(tariff: Tariff, levels: Ints, targets: Targets) -> "Problem":
        return Problem(Policies(tariff, levels, targets.y.device, targets.y), targets)

    def take(self, rows: Ints) -> "Problem":
        index = self.policies.tensor(rows, np.int64)
        return Problem(self.policies.take(rows), Targets(*(part[:, index] for part in self.targets)))

    def thinned(self, most: int) -> "Problem":
        return self if len(self.policies) <= most else self.take(spread_evenly(len(self.policies), most))


def sizes(axes: Axes, sample: Sample, levels: Ints, y: Floats) -> Floats:
    """The outputs `y`, but not far below what the sample has for such amounts."""

    def logs(rows: Ints) -> Floats:
        amounts = (axes.tariff.domain.inputs[column].numbers(rows[:, column]) for column in axes.amounts)
        return np.column_stack([np.ones(len(rows)), *map(np.log1p, amounts)])

    powers = np.linalg.lstsq(logs(sample.rows.levels), np.log(np.abs(sample.y) + sample.units))[0]
    return np.hypot(y, c.SIZE_FLOOR * np.exp(logs(levels) @ powers))
