"""The functions along each axis, grouped in bands from smooth to rough.

A *block* is a product of one band on each of a few axes. All bands of an axis together can
represent any table over its levels, such as a mortality table.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Node
from gpmigrate.formula.inputs import Level
from gpmigrate.formula.tables import Nearest, Offset
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.samples import Rows, Source, source_from_json, source_node, source_to_json
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import MAX_TABLE, Axes, Axis, is_amount, is_frequency

_CACHE_CELLS = 200_000


class Side(IntEnum):
    """Where a block stands in: output = offset + amount · exp(loading) · numerator / denominator."""

    NUMERATOR = 0
    DENOMINATOR = 1
    LOADING = 2
    OFFSET = 3


class Block(NamedTuple):
    side: int
    bands: tuple[tuple[int, int], ...] = ()  # (dimension, band from 1), sorted

    @lru_cache(maxsize=200_000)  # noqa: B019 - a block is a small value, and the search asks again and again
    def with_band(self, dimension: int, band: int) -> "Block":
        """The block with another band on one dimension; band 0 is the constant."""
        others = [pair for pair in self.bands if pair[0] != dimension]
        return Block(self.side, tuple(sorted([*others, (dimension, band)] if band else others)))


@cache
def _polynomials(nodes: tuple[float, ...]) -> Floats:
    """Polynomials of every degree, orthonormal over the nodes, as [degree, node]."""
    x = np.array(nodes)
    x = (x - x.mean()) / (np.ptp(x) or 1.0)
    table = np.ones((len(x), len(x)))
    for degree in range(1, len(x)):
        row = x * table[degree - 1]
        for _ in range(2):  # the three-term recurrence loses orthogonality at high degrees
            row -= table[:degree].T @ (table[:degree] @ row) / len(x)
        table[degree] = row / np.sqrt(np.mean(row**2))
    return table


Functions = Literal["polynomials", "reciprocal", "contrasts", "step", "continuous"]


@dataclass(frozen=True, eq=False)
class Dimension:
    """An axis, or an earlier output's rate, with its functions. It is stored whole, and so outlives any heuristic."""

    source: Source
    functions: Functions
    starts: tuple[int, ...]  # band b holds the degrees from starts[b - 1] up to starts[b]
    grid: Floats  # the value at each cell, or else the two ends of the range
    centred: bool = True  # an uncentred factor can stand in a block without the constant beside it

    @cached_property
    def table(self) -> Floats | None:
        """The functions as [degree, cell]; None on a continuous dimension."""
        grid = self.grid
        match self.functions:
            case "polynomials" | "reciprocal":
                return _polynomials(tuple(grid if self.functions == "polynomials" else -1 / grid))
            case "contrasts":
                return np.asarray(
                    np.cos(np.pi * np.outer(grid, grid + 0.5) / len(grid)) * np.sqrt(1 + (grid > 0))[:, None]
                )
            case "step":
                return np.array([[1.0, 1.0], [0.0, 1.0]])
        return None

    @property
    def slope(self) -> float:
        """Of the first function of an uncentred, continuous dimension, which passes through 0."""
        return float(2 / np.abs(self.grid).max())

    def to_json(self) -> list[Any]:
        return [source_to_json(self.source), self.functions, self.starts, self.grid.tolist(), self.centred]

    @staticmethod
    def from_json(data: list[Any]) -> "Dimension":
        source, functions, starts, grid, centred = data
        return Dimension(source_from_json(source), functions, tuple(starts), np.array(grid, dtype=np.float64), centred)

    @property
    def band_count(self) -> int:
        return len(self.starts) - 1

    @property
    def is_context(self) -> bool:
        """Whether it is so simple, like sex or frequency, that every table may differ by it."""
        return self.band_count <= c.CONTEXT_BANDS

    @property
    def is_comparison(self) -> bool:
        return isinstance(self.source, Axis) and self.source.is_comparison

    @property
    def is_derived(self) -> bool:
        return isinstance(self.source, Axis) and len(self.source.weights) > 1 and self.centred

    def degrees(self, band: int) -> range:
        return range(self.starts[band - 1], self.starts[band])


