"""Basis functions along each axis, grouped in bands from smooth to rough.

A *block* is a product of one band on each of a few axes. All bands of an axis together can
represent any table over its levels, such as a mortality table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.axes import MAX_TABLE, Axes, Axis, is_amount, is_frequency

_BAND_STARTS = (1, 2, 3, 4, 6, 9, 14, 22, 34, 54, 90, 150, 250, 400)
_CONTINUOUS_DEGREES = 14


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


class Rows(NamedTuple):
    """Policies, with the rates already predicted for earlier outputs."""

    levels: Ints
    rates: dict[int, Floats]

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.levels[rows], {output: rate[rows] for output, rate in self.rates.items()})


@cache
def _polynomials(nodes: tuple[float, ...]) -> Floats:
    """Polynomials of every degree, orthonormal over the nodes, as [degree, node]."""
    x = np.array(nodes)
    x = (x - x.mean()) / (np.ptp(x) or 1.0)
    basis = np.ones((len(x), len(x)))
    for degree in range(1, len(x)):
        row = x * basis[degree - 1]
        for _ in range(2):  # the three-term recurrence loses orthogonality at high degrees
            row -= basis[:degree].T @ (basis[:degree] @ row) / len(x)
        basis[degree] = row / np.sqrt(np.mean(row**2))
    return basis


@dataclass(frozen=True, eq=False)
class Dimension:
    """An axis, or an earlier output's rate, with its basis."""

    source: Axis | int
    starts: tuple[int, ...]  # band b holds the degrees from starts[b - 1] up to starts[b]
    table: Floats | None  # [degree, cell]; None on a continuous dimension
    grid: Floats  # the value at each cell, or else the two ends of the range
    centred: bool = True  # an uncentred factor can stand in a block without the constant beside it

    @property
    def band_count(self) -> int:
        return len(self.starts) - 1

    @property
    def is_context(self) -> bool:
        """Whether it is so simple, like sex or frequency, that every table may differ by it."""
        return self.band_count <= 3

    @property
    def is_comparison(self) -> bool:
        return isinstance(self.source, Axis) and self.source.is_comparison

    @property
    def is_derived(self) -> bool:
        return isinstance(self.source, Axis) and len(self.source.weights) > 1 and self.centred

    def degrees(self, band: int) -> range:
        return range(self.starts[band - 1], self.starts[band])


