"""Evaluates nodes: equal subtrees only once, and each array freed after its last use."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula.node import Node, Reference, Values

_NOTHING: Mapping[Reference, Any] = MappingProxyType({})
_CHUNK = 16_384  # intermediate arrays stay in the processor's cache


def _needs(node: Node, definitions: Mapping[Reference, Node], *, whole: bool = False) -> Sequence[Node]:
    if isinstance(node, Reference) and node in definitions:
        return [definitions[node]]
    return node.children if whole else node.needs


def in_order(
    roots: Iterable[Node], definitions: Mapping[Reference, Node] = _NOTHING, *, whole: bool = True
) -> list[Node]:
    """Every distinct node, after those that it needs. A long sum is too deep for recursion."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((need, False) for need in _needs(node, definitions, whole=whole)[::-1])]
    return ordered


def substituted(root: Node, new: Mapping[Node, Node]) -> Node:
    """With `new` nodes in place of some."""
    made = dict(new)
    for node in in_order([root]):
        if node not in made and any(child in made for child in node.children):
            made[node] = node.rebuilt(lambda child: made.get(child, child))
    return made.get(root, root)


class Program:
    """The steps to some `results`. A reference that has no definition is given with the policies."""

    def __init__(self, results: Sequence[Node], definitions: Mapping[Reference, Node] = _NOTHING) -> None:
        self._results, self._definitions = results, definitions
        nodes = in_order(results, definitions, whole=False)
        steps = [node for node in nodes if not isinstance(node, Reference) or node in definitions]
        last_user = {need: node for node in steps for need in _needs(node, definitions)}
        self._spent_after: dict[Node, list[Node]] = {node: [] for node in steps}
        for need in last_user.keys() - set(results):
            self._spent_after[last_user[need]].append(need)

    def run(self, levels: Any, given: Mapping[Reference, Any] = _NOTHING) -> list[Any]:
        """`levels[column]` is an input's level in each row, as a NumPy array or as a value of an ONNX graph."""
        values = Values(levels, self._definitions)
        values.update(given.items())
        with np.errstate(all="ignore"):
            for node, spent in self._spent_after.items():
                values[node] = node.compute(values)
                for need in spent:
                    del values[need]
        results = [values[node] for node in self._results]
        return [result if getattr(result, "ndim", 1) else levels[0] * 0 + result for result in results]

    def __call__(self, levels: Ints, given: Mapping[Reference, Floats] = _NOTHING) -> Floats:
        """As [result, policy]."""
        results = np.empty((len(self._results), len(levels)))
        for start in range(0, len(levels), _CHUNK):
            rows = slice(start, start + _CHUNK)
            computed = self.run(levels[rows].T, {name: values[rows] for name, values in given.items()})
            for result, values in zip(results, computed, strict=True):
                result[rows] = values
        return results
