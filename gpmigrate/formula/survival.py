"""The nodes for life contingencies: mortality and interest by year, commutation numbers, and present values."""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula.arrays import as_index, gather, in_column, running_sums
from gpmigrate.formula.inputs import Input
from gpmigrate.formula.node import Constant, Node, Values, as_node
from gpmigrate.formula.program import Program, in_order, substituted

# Death is never quite certain, so that a value at any later age is still a ratio of two numbers above 0.
CERTAIN = 1 - 1e-12
LEAST_LOG = -300.0
_KEPT_CELLS = 6_000_000  # 48 MB for each commutation column
_ROWS_TO_KEEP = 8_192  # so many policies at once are part of a portfolio, and more will follow


class Kind(StrEnum):
    YEARS = "years"
    ENDOWMENT = "pure endowment"
    ANNUITY = "annuity"
    SHORTFALL = "shortfall"  # 1 less the pure endowment: what instalments take off an annuity
    COVER = "death cover"
    INSURANCE = "endowment insurance"
    DEFERRED = "deferred annuity"
    RISING_COVER = "rising cover"
    RISING_ANNUITY = "rising annuity"


SUMMED = {"N": "D", "M": "C", "S": "N", "R": "M"}  # each commutation column adds up another, from a year onwards


def present_value(kind: str, at: Callable[[str, Any], Any], start: Any, end: Any) -> Any:
    """At the year `start`, of payments until the year `end`. `at` reads a commutation column at a year."""
    match kind:
        case Kind.YEARS:
            return end - start
        case Kind.ENDOWMENT:
            value = at("D", end)
        case Kind.ANNUITY:
            value = at("N", start) - at("N", end)
        case Kind.SHORTFALL:
            value = at("D", start) - at("D", end)
        case Kind.COVER:
            value = at("M", start) - at("M", end)
        case Kind.INSURANCE:
            value = at("M", start) - at("M", end) + at("D", end)
        case Kind.DEFERRED:
            value = at("N", end)
        case Kind.RISING_COVER:
            value = at("R", start) - at("R", end) - (end - start) * at("M", end)
        case Kind.RISING_ANNUITY:
            value = at("S", start) - at("S", end) - (end - start) * at("N", end)
    return value / at("D", start)


class ByYear(Node):
    """A table by entry age and year of the contract, times a weight, as [policy, year].

    It has one row if the age plays no part, and is 0 after its last column. A `sliding` one is by attained age.
    """

    age: Node
    weight: Node
    values: Floats
    years: int
    sliding: bool = False

    def compute(self, of: Values) -> Any:
        age = of[self.age] + of.levels[0] * 0
        if self.sliding:
            rows = gather(self.values, np.clip(age[:, None] + np.arange(self.years), 0, len(self.values) - 1))
        else:
            padded = np.pad(self.values, ((0, 0), (0, self.years)))[:, : self.years]
            rows = gather(padded, np.clip(age, 0, len(padded) - 1))
        return rows * (of[self.weight] + age * 0)[:, None]


class _Columns:
    """The commutation columns of some paths, each as [path, year]."""

    def __init__(self, force: Any, *log_rates: Any) -> None:
        surviving = reduce(np.add, (np.log(1 - np.minimum(np.exp(rates), CERTAIN)) for rates in log_rates), force * 0)
        yearly = surviving - force
        alive = np.exp(np.maximum(running_sums(yearly), LEAST_LOG))
        self._made = {"D": alive, "C": alive * (np.exp(-force) - np.exp(yearly))}

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            self._made[name] = running_sums(self[SUMMED[name]], from_the_end=True)
        return self._made[name]


class Commutation(Node):
    """The commutation numbers of lives that are all alive, counted from the start of the contract.

    Policies with the same ages and groups share one path, which is worked out once.
    """

    force: Node  # of interest, as [policy, year]
    log_rates: tuple[Node, ...]  # each life's log q, likewise
    years: int
    notes: tuple[str, ...] = ()  # what is known of the tables and the interest, in words

    @property
    def needs(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def _paths(self) -> Program:
        return Program(self.children)

    @cached_property
    def _sizes(self) -> dict[int, int]:
        return {node.column: node.size for node in in_order(self.children) if isinstance(node, Input)}

    @cached_property
    def _every_path(self) -> _Columns:
        grid = np.indices(tuple(self._sizes.values()) or (1,)).reshape(len(self._sizes) or 1, -1)
        return _Columns(*self._paths.run({0: grid[0]} | dict(zip(self._sizes, grid, strict=False))))

    def compute(self, of: Values) -> Any:
        if not isinstance(of.levels, np.ndarray):
            return _Columns(*self._paths.run(of.levels)), None
        count, rows = np.prod([*self._sizes.values()], dtype=float), of.levels.shape[1]
        path: Ints = np.zeros(rows, dtype=np.int64)
        for column, size in self._sizes.items():
            # Numbering the distinct paths afresh keeps the product of many sizes from overflowing.
            path = (path if count < 2**62 else np.unique(path, return_inverse=True)[1]) * size + of.levels[column]
        if count * self.years <= _KEPT_CELLS and rows >= min(count, _ROWS_TO_KEEP):
            return self._every_path, path
        _, firsts, path = np.unique(path, return_index=True, return_inverse=True)
        return _Columns(*self._paths.run(of.levels[:, firsts])), path


class Year(Node):
    """A year of the contract, kept between `earliest` and `latest`."""

    number: Node
    earliest: Node
    latest: int

    def compute(self, of: Values) -> Any:
        return as_index(np.clip(of[self.number] + of.levels[0] * 0, of[self.earliest], self.latest))


class SurvivalSum(Node):
    """A present value of one `Kind`, with every life alive at the `start`."""

    kind: str
    commutation: Commutation
    start: Year
    end: Year

    def compute(self, of: Values) -> Any:
        columns, path = of[self.commutation]
        return present_value(
            self.kind, lambda name, year: in_column(columns[name], path, year), of[self.start], of[self.end]
        )


class EachYear(Node):
    """The year that an `Accrual` is adding."""


class Accrual(Node):
    """The sum of what is `added` at the end of each year from 1 `until` a year, grown by a factor each year since."""

    added: Node
    until: Node
    growth: Node
    years: int  # the latest that `until` can be

    @cached_property
    def expanded(self) -> Node:
        total: Node = Constant(0.0)
        inner: dict[Node, Node] = {node: node for node in in_order([self.added]) if isinstance(node, Accrual)}
        for year in range(1, self.years + 1):
            added = substituted(self.added, inner | {EachYear(): as_node(year)})  # an inner one counts its own years
            total = as_node(np.where(np.less(self.until, year), total, total * self.growth + added))
        return total

    @property
    def needs(self) -> tuple[Node, ...]:
        return (self.expanded,)

    def compute(self, of: Values) -> Any:
        return of[self.expanded]
