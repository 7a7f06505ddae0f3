"""Prints a step as a line of Python. The workbook's formulas share the rules for brackets and for truth values."""

import keyword
import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple

from gpmigrate.exporting import standalone
from gpmigrate.exporting.plan import TRUTHS, Plan
from gpmigrate.formula import Constant, Node, Reference
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.node import Operation


class Binds(IntEnum):
    """How tightly."""

    COMPARISON = 0
    LOGIC = 1
    SUM = 2
    PRODUCT = 3
    WHOLE = 4


class Text(NamedTuple):
    text: str
    binds: Binds = Binds.WHOLE

    def within(self, binds: int) -> str:
        return self.text if self.binds >= binds else f"({self.text})"


_ARITHMETIC = {
    "add": ("+", Binds.SUM), "subtract": ("-", Binds.SUM), "multiply": ("*", Binds.PRODUCT),
    "divide": ("/", Binds.PRODUCT), "less": ("<", Binds.COMPARISON), "less_equal": ("<=", Binds.COMPARISON),
    "greater": (">", Binds.COMPARISON), "greater_equal": (">=", Binds.COMPARISON),
}  # fmt: skip
_CONDITIONS = {"where": 1, "and": 2, "or": 2, "not": 1}  # how many of the first operands are truth values


def number_text(value: float) -> str:
    return repr(int(value)) if float(value).is_integer() and abs(value) < 1e9 else repr(float(value))


class Syntax:
    infix: ClassVar[Mapping[str, tuple[str, Binds]]] = _ARITHMETIC
    templates: ClassVar[Mapping[str, str]]
    space = " "

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def leaf(self, node: Node) -> Text:
        raise NotImplementedError

    def special(self, function: str, operands: Sequence[Node]) -> Text | None:
        raise NotImplementedError

    def is_truth(self, node: Node) -> bool:
        if isinstance(node, Reference) and node in self.plan.steps:
            return self.is_truth(self.plan.steps[node].node)
        return isinstance(node, Operation) and node.function in TRUTHS

    def number(self, node: Node) -> Text:
        if self.is_truth(node):
            return Text(f"1{self.space}*{self.space}{self.printed(node).within(Binds.WHOLE)}", Binds.PRODUCT)
        return self.printed(node)

    def text(self, node: Node) -> str:
        return self.printed(node).text

    def printed(self, node: Node) -> Text:
        if not isinstance(node, Operation):
            return self.leaf(node)
        function, operands = node.function, node.operands
        if special := self.special(function, operands):
            return special
        is_scaled = function == "multiply" and not all(map(self.is_truth, operands))
        plain = len(operands) if is_scaled else _CONDITIONS.get(function, 0)
        parts = [*map(self.printed, operands[:plain]), *map(self.number, operands[plain:])]
        if function == "negative":
            return Text(f"-{parts[0].within(Binds.WHOLE)}", Binds.SUM)
        if function in self.infix:
            sign, binds = self.infix[function]
            left = parts[0].within(binds + (binds <= Binds.LOGIC))
            return Text(self.space.join([left, sign, parts[1].within(binds + 1)]), binds)
        return Text(self.templates[function].format(*(part.text for part in parts)))


class Python(Syntax):
    infix = _ARITHMETIC | {
        "equal": ("==", Binds.COMPARISON), "not_equal": ("!=", Binds.COMPARISON),
        "and": ("&", Binds.LOGIC), "or": ("|", Binds.LOGIC),
    }  # fmt: skip
    templates: ClassVar = {
        "power": "np.float_power({}, {})", "minimum": "np.minimum({}, {})", "maximum": "np.maximum({}, {})",
        "absolute": "np.abs({})", "floor": "np.floor({})", "exp": "np.exp({})", "log": "np.log({})",
        "sqrt": "np.sqrt({})", "not": "np.logical_not({})", "where": "np.where({}, {}, {})",
        "ratio": "ratio({}, {})", "round": "round_to({}, {})", "at": "at({}, {})",
        "sum_from": "sum_from({})", "total": "sum_of_years({})",
    }  # fmt: skip
    _RESERVED = frozenset([*keyword.kwlist, *vars(standalone), "INPUTS", "price", "rules", "calculate"])

    def name(self, name: str) -> str:
        return f"{name}_" if name in self._RESERVED else name

    def reference(self, name: Reference) -> str:
        """What stands outside the functions is in capitals."""
        is_global = name in self.plan.tables or name in self.plan.parameters
        return self.name(name.name.upper() if is_global else name.name)

    def leaf(self, node: Node) -> Text:
        match node:
            case Constant(value):
                return Text(number_text(value) if math.isfinite(value) else f'np.float64("{value}")')
            case Input() if not self.plan.tariff.domain.inputs[node.column].is_text:
                return Text(self.name(self.plan.inputs[node.column]))
            case Input() | Level():
                return Text(f"INPUTS[{node.name!r}].position({self.name(self.plan.inputs[node.column])})")
            case Reference():
                return Text(self.reference(node))
        return Text(self.name(self.plan.year))

    def _key(self, node: Node) -> str:
        return self.name(self.plan.inputs[node.column]) if isinstance(node, Input) else self.number(node).text

    def special(self, function: str, operands: Sequence[Node]) -> Text | None:
        match function, operands:
            case "is", (Input() as word, Constant(level)):
                return Text(f"{self._key(word)} == {word.listed[int(level)]!r}", Binds.COMPARISON)
            case "look_up" | "find", (table, *keys):
                method = ".find" * (function == "find")
                return Text(f"{self.text(table)}{method}({', '.join(map(self._key, keys))})")
            case "product_before", (factor,):
                return Text(f"product_before({self.text(factor)}, {self.name(self.plan.year)})")
        return None
