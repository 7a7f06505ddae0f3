"""Drafts a tariff file from a workbook that calculates: its names, labels and data validations."""

import re
from collections.abc import Sequence
from typing import Any

from gpmigrate.errors import InputError
from gpmigrate.files.drafts.document import Draft, Entry, is_name, range_of, tolerance_for, written
from gpmigrate.files.formulas import Area, Book, Cell
from gpmigrate.tariff.columns import decimals_of, fold

_MOST = 40
_ROUNDED = re.compile(r"=ROUND(?:UP|DOWN)?\(([^()]*),\s*(\d)\)")
_INNERMOST = re.compile(r"\([^()]*\)")


def draft_from_workbook(book: Book, place: str, outputs: Sequence[str]) -> Draft:
    """`place` is the workbook's path from the tariff file's folder."""
    names = {cell: name for name, cell in book.named_cells()}
    results = list(dict.fromkeys(map(book.cell, outputs))) or _results(book, names)
    if constant := [cell for cell in results if cell not in book.formulas]:
        raise InputError(f"{constant[0]} of {book.name} holds no formula. Name the cells of the results.")
    if not 0 < len(results) <= _MOST:
        raise InputError(
            f"Cannot tell which cells of {book.name} are its results. Name them, as in --outputs Sheet1!B12. "
            "If it lists priced policies, name the output columns: --outputs A,B."
        )
    read = {area.cell for uses in book.behind(results).values() for area in uses.areas if area.cell}
    rules = {cell: _allowed(book, cell) for cell in sorted(read - book.formulas.keys())}
    entered = [cell for cell in rules if rules[cell] or (cell in book.saved and (cell in names or _label(book, cell)))]
    if not entered:
        raise InputError(f"Cannot tell which cells of {book.name} are its inputs. Give each a name in Excel.")
    # The rates of a tariff's basis tend to have a sheet of their own.
    fronts = {cell.sheet for cell in [*results, *filter(rules.get, entered)]}
    inputs = ([cell for cell in entered if cell.sheet in fronts] or entered)[:_MOST]
    words = _words(book, [*inputs, *results], names)
    others = [f"{names.get(cell) or _label(book, cell)} ({cell})" for cell in entered if cell not in inputs]
    cells = {word: _reference(book, cell, names) for cell, word in words.items()}
    return written(
        "Drafted from a workbook. Check the ranges and tolerances against the tariff's terms, add its constraints, "
        "and remove any input that is a fixed rate of the tariff.",
        [f"These keep their saved values: {', '.join(others[:_MOST])}."] * bool(others),
        {"constraints": [], "calculator": {"workbook": place, "cells": cells}},
        {words[cell]: rules[cell] or _as_saved(book.saved[cell]) for cell in inputs},
        {words[cell]: tolerance_for(_decimals(book, cell)) for cell in results},
    )


def _results(book: Book, names: dict[Cell, str]) -> list[Cell]:
    """The named or labelled numbers that no formula reads."""
    read = {area.cell for cell in book.formulas for area in book.uses(cell).areas}
    ends = [cell for cell in sorted(book.formulas) if cell not in read and type(book.saved.get(cell)) in (int, float)]
    return [cell for cell in ends if cell in names or _label(book, cell)]


def _label(book: Book, cell: Cell) -> str:
    left = book.saved.get(cell._replace(column=cell.column - 1))
    return left if isinstance(left, str) else ""


def _words(book: Book, cells: list[Cell], names: dict[Cell, str]) -> dict[Cell, str]:
    """A different name for each, which a constraint can use."""
    words: dict[Cell, str] = {}
    for cell in cells:
        word = "_".join(re.findall(r"[^\W_]+", names.get(cell) or _label(book, cell)))
        if not is_name(word) or fold(word) in map(fold, words.values()):
            word = "_".join(re.findall(r"[^\W_]+", f"cell {cell}"))
        words[cell] = word
    return words


def _reference(book: Book, cell: Cell, names: dict[Cell, str]) -> str:
    is_unique = cell in names and [fold(name) for name, _ in book.named_cells()].count(fold(names[cell])) == 1
    return names[cell] if is_unique else str(cell)


def _literal(value: Any) -> float | str:
    return value if isinstance(value, int | float) else str(value)


def _as_saved(value: Any) -> Entry:
    wanted = "list the others" if isinstance(value, str) else "list the others, or give min and max"
    return Entry({"values": [_literal(value)]}, f"only the saved value: {wanted}")


def _allowed(book: Book, cell: Cell) -> Entry | None:
    """What Excel's data validation lets one enter there."""
    for rule in book.source[cell.sheet].data_validations.dataValidation:
        if not any(Area.at(cell.sheet, covered.coord).holds(cell) for covered in rule.sqref.ranges):
            continue
        first, second = (_constants(book, cell, text or "") for text in (rule.formula1, rule.formula2))
        if rule.type == "list" and first and len({isinstance(value, str) for value in first}) == 1:
            return Entry({"values": list({fold(value): _literal(value) for value in first}.values())})
        ends = [end for end in (*first, *second) if type(end) in (int, float)]
        if rule.type in ("whole", "decimal") and rule.operator in (None, "between") and len(ends) == 2:
            decimals = max(2, *map(decimals_of, ends)) if rule.type == "decimal" else 0
            return Entry(range_of(ends[0], ends[1], decimals))
    return None


def _constants(book: Book, cell: Cell, text: str) -> list[Any]:
    if area := book.area(text, cell.sheet):
        return [book.saved[place] for place in sorted(filter(area.holds, book.saved))]
    words = [word.strip() for word in text.strip('"').split(",")]
    if not isinstance(book.saved.get(cell), str) and all(re.fullmatch(r"-?\d+(\.\d+)?", word) for word in words):
        return [float(word) if "." in word else int(word) for word in words]
    return words if text.startswith('"') else []


def _decimals(book: Book, cell: Cell) -> int | None:
    """To which the result is rounded. A number format does not round."""
    formula = book.formulas[cell] or ""
    while formula.count("(") > 1 and (inner := _INNERMOST.sub("", formula, count=1)) != formula:
        formula = inner
    rounded = _ROUNDED.fullmatch(formula)
    return int(rounded[2]) if rounded else None
