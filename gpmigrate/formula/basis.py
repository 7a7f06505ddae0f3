"""Reads the mortality tables and the interest off a formula, as an actuary would tabulate them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula.inputs import Input
from gpmigrate.formula.node import Constant, Node
from gpmigrate.formula.program import Program, in_order, substituted
from gpmigrate.formula.survival import ByYear, Commutation
from gpmigrate.tariff import Domain

_MOST_CASES = 20_000


class Rates(NamedTuple):
    """Yearly rates for each combination of the `inputs` that they depend on. Equal tables stand once."""

    age: Node | None  # the entry age of the life; None for interest
    inputs: list[Input]
    cases: Ints  # [case, input]: levels
    table_of: Ints  # [case]
    tables: Floats  # [table, attained age] of q, or [table, year of the contract] of interest
    has_select_years: bool  # which the tables leave out

    def where(self, domain: Domain, table: int) -> str:
        """The cases that have this table, or nothing if all have."""
        cases, parts = self.cases[self.table_of == table].T, []
        for own, levels in zip(self.inputs, map(np.unique, cases), strict=True):
            shown = list(map(domain.inputs[own.column].show, levels))
            is_range = len(levels) > 2 and np.ptp(levels) < len(levels) and not own.is_text
            parts += [f"{own.name} is " + (f"{shown[0]} to {shown[-1]}" if is_range else " or ".join(shown))] * (
                len(levels) < own.size
            )
        return " and ".join(parts)


def commutations(roots: Iterable[Node]) -> list[Commutation]:
    return [node for node in in_order(roots) if isinstance(node, Commutation)]


def tabulated(path: Node, age: Node | None, *, has_select_years: bool) -> Rates | None:
    inputs = sorted((node for node in in_order([path]) if isinstance(node, Input)), key=lambda node: node.column)
    if np.prod([node.size for node in inputs], dtype=float) > _MOST_CASES:
        return None
    grid = np.indices([node.size for node in inputs] or [1]).reshape(len(inputs) or 1, -1)
    (logs,) = Program([path]).run({0: grid[0]} | {node.column: row for node, row in zip(inputs, grid, strict=False)})
    _, firsts, table_of = np.unique(logs, axis=0, return_index=True, return_inverse=True)
    tables = (np.exp if age else np.expm1)(logs[np.sort(firsts)])
    return Rates(
        age, inputs, grid.T[:, : len(inputs)], firsts.argsort().argsort()[table_of.ravel()], tables, has_select_years
    )


def interest(commutation: Commutation) -> Rates | None:
    """None where there are too many cases to list."""
    return tabulated(commutation.force, None, has_select_years=False)


def mortality(log_rates: Node) -> Rates | None:
    """`log_rates` is one life of a `Commutation`. None where there are too many cases to list."""
    parts = [node for node in in_order([log_rates]) if isinstance(node, ByYear)]
    by_age = [part for part in parts if part.sliding]
    ages = max(len(part.values) for part in by_age)
    from_birth: dict[Node, Node] = dict.fromkeys(parts, Constant(0.0))
    from_birth |= {part: replace(part, age=Constant(0.0), years=ages) for part in by_age}
    return tabulated(substituted(log_rates, from_birth), by_age[0].age, has_select_years=len(by_age) < len(parts))