class Frame:
    """The dimensions that one output's model may use, numbered in order of arrival."""

    def __init__(self, axes: Axes, device: torch.device, dimensions: Iterable[Dimension] = ()) -> None:
        self.axes, self.device, self.dimensions = axes, device, list(dimensions)
        self._numbers = {dimension.source: number for number, dimension in enumerate(self.dimensions)}
        self._coordinates: dict[int, Node] = {}
        self._lower: dict[Block, list[Block]] = {}
        self._sizes: dict[tuple[tuple[int, int], ...], int] = {}
        self._degrees: dict[tuple[tuple[int, int], ...], Ints] = {}

    def number(self, source: Source, span: Sequence[float] | Floats = ()) -> int:
        """The number of a dimension, which is added if new. An output's rate needs its `span`."""
        if source not in self._numbers:
            self._numbers[source] = len(self.dimensions)
            if isinstance(source, Axis):
                self.dimensions.append(self._along(source))
            else:
                self.dimensions.append(replace(_continuous(source, span, centred=False), starts=(1, 2)))
        return self._numbers[source]

    def _along(self, axis: Axis) -> Dimension:
        domain = self.axes.tariff.domain
        if axis.is_condition:
            return Dimension(axis, "step", (1, 2), np.arange(2.0), centred=False)
        if axis.hint:
            grid = np.unique(axis.values(self.axes.tariff, self.axes.probe).round(9))
            return _tabled(axis, grid) if len(grid) <= MAX_TABLE else _continuous(axis, grid, True)
        least, greatest = domain.span(dict(axis.weights))
        if axis.column is None:
            grid = np.arange(least, greatest + 1)
            return _tabled(axis, grid)
        spec = domain.inputs[axis.column]
        if spec.size > MAX_TABLE and not spec.is_text:
            return _continuous(axis, (least, greatest), centred=not is_amount(spec))
        grid = spec.numbers(np.arange(spec.size))
        if spec.is_text:
            return Dimension(axis, "contrasts", (1, spec.size), grid)
        return _tabled(axis, grid, "reciprocal" if is_frequency(spec) else "polynomials")

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), device=self.device)

    def coordinate(self, number: int) -> Node:
        """A policy's cell on a tabled dimension, and its value on a continuous one."""
        if number not in self._coordinates:
            self._coordinates[number] = _coordinate(self.axes.tariff, self.dimensions[number])
        return self._coordinates[number]

    def evaluate(self, number: int, rows: Rows, degrees: int) -> Tensor:
        """The first functions of a dimension, as [degree, policy]."""
        dimension, values = self.dimensions[number], self.tensor(rows.evaluate(self.coordinate(number)))
        if dimension.table is not None:
            return self.tensor(dimension.table[:degrees])[:, values.long()]
        least, greatest = dimension.grid
        x = (2 * values - least - greatest) / (greatest - least)
        functions = [torch.ones_like(x), x]
        while len(functions) < degrees:
            functions.append(2 * x * functions[-1] - functions[-2])
        if not dimension.centred:
            functions[1] = values * dimension.slope
        return torch.stack(functions[:degrees])

    def degrees(self, block: Block) -> Ints:
        """The degree on each of the block's dimensions, as [function, dimension]."""
        if block.bands not in self._degrees:
            ranges = [self.dimensions[number].degrees(band) for number, band in block.bands]
            grid = np.stack(np.meshgrid(*ranges, indexing="ij"), axis=-1) if ranges else np.zeros((1, 0))
            self._degrees[block.bands] = grid.reshape(-1 if ranges else 1, len(ranges)).astype(np.int64)
        return self._degrees[block.bands]

    def size(self, block: Block) -> int:
        if block.bands not in self._sizes:
            self._sizes[block.bands] = math.prod(len(self.dimensions[n].degrees(b)) for n, b in block.bands)
        return self._sizes[block.bands]

    def parts(self, blocks: Sequence[Block]) -> dict[Block, slice]:
        """Where each block's functions stand among those of all."""
        ends = pairwise(accumulate(map(self.size, blocks), initial=0))
        return {block: slice(*pair) for block, pair in zip(blocks, ends, strict=True)}

    def sides(self, blocks: Sequence[Block]) -> list[slice]:
        """Where each side's functions stand among those of sorted blocks."""
        counts = (sum(self.size(block) for block in blocks if block.side == side) for side in Side)
        return [slice(*pair) for pair in pairwise(accumulate(counts, initial=0))]

    def lower(self, block: Block) -> list[Block]:
        """The next smoother blocks, which a model keeps for as long as it keeps this one."""
        if block not in self._lower:
            bands = [(number, band) for number, band in block.bands if band > 1 or self.dimensions[number].centred]
            self._lower[block] = [block.with_band(number, band - 1) for number, band in bands]
        return self._lower[block]


