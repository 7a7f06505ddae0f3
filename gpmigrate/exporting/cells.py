"""Prints a step as the formula of a workbook's cell."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from xlsxwriter.utility import xl_range_abs, xl_rowcol_to_cell

from gpmigrate.exporting.plan import Axis, Grid, Match, Plan, call
from gpmigrate.exporting.syntax import Binds, Syntax, Text, number_text
from gpmigrate.formula import Constant, Node, Reference
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.node import Operation
from gpmigrate.formula.survival import EachYear
from gpmigrate.tariff.columns import Value, decimals_of

TOP = 3  # the first row below a sheet's title, its note and an empty row
FIRST_YEAR = TOP + 2  # its row on the sheet by year
_READS_AS_A_CELL = re.compile(r"[a-z]{1,3}\d+|r?c|r|[rc]c?\d.*|true|false", re.IGNORECASE)


def defined(name: str) -> str:
    return f"_{name}" if _READS_AS_A_CELL.fullmatch(name) else name


def first_row(grid: Grid) -> int:
    return TOP + len(grid.across) + 1


class Cells(Syntax):
    """Formulas name what they read. On the sheet by year, they read their own `row` instead."""

    space = ""
    infix = {**Syntax.infix, "equal": ("=", Binds.COMPARISON), "not_equal": ("<>", Binds.COMPARISON)}  # noqa: RUF012
    templates: ClassVar = {
        "power": "POWER({},{})", "minimum": "MIN({},{})", "maximum": "MAX({},{})", "absolute": "ABS({})",
        "floor": "INT({})", "exp": "EXP({})", "log": "LN({})", "sqrt": "SQRT({})", "not": "NOT({})",
        "and": "AND({},{})", "or": "OR({},{})", "where": "IF({},{},{})",
    }  # fmt: skip

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.lists: dict[str, Sequence[Value]] = {}  # for the sheet of lists
        self.positions: dict[int, str] = {}  # the cells that count a listed input's value from 1
        self.values_of: dict[int, str] = {}
        for column, (name, spec) in enumerate(zip(plan.inputs, plan.tariff.domain.inputs, strict=True)):
            if spec.listed:
                self.positions[column] = defined(plan.names.new(f"{name}_no"))
                self.values_of[column] = self._list(f"{name}_values", spec.listed)
        yearly = [name for name in plan.leading_to(plan.finals) if name in plan.yearly]
        self.columns: dict[Node, int] = {node: place for place, node in enumerate([EachYear(), *yearly])}
        self.sheets: dict[Node, str] = {}  # each table's
        self.row, self.column = 0, 0

    def _list(self, wish: str, values: Sequence[Value], *, shared: bool = False) -> str:
        known = (name for name, listed in self.lists.items() if shared and listed == values)
        name = next(known, None) or defined(self.plan.names.new(wish))
        self.lists[name] = values
        return name

    def leaf(self, node: Node) -> Text:
        match node:
            case Constant(value):
                return Text(number_text(value).upper())
            case Input() | Level():
                return self._input(node)
            case Reference(name) if node not in self.columns:
                return Text(defined(name))
        return Text(xl_rowcol_to_cell(self.row, self.columns[node]))

    def _input(self, node: Input | Level) -> Text:
        name, spec = defined(self.plan.inputs[node.column]), self.plan.tariff.domain.inputs[node.column]
        if spec.listed and (spec.is_text or isinstance(node, Level)):
            return Text(f"{self.positions[node.column]}-1", Binds.SUM)
        if isinstance(node, Level):
            return Text(f"ROUND(({name}{-node.first:+})/{number_text(node.step)},0)")
        return Text(f"1*{name}", Binds.PRODUCT) if bool in map(type, spec.listed) else Text(name)

    def _place(self, axis: Axis, key: Node) -> str:
        """From 1."""
        if axis.match == Match.LISTED and isinstance(key, Input):
            return self.positions[key.column]
        number, labels = self.number(key), list(map(float, axis.labels))
        if len(labels) == 1:
            return "1"
        if axis.match == Match.NEAREST:
            limits = [(low + high) / 2 for low, high in pairwise(labels)]
            return f"1+SUMPRODUCT(1*({self._list(f'{axis.name}_limits', limits, shared=True)}<{number.within(1)}))"
        (least, greatest), text = self.plan.span(key), number.text
        text = f"MAX({text},{number_text(labels[0])})" if least < labels[0] else text
        if labels != list(range(int(labels[0]), int(labels[0]) + len(labels))) or axis.name.endswith("_from"):
            return f"MATCH({text},{self._list(f'{axis.name}_labels', labels, shared=True)},1)"
        text = f"MIN({text},{number_text(labels[-1])})" if greatest > labels[-1] else text
        return f"{text}{1 - int(labels[0]):+}".removesuffix("+0")

    def _index(self, axes: Sequence[Axis], keys: Sequence[Node]) -> str:
        index = ""
        for axis, key in zip(axes, keys, strict=True):
            index = (f"({index}-1)*{len(axis.labels)}+" if index else "") + self._place(axis, key)
        return index or "1"

    def _found(self, table: Reference, keys: Sequence[Node]) -> str:
        grid, tests = self.plan.tables[table], []
        for place, key in enumerate(keys):
            assert isinstance(key, Input)
            cells = xl_range_abs(first_row(grid), place, first_row(grid) + len(grid.labels) - 1, place)
            tests.append(f"('{self.sheets[table]}'!{cells}={defined(self.plan.inputs[key.column])})")
        return f"SUMPRODUCT({'*'.join(tests)}*{defined(table.name)})"

    def _over_the_years(self, function: str, column: Node) -> Text:
        own, year = self.column, self.row - FIRST_YEAR
        if function == "sum_from":
            later = f"+{xl_rowcol_to_cell(self.row + 1, own)}" * (year < self.plan.years - 1)
            return Text(self.text(column) + later, Binds.SUM)
        if not year:
            return Text("1")
        self.row -= 1
        text = f"{xl_rowcol_to_cell(self.row, own)}*{self.number(column).within(Binds.WHOLE)}"
        self.row += 1
        return Text(text, Binds.PRODUCT)

    def special(self, function: str, operands: Sequence[Node]) -> Text | None:
        match function, operands:
            case "is", (Input() as word, Constant(level)):
                return Text(f"{self.positions[word.column]}={int(level) + 1}", Binds.COMPARISON)
            case "less", (number, Constant(math.inf)):
                return Text(f"ISNUMBER({self.number(number).text})")
            case "ratio", (numerator, divisor):
                return Text(f"IF({self.number(divisor).text}=0,0,{self.text(call('divide', numerator, divisor))})")
            case "or", _ if any(
                isinstance(n, Operation) and n.function == "divide" for n in self.plan.ordered(operands)
            ):
                return Text("OR(IFERROR({},FALSE),IFERROR({},FALSE))".format(*map(self.text, operands)))
            case "round", (number, Constant(step)):
                digits, value = decimals_of(step), self.number(number)
                if step == 10.0**-digits:
                    return Text(f"ROUND({value.text},{digits})")
                size = number_text(step).upper()
                return Text(f"ROUND(ROUND({value.within(Binds.PRODUCT)}/{size},0)*{size},{digits})")
            case "look_up", (Reference() as table, *keys):
                grid = self.plan.tables[table]
                row, column = (
                    self._index(grid.down, keys[: len(grid.down)]),
                    self._index(grid.across, keys[len(grid.down) :]),
                )
                return Text(f"INDEX({defined(table.name)},{row},{column})")
            case "find", (Reference() as table, *keys):
                return Text(self._found(table, keys))
            case "at", (Reference(name), year):
                return Text(f"INDEX({defined(name)},{self.text(year + 1)})")
            case "total", (Reference(name),):
                return Text(f"SUM({defined(name)})")
            case "sum_from" | "product_before", (column,):
                return self._over_the_years(function, column)
        return None
