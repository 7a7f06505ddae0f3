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


def in_blocks(compute: Callable[..., Any], arrays: Sequence[Any], width: int) -> Any:
    """compute(*arrays), a few rows at a time, for work that needs `width` cells for each row."""
    if not all(map(_is_numpy, arrays)):
        return compute(*arrays)
    step = max(1, _BLOCK_CELLS // width)
    starts = range(0, len(arrays[0]) or 1, step)
    return np.concatenate([compute(*(array[start : start + step] for array in arrays)) for start in starts])
