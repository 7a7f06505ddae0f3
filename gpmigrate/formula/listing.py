"""Finds a policy in a list of policies, however few they are in however large a domain."""

from collections.abc import Sequence

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula.inputs import Level
from gpmigrate.formula.node import Constant, Node, as_node
from gpmigrate.formula.tables import Nearest, Table
from gpmigrate.tariff import Domain


def _entry(number: Node, listed: Ints, entries: Floats) -> Node:
    """The entry that belongs to the number among the rising `listed` ones, or else 0."""
    nearest = Nearest(number, grid := listed.astype(np.float64))
    return as_node(np.equal(Table(nearest, grid), number) * Table(nearest, entries))


def _ranked(number: Node, listed: Ints) -> tuple[Node, Ints]:
    """Its rank among the distinct listed numbers, from 1, or else 0; and the rank of each of those."""
    values, ranks = np.unique(listed, return_inverse=True)
    return _entry(number, values, np.arange(1.0, len(values) + 1)), ranks + 1


def place_among(domain: Domain, policies: Ints, columns: Sequence[int]) -> Node:
    """A policy's place, from 1, among some that differ from each other in the `columns`. It is 0 for any other.

    Ranks stand in for the levels, one input after another, so that every key is a whole number that float64 holds.
    """
    key: Node = Constant(0.0)
    keys = np.zeros(len(policies), dtype=np.int64)
    for column in columns:
        rank, ranks = _ranked(Level.of(domain, column), policies[:, column])
        width = int(ranks.max()) + 1
        key, keys = _ranked(key * width + rank, keys * width + ranks)
    return _entry(key, np.sort(keys), np.argsort(keys).astype(np.float64) + 1)
