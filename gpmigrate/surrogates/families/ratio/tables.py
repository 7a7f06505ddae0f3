"""A fitted expansion collapsed into lookup tables, so that a prediction costs a few reads."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Ints
from gpmigrate.formula import Constant, Node
from gpmigrate.formula.functions import Polynomial
from gpmigrate.formula.tables import Crossing, Key, Table
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block, Frame, Side

_ZERO = Constant(0.0)


def side_sums(frame: Frame, weights: Mapping[Block, Tensor]) -> list[Node]:
    """P, Q, M and O. A block joins the table of any other that has all its dimensions."""
    groups: dict[tuple[int, frozenset[int]], list[Block]] = defaultdict(list)
    for block in sorted(weights, key=lambda block: (-len(block.bands), block)):
        numbers = frozenset(number for number, _ in block.bands)
        homes = (key for key in groups if key[0] == block.side and numbers <= key[1])
        groups[next(homes, (block.side, numbers))].append(block)
    sums: list[Node] = [_ZERO] * len(Side)
    for (side, numbers), blocks in groups.items():
        sums[side] += _collapse(frame, sorted(numbers), {block: weights[block] for block in blocks})
    return sums


def _key(frame: Frame, numbers: Sequence[int]) -> Key:
    keys = tuple(cast(Key, frame.coordinate(number)) for number in numbers)
    return keys[0] if len(keys) == 1 else Crossing(keys)


def _collapse(frame: Frame, numbers: list[int], weights: dict[Block, Tensor]) -> Node:
    """Continuous dimensions stay outside the tables, and so do those that would make them too large."""
    degrees = np.zeros((sum(map(len, weights.values())), len(numbers)), dtype=np.int64)
    for block, part in frame.parts(list(weights)).items():
        degrees[part, [numbers.index(n) for n, _ in block.bands]] = frame.degrees(block)
    needed = dict(zip(numbers, (degrees.max(axis=0) + 1).tolist(), strict=True))
    cells = {n: len(frame.dimensions[n].grid) for n in numbers if frame.dimensions[n].table is not None}
    while math.prod(cells.values()) > c.MAX_CELLS:
        del cells[max(cells, key=lambda number: cells[number] / needed[number])]
    is_inside = np.isin(numbers, list(cells))
    padded = np.column_stack([degrees[:, ~is_inside], np.zeros(len(degrees), dtype=np.int64)])
    outer, column = np.unique(padded, axis=0, return_inverse=True)
    flat = torch.cat(list(weights.values()))
    values = flat.new_zeros(*(needed[number] for number in cells), len(outer))
    values[tuple(map(frame.tensor, [*degrees[:, is_inside].T, column.ravel()]))] = flat  # 2-D in NumPy 2.0.0
    for place, number in enumerate(cells):
        functions = frame.tensor(np.asarray(frame.dimensions[number].table)[: needed[number]])
        values = torch.tensordot(values, functions, dims=([place], [0])).movedim(-1, place)
    columns = values.reshape(-1, len(outer)).T.cpu().numpy()
    tables = [Table(_key(frame, list(cells)), own) if cells else Constant(own[0]) for own in columns]
    return _nested(frame, [number for number in numbers if number not in cells], outer, tables)


def _nested(frame: Frame, numbers: list[int], degrees: Ints, tables: Sequence[Node]) -> Node:
    """The sum of the tables, each times the functions of its row of `degrees`."""
    if not numbers:
        return tables[0]
    coefficients = {}
    for degree in np.unique(degrees[:, 0]).tolist():
        rows = np.flatnonzero(degrees[:, 0] == degree).tolist()
        coefficients[degree] = _nested(frame, numbers[1:], degrees[rows, 1:], [tables[row] for row in rows])
    return _series(frame, numbers[0], coefficients)


def _series(frame: Frame, number: int, coefficients: dict[int, Node]) -> Node:
    dimension, x = frame.dimensions[number], frame.coordinate(number)
    if (table := dimension.table) is not None:
        key = _key(frame, [number])
        return sum((own * Table(key, table[degree]) if degree else own for degree, own in coefficients.items()), _ZERO)
    linear = coefficients.pop(1) * (x * dimension.slope) if not dimension.centred and 1 in coefficients else _ZERO
    series = tuple(coefficients.get(degree, _ZERO) for degree in range(max(coefficients, default=0) + 1))
    total: Node = linear + (Polynomial(x, dimension.grid[0], dimension.grid[1], series) if series[1:] else series[0])
    return total
