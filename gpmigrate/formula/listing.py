"""Finds a policy in a list of policies, however few they are in however large a domain."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula.inputs import Level
from gpmigrate.formula.node import Constant, Node, Values, as_node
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


class PlaceAmong(Node):
    """A policy's place, from 1, among some that differ from each other in the `columns`. It is 0 for any other."""

    columns: tuple[Level, ...]
    policies: Ints  # [policy, column]

    @cached_property
    def expanded(self) -> Node:
        """Ranks stand in for the levels, one input after another, so that float64 holds every key."""
        key: Node = Constant(0.0)
        keys = np.zeros(len(self.policies), dtype=np.int64)
        for column, listed in zip(self.columns, self.policies.T, strict=True):
            rank, ranks = _ranked(column, listed)
            width = int(ranks.max()) + 1
            key, keys = _ranked(key * width + rank, keys * width + ranks)
        return _entry(key, np.sort(keys), np.argsort(keys).astype(np.float64) + 1)

    @property
    def needs(self) -> tuple[Node, ...]:
        return (self.expanded,)

    def compute(self, of: Values) -> Any:
        return of[self.expanded]


def place_among(domain: Domain, policies: Ints, columns: Sequence[int]) -> PlaceAmong:
    return PlaceAmong(tuple(Level.of(domain, column) for column in columns), policies[:, list(columns)])
