"""A plan as a workbook of live formulas. The user's words are written only as text, and never into a formula."""

import io
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ironcalc
import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_range_abs

from gpmigrate.arrays import Floats, Ints
from gpmigrate.exporting.cells import FIRST_YEAR, TOP, Cells, defined, first_row
from gpmigrate.exporting.plan import Grid, Plan
from gpmigrate.formula import Node, Reference
from gpmigrate.surrogates.shell.constants import HUGE
from gpmigrate.tariff import Input
from gpmigrate.tariff.columns import Value, decimals_of

_CALCULATOR, _BY_YEAR, _LISTS, _IN_WORDS = "Calculator", "By year", "Lists", "In words"
_PLACES = 8  # shown, of a number that is not rounded
_LETTERS = 110  # in a line of running text
_HEAD = {"bold": True, "bg_color": "#DDE5F0", "valign": "top"}
_STYLES: dict[str, dict[str, Any]] = {
    "": {},
    "title": {"bold": True, "font_size": 14},
    "note": {"font_color": "#666666"},
    "faint": {"font_color": "#BBBBBB"},
    "meaning": {"font_color": "#666666", "indent": 1},
    "wrapped": {"font_color": "#666666", "text_wrap": True, "valign": "top", "align": "right", "font_size": 9},
    "section": _HEAD,
    "subtitle": _HEAD | {"indent": 1},
    "heading": _HEAD | {"align": "right"},
    "label": {"bold": True, "align": "right"},
    "input": {"bg_color": "#FFF8DC", "font_color": "#0000FF", "border": 1, "border_color": "#BBBBBB", "align": "right"},
    "term": {"bold": True, "valign": "top"},
    "sentence": {"text_wrap": True, "valign": "top"},
    "result": {"bold": True},
    "fault": {"font_color": "#C00000", "bold": True},
}


class _Formula(NamedTuple):
    text: str


class _Cell(NamedTuple):
    content: Value | _Formula
    style: str = ""
    shown: str = "General"


def _decimals(places: int) -> str:
    return f"#,##0.{'0' * places}" if places else "0"


def _allowed(spec: Input) -> str:
    if spec.listed:
        return ", ".join(str(value).upper() if isinstance(value, bool) else str(value) for value in spec.listed)
    return f"{spec.show(0)} to {spec.show(spec.size - 1)}" + f", in steps of {spec.step}" * (spec.stride != 1)


class _Sheet:
    def __init__(self, name: str, title: str, note: str) -> None:
        self.name, self.cells = name, {(0, 0): _Cell(title, "title"), (1, 0): _Cell(note, "note")}
        self.widths: list[int] = []
        self.heights: dict[int, float] = {}
        self.frozen = (0, 0)

    def fill(self, row: int, column: int, cells: Sequence[_Cell]) -> None:
        self.cells.update({(row, place): cell for place, cell in enumerate(cells, column)})