class Basis:
    """The dimensions that one output's model may use, numbered in order of arrival."""

    def __init__(self, axes: Axes, device: torch.device) -> None:
        self.axes = axes
        self.device = device
        self.dimensions: list[Dimension] = []
        self._numbers: dict[Axis | int, int] = {}
        self._lower: dict[Block, list[Block]] = {}
        self._sizes: dict[tuple[tuple[int, int], ...], int] = {}
        self._degrees: dict[tuple[tuple[int, int], ...], Ints] = {}

    def number(self, source: Axis | int, span: Sequence[float] | Floats = ()) -> int:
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
            return Dimension(axis, (1, 2), np.array([[1.0, 1.0], [0.0, 1.0]]), np.arange(2.0), centred=False)
        if axis.hint:
            grid = np.unique(axis.values(self.axes.tariff, self.axes.probe).round(9))
            return _tabled(axis, grid, grid) if len(grid) <= MAX_TABLE else _continuous(axis, grid, True)
        least, greatest = domain.span(dict(axis.weights))
        if axis.column is None:
            grid = np.arange(least, greatest + 1)
            return _tabled(axis, grid, grid)
        spec = domain.inputs[axis.column]
        if spec.size > MAX_TABLE and not spec.is_text:
            return _continuous(axis, (least, greatest), centred=not is_amount(spec))
        grid = spec.numbers(np.arange(spec.size))
        if spec.is_text:
            contrasts = np.cos(np.pi * np.outer(grid, grid + 0.5) / spec.size) * np.sqrt(1 + (grid > 0))[:, None]
            return Dimension(axis, (1, spec.size), contrasts, grid)
        return _tabled(axis, grid, -1 / grid if is_frequency(spec) else grid)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), device=self.device)

    def _values(self, dimension: Dimension, rows: Rows) -> Floats:
        source = dimension.source
        return source.values(self.axes.tariff, rows.levels) if isinstance(source, Axis) else rows.rates[source]

    def cells(self, number: int, rows: Rows) -> Tensor:
        """Where each policy falls on a tabled dimension."""
        dimension = self.dimensions[number]
        source, grid = dimension.source, dimension.grid
        assert isinstance(source, Axis)
        if source.column is not None:
            return self.tensor(rows.levels[:, source.column])
        values = self._values(dimension, rows)
        cells = np.searchsorted((grid[1:] + grid[:-1]) / 2, values) if source.hint else values - grid[0]
        return self.tensor(cells.astype(np.int64)).clamp_(0, len(grid) - 1)

    def evaluate(self, number: int, rows: Rows, degrees: int) -> Tensor:
        """The first basis functions of a dimension, as [degree, policy]."""
        dimension = self.dimensions[number]
        if dimension.table is not None:
            return self.tensor(dimension.table[:degrees])[:, self.cells(number, rows)]
        values = self.tensor(self._values(dimension, rows))
        least, greatest = dimension.grid
        x = (2 * values - least - greatest) / (greatest - least)
        functions = [torch.ones_like(x), x]
        while len(functions) < degrees:
            functions.append(2 * x * functions[-1] - functions[-2])
        if not dimension.centred:
            functions[1] = values * (2 / max(abs(least), abs(greatest)))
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

    def __init__(self, basis: Basis, rows: Rows, numbers: Sequence[int]) -> None:
        self.basis = basis
        ones = torch.ones(1, len(rows.levels), dtype=torch.float64, device=basis.device)
        parts = [basis.evaluate(number, rows, basis.dimensions[number].starts[-1]) for number in numbers]
        self._stack = torch.cat([ones, *parts])
        self._first = dict(zip(numbers, np.cumsum([1, *map(len, parts)]).tolist(), strict=False))

    def __call__(self, blocks: Sequence[Block], factors: Tensor | None = None) -> Tensor:
        """The functions of sorted blocks, as [function, policy], each times its side's row of `factors`."""
        order = max(1, *(len(block.bands) for block in blocks))
        picks = np.zeros((sum(map(self.basis.size, blocks)), order), dtype=np.int64)
        for block, place in self.basis.parts(blocks).items():
            firsts = [self._first[number] for number, _ in block.bands]
            picks[place, : len(firsts)] = self.basis.degrees(block) + firsts
        features = self._stack.new_empty(len(picks), self._stack.shape[1])
        step = max(16, 200_000 // (features.shape[1] + 1)) if features.is_cpu else len(picks)  # stays in cache
        for start in range(0, len(picks), step):
            part, out = picks[start : start + step], features[start : start + step]
            first, *others = self.basis.tensor(part.T[: max(1, part.any(axis=0).sum())])
            torch.index_select(self._stack, 0, first, out=out)
            for factor in others:
                out *= self._stack.index_select(0, factor)
        if factors is not None:
            for side, factor in zip(self.basis.sides(blocks), factors, strict=True):
                features[side] *= factor
        return features


def _starts(degrees: int) -> tuple[int, ...]:
    """A last band much narrower than the one before it joins that one."""
    return (*(start for start in _BAND_STARTS if start * 1.2 < degrees or start < min(4, degrees)), degrees)


def _tabled(axis: Axis, grid: Floats, nodes: Floats) -> Dimension:
    return Dimension(axis, _starts(len(grid)), _polynomials(tuple(nodes)), grid)


def _continuous(source: Axis | int, span: Sequence[float] | Floats, centred: bool) -> Dimension:
    ends = np.array([min(span), max(span) if max(span) > min(span) else min(span) + 1.0])
    return Dimension(source, _starts(_CONTINUOUS_DEGREES), None, ends, centred)
