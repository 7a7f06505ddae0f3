"""Lookup tables, and the keys that say which cell a policy falls in."""

import math
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula.arrays import as_index, gather
from gpmigrate.formula.inputs import Level
from gpmigrate.formula.node import Node, Values


class Offset(Node):
    """How far a whole number lies above `first`. One outside the `size` cells takes the nearer end."""

    number: Node
    first: float
    size: int

    def compute(self, of: Values) -> Any:
        return as_index(np.clip(of[self.number] - self.first, 0, self.size - 1))


class Nearest(Node):
    """The position of the nearest value on a rising grid."""

    number: Node
    grid: Floats

    @property
    def size(self) -> int:
        return len(self.grid)

    def compute(self, of: Values) -> Any:
        return np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, of[self.number])


class Crossing(Node):
    """The cell among all combinations of several keys, of which the last changes fastest."""

    keys: tuple["Key", ...]

    @property
    def size(self) -> int:
        return math.prod(key.size for key in self.keys)

    def compute(self, of: Values) -> Any:
        cell = of[self.keys[0]]
        for key in self.keys[1:]:
            cell = cell * key.size + of[key]
        return cell


Key = Level | Offset | Nearest | Crossing


class Table(Node):
    key: Key
    values: Floats  # [cell], or [cell, ...] for a whole row of numbers in each cell

    def compute(self, of: Values) -> Any:
        return gather(self.values, of[self.key])
