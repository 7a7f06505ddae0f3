"""Constraints and axis hints: a whitelist over Python's `ast`, compiled to array operations."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError, suggest
from gpmigrate.tariff.columns import Input, fold
from gpmigrate.tariff.operations import OPERATIONS, Interval

MAX_LENGTH = 2_000
MAX_NODES = 400

_ARITHMETIC: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
}  # fmt: skip
_ALLOWED = "Use inputs, numbers, + - * / // % **, comparisons, in, and, or, not, min, max and abs."


class _Step(NamedTuple):
    """One line of a compiled expression; its operands are the positions of earlier lines."""

    operation: str
    first: Any
    second: int
    is_whole: bool  # whether its value is a whole number for every policy


class Expression:
    """A formula over the inputs, evaluated on many policies or on many boxes of policies at once."""

    def __init__(self, text: str, inputs: Mapping[str, Input], *, condition: bool) -> None:
        self.text = text
        self._inputs = list(inputs.values())
        self._names = list(inputs)
        self._steps: list[_Step] = []
        self._is_condition = condition
        try:
            if len(text) > MAX_LENGTH:
                raise InputError(f"it is longer than {MAX_LENGTH} characters. Split it into several.")
            root = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
            if sum(isinstance(node, ast.expr) for node in ast.walk(root)) > MAX_NODES:
                raise InputError(f"it has more than {MAX_NODES} parts. Split it into several.")
            (self._condition if condition else self._number)(root)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise InputError(f"Cannot read the expression '{text[:80]}': {error}. {_ALLOWED}") from None
        except InputError as error:
            raise InputError(f"Cannot use the expression '{text[:80]}': {error}") from None
        self.columns = sorted({step.first for step in self._steps if step.operation == "input"})

    def __call__(self, levels: Ints) -> Floats:
        result = self.evaluate(lambda column: self._inputs[column].numbers(levels[:, column]))
        return np.broadcast_to(result, len(levels))

    def evaluate(self, read: Callable[[int], Any]) -> Any:
        """`read` gives an input's numbers, as anything that NumPy's functions work on."""
        return self.run(read, lambda number: number, lambda operation: OPERATIONS[operation].on_points)

    def bounds(self, low: Ints, high: Ints) -> Interval:
        """Limits that hold for every policy of each box, or NaN where there are none."""
        result = self.run(
            lambda column: tuple(self._inputs[column].numbers(side[:, column]) for side in (low, high)),
            lambda number: (number, number),
            lambda operation: OPERATIONS[operation].on_intervals,
        )
        return np.broadcast_to(result[0], len(low)), np.broadcast_to(result[1], len(low))

    def run(self, read: Callable[[int], Any], constant: Callable[[Any], Any], apply: Callable[[str], Any]) -> Any:
        """`apply` gives the function of two operands that stands for one of `OPERATIONS`."""
        results: list[Any] = []
        with np.errstate(all="ignore"):
            for operation, first, second, _ in self._steps:
                if operation in OPERATIONS:
                    results.append(apply(operation)(results[first], results[second]))
                else:
                    results.append(read(first) if operation == "input" else constant(np.float64(first)))
        return results[-1]

    def _emit(self, operation: str, first: Any, second: int = 0) -> int:
        is_whole = self._is_whole(operation, first, second)
        if self._is_condition and not is_whole and f"decimal {operation}" in OPERATIONS:
            operation = f"decimal {operation}"
        self._steps.append(_Step(operation, first, second, is_whole))
        return len(self._steps) - 1

    def _is_whole(self, operation: str, first: Any, second: int) -> bool:
        if operation == "input":
            spec = self._inputs[first]
            return spec.is_text or (not spec.decimals and all(float(value).is_integer() for value in spec.listed))
        if operation == "constant":
            return float(first).is_integer()
        if operation in ("<", "<=", "//"):
            return True
        return operation not in ("/", "**") and self._steps[first].is_whole and self._steps[second].is_whole

    def _combine(self, operation: str, operands: list[int]) -> int:
        return reduce(lambda a, b: self._emit(operation, a, b), operands)

    def _subtract_from(self, constant: float, operand: int) -> int:
        return self._emit("-", self._emit("constant", constant), operand)

    def _column(self, name: str) -> int:
        folded = [fold(known) for known in self._names]
        if fold(name) not in folded:
            raise InputError(f"'{name}' is not an input. {suggest(name, self._names)}")
        return folded.index(fold(name))

    def _condition(self, node: ast.expr) -> int:
        match node:
            case ast.BoolOp(op, values):
                parts = [self._condition(value) for value in values]
                return self._combine("min" if isinstance(op, ast.And) else "max", parts)
            case ast.UnaryOp(ast.Not(), operand):
                return self._subtract_from(1, self._condition(operand))
            case ast.Compare(left, ops, rights):
                pairs = zip(ops, pairwise([left, *rights]), strict=True)
                return self._combine("min", [self._compare(op, a, b) for op, (a, b) in pairs])
            case ast.Name(name) if set(self._inputs[self._column(name)].listed) == {0, 1}:
                return self._number(node)
        self._number(node)
        raise InputError(f"'{ast.unparse(node)}' is a number, not a condition. Compare it with something.")

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> int:
        match op, right:
            case ast.NotEq() | ast.NotIn(), _:
                opposite = ast.Eq() if isinstance(op, ast.NotEq) else ast.In()
                return self._subtract_from(1, self._compare(opposite, left, right))
            case ast.In(), ast.List(items) | ast.Tuple(items) | ast.Set(items) if items:
                return self._combine("max", [self._compare(ast.Eq(), left, item) for item in items])
            case ast.Eq(), _:
                a, b = self._text_operands(left, right) or (self._number(left), self._number(right))
                return self._emit("min", self._emit("<=", a, b), self._emit("<=", b, a))
            case ast.Lt() | ast.LtE(), _:
                symbol = "<" if isinstance(op, ast.Lt) else "<="
                return self._emit(symbol, self._number(left), self._number(right))
            case ast.Gt() | ast.GtE(), _:
                return self._compare(ast.Lt() if isinstance(op, ast.Gt) else ast.LtE(), right, left)
        raise InputError(f"this comparison is not allowed. {_ALLOWED}")

    def _text_operands(self, left: ast.expr, right: ast.expr) -> tuple[int, int] | None:
        match left, right:
            case ast.Constant(str()), ast.Name():
                return self._text_operands(right, left)
            case ast.Name(name), ast.Constant(str(word)):
                column = self._column(name)
                spec = self._inputs[column]
                if not spec.is_text or fold(word) not in spec.spellings:
                    hint = suggest(word, map(str, spec.listed)) if spec.is_text else "Remove the quotes."
                    raise InputError(f"'{word}' is not a value of {name}. {hint}")
                return self._emit("input", column), self._emit("constant", spec.spellings[fold(word)])
            case ast.Name(one), ast.Name(other):
                a, b = self._column(one), self._column(other)
                if self._inputs[a].is_text and self._inputs[a].listed == self._inputs[b].listed:
                    return self._emit("input", a), self._emit("input", b)
        return None

    def _number(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(int(value) | float(value)):
                return self._emit("constant", float(value))
            case ast.Name(name):
                if self._inputs[self._column(name)].is_text:
                    raise InputError(f"{name} is text. Compare it with a quoted value, using ==, != or in.")
                return self._emit("input", self._column(name))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._emit(_ARITHMETIC[type(op)], self._number(left), self._number(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self._subtract_from(0, self._number(operand))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as arguments, []):
                return self._combine(name, [self._number(argument) for argument in arguments])
            case ast.Call(ast.Name("abs"), [argument], []):
                inner = self._number(argument)
                return self._emit("max", inner, self._subtract_from(0, inner))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self._condition(node)
        raise InputError(f"'{ast.unparse(node)[:60]}' is not allowed. {_ALLOWED}")
