"""A formula as people write one down: named steps of a line each, and labelled tables.

A step is a `Constant`, `Input`, `Level`, `EachYear`, a `Reference` to a step, or an `Operation`. Besides the formula's
`FUNCTIONS`, an operation may be one of those that `syntax.py` lists.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import count, product
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.formula import Constant, Node, Reference, as_node
from gpmigrate.formula.inputs import Input
from gpmigrate.formula.node import Operation
from gpmigrate.formula.program import in_order
from gpmigrate.formula.survival import EachYear
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.columns import Value

TRUTHS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "is", "and", "or", "not"})
_MOST_COLUMNS = 250
_LONGEST_NAME = 60


class UnwritableError(Exception):
    """What the formula holds that cannot be written down."""


def call(function: str, *operands: Node | float) -> Node:
    return Operation(function, tuple(map(as_node, operands)))


class Match(Enum):
    """How a number or a word finds its label."""

    LISTED = auto()  # the labels are all the values of a listed input
    FROM = auto()  # the last label that it reaches, or else the first
    NEAREST = auto()


class Axis(NamedTuple):
    name: str
    labels: Sequence[Value]
    key: Node
    match: Match = Match.FROM


class Grid(NamedTuple):
    """A table as it is printed. Each row has the labels of the axes that run `down`, and then its cells."""

    meaning: str
    down: tuple[Axis, ...]
    across: tuple[Axis, ...]
    labels: list[tuple[Value, ...]]
    cells: Floats

    @staticmethod
    def of(meaning: str, axes: Sequence[Axis], values: Floats) -> "Grid":
        """The longest axis runs down, and as many of the others across as fit."""
        *others, longest = sorted(range(len(axes)), key=lambda place: len(axes[place].labels))
        widths = np.cumprod([len(axes[place].labels) for place in others])
        across = sorted(place for place, width in zip(others, widths, strict=True) if width <= _MOST_COLUMNS)
        down = [*sorted(set(others) - set(across)), longest]
        labels = list(product(*(axes[place].labels for place in down)))
        cells = values.reshape([len(axis.labels) for axis in axes]).transpose(down + across).reshape(len(labels), -1)
        return Grid(meaning, tuple(axes[p] for p in down), tuple(axes[p] for p in across), labels, cells)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.down + self.across

    @property
    def headings(self) -> list[tuple[Value, ...]]:
        return list(product(*(axis.labels for axis in self.across)))


class Step(NamedTuple):
    node: Node
    meaning: str = ""


class Result(NamedTuple):
    final: Reference
    unrounded: Reference


class Names:
    """Hands out words that are names in Python and in a workbook, and that differ in more than letter case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, wish: str, *, numbered: bool = False) -> str:
        letters = (c if f"a{c}".isidentifier() and c.isalnum() else " " for c in unicodedata.normalize("NFKC", wish))
        stem = "_".join("".join(letters).split())[:_LONGEST_NAME].rstrip("_")
        stem = stem if re.match(r"[^\W\d]", stem) and stem.isidentifier() else f"value_{stem}".rstrip("_")
        tried = (f"{stem}_{number}" if number > 1 or numbered else stem for number in count(1))
        name = next(name for name in tried if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


@dataclass
class Plan:
    tariff: Tariff
    sha256: str
    names: Names
    inputs: list[str]  # their names in formulas
    year: str = ""  # the name of `EachYear`
    years: int = 0  # of the contract, from 0, for the steps that have a value in each
    steps: dict[Reference, Step] = field(default_factory=dict)
    tables: dict[Reference, Grid] = field(default_factory=dict)
    parameters: list[Reference] = field(default_factory=list)  # the steps that are a number of the tariff
    rules: list[Reference] = field(default_factory=list)  # the tariff's constraints
    results: dict[str, Result] = field(default_factory=dict)
    in_words: list[tuple[str, str]] = field(default_factory=list)  # the lines of `explain`, each with its label

    def ordered(self, roots: Iterable[Node]) -> list[Node]:
        return in_order(roots, {name: step.node for name, step in self.steps.items()})

    def leading_to(self, roots: Iterable[Node]) -> list[Reference]:
        """The steps but the parameters, each after those that it needs."""
        names = (node for node in self.ordered(roots) if isinstance(node, Reference))
        return [name for name in names if name in self.steps and name not in self.parameters]

    @property
    def finals(self) -> list[Reference]:
        return [result.final for result in self.results.values()]

    @cached_property
    def yearly(self) -> set[Node]:
        """What has a value in each year. Ask only once the plan is complete."""
        found: set[Node] = {EachYear()}
        for node in self.ordered(self.finals):
            match node:
                case Reference() if node in self.steps:
                    sources: Sequence[Node] = [self.steps[node].node]
                case Operation("at" | "total", operands):
                    sources = operands[1:]
                case Operation("product_before" | "sum_from"):
                    sources = [EachYear()]
                case _:
                    sources = node.children
            if not found.isdisjoint(sources):
                found.add(node)
        return found

    def span(self, node: Node) -> tuple[float, float]:
        """Limits that hold on the domain. They are known only for a weighted sum of inputs."""
        weights = self._weights(node)
        if weights is None:
            return -math.inf, math.inf
        constant, years = weights.pop(-1, 0), weights.pop(-2, 0) * (self.years - 1)
        least, greatest = self.tariff.domain.span(weights)
        return least + constant + min(years, 0), greatest + constant + max(years, 0)

    def _weights(self, node: Node) -> dict[int, int] | None:
        """By column, with -1 for the constant and -2 for the year."""
        match node:
            case Input():
                return {node.column: 1}
            case EachYear():
                return {-2: 1}
            case Reference() if node in self.steps and node not in self.parameters:
                return self._weights(self.steps[node].node)
            case Constant(value) if value.is_integer():
                return {-1: int(value)}
            case Operation("add" | "subtract" as function, (left, right)):
                if (b := self._weights(right)) and (a := self._weights(left)):
                    sign = 1 if function == "add" else -1
                    return {key: a.get(key, 0) + sign * b.get(key, 0) for key in a | b}
        return None
