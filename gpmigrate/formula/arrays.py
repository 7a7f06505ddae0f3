"""The few steps for which NumPy has no function that an ONNX graph's values can take over."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_BLOCK_CELLS = 32_768  # a few arrays of this size stay in the processor's cache


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def as_index(numbers: Any) -> Any:
    """Whole numbers, in the type that `gather` reads fastest."""
    return np.asarray(numbers, dtype=np.int64, order="C") if _is_numpy(numbers) else numbers


def gather(table: np.ndarray, index: Any) -> Any:
    """table[index]"""
    return table.take(as_index(index), axis=0) if _is_numpy(index) else index.pick(table)


def in_column(table: Any, rows: Any, columns: Any) -> Any:
    """table[rows, columns]. In a graph, the table has one row for each policy."""
    return table.take(rows * table.shape[1] + columns) if _is_numpy(table) else table.pick_in_rows(columns)


def running_sums(table: Any, *, from_the_end: bool = False) -> Any:
    """In each row, the sum of the cells before each; or else of that cell and those after it."""
    if not _is_numpy(table):
        return table.running_sums(from_the_end)
    sums = np.zeros_like(table)
    if from_the_end:
        np.cumsum(table[:, ::-1], axis=1, out=sums[:, ::-1])
    else:
        np.cumsum(table[:, :-1], axis=1, out=sums[:, 1:])
    return sums


def in_blocks(compute: Callable[..., Any], arrays: Sequence[Any], width: int) -> Any:
    """compute(*arrays), a few rows at a time, for work that needs `width` cells for each row."""
    if not all(map(_is_numpy, arrays)):
        return compute(*arrays)
    step = max(1, _BLOCK_CELLS // width)
    starts = range(0, len(arrays[0]) or 1, step)
    return np.concatenate([compute(*(array[start : start + step] for array in arrays)) for start in starts])
