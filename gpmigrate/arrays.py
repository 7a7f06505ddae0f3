"""Array types, and set operations on rows.

Inside the package a batch of policies is an integer matrix of *levels*: one row for each policy, one
column for each input, each cell the position of the value among that input's values.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def row_keys(rows: Ints) -> NDArray[np.void]:
    """One sortable scalar for each row, equal where the rows are equal."""
    packed = np.ascontiguousarray(rows, dtype=">i8")
    return packed.view(f"V{8 * rows.shape[1]}").ravel()


def distinct(rows: Ints) -> Ints:
    """The rows without repeats, in order of first appearance."""
    return rows[np.sort(np.unique(row_keys(rows), return_index=True)[1])]


def among(rows: Ints, others: Ints) -> Bools:
    """Which rows occur in `others`. A hash rules out most of them before the slow, exact comparison."""
    mixer = np.random.default_rng(0).integers(2**62, size=rows.shape[1])
    found = np.isin(rows @ mixer, others @ mixer)
    found[found] = np.isin(row_keys(rows[found]), row_keys(others))
    return found


def without(rows: Ints, others: Ints) -> Ints:
    """The distinct rows that are not among `others`, in order."""
    rows = distinct(rows)
    return rows[~among(rows, others)]


def spread_evenly(count: int, most: int) -> Ints:
    """At most `most` of the row numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
