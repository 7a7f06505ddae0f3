"""`auto` as a graph: its tables, its ratio and its regimes, output after output."""

from functools import reduce
from typing import Any

import numpy as np

from gpmigrate.exporting.kernels import array, exact_gp
from gpmigrate.exporting.policies import Inputs
from gpmigrate.surrogates.auto.basis import Basis, Dimension, Side
from gpmigrate.surrogates.auto.fitted import Ratio
from gpmigrate.surrogates.auto.model import Auto
from gpmigrate.surrogates.auto.regimes import Regimes
from gpmigrate.surrogates.auto.structured import Structured
from gpmigrate.tariff.axes import Axis


class _Lowering:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._graph = inputs, inputs.graph
        self.rates: dict[int, Any] = {}

    def _cells(self, dimension: Dimension) -> Any:
        source, grid = dimension.source, dimension.grid
        assert isinstance(source, Axis)
        if source.column is not None:
            return self._inputs.levels[source.column]
        values = self._inputs.along(source)
        if source.hint:
            return (values.column() > (grid[1:] + grid[:-1]) / 2).sum()
        return values if source.is_condition else np.clip(values - grid[0], 0, len(grid) - 1)

    def _functions(self, dimension: Dimension, degrees: np.ndarray) -> Any:
        """As [row, degree]."""
        if dimension.table is not None:
            return self._cells(dimension).pick(dimension.table[degrees].T)
        source, (least, greatest) = dimension.source, dimension.grid
        values = (self._inputs.along(source) if isinstance(source, Axis) else self.rates[source]).column()
        x = (2 * values - least - greatest) / (greatest - least)
        functions = [self._inputs.zeros.column() + 1, x]
        while len(functions) <= degrees.max():
            functions.append(2 * x * functions[-1] - functions[-2])
        if not dimension.centred:
            functions[1] = values * (2 / max(abs(least), abs(greatest)))
        return self._graph.columns(functions).take(degrees)

    def _sums(self, ratio: Ratio) -> list[Any]:
        dimensions, sums = ratio.basis.dimensions, [list[Any]() for _ in Side]
        for table in ratio.tables.parts:
            values, index = array(table.values), self._inputs.zeros
            for place, number in enumerate(table.inside):
                cells = self._cells(dimensions[number])
                index = index * len(dimensions[number].grid) + cells if place else cells
            factors = [self._functions(dimensions[n], d) for n, d in zip(table.outside, table.degrees.T, strict=True)]
            sums[table.side].append(reduce(np.multiply, factors, index.pick(values)))
        return [self._graph.columns(parts).sum() if parts else self._inputs.zeros for parts in sums]

    def _amounts(self, basis: Basis, column: int | None) -> Any:
        if column is None:
            return 1.0
        spec = basis.axes.tariff.domain.inputs[column]
        return self._inputs.numbers[column] / spec.numbers(np.array([spec.size - 1]))[0]

    def ratio(self, ratio: Ratio) -> tuple[Any, Any]:
        numerator, denominator, loading, offset = self._sums(ratio)
        rate = np.clip(numerator * (np.exp(np.clip(loading, -30, 30)) / np.maximum(denominator, 1e-6)), *ratio.limits)
        rate = np.exp(rate) if ratio.form.log else rate
        return offset * ratio.scale + rate * (self._amounts(ratio.basis, ratio.form.amount) * ratio.scale), rate

    def fallback(self, model: Structured, basis: Basis) -> Any:
        grids = [basis.dimensions[basis.number(axis)].grid for axis in model.rough]
        along = [((self._inputs.along(a) - g[0]) / np.ptp(g)).column() for a, g in zip(model.rough, grids, strict=True)]
        means = exact_gp(model.gp, self._graph.columns(self._inputs.encoded() + along))
        return self._amounts(basis, model.amount) * (np.exp(np.minimum(means, 100)) if model.log else means)

    def choose(self, regimes: Regimes, values: list[Any]) -> Any:
        chosen = values[regimes.default]
        for regime, conditions in reversed(regimes.rules):
            holds = self._inputs.zeros + 1
            for condition in conditions:
                subject = condition.subject
                measure = (
                    self._inputs.along(subject)
                    if isinstance(subject, Axis)
                    else values[subject[0]] >= values[subject[1]]
                )
                holds = holds * (measure >= condition.threshold if condition.above else measure < condition.threshold)
            chosen = np.where(holds, values[regime], chosen)
        return chosen


def auto(model: Auto, inputs: Inputs) -> list[Any]:
    lowering, outputs = _Lowering(inputs), list[Any]()
    for own in model.outputs:
        ingredients = [inputs.zeros + 1, *(inputs.numbers[column] for column in model.axes.amounts), *outputs]
        values = [
            sum((weight * part for weight, part in zip(piece, ingredients, strict=True) if weight), inputs.zeros)
            for piece in own.regimes.pieces
        ]
        if (smooth := own.smooth) and smooth.ratio:
            value, lowering.rates[own.index] = lowering.ratio(smooth.ratio)
            values.append(lowering.fallback(smooth.fallback, smooth.basis) if smooth.fallback else value)
        outputs.append(lowering.choose(own.regimes, values))
    return outputs
