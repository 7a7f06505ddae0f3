"""A shell round a rate, as the contest's fits are: a formula with its doubts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Bools, Floats, Ints, among, places
from gpmigrate.formula import Node, as_node
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.samples import Rows, Sample, Source
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.cells import every_cell
from gpmigrate.surrogates.shell.describe import describe
from gpmigrate.surrogates.shell.keys import grouped, size_of
from gpmigrate.surrogates.shell.table import RateTable
from gpmigrate.tariff.axes import Axis


class Shelled(Fit):
    """The rate is the table's where that knows it, and otherwise the `smooth` fit's.

    That is a fit to the printed rates if they are rounded, and else to the output itself. A full table needs none.
    """

    def __init__(self, table: RateTable, sample: Sample, smooth: Fit | None, device: torch.device) -> None:
        self.sample, self._table, self._smooth, self._device = sample, table, smooth, device
        self._shell, self._domain = table.shell, table.quotes.domain

    def _slope(self, levels: Ints) -> Floats:
        return np.asarray(self._shell.parts(self._domain, levels).slope)

    def _lever(self, levels: Ints) -> Floats:
        """How far the output moves with the smooth fit."""
        return self._slope(levels) / c.PER if self._shell.step else np.ones(len(levels))

    @cached_property
    def _worst_miss(self) -> float:
        """In steps, how far the smooth fit's rates lie from what the answers allow."""
        table, smooth = self._table, self._smooth
        if not smooth or not self._shell.step or (~table.is_on_lattice & np.isfinite(table.low)).any():
            return np.inf
        cell, rates = table.find(smooth.sample.rows.levels), smooth.predict(smooth.sample.rows) / c.PER
        return float(np.abs(rates - rates.clip(table.low[cell], table.high[cell])).max() / self._shell.step)

    @property
    def has_typos(self) -> bool:
        return self._worst_miss > c.TYPO

    @property
    def _has_table(self) -> bool:
        return self._worst_miss > 0.5 and size_of(self._domain, self._shell.cells) <= c.MOST_LISTED

    @cached_property
    def node(self) -> Node:
        rate = None
        if self._smooth:
            parts, smooth = self._shell.node_parts(self._domain), self._smooth.node
            rate = as_node(smooth / c.PER if self._shell.step else (smooth - parts.offset) / (parts.slope + 1e-200))
        return self._shell.node(self._domain, rate if rate and not self._has_table else self._table.limited(rate))

    @property
    def rate(self) -> Rate | None:
        rate = self._smooth.rate if self._smooth else None
        lever = self._shell.node_parts(self._domain).slope / c.PER if self._shell.step else 1.0
        return rate and Rate(rate.node, as_node(rate.slope * lever))

    @property
    def sources(self) -> list[Source]:
        return [
            *(Axis(((column, 1),)) for column in self._shell.columns),
            *(self._smooth.sources if self._smooth else ()),
        ]

    def rough_axes(self) -> list[Axis]:
        return self._smooth.rough_axes() if self._smooth else []

    @property
    def is_settled(self) -> bool:
        return not self._smooth or self._smooth.is_settled

    @cached_property
    def is_open_to_typos(self) -> bool:
        """Whether the table is small enough to be asked for. Then no cell's rate is odd, whatever it is."""
        cells = every_cell(self._domain, self._shell) if self._shell.step or not self._smooth else None
        return cells is not None and len(cells) <= c.PLAUSIBLE_TABLE

    def _anything(self, levels: Ints) -> Floats:
        """The variance of a rate that nothing foretells."""
        return np.asarray((c.WILDEST * self._slope(levels) * np.abs(self._table.rates).max()) ** 2)

    def _from_table(self, levels: Ints) -> tuple[Bools, Floats]:
        """The policies whose rate the smooth fit gives, and the variance of the others."""
        table, cell = self._table, self._table.find(levels)
        widths = np.where(cell < 0, np.inf, (table.is_open * np.fmin(table.high - table.low, c.HUGE))[cell])
        is_smooth = (widths > 0) & bool(self._smooth)
        return is_smooth, ~is_smooth * (self._slope(levels) * np.fmin(widths, np.abs(table.rates).max()) / 2) ** 2

    def variance(self, rows: Rows) -> Floats:
        is_smooth, variance = self._from_table(rows.levels)
        if self._smooth and is_smooth.any():
            variance[is_smooth] = self._smooth.variance(own := rows.take(is_smooth)) * self._lever(own.levels) ** 2
        return variance

    def misfit(self, rows: Rows) -> Floats:
        is_smooth = self._from_table(rows.levels)[0]
        if self.is_open_to_typos:
            return np.asarray(is_smooth * self._anything(rows.levels))
        return is_smooth * (self._smooth.misfit(rows) if self._smooth else 0.0) * self._lever(rows.levels) ** 2

    def covariance(self, rows: Rows) -> Tensor:
        is_smooth, variance = self._from_table(rows.levels)
        cell = torch.as_tensor(grouped(self._shell.cells, rows.levels), device=self._device)
        spread, is_same = torch.as_tensor(np.sqrt(variance), device=self._device), cell[:, None] == cell
        covariance = torch.outer(spread, spread) * is_same
        if self._smooth and is_smooth.any():
            own, index = rows.take(is_smooth), torch.as_tensor(np.flatnonzero(is_smooth), device=self._device)
            lever, smooth = torch.as_tensor(self._lever(own.levels), device=self._device), self._smooth.covariance(own)
            spread = smooth.diagonal().sqrt()
            smooth = torch.where(is_same[index[:, None], index], torch.outer(spread, spread), smooth)
            covariance[index[:, None], index] = smooth * torch.outer(lever, lever)
        return covariance

    @cached_property
    def _left_out(self) -> Estimate:
        """A cell's only answer is foretold by the smooth fit, or else by nothing."""
        (rows, y, _, _), table = self.sample, self._table
        cell, mean = table.find(rows.levels), self.predict(rows)
        is_alone = (cell < 0) | (table.counts[cell] == 1)
        variance = np.where(is_alone, self._anything(rows.levels), self._shell.noise**2)
        mean[is_alone] = self._shell.on(self._domain, rows.levels, np.full(len(y), np.median(table.rates)))[is_alone]
        if self._smooth:
            is_alone &= among(rows.levels, self._smooth.sample.rows.levels)
            own, estimate = rows.levels[is_alone], self._smooth.leave_one_out()
            smooth, doubt = (part[places(self._smooth.sample.rows.levels, own)] for part in estimate)
            mean[is_alone] = self._shell.on(self._domain, own, smooth / c.PER) if self._shell.step else smooth
            variance[is_alone] = variance[is_alone] if self.is_open_to_typos else doubt * self._lever(own) ** 2
        return Estimate(mean, variance)

    def leave_one_out(self) -> Estimate:
        return self._left_out

    def statements(self) -> Iterator[str]:
        yield from describe(self._domain, self._shell)
        if self._has_table:
            others = "and otherwise from a formula" if self._smooth else "so they are memorised and follow no formula"
            yield f"takes the rates of {len(self._table.first):,} cells from the answers, {others}"
        if self._smooth:
            subject = "has a rate that" if self._shell.step else "in the other cells"
            yield from (f"{subject} {statement}" for statement in self._smooth.statements())
