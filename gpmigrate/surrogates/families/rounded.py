"""A fit whose answers are rounded so coarsely that the formula has to round too, and the right way."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.formula import Node
from gpmigrate.formula.functions import Rounding
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.constants import SHARED_DOUBT
from gpmigrate.surrogates.families.samples import Rows, Source
from gpmigrate.tariff.axes import Axis


class Rounded(Fit):
    """Each answer says that the smooth value lies between `low` and `high`, which is far more than noise would."""

    def __init__(self, smooth: Fit, low: Floats, high: Floats) -> None:
        self._smooth, self._bounds, self.sample, self.step = smooth, (low, high), smooth.sample, smooth.sample.rounding

    @cached_property
    def unrounded(self) -> Fit:
        return self._smooth.within(*self._bounds) if self._smooth.is_settled else self._smooth

    @cached_property
    def node(self) -> Node:
        return Rounding(self.unrounded.node, self.step)

    @property
    def rate(self) -> Rate | None:
        return self._smooth.rate

    @property
    def sources(self) -> Sequence[Source]:
        return self._smooth.sources

    def rough_axes(self) -> list[Axis]:
        return self._smooth.rough_axes()

    @property
    def is_settled(self) -> bool:
        return self._smooth.is_settled

    def margins(self, rows: Rows) -> Floats:
        """How far the smooth value lies from where it would round the other way."""
        steps = self.unrounded.predict(rows) / self.step
        return np.asarray((0.5 - np.abs(steps - np.rint(steps))) * self.step)

    def _chance(self, rows: Rows, variance: Floats) -> Floats:
        margins, spread = self.margins(rows), np.sqrt(variance + self.unrounded.misfit(rows)) + 1e-100
        sides = torch.from_numpy(np.stack([-margins, margins - self.step]) / spread)
        return np.asarray(torch.special.ndtr(sides).sum(dim=0).numpy())

    def doubt(self, rows: Rows) -> Floats:
        """The chance of another multiple of the step."""
        return self._chance(rows, self.unrounded.variance(rows))

    def variance(self, rows: Rows) -> Floats:
        variance = self.unrounded.variance(rows)
        return self._chance(rows, variance) * (self.step**2 + variance)

    def misfit(self, rows: Rows) -> Floats:
        return np.zeros(len(rows.levels)) if self.is_settled else self._smooth.misfit(rows)

    def covariance(self, rows: Rows) -> Tensor:
        """An answer only says on which side the value lies, so it settles a part of the doubt about similar ones."""
        covariance = self.unrounded.covariance(rows)
        own = covariance.diagonal().cpu().numpy()
        variance = torch.as_tensor(self._chance(rows, own) * (self.step**2 + own), device=covariance.device)
        scale = (SHARED_DOUBT * variance / covariance.diagonal().clamp(min=1e-200)).sqrt()
        return covariance * torch.outer(scale, scale) + torch.diag((1 - SHARED_DOUBT) * variance)

    def leave_one_out(self) -> Estimate:
        mean, variance = self._smooth.leave_one_out()
        return Estimate(np.rint(mean / self.step) * self.step, variance + self.step**2 / 4)

    def statements(self) -> Iterator[str]:
        yield from self._smooth.statements()
