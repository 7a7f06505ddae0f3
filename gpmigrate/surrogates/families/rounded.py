"""A fit whose answers are rounded so coarsely that the formula has to round too, and the right way."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.formula import Node, as_node
from gpmigrate.formula.functions import Rounding
from gpmigrate.formula.listing import place_among
from gpmigrate.formula.tables import Offset, Table
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.constants import CAUTION, NEAR_A_TIE, SHARED_DOUBT, TIPPED
from gpmigrate.surrogates.families.samples import Rows, Sample, Source
from gpmigrate.tariff import Domain
from gpmigrate.tariff.axes import Axis


class Rounded(Fit):
    """Each answer says that the smooth value lies between `low` and `high`, which is far more than noise would."""

    def __init__(self, smooth: Fit, sample: Sample, low: Floats, high: Floats) -> None:
        self._smooth, self._bounds, self.sample, self.step = smooth, (low, high), sample, smooth.sample.rounding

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
        return self.unrounded.sources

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
        margins, spread = self.margins(rows), CAUTION * np.sqrt(variance + self.unrounded.misfit(rows)) + 1e-100
        sides = torch.from_numpy(np.stack([-margins, margins - self.step]) / spread)
        return np.asarray(torch.special.ndtr(sides).sum(dim=0).numpy())

    def doubt(self, rows: Rows) -> tuple[Floats, Floats]:
        """The chance of another multiple of the step, and the smooth value's standard deviation."""
        variance = self.unrounded.variance(rows)
        return self._chance(rows, variance), np.sqrt(variance)

    def variance(self, rows: Rows) -> Floats:
        variance = self.unrounded.variance(rows)
        return self._chance(rows, variance) * (self.step**2 + variance)

    def misfit(self, rows: Rows) -> Floats:
        return self._smooth.misfit(rows) + (self.step * TIPPED) ** 2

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
        yield from self.unrounded.statements()


class RoundedOutput(Rounded):
    """The answers themselves are the rounded values. The few that lie too near a tie for the formula are listed."""

    def __init__(self, smooth: Fit, sample: Sample, domain: Domain) -> None:
        super().__init__(smooth, sample, sample.y - smooth.sample.rounding / 2, sample.y + smooth.sample.rounding / 2)
        self._domain = domain

    @cached_property
    def _ties(self) -> Ints:
        steps = np.abs(self.unrounded.predict(self.sample.rows) - self.sample.y) / self.step
        rows = np.flatnonzero((steps >= 0.5) & (steps < 0.5 + NEAR_A_TIE))
        return (
            rows[np.unique(row_keys(self.sample.rows.levels[rows]), return_index=True)[1]]
            if self.is_settled
            else rows[:0]
        )

    @cached_property
    def node(self) -> Node:
        rounded = Rounding(self.unrounded.node, self.step)
        if not len(self._ties):
            return rounded
        place = place_among(self._domain, self.sample.rows.levels[self._ties], range(len(self._domain.names)))
        return as_node(np.where(place, Table(Offset(place, 1, len(self._ties)), self.sample.y[self._ties]), rounded))

    def statements(self) -> Iterator[str]:
        yield from super().statements()
        listed = f", and lists {len(self._ties)} of the answers, which lie too near a tie" * bool(len(self._ties))
        yield f"is rounded to a multiple of {self.step:g}{listed}"
