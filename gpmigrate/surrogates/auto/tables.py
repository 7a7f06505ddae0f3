"""A fitted expansion collapsed into lookup tables, so that a prediction costs a few reads."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Ints
from gpmigrate.surrogates.auto.basis import Basis, Block, Rows, Side

_MAX_CELLS = 1_200_000


class _Table(NamedTuple):
    side: int
    inside: list[int]  # the dimensions that index the table
    outside: list[int]  # continuous dimensions, and those that would make it too large
    degrees: Ints  # [column, outside dimension]: the functions that multiply each column
    values: Tensor  # [cell, column]


class Tables:
    def __init__(self, basis: Basis, weights: Mapping[Block, Tensor]) -> None:
        self._basis = basis
        groups: dict[tuple[int, frozenset[int]], list[Block]] = defaultdict(list)
        for block in sorted(weights, key=lambda block: (-len(block.bands), block)):
            numbers = frozenset(number for number, _ in block.bands)
            homes = (key for key in groups if key[0] == block.side and numbers <= key[1])
            groups[next(homes, (block.side, numbers))].append(block)
        self.parts = [
            self._collapse(side, sorted(numbers), {block: weights[block] for block in blocks})
            for (side, numbers), blocks in groups.items()
        ]

    def _collapse(self, side: int, numbers: list[int], weights: dict[Block, Tensor]) -> _Table:
        basis = self._basis
        degrees = np.zeros((sum(map(len, weights.values())), len(numbers)), dtype=np.int64)
        start = 0
        for block, part in weights.items():
            degrees[start : start + len(part), [numbers.index(n) for n, _ in block.bands]] = basis.degrees(block)
            start += len(part)
        needed = dict(zip(numbers, (degrees.max(axis=0) + 1).tolist(), strict=True))
        cells = {n: len(basis.dimensions[n].grid) for n in numbers if basis.dimensions[n].table is not None}
        while math.prod(cells.values()) > _MAX_CELLS:
            del cells[max(cells, key=lambda number: cells[number] / needed[number])]
        is_inside = np.isin(numbers, list(cells))
        padded = np.column_stack([degrees[:, ~is_inside], np.zeros(len(degrees), dtype=np.int64)])
        outer, column = np.unique(padded, axis=0, return_inverse=True)
        flat = torch.cat(list(weights.values()))
        values = flat.new_zeros(*(needed[number] for number in cells), len(outer))
        values[tuple(map(basis.tensor, [*degrees[:, is_inside].T, column]))] = flat
        for place, number in enumerate(cells):
            functions = basis.tensor(np.asarray(basis.dimensions[number].table)[: needed[number]])
            values = torch.tensordot(values, functions, dims=([place], [0])).movedim(-1, place)
        outside = [number for number in numbers if number not in cells]
        return _Table(side, list(cells), outside, outer[:, :-1], values.reshape(-1, len(outer)).contiguous())

    def __call__(self, rows: Rows) -> Tensor:
        """P, Q, M and O, as [side, policy]."""
        basis = self._basis
        sums = torch.zeros(len(Side), len(rows.levels), dtype=torch.float64, device=basis.device)
        cells = {n: basis.cells(n, rows) for n in {n for table in self.parts for n in table.inside}}
        for table in self.parts:
            values = table.values
            if table.inside:
                index = cells[table.inside[0]]
                for number in table.inside[1:]:
                    index = torch.add(cells[number], index, alpha=len(basis.dimensions[number].grid))
                values = (
                    values.index_select(0, index) if table.outside else values[:, 0].index_select(0, index)[:, None]
                )
            for number, degrees in zip(table.outside, table.degrees.T, strict=True):
                values = values * basis.evaluate(number, rows, degrees.max() + 1)[basis.tensor(degrees)].T
            sums[table.side] += values.sum(dim=1) if table.outside else values[:, 0]
        return sums
