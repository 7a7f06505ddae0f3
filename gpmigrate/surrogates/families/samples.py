"""What a family is given: policies, answers, and the things that a formula may read."""

from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Constant, Node, Program, Reference
from gpmigrate.formula.inputs import Input, along
from gpmigrate.surrogates.families.constants import LEAST_TELLING, PROPORTIONAL, SMALLEST_AMOUNTS
from gpmigrate.tariff import Domain, Output, Tariff
from gpmigrate.tariff.axes import Axes, Axis

Source = Axis | Reference  # an axis, or else an earlier output or its rate


class Rows(NamedTuple):
    """Policies, with what has been predicted for them so far: earlier outputs, and their rates."""

    levels: Ints
    known: dict[Reference, Floats]

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.levels[rows], {name: values[rows] for name, values in self.known.items()})

    def evaluate(self, node: Node) -> Floats:
        return np.asarray(Program([node])(*self)[0])


class Sample(NamedTuple):
    """The answers of one output that none of its regimes' formulas gives."""

    rows: Rows
    y: Floats
    units: Floats  # each answer's tolerance
    spec: Output

    @property
    def rounding(self) -> float:
        """The step that the answers are rounded to, or 0."""
        return self.spec.round or 0.0


def source_node(tariff: Tariff, source: Source) -> Node:
    return along(tariff, source) if isinstance(source, Axis) else source


def source_to_json(source: Source) -> dict[str, Any]:
    return {"axis": source.to_json()} if isinstance(source, Axis) else {"reference": [source.name, source.part]}


def source_from_json(data: dict[str, Any]) -> Source:
    return Axis.from_json(data["axis"]) if "axis" in data else Reference(*data["reference"])


def amount_share(domain: Domain, column: int | None) -> Node:
    """An amount as a share of the largest, or else 1."""
    if column is None:
        return Constant(1.0)
    share: Node = Input.of(domain, column) / domain.inputs[column].numbers(domain.sizes[[column]] - 1)[0]
    return share


def proportional_amount(axes: Axes, sample: Sample, columns: list[int] | None = None) -> int | None:
    """The amount, or else the one of the `columns`, that the output is roughly proportional to, if any."""
    domain, columns, levels, y = axes.tariff.domain, columns or axes.amounts, sample.rows.levels, sample.y
    telling = (y != 0) & (levels[:, columns] > domain.sizes[columns] // SMALLEST_AMOUNTS).all(axis=1)
    if not columns or telling.sum() < LEAST_TELLING:
        return None
    levels = levels[telling]
    logs = [np.log(domain.inputs[column].numbers(levels[:, column])) for column in columns]
    design = np.column_stack([*logs, np.delete(levels, columns, axis=1), np.ones(len(levels))])
    powers = np.linalg.lstsq(design, np.log(np.abs(y[telling])))[0][: len(columns)]
    return columns[int(powers.argmax())] if PROPORTIONAL[0] < powers.max() < PROPORTIONAL[1] else None


def can_divide(domain: Domain, amount: int | None) -> bool:
    return amount is None or domain.span({amount: 1})[0] > 0