class Features:
    """The functions of any blocks, evaluated on fixed policies."""

    def __init__(self, frame: Frame, rows: Rows, numbers: Sequence[int]) -> None:
        self.frame = frame
        ones = torch.ones(1, len(rows.levels), dtype=torch.float64, device=frame.device)
        parts = [frame.evaluate(number, rows, frame.dimensions[number].starts[-1]) for number in numbers]
        self._stack = torch.cat([ones, *parts])
        self._first = dict(zip(numbers, np.cumsum([1, *map(len, parts)]).tolist(), strict=False))

    def __call__(self, blocks: Sequence[Block], factors: Tensor | None = None) -> Tensor:
        """The functions of sorted blocks, as [function, policy], each times its side's row of `factors`."""
        order = max(1, *(len(block.bands) for block in blocks))
        picks = np.zeros((sum(map(self.frame.size, blocks)), order), dtype=np.int64)
        for block, place in self.frame.parts(blocks).items():
            firsts = [self._first[number] for number, _ in block.bands]
            picks[place, : len(firsts)] = self.frame.degrees(block) + firsts
        features = self._stack.new_empty(len(picks), self._stack.shape[1])
        step = max(16, _CACHE_CELLS // (features.shape[1] + 1)) if features.is_cpu else len(picks)
        for start in range(0, len(picks), step):
            part, out = picks[start : start + step], features[start : start + step]
            first, *others = self.frame.tensor(part.T[: max(1, part.any(axis=0).sum())])
            torch.index_select(self._stack, 0, first, out=out)
            for factor in others:
                out *= self._stack.index_select(0, factor)
        if factors is not None:
            for side, factor in zip(self.frame.sides(blocks), factors, strict=True):
                features[side] *= factor
        return features


def _starts(degrees: int) -> tuple[int, ...]:
    single = min(c.SINGLE_DEGREES, degrees)
    return (*(start for start in c.BAND_STARTS if start * c.LEAST_LAST_BAND < degrees or start < single), degrees)


def _tabled(axis: Axis, grid: Floats, functions: Functions = "polynomials") -> Dimension:
    return Dimension(axis, functions, _starts(len(grid)), grid)


def _continuous(source: Source, span: Sequence[float] | Floats, centred: bool) -> Dimension:
    ends = np.array([min(span), max(span) if max(span) > min(span) else min(span) + 1.0])
    return Dimension(source, "continuous", _starts(c.CONTINUOUS_DEGREES), ends, centred)


def _coordinate(tariff: Tariff, dimension: Dimension) -> Node:
    source, grid = dimension.source, dimension.grid
    value = source_node(tariff, source)
    if dimension.table is None or not isinstance(source, Axis):
        return value
    if source.column is not None:
        return Level.of(tariff.domain, source.column)
    return Nearest(value, grid) if source.hint else Offset(value, grid[0], len(grid))
