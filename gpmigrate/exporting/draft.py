"""A plan while it is being written."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpmigrate.exporting.plan import TRUTHS, Grid, Names, Plan, Step, call
from gpmigrate.formula import Constant, Formula, Node, Reference
from gpmigrate.formula.inputs import Input
from gpmigrate.formula.node import Operation
from gpmigrate.formula.survival import EachYear
from gpmigrate.tariff import Tariff


def _negated(node: Node) -> Node | None:
    """For what would be written with a minus in front."""
    match node:
        case Constant(value) if value < 0:
            return Constant(-value)
        case Operation("negative", (positive,)):
            return positive
        case Operation("multiply", (first, second)) if factor := _negated(first):
            return call("multiply", factor, second)
    return None


def _is_truth(node: Node) -> bool:
    return isinstance(node, Operation) and node.function in TRUTHS


class Draft:
    def __init__(
        self,
        tariff: Tariff,
        formula: Formula,
        sha256: str,
        form: Callable[["Draft", Node], Any],
        users: Mapping[Node, Sequence[Node]],
    ) -> None:
        names = Names()
        self.plan = Plan(tariff, sha256, names, [names.new(name) for name in tariff.domain.names])
        self.outputs = {name: names.new(name) for name in tariff.outputs}
        self.plan.year = names.new("year")
        self.formula, self.users, self._form = formula, users, form
        self.statuses = 0  # sets of lives that have commutation columns
        self._written: dict[Node, Any] = {}
        self._steps: dict[Node, Reference] = {}
        self._tables: dict[str, Reference] = {}

    def of(self, node: Node) -> Any:
        """The written form of one of the formula's nodes."""
        waiting = [node]  # a long sum is too deep for recursion
        while waiting:
            operands = last.operands if isinstance(last := waiting[-1], Operation) else ()
            if deeper := [own for own in operands if isinstance(own, Operation) and own not in self._written]:
                waiting += deeper[::-1]
            elif waiting.pop() not in self._written:
                self._written[last] = self._form(self, last)
        return self._written[node]

    def define(self, name: str, node: Node, meaning: str = "") -> Reference:
        self.plan.steps[Reference(name)] = Step(node, meaning)
        return Reference(name)

    def step(self, wish: str, node: Node, meaning: str = "") -> Reference:
        if node not in self._steps:
            self._steps[node] = self.define(self.plan.names.new(wish), node, meaning)
        return self._steps[node]

    def short(self, wish: str, node: Node, meaning: str = "") -> Node:
        """A step, unless it is a name or a number already."""
        return self.step(wish, node, meaning) if node.children else node

    def parameter(self, wish: str, number: Constant, meaning: str = "") -> Reference:
        self.plan.parameters.append(name := self.define(self.plan.names.new(wish), number, meaning))
        return name

    def table(self, wish: str, grid: Grid, function: str = "look_up") -> Node:
        content = repr((grid.labels, grid.headings, grid.cells.tobytes(), [axis.match for axis in grid.axes]))
        if content not in self._tables:
            self._tables[content] = Reference(self.plan.names.new(wish), "table")
            self.plan.tables[self._tables[content]] = grid
        return call(function, self._tables[content], *(axis.key for axis in grid.axes))

    def word_for(self, node: Node, otherwise: str) -> str:
        """For use in a name."""
        match node:
            case Input():
                return self.plan.inputs[node.column]
            case EachYear():
                return self.plan.year
            case Constant(value):
                return f"{value:g}"
            case Reference(name):
                return name
        return otherwise

    def truth(self, node: Node) -> Node:
        return node if _is_truth(node) else call("not_equal", node, 0)

    def operation(self, function: str, *operands: Node) -> Node:
        """The same arithmetic to the last bit, in the order in which people write it."""
        match function, operands:
            case "equal", (Input() as word, Constant(level)) if self.plan.tariff.domain.inputs[word.column].is_text:
                return call("is", word, level)
            case "minimum", (Operation("less_equal", (a, b)), Operation("less_equal", others)) if others == (b, a):
                return self.operation("equal", a, b)
            case "minimum" | "multiply" | "maximum", _ if all(map(_is_truth, operands)):
                return call("or" if function == "maximum" else "and", *operands)
            case "subtract", (Constant(1.0), condition) if _is_truth(condition):
                return call("not", condition)
            case "subtract", (other, Constant(0.0)):
                return other
            case "multiply", (Constant(-1.0), other) | (other, Constant(-1.0)):
                return call("negative", other)
            case "multiply", (other, Constant() as number):
                return call(function, number, other)
            case "add", (first, second) if positive := _negated(second):
                return call("subtract", first, positive)
            case "add", (first, second) if positive := _negated(first):
                return call("subtract", second, positive)
        return call(function, *operands)
