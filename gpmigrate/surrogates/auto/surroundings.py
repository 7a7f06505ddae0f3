"""How far odd answers reach, as the answers round them show.

A *cell* is a policy without its amounts, like a cell of a rate table. A *site* is a cell without its short inputs, such
as sex and frequency. Odd cells whose sites touch make a *cluster*. A cell is *enclosed* if its cluster is small and
all round it has been asked for. Only then is it known to be no part of a regime.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Ints, among, distinct, row_keys, without
from gpmigrate.surrogates.auto import odd_constants as c
from gpmigrate.tariff.axes import Axes


def _long(axes: Axes) -> list[int]:
    return [column for column in _fixed(axes) if axes.tariff.domain.sizes[column] > c.SHORT]


def _fixed(axes: Axes) -> list[int]:
    return [column for column in range(len(axes.tariff.domain.names)) if column not in axes.amounts]


def site_count(axes: Axes, levels: Ints) -> int:
    return len(np.unique(levels[:, _long(axes) or _fixed(axes) or slice(None)], axis=0))


def are_many(axes: Axes, odd: Ints, answers: int) -> bool:
    """So many odd answers show that the yardstick is wrong."""
    return site_count(axes, odd) > c.MOST + c.MOST_SHARE * answers


class Cell(NamedTuple):
    """Numbers of answers. The first odd one is the centre of all probes."""

    odd: Ints
    rows: Ints  # all in the cell


class Surroundings:
    def __init__(self, axes: Axes, levels: Ints, is_odd: Bools, is_labelled: Bools) -> None:
        self._axes, self._domain, self._levels = axes, axes.tariff.domain, levels
        self._is_odd, self._is_labelled = is_odd, is_labelled
        self._fixed, self._long = _fixed(axes), _long(axes)

    @cached_property
    def _cells(self) -> list[Cell]:
        cells = self._levels * np.isin(np.arange(self._levels.shape[1]), self._fixed)
        near = np.flatnonzero(among(cells, cells[self._is_odd]))
        keys = row_keys(cells[near])
        groups = (near[keys == key] for key in row_keys(distinct(cells[self._is_odd])))
        return [Cell(rows[self._is_odd[rows]], rows) for rows in groups]

    @cached_property
    def _clusters(self) -> list[list[Cell]]:
        sites = self._levels[[cell.odd[0] for cell in self._cells]][:, self._long]
        touches = np.abs(sites[:, None] - sites).max(axis=2, initial=0) <= 1
        firsts = np.arange(len(sites))
        while ((lower := np.where(touches, firsts, len(sites)).min(axis=1, initial=len(sites))) < firsts).any():
            firsts = lower
        return [[self._cells[place] for place in np.flatnonzero(firsts == first)] for first in np.unique(firsts)]

    def _is_regime(self, cluster: list[Cell]) -> bool:
        sites = np.unique(self._levels[[cell.odd[0] for cell in cluster]][:, self._long], axis=0)
        return len(cluster) > c.CLUSTER_CELLS or len(sites) > c.CLUSTER_SITES

    def _marked(self, cells: list[Cell]) -> Bools:
        return np.isin(np.arange(len(self._levels)), [row for cell in cells for row in cell.odd])

    @property
    def in_regimes(self) -> Bools:
        return self._marked([cell for cluster in filter(self._is_regime, self._clusters) for cell in cluster])

    @cached_property
    def enclosed(self) -> list[Cell]:
        small = (cluster for cluster in self._clusters if not self._is_regime(cluster))
        return [cell for cluster in small if not len(self._probes(cluster)) for cell in cluster]

    @property
    def is_enclosed(self) -> Bools:
        return self._marked(self.enclosed)

    def probes(self, *, at_once: bool) -> Ints:
        """Unless `at_once`, one cluster's next few: the first regime that shows makes all others needless."""
        if self.in_regimes.any():
            return self._levels[:0]
        found = filter(len, (self._probes(cluster, at_once=at_once) for cluster in self._clusters))
        return np.vstack([self._levels[:0], *found]) if at_once else next(found, self._levels[:0])

    def _probes(self, cluster: list[Cell], *, at_once: bool = False) -> Ints:
        if len(labelled := [row for cell in cluster for row in cell.odd if self._is_labelled[row]]):
            return self._levels[labelled]
        steps = product((self._beside, self._across, self._along_amounts), cluster)
        wanted = (np.array(list(step(cell)), dtype=np.int64).reshape(-1, self._levels.shape[1]) for step, cell in steps)
        found = filter(len, (without(some[self._domain.contains(some)], self._levels) for some in wanted))
        return np.vstack([self._levels[:0], *found]) if at_once else next(found, self._levels[:0])

    def _moved(self, cell: Cell, steps: dict[int, int]) -> Ints:
        policy: Ints = self._levels[cell.odd[0]].copy()
        policy[list(steps)] += list(steps.values())
        return policy

    def _beside(self, cell: Cell) -> Iterator[Ints]:
        for column in self._fixed:
            reach = 1 if column in self._long else c.SHORT
            yield from (self._moved(cell, {column: step}) for step in range(-reach, reach + 1))

    def _across(self, cell: Cell) -> Iterator[Ints]:
        """What belongs to one value of a sum or a difference, such as an attained age, runs along a diagonal."""
        for a, b in combinations([column for column in self._long if column in self._axes.counts], 2):
            yield from (self._moved(cell, {a: up, b: right}) for up, right in product((1, -1), repeat=2))

    def _along_amounts(self, cell: Cell) -> Iterator[Ints]:
        """The next amounts, a spread, and halves towards the ends of the odd stretch."""
        centre = self._levels[cell.odd[0]]
        for column in self._axes.amounts:
            line = cell.rows[np.delete(self._levels[cell.rows] == centre, column, axis=1).all(axis=1)]
            odd, others = (self._levels[line[self._is_odd[line] == kind], column] for kind in (True, False))
            last = self._domain.sizes[column] - 1
            ends = self._domain.push(np.tile(centre, (2, 1)), np.full(2, column), np.array([0, last]))[:, column]
            below, above = others[others < odd.min()], others[others > odd.max()]
            wanted = [centre[column] - 1, centre[column] + 1, *np.linspace(ends[0], ends[1], c.SPREAD).round()]
            wanted += [(below.max() + odd.min()) // 2] if len(below) else []
            wanted += [(above.min() + odd.max()) // 2] if len(above) else []
            yield from (self._moved(cell, {column: int(level - centre[column])}) for level in wanted)
