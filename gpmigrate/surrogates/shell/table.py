"""What the answers say about each cell's rate, once the shell is known: the least and the most that it can be."""

from functools import cached_property

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, row_keys
from gpmigrate.formula import Node, as_node
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.cells import at_top
from gpmigrate.surrogates.shell.figures import estimates
from gpmigrate.surrogates.shell.form import Shell
from gpmigrate.surrogates.shell.keys import cells_of, entries, look_up, size_of
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.survey.constants import ON_GRID
from gpmigrate.tariff import Output


class RateTable:
    """Arrays have an entry for each cell that has an answer."""

    def __init__(self, shell: Shell, quotes: Quotes, spec: Output) -> None:
        self.shell, self.quotes, self._domain, self._spec = shell, quotes, quotes.domain, spec
        self._keys, self.first, self.cell, self.counts = np.unique(
            row_keys(cells_of(shell.cells, quotes.levels)), return_index=True, return_inverse=True, return_counts=True
        )
        self._parts, self._is_at_least = shell.parts(quotes.domain, quotes.levels), quotes.is_at(shell.least)
        widest = self._bounds(c.EXACT_WORST * shell.noise)
        plain, guess = self._bounds(shell.noise), self._guess(widest[0] > widest[1])
        choices = [plain, widest, (guess, guess)]
        if shell.step:
            choices = [
                *map(self._on_lattice, [*([self._exact_bounds()] if shell.slack is not None else []), plain, widest]),
                *choices,
            ]
        is_possible = [low <= high for low, high in choices]
        self.low, self.high = (np.select(is_possible, side) for side in zip(*choices, strict=True))
        self.is_on_lattice: Bools = np.any(is_possible[:-3], axis=0) & np.isfinite(self.low)
        on_lattice = np.rint(guess / (shell.step or 1)) * shell.step
        self.rates: Floats = np.clip(np.where(self.is_on_lattice, on_lattice, guess), self.low, self.high)
        is_missed = spec.excess(shell.on(self._domain, quotes.levels, self.rates[self.cell]), quotes.y) > 1
        is_missed = (np.bincount(self.cell, is_missed) > 0) & self.can_serve
        self.is_torn: Bools = (widest[0] > widest[1]) | is_missed  # no rate gives all its answers

    @property
    def can_serve(self) -> bool:
        """Unless the rates are rounded, one answer has to tell a cell's rate well enough."""
        tolerance = np.median(self._spec.tolerance(self.quotes.y))
        return bool(self.shell.step or self.shell.noise <= c.TABLED_NOISE * tolerance)

    def _guess(self, is_torn: Bools) -> Floats:
        """By least squares on the answers above the minimum premium; the median where they contradict each other."""
        guess, rows = np.zeros(len(self.first)), np.flatnonzero(~self._is_at_least)
        guess[self.cell[rows]] = estimates(self.quotes.take(rows), self.shell)[0]
        each = (self.quotes.y - self._parts.offset) / (self._parts.slope + 1e-200)
        for cell in np.flatnonzero(is_torn)[: c.MOST_ROWS]:
            guess[cell] = np.quantile(each[self.cell == cell], 0.5, method="lower")
        return guess

    def _shared(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """What all answers of a cell allow. One at the minimum premium only limits the rate from above."""
        least, most, tells = np.full(len(self.first), -np.inf), np.full(len(self.first), np.inf), self._parts.slope > 0
        np.maximum.at(least, self.cell, np.where(self._is_at_least | ~tells, -np.inf, low))
        np.minimum.at(most, self.cell, np.where(tells, high, np.inf))
        return least, most

    def _bounds(self, slack: float) -> tuple[Floats, Floats]:
        rest, slope = self.quotes.y - self._parts.offset, self._parts.slope + 1e-200
        return self._shared((rest - slack) / slope, (rest + slack) / slope)

    def _on_lattice(self, bounds: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        step = self.shell.step
        return np.ceil(bounds[0] / step - ON_GRID) * step, np.floor(bounds[1] / step + ON_GRID) * step

    def _exact_bounds(self) -> tuple[Floats, Floats]:
        """By halving: the output rises with the rate, through every rounding."""
        y, step, slope = self.quotes.y, self.shell.step, self._parts.slope + 1e-9
        slack, reach = (self.shell.slack or 0) + c.HAIR + c.ARITHMETIC * np.abs(y), c.EXACT_WORST * self.shell.noise
        firsts = []
        for target in (y - slack, y + slack):
            low, high = (np.floor((y - self._parts.offset + side * reach) / slope / step) + side for side in (-1, 1))
            for _ in range(c.BISECTIONS):
                middle = np.floor((low + high) / 2)
                is_reached = self.shell.around(middle * step, self._parts) >= target
                low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
            firsts.append(high)
        return self._shared(firsts[0] * step, (firsts[1] - 1) * step)

    def find(self, levels: Ints) -> Ints:
        """Each policy's cell, or −1 if that has no answer."""
        keys = row_keys(cells_of(self.shell.cells, levels))
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, places, -1)

    @cached_property
    def is_open(self) -> Bools:
        """Whether the doubt about the rate matters on the cell's largest policy."""
        top = at_top(self._domain, self.shell, self.quotes.levels[self.first])
        low, high = (
            self.shell.on(self._domain, top, np.nan_to_num(side, neginf=0, posinf=1e30))
            for side in (self.low, self.high)
        )
        # Off the lattice the estimate lies in the middle, and the bounds have room to spare.
        allowed = np.maximum(self._spec.tolerance(high), c.OPEN_NOISE * self.shell.noise * (not self.shell.step))
        is_coarse = max(own.step for own in self.shell.rounds) > allowed  # then any doubt tips some policy over
        return np.asarray((high - low > allowed) | (is_coarse & self.is_on_lattice & (self.high > self.low)))

    def limited(self, rate: Node | None) -> Node:
        """A rate for every cell, kept to what the answers allow. Without one, the table alone."""
        cells = self.shell.cells
        entry = entries(self._domain, cells, self.quotes.levels[self.first])

        def table(known: Floats, other: float) -> Node:
            values = np.full(size_of(self._domain, cells), other)
            values[entry] = known
            return look_up(self._domain, cells, values)

        if rate is None:
            return table(self.rates, float(np.median(self.rates)))
        low, high = (np.where(self.is_open, side, self.rates).clip(-c.HUGE, c.HUGE) for side in (self.low, self.high))
        return as_node(np.clip(rate, table(low, -c.HUGE), table(high, c.HUGE)))
