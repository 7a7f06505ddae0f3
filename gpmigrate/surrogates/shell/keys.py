"""The keys of a rate book's tables: inputs, bands of an amount, and ages that some groups shift."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.formula import Constant, Node, as_node
from gpmigrate.formula.inputs import Level
from gpmigrate.formula.tables import Crossing, Offset, Table
from gpmigrate.tariff import Domain


class Key(NamedTuple):
    """An input's level, or else its band."""

    column: int
    cuts: tuple[int, ...] = ()  # the first level of each band but the lowest
    shifts: tuple[tuple[int, tuple[int, ...]], ...] = ()  # other inputs, with what each of their levels adds

    @property
    def columns(self) -> list[int]:
        return [self.column, *(column for column, _ in self.shifts)]

    def size(self, domain: Domain) -> int:
        reach = sum(max(added) for _, added in self.shifts)
        return len(self.cuts) + 1 if self.cuts else int(domain.sizes[self.column]) + reach

    def places(self, levels: Ints) -> Ints:
        if self.cuts:
            return np.searchsorted(self.cuts, levels[:, self.column], side="right")
        return np.asarray(levels[:, self.column] + sum(np.take(added, levels[:, by]) for by, added in self.shifts))

    def node(self, domain: Domain) -> Level | Offset:
        level = Level.of(domain, self.column)
        steps = [as_node(level >= cut) for cut in self.cuts]
        steps += [Table(Level.of(domain, by), np.array(added, dtype=np.float64)) for by, added in self.shifts]
        return Offset(sum(steps, Constant(0.0) if self.cuts else level), 0, self.size(domain)) if steps else level

    @staticmethod
    def from_json(data: Sequence[Any]) -> "Key":
        column, cuts, shifts = data
        return Key(column, tuple(cuts), tuple((by, tuple(added)) for by, added in shifts))


Keys = tuple[Key, ...]


def size_of(domain: Domain, keys: Keys) -> int:
    return math.prod(key.size(domain) for key in keys)


def columns_of(keys: Keys) -> list[int]:
    return sorted({column for key in keys for column in key.columns})


def entries(domain: Domain, keys: Keys, levels: Ints) -> Ints:
    """Each policy's place in a table by the keys."""
    entry = np.zeros(len(levels), dtype=np.int64)
    for key in keys:
        entry = entry * key.size(domain) + key.places(levels)
    return entry


def cells_of(keys: Keys, levels: Ints) -> Ints:
    """A row for each policy, equal for those of one cell. It serves where a table would be too large to number."""
    return np.column_stack([np.zeros(len(levels), dtype=np.int64), *(key.places(levels) for key in keys)])


def grouped(keys: Keys, levels: Ints) -> Ints:
    """The policies' cells, numbered from 0 without gaps."""
    return np.unique(row_keys(cells_of(keys, levels)), return_inverse=True)[1]


def look_up(domain: Domain, keys: Keys, values: Floats) -> Node:
    return Table(Crossing(tuple(key.node(domain) for key in keys)), values) if keys else Constant(float(values[0]))
