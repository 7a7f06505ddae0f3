"""A calculator that is a workbook, computed by IronCalc. It runs in the process of `host.py`.

IronCalc computes every formula anew for each policy, so no value that Excel has saved reaches an answer.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

import ironcalc
import numpy as np
import pandas as pd

from gpmigrate.calculators.wiring import Wiring
from gpmigrate.errors import InputError
from gpmigrate.files.formulas import Book, Cell, Uses

_UNREPEATABLE = {"NOW", "RAND", "RANDBETWEEN", "_xlfn.RANDARRAY", "TODAY"}
_CATCHING = {"IFERROR", "ISERR", "ISERROR", "ISNUMBER", "ISREF"}
_ENGINE_ERRORS = {"#CIRC!": "a circular reference", "#ERROR!": "a formula", "#N/IMPL!": "a formula"}
_TEXT = re.compile(r'"[^"]*"')
_NARROWED = re.compile(r"@((?:'[^']+')?[\w.$!:]*(?:\[[^\[\]]*\])?)")
_NARROWED_CALL = re.compile(r"@INDEX\([^()]*,0?[,)]|@OFFSET\(([^(),]*,){3}")  # in their forms that give a range
_NOISE = 1e-9
_EXCEL_ITSELF = 'let Excel itself compute, from a Python calculator: see "Excel itself" in docs/calculators.md'


class WorkbookFunction:
    """Prices policies as a Python calculator does. Raises InputError for a workbook that it might misread."""

    def __init__(self, path: Path, wiring: Wiring, parameters: Mapping[str, Any]) -> None:
        self._book = book = Book(path)
        self._cells = {name: _locate(book, name, words) for name, words in wiring.places.items()}
        self._outputs = {name: self._cells[name] for name in wiring.outputs}
        self._inputs = {name: cell for name, cell in self._cells.items() if name not in self._outputs}
        self._check_roles(wiring.examples)
        needed = book.behind(self._outputs.values())
        self._check_formulas(needed)
        self._check_reach(needed, wiring)
        try:
            self._model = ironcalc.load_from_xlsx(str(path))
        except ironcalc.WorkbookError as error:
            raise InputError(
                f"The engine cannot read {book.name}: {error}. Save it anew, or {_EXCEL_ITSELF}."
            ) from None
        self._sheets = {sheet["name"]: i for i, sheet in enumerate(self._model.get_worksheets_properties())}
        self._model.evaluate()
        self._check_reading(needed)
        self._check_saved(needed)
        for name, value in parameters.items():
            self._enter(self._inputs[name], value)

    def __call__(self, policies: pd.DataFrame, **_: Any) -> pd.DataFrame:
        rows = []
        for policy in policies.to_dict("records"):
            for name, value in policy.items():
                self._enter(self._inputs[str(name)], value)
            self._model.evaluate()
            rows.append(
                [value if _is_number(value := self._value(cell)) else np.nan for cell in self._outputs.values()]
            )
        return pd.DataFrame(rows, columns=list(self._outputs))

    def _at(self, cell: Cell) -> tuple[int, int, int]:
        return self._sheets[cell.sheet], cell.row, cell.column

    def _value(self, cell: Cell) -> Any:
        return self._model.get_cell_value(*self._at(cell))

    def _enter(self, cell: Cell, value: Any) -> None:
        if isinstance(value, str):
            self._model.update_cell_with_text(*self._at(cell), value)
        elif isinstance(value, bool):
            self._model.update_cell_with_bool(*self._at(cell), value)
        else:
            self._model.update_cell_with_number(*self._at(cell), value)

    def _check_roles(self, examples: Mapping[str, list[Any]]) -> None:
        book, owners = self._book, dict[Cell, str]()
        for name, cell in self._outputs.items():
            if cell not in book.formulas:
                raise InputError(
                    f"{cell} of {book.name} holds no formula, so '{name}' would never change. Correct `cells`. "
                    f"If a macro writes the result there, {_EXCEL_ITSELF}."
                )
        for name, cell in self._inputs.items():
            if cell in book.formulas:
                raise InputError(
                    f"{cell} of {book.name} holds a formula, so '{name}' cannot be entered there. "
                    "Give the cell that the formula reads, under `cells`."
                )
            if owners.setdefault(cell, name) != name:
                raise InputError(f"'{owners[cell]}' and '{name}' would both be entered in {cell}. Correct `cells`.")
            if name in examples and not _is_alike(saved := book.saved.get(cell), examples[name]):
                raise InputError(
                    f"{cell} of {book.name} holds {saved!r}, and the tariff file would enter '{name}' as "
                    f"{' or '.join(map(repr, examples[name][:5]))}. Write the values as the workbook does, "
                    "and save it with one of them."
                )

    def _refusal(self, cell: Cell, what: str) -> InputError:
        return InputError(
            f"{cell} of {self._book.name} uses {what}, which gpmigrate cannot compute. "
            f"Rewrite that formula, or {_EXCEL_ITSELF}."
        )

    def _check_formulas(self, needed: dict[Cell, Uses]) -> None:
        """Before anything is computed: IFERROR, or a branch that the saved policy does not take, would hide these."""
        first_use: dict[str, Cell] = {}
        for cell, uses in needed.items():
            if uses.obstacles:
                raise self._refusal(cell, uses.obstacles[0])
            for function in uses.functions:
                first_use.setdefault(function, cell)
        for function, cell in first_use.items():
            if function in _UNREPEATABLE:
                raise InputError(
                    f"{cell} of {self._book.name} uses {function}(), so one policy would not always get one answer. "
                    "Put a fixed value in its place."
                )
            if not _is_built_in(function):
                raise self._refusal(
                    cell, f"the function {function} (from VBA, an add-in, or one that the engine lacks)"
                )
        # The engine's INDIRECT gives an error for a defined name. That is a rejection, unless the workbook hides it.
        if "INDIRECT" in first_use and (catching := sorted(_CATCHING & first_use.keys())):
            raise self._refusal(first_use["INDIRECT"], f"INDIRECT beside {catching[0]} in {first_use[catching[0]]}")
        if self._book.rounds_as_shown:
            raise InputError(
                f"{self._book.name} is set to 'precision as displayed', which the engine lacks, so {_EXCEL_ITSELF}."
            )

    def _check_reach(self, needed: dict[Cell, Uses], wiring: Wiring) -> None:
        """A workbook may ignore an input that it names. Otherwise the cell is a wrong one, or only a macro reads it."""
        areas = {area for uses in needed.values() for area in uses.areas}
        for name, cell in self._inputs.items():
            is_suspect = self._book.has_macros or "!" in wiring.places[name][0]
            if is_suspect and not any(area.holds(cell) for area in areas):
                raise InputError(
                    f"No output of {self._book.name} depends on {cell}, where '{name}' would be entered. Correct "
                    f"`cells`, or remove '{name}'. If a macro reads that cell, {_EXCEL_ITSELF}."
                )

    def _check_reading(self, needed: dict[Cell, Uses]) -> None:
        for cell in reversed(needed):  # an error's cause lies further from the outputs than its effects
            if what := _ENGINE_ERRORS.get(self._value(cell)):
                raise self._refusal(cell, what if "circular" in what else f"the formula {self._book.formulas[cell]}")
            if self._narrows_a_range(cell):
                raise self._refusal(cell, f"a range in place of one value, in {self._book.formulas[cell]}")

    def _narrows_a_range(self, cell: Cell) -> bool:
        """The engine marks with @ where it takes one cell of a range, as in SUM(IF(...)), where Excel takes all."""
        formula = _TEXT.sub("", self._model.get_cell_formula(*self._at(cell)) or "")
        areas = [self._book.area(reference, cell.sheet) for reference in _NARROWED.findall(formula)]
        return any(area and not area.cell for area in areas) or bool(_NARROWED_CALL.search(formula))

    def _check_saved(self, needed: dict[Cell, Uses]) -> None:
        """The saved inputs have to give the saved outputs, and every saved number on the way to them."""
        book = self._book
        for name, cell in self._outputs.items():
            if not _is_number(saved := book.saved.get(cell)):
                raise InputError(
                    f"{cell} of {book.name} was saved with {'no result' if saved is None else repr(saved)} for "
                    f"'{name}', so the engine cannot be checked. Enter a valid policy in Excel, and save the workbook."
                )
        # A program that writes formulas without computing them asks Excel to do so, and saves zeros.
        for cell in self._outputs.values() if book.asks_for_recalculation else reversed(needed):
            saved, found = book.saved.get(cell), self._value(cell)
            if _is_number(saved) and not (
                _is_number(found) and math.isclose(found, saved, rel_tol=_NOISE, abs_tol=_NOISE)
            ):
                raise InputError(
                    f"{cell} of {book.name} was saved as {saved!r}, and its saved inputs give {found!r}. Recalculate "
                    f"it in Excel with Ctrl+Alt+F9, and save it. If the difference stays, {_EXCEL_ITSELF}."
                )


def _locate(book: Book, name: str, words: list[str]) -> Cell:
    try:
        return book.cell(*words)
    except InputError as error:
        raise InputError(
            f'{error} Give its cell under [calculator], as in cells = {{ {name} = "Sheet1!B3" }}.'
        ) from None


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float)


def _is_alike(saved: Any, examples: list[Any]) -> bool:
    """A formula such as IF(sex="m", ...) would take an unknown spelling for the other sex, without an error."""
    if isinstance(examples[0], str):
        return saved is None or (isinstance(saved, str) and saved.casefold() in map(str.casefold, examples))
    return saved is None or (not isinstance(saved, str) and isinstance(saved, bool) == isinstance(examples[0], bool))


def _is_built_in(function: str) -> bool:
    trial = ironcalc.create("trial")
    trial.update_cell_with_formula(0, 1, 1, f"={function}()")
    trial.evaluate()
    return trial.get_cell_value(0, 1, 1) != "#NAME?"
