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


def _hashes(rows: Ints) -> Ints:
    return rows @ np.random.default_rng(0).integers(2**62, size=rows.shape[1])


def places(rows: Ints, wanted: Ints) -> Ints:
    """Where each wanted row first stands among the `rows`, or else -1. Hashes sort many times faster than rows."""
    if not len(rows):
        return np.full(len(wanted), -1)
    (known, firsts), hashes = np.unique(_hashes(rows), return_index=True), _hashes(wanted)
    nearest = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    found = np.where(known[nearest] == hashes, firsts[nearest], -1)
    matched = np.flatnonzero(found >= 0)
    for clash in matched[(rows[found[matched]] != wanted[matched]).any(axis=1)]:
        found[clash] = next(iter(np.flatnonzero((rows == wanted[clash]).all(axis=1))), -1)
    return found


def is_first(rows: Ints) -> Bools:
    """Which rows repeat no earlier one."""
    return np.asarray(places(rows, rows) == np.arange(len(rows)))


def distinct(rows: Ints) -> Ints:
    """The rows without repeats, in order of first appearance."""
    return rows[is_first(rows)]


def among(rows: Ints, others: Ints) -> Bools:
    """Which rows occur in `others`."""
    return places(others, rows) >= 0


def without(rows: Ints, others: Ints) -> Ints:
    """The distinct rows that are not among `others`, in order."""
    rows = distinct(rows)
    return rows[~among(rows, others)]


def spread_evenly(count: int, most: int) -> Ints:
    """At most `most` of the row numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
