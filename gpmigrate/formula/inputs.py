"""The nodes that read a policy, and the tariff's axes and expressions in terms of them."""

from functools import partial
from typing import Any, Self

import numpy as np

from gpmigrate.formula.arrays import as_index, gather
from gpmigrate.formula.node import Node, Values, as_node
from gpmigrate.tariff import Domain, Tariff
from gpmigrate.tariff.axes import Axis


class _Column(Node):
    """An input with its grid: the `listed` values, or else `size` numbers from `first` in equal steps."""

    name: str
    column: int
    size: int
    listed: tuple[bool | int | float | str, ...]
    first: float
    step: float
    decimals: int

    @classmethod
    def of(cls, domain: Domain, column: int) -> Self:
        spec = domain.inputs[column]
        grid = spec.size, tuple(spec.listed), spec.min or 0, spec.stride, spec.decimals
        return cls(domain.names[column], int(column), *grid)

    @property
    def is_text(self) -> bool:
        return bool(self.listed) and isinstance(self.listed[0], str)


class Level(_Column):
    """The position of an input's value among its values."""

    def compute(self, of: Values) -> Any:
        return as_index(of.levels[self.column])


class Input(_Column):
    """An input's value. Text stands for its level."""

    def compute(self, of: Values) -> Any:
        level = of.levels[self.column]
        if self.listed and not self.is_text:
            return gather(np.array(self.listed, dtype=np.float64), level)
        number = (level if self.step == 1 else level * float(self.step)) + float(self.first)
        return np.round(number, self.decimals) if self.decimals else number


def along(tariff: Tariff, axis: Axis) -> Node:
    return as_node(axis.evaluate(tariff, partial(Input.of, tariff.domain)))