class _Book:
    """The cells and names of a workbook."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.syntax = plan, Cells(plan)
        self.names: dict[str, str] = {}
        self.rows: dict[str, int] = {}  # on the calculator
        self._row = TOP
        taken = {name.casefold() for name in (_CALCULATOR, _LISTS, "History")}
        for number, table in enumerate(plan.tables, 1):
            name = table.name[:31] if table.name[:31].casefold() not in taken else f"{table.name[:25]} {number}"
            self.syntax.sheets[table] = name
            taken.add(name.casefold())
        self.sheets = [self._calculator(), *([self._in_words()] if plan.in_words else [])]
        self.sheets += map(self._table, plan.tables, plan.tables.values())
        self.sheets += [self._by_year()] if len(self.syntax.columns) > 1 else []
        self.sheets += [self._lists()] if self.syntax.lists else []

    def _name(self, name: str, sheet: _Sheet, *corners: int) -> None:
        self.names[name] = f"='{sheet.name}'!{xl_range_abs(*corners)}"

    def _section(self, sheet: _Sheet, title: str, meaning: str = "", formula: str = "") -> None:
        self._row += self._row > TOP
        sheet.fill(
            self._row, 0, [_Cell(title, "section"), *(_Cell(text, "subtitle") for text in ("", meaning, formula))]
        )
        self._row += 1

    def _line(self, sheet: _Sheet, name: str, cell: _Cell, meaning: str = "", label: str = "") -> None:
        sheet.fill(self._row, 0, [_Cell(label or name), cell, _Cell(meaning, "meaning")])
        self._name(name, sheet, self._row, 1, self._row, 1)
        self.rows[name] = self._row
        self._row += 1

    def _shown(self, node: Node) -> str:
        is_plain = self.syntax.is_truth(node) or math.isfinite(self.plan.span(node)[0])
        return "General" if is_plain else _decimals(_PLACES)

    def _is_allowed(self, column: int) -> str:
        name, spec = defined(self.plan.inputs[column]), self.plan.tariff.domain.inputs[column]
        if spec.listed:
            return f"{self.syntax.positions[column]}>0"
        steps = name if (spec.stride, spec.decimals) == (1, 0) else f"({name}{-(spec.min or 0):+})/{spec.stride}"
        slack = 1e-6 + 1e-15 * max(abs(spec.min or 0), abs(spec.max or 0)) / spec.stride
        tests = f"{name}>={spec.min},{name}<={spec.max},ABS({steps}-ROUND({steps},0))<={slack:.2G}"
        return f"IF(ISNUMBER({name}),AND({tests}),FALSE)"

    def _calculator(self) -> _Sheet:
        plan, syntax, domain = self.plan, self.syntax, self.plan.tariff.domain
        note = f"Enter a policy in the yellow cells. Learned by gpmigrate: the model's SHA-256 is {plan.sha256}."
        sheet, in_domain = _Sheet(_CALCULATOR, plan.tariff.name, note), plan.names.new("in_domain")
        self._section(sheet, "Policy", "Allowed values")
        example = domain.native(domain.sample(1, np.random.default_rng(0)))
        for label, name, spec in zip(domain.names, plan.inputs, domain.inputs, strict=True):
            shown = "@" if spec.is_text else _decimals(spec.decimals) if spec.decimals else "General"
            self._line(sheet, defined(name), _Cell(example[label].tolist()[0], "input", shown), _allowed(spec), label)
        self._section(sheet, "Results")
        for label, (final, _) in plan.results.items():
            step, formula = plan.tariff.outputs[label].round, syntax.number(plan.steps[final].node).text
            cell = _Cell(
                _Formula(f"IF({in_domain},{formula},NA())"), "result", _decimals(decimals_of(step) if step else _PLACES)
            )
            self._line(sheet, defined(final.name), cell, label=label)
            sheet.cells[self._row - 1, 3] = _Cell(formula, "meaning")
        warning = f'IF({in_domain},"","This policy is outside the tariff: see the checks below.")'
        sheet.cells[self._row, 0] = _Cell(_Formula(warning), "fault")
        if plan.parameters:
            self._section(sheet, "Parameters")
        for parameter in plan.parameters:
            node, meaning = plan.steps[parameter]
            self._line(sheet, defined(parameter.name), _Cell(vars(node)["value"]), meaning)
        self._section(sheet, "Workings", "Meaning", "Formula")
        for column, position in syntax.positions.items():
            name, values = defined(plan.inputs[column]), syntax.values_of[column]
            numbers = f"{_LISTS}!{xl_range_abs(TOP + 1, 0, TOP + domain.inputs[column].size, 0)}"
            formula = f"IF(ISBLANK({name}),0,SUMPRODUCT(({values}={name})*{numbers}))"
            self._line(sheet, position, _Cell(_Formula(formula)), f"The value's number on the sheet {_LISTS}")
        for own in plan.leading_to([*plan.finals, *plan.rules]):
            if own not in plan.yearly and own not in (*plan.finals, *plan.rules):
                node, meaning = plan.steps[own]
                self._line(sheet, defined(own.name), _Cell(_Formula(syntax.text(node)), "", self._shown(node)), meaning)
                sheet.cells[self._row - 1, 3] = _Cell(syntax.text(node), "meaning")
        self._checks(sheet, in_domain)
        texts = [(at[1], cell.content) for at, cell in sheet.cells.items() if at[0] >= TOP]
        longest = [
            max(len(text) for own, text in texts if own == column and isinstance(text, str)) for column in (0, 2, 3)
        ]
        sheet.widths = [min(longest[0], 50) + 2, 20, min(longest[1], 70) + 2, min(longest[2], 100) + 4]
        return sheet

    def _checks(self, sheet: _Sheet, in_domain: str) -> None:
        plan = self.plan
        self._section(sheet, "Checks")
        first = self._row
        for column, name in enumerate(plan.inputs):
            self._line(sheet, defined(plan.names.new(f"{name}_is_allowed")), _Cell(_Formula(self._is_allowed(column))))
        for rule in plan.rules:
            node, meaning = plan.steps[rule]
            self._line(sheet, rule.name, _Cell(_Formula(f"IFERROR({self.syntax.text(node)},FALSE)")), meaning)
        everything = _Formula(f"AND(B{first + 1}:B{self._row})")
        self._line(sheet, in_domain, _Cell(everything), "Whether the policy is within the tariff")
        self.checks = (first, 1, self._row - 1, 1)

    def _in_words(self) -> _Sheet:
        sheet, lines = _Sheet(_IN_WORDS, "The tariff in words", "As `gpmigrate explain` writes it."), self.plan.in_words
        sheet.widths = [max(len(label) for label, _ in lines) + 4, _LETTERS + 20]
        for row, (label, text) in enumerate(lines, TOP):
            sheet.fill(row, 0, [_Cell(label, "term"), _Cell(text, "sentence")])
            sheet.heights[row] = 15 * math.ceil(len(text) / _LETTERS) + 4
        return sheet

    def _table(self, name: Reference, grid: Grid) -> _Sheet:
        sheet, keys, top = _Sheet(self.syntax.sheets[name], name.name, grid.meaning), len(grid.down), first_row(grid)
        for row, (axis, labels) in enumerate(zip(grid.across, zip(*grid.headings, strict=True), strict=True), TOP):
            sheet.fill(row, 0, [_Cell(text, "heading") for text in (*[""] * (keys - 1), axis.name, *labels)])
        titles = [*(axis.name for axis in grid.down), *[""] * len(grid.headings)]
        sheet.fill(top - 1, 0, [_Cell(title, "heading") for title in titles])
        places = max(decimals_of(float(f"{value:.12g}")) for value in np.unique(grid.cells).tolist())
        shown = f"0.{'0' * min(places, _PLACES)}".rstrip(".")
        for row, (labels, cells) in enumerate(zip(grid.labels, grid.cells.tolist(), strict=True), top):
            sheet.fill(
                row,
                0,
                [
                    *(_Cell(label, "label") for label in labels),
                    *(_Cell(v, "", shown) if abs(v) < HUGE else _Cell(v, "faint", "0E+00") for v in cells),
                ],
            )
        self._name(defined(name.name), sheet, top, keys, top + len(grid.labels) - 1, len(titles) - 1)
        sheet.widths = [max(len(axis.name) for axis in grid.axes) + 4] * keys + [14] * len(grid.headings)
        sheet.frozen = top, keys
        return sheet

    def _by_year(self) -> _Sheet:
        plan, syntax, top = self.plan, self.syntax, FIRST_YEAR
        sheet = _Sheet(_BY_YEAR, "By year of the contract", f"For the policy on the sheet {_CALCULATOR}.")
        for own, column in syntax.columns.items():
            name, (node, meaning) = (
                (own.name, plan.steps[own]) if isinstance(own, Reference) else (plan.year, (own, ""))
            )
            sheet.cells[TOP, column], sheet.cells[TOP + 1, column] = _Cell(meaning, "wrapped"), _Cell(name, "heading")
            shown = self._shown(node)
            for year in range(plan.years):
                syntax.row, syntax.column = top + year, column
                cell = _Cell(_Formula(syntax.text(node)), "", shown)
                sheet.cells[top + year, column] = cell if column else _Cell(year, "label")
            self._name(defined(name), sheet, top, column, top + plan.years - 1, column)
            sheet.widths.append(max(len(name) + 2, 14 if column else 6))
        sheet.frozen, sheet.heights = (top, 1), {TOP: 52}
        return sheet

    def _lists(self) -> _Sheet:
        sheet, lists = (
            _Sheet(_LISTS, _LISTS, "The inputs' values, and the labels by which tables are read."),
            self.syntax.lists,
        )
        for column, (name, values) in enumerate([("no", range(1, max(map(len, lists.values())) + 1)), *lists.items()]):
            sheet.cells[TOP, column] = _Cell(name, "heading")
            sheet.cells.update({(row, column): _Cell(value, "label") for row, value in enumerate(values, TOP + 1)})
            sheet.widths.append(len(name) + 4)
            if column:
                self._name(name, sheet, TOP + 1, column, TOP + len(values), column)
        return sheet

    def _guard_inputs(self, book: Any, sheet: Any) -> None:
        for column, (name, spec) in enumerate(zip(self.plan.inputs, self.plan.tariff.domain.inputs, strict=True)):
            rule: dict[str, Any] = {
                "validate": "decimal",
                "criteria": "between",
                "minimum": spec.min,
                "maximum": spec.max,
            }
            if spec.listed:
                rule = {"validate": "list", "source": f"={self.syntax.values_of[column]}"}
            sheet.data_validation(row := self.rows[defined(name)], 1, row, 1, rule)
        fault = book.add_format(_STYLES["fault"])
        sheet.conditional_format(*self.checks, {"type": "cell", "criteria": "==", "value": "FALSE", "format": fault})
        sheet.hide_gridlines(2)

    def content(self, saved: Callable[[int, int, int], Any]) -> bytes:
        """`saved` gives the result that a formula shows until it is recalculated."""
        with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
            book.set_properties({"created": datetime(2000, 1, 1, tzinfo=UTC)})  # one model, one hash
            style = cache(lambda name, shown: book.add_format(_STYLES[name] | {"num_format": shown}))
            for number, sheet in enumerate(self.sheets):
                page = book.add_worksheet(sheet.name)
                for column, width in enumerate(sheet.widths):
                    page.set_column(column, column, width)
                for row, height in sheet.heights.items():
                    page.set_row(row, height)
                for (row, column), (content, *look) in sheet.cells.items():
                    if isinstance(content, _Formula):
                        page.write_formula(row, column, content.text, style(*look), saved(number, row, column))
                    elif isinstance(content, str) and content.startswith("<r>"):  # XlsxWriter would take it for XML
                        page.write_rich_string(row, column, content[:1], style(*look), content[1:], style(*look))
                    elif isinstance(content, str) and content:
                        page.write_string(row, column, content, style(*look))
                    else:
                        page.write(row, column, content, style(*look))
                if any(sheet.frozen):
                    page.freeze_panes(*sheet.frozen)
                page.set_landscape()
                page.fit_to_pages(1, 0)
            self._guard_inputs(book, book.worksheets()[0])
            for name, cells in self.names.items():
                book.define_name(name, cells)
        return file.getvalue()


def _computed(content: bytes) -> Any:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "tariff.xlsx")).write_bytes(content)
        model = ironcalc.load_from_xlsx(str(path))
    model.evaluate()
    return model


class Workbook:
    """Its `content`, and its results for some policies, as IronCalc computes them from that content."""

    def __init__(self, plan: Plan) -> None:
        self._book = _Book(plan)
        draft = _computed(self._book.content(lambda *_: 0))
        self.content = self._book.content(lambda sheet, row, column: draft.get_cell_value(sheet, row + 1, column + 1))
        self._model = _computed(self.content)

    def _at(self, name: str) -> tuple[int, int, int]:
        return 0, self._book.rows[defined(name)] + 1, 2

    def __call__(self, levels: Ints) -> tuple[Floats, Floats]:
        plan, model, rows = self._book.plan, self._model, []
        enter = {str: model.update_cell_with_text, bool: model.update_cell_with_bool}
        inputs = list(map(self._at, plan.inputs))
        outputs = [self._at(name.name) for side in zip(*plan.results.values(), strict=True) for name in side]
        for policy in zip(*(values.tolist() for values in plan.tariff.domain.native(levels).values()), strict=True):
            for cell, value in zip(inputs, policy, strict=True):
                enter.get(type(value), model.update_cell_with_number)(*cell, value)
            model.evaluate()
            results = (model.get_cell_value(*cell) for cell in outputs)
            rows.append([np.nan if isinstance(result, str) else result for result in results])
        final, unrounded = np.split(np.array(rows, dtype=np.float64), 2, axis=1)
        return final, unrounded
