"""A workbook's formulas, and the cells that each of them reads. Nothing is computed here."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import fromstring

import openpyxl
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.utils import get_column_letter, range_boundaries

from gpmigrate.errors import InputError, suggest
from gpmigrate.files.workbook import opened
from gpmigrate.tariff.columns import fold

_ROWS, _COLUMNS = 1_048_576, 16_384
_SHEET = re.compile(r"(?:'((?:[^']|'')+)'|([^'!(]+))!(.+)")
_AREA = re.compile(r"\$?[A-Z]{1,3}\$?\d+(:\$?[A-Z]{1,3}\$?\d+)?|\$?[A-Z]{1,3}:\$?[A-Z]{1,3}|\$?\d+:\$?\d+", re.I)
_FIXED = re.compile(r".+!((\$[A-Z]+|\$\d+)+:?)+")
_ELSEWHERE = re.compile(r"'?\[[^\]]+\][^\[]*!")


class Cell(NamedTuple):
    sheet: str
    row: int  # from 1, like the column
    column: int

    def __str__(self) -> str:
        sheet = self.sheet if self.sheet.isidentifier() else "'{}'".format(self.sheet.replace("'", "''"))
        return f"{sheet}!{get_column_letter(self.column)}{self.row}"


class Area(NamedTuple):
    sheet: str
    rows: range = range(1, _ROWS + 1)
    columns: range = range(1, _COLUMNS + 1)

    @classmethod
    def at(cls, sheet: str, address: str) -> "Area":
        left, top, right, bottom = range_boundaries(address.upper())
        return cls(sheet, range(top or 1, (bottom or _ROWS) + 1), range(left or 1, (right or _COLUMNS) + 1))

    @property
    def cell(self) -> Cell | None:
        """If it is only one."""
        return next(self.cells()) if len(self.rows) == len(self.columns) == 1 else None

    def cells(self) -> Iterator[Cell]:
        return (Cell(self.sheet, row, column) for row in self.rows for column in self.columns)

    def holds(self, cell: Cell) -> bool:
        return cell.sheet == self.sheet and cell.row in self.rows and cell.column in self.columns


class Uses(NamedTuple):
    """What one formula is made of."""

    functions: list[str]
    areas: list[Area]
    obstacles: list[str]  # what cannot be followed, as in "uses ..."


class Book:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no workbook {path}. Restore it, or correct its path.")
        with opened(path) as archive, path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                settings = fromstring(archive.read("xl/workbook.xml")).find("{*}calcPr")
                self.source, saved = (
                    openpyxl.load_workbook(file, data_only=values, keep_links=False) for values in (False, True)
                )
            except (KeyError, OSError, TypeError, ValueError) as error:
                raise InputError(f"Cannot read {path}: {error}. Save it anew as xlsx.") from None
            self.has_macros = "xl/vbaProject.bin" in archive.namelist()
        # openpyxl would report its own defaults for these.
        switches = {key: value in ("1", "true") for key, value in (() if settings is None else settings.items())}
        self.asks_for_recalculation = switches.get("fullCalcOnLoad", False)
        self.rounds_as_shown = not switches.get("fullPrecision", True)
        self.name, self.sheets = path.name, {sheet.title.casefold(): sheet.title for sheet in self.source.worksheets}
        self.saved: dict[Cell, Any] = {place: cell.value for place, cell in _filled(saved)}
        self.formulas: dict[Cell, str | None] = {}  # None in a data table, which has no formula of its own
        for place, cell in _filled(self.source):
            if cell.data_type == "f" and isinstance(cell.value, str):
                self.formulas[place] = cell.value
            elif cell.data_type == "f":
                spanned = Area.at(place.sheet, cell.value.ref).cells()
                self.formulas.update(dict.fromkeys(spanned, getattr(cell.value, "text", None)))
        scopes = {"": self.source.defined_names} | {s.title: s.defined_names for s in self.source.worksheets}
        self._names = {
            (scope, name.casefold()): (name, str(defined.attr_text))
            for scope, names in scopes.items()
            for name, defined in names.items()
        }
        self._tables = {
            table.name.casefold(): Area.at(sheet.title, table.ref)
            for sheet in self.source.worksheets
            for table in sheet.tables.values()
        }

    def named_cells(self) -> list[tuple[str, Cell]]:
        areas = [(name, self.area(meaning, "")) for name, meaning in self._names.values() if _FIXED.fullmatch(meaning)]
        return [(name, area.cell) for name, area in areas if area and area.cell and not name.startswith("_xlnm")]

    def cell(self, *words: str) -> Cell:
        """By its address with the sheet, or by the first of the words that is a defined name."""
        named = self.named_cells()
        for word in words:
            if (area := self.area(word, "")) and area.cell:
                return area.cell
            found = sorted({cell for name, cell in named if fold(name) == fold(word)})
            if len(found) > 1:
                raise InputError(f"'{word}' names both {found[0]} and {found[1]} in {self.name}.")
            if found:
                return found[0]
        choices = self.sheets.values() if "!" in words[0] else [name for name, _ in named]
        hint = f" {suggest(words[0].partition('!')[0], choices)}" if choices else ""
        raise InputError(f"'{words[0]}' is neither one cell of {self.name} nor the name of one.{hint}")

    def area(self, reference: str, home: str) -> Area | None:
        """What a reference, a defined name or a table's name means on the sheet `home`."""
        if parts := _SHEET.fullmatch(reference):
            home = self.sheets.get((parts[1] or parts[2]).replace("''", "'").casefold(), "")
            if not home:
                return None
            reference = parts[3].replace(reference.removesuffix(parts[3]), "")  # as in Sheet!A1:Sheet!A9
        if not home:
            return None
        if _AREA.fullmatch(reference):
            return Area.at(home, reference)
        meaning = self._meaning(reference, home)
        if meaning is None:
            return self._tables.get(reference.partition("[")[0].casefold())
        return self.area(meaning, "") if _FIXED.fullmatch(meaning) else None

    def _meaning(self, name: str, home: str) -> str | None:
        found = self._names.get((home, name.casefold())) or self._names.get(("", name.casefold()))
        return found and found[1]

    def uses(self, cell: Cell) -> Uses:
        found, formula = Uses([], [], []), self.formulas[cell]
        if formula is None:
            return Uses([], [], ["a data table"])
        try:
            tokens = Tokenizer(formula).items
        except (TokenizerError, IndexError):
            return Uses([], [], [f"the formula {formula}"])
        for token in tokens:
            word, is_call = token.value.removesuffix("("), (token.type, token.subtype) == (Token.FUNC, Token.OPEN)
            if not (is_call or token.subtype == Token.RANGE) or word.startswith("_xlpm.") or word.endswith("#REF!"):
                continue  # `_xlpm.` marks a variable of LET
            if _ELSEWHERE.match(word):
                found.obstacles.append(f"{word} from another workbook")
            elif word.startswith(":") or (is_call and ":" in word):
                found.obstacles.append("a range that a function begins or ends, as in A1:INDEX(...)")
            elif is_call:
                found.functions.append(word)
            elif area := self.area(word, cell.sheet):
                found.areas.append(area)
            elif meaning := self._meaning(word, cell.sheet):
                found.obstacles.append(f"the name {word} for {meaning} (no fixed cell or range)")
            else:
                found.obstacles.append(f"the reference {word}")
        if "INDIRECT" in found.functions:
            found.areas.extend(map(Area, self.sheets.values()))
        elif "OFFSET" in found.functions:
            found.areas.extend({Area(area.sheet) for area in found.areas})
        return found

    def behind(self, results: Iterable[Cell]) -> dict[Cell, Uses]:
        """These formulas, and all that they may depend on for any input. The nearest come first."""
        unseen: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for cell in sorted(self.formulas):
            unseen[cell.sheet][cell.column].append(cell.row)
        found: dict[Cell, Uses] = {}
        waiting = deque(results)
        while waiting:
            if (cell := waiting.popleft()) in found:
                continue
            found[cell] = self.uses(cell)
            for area in found[cell].areas:
                for column, rows in unseen[area.sheet].items():
                    if column in area.columns:
                        within = slice(bisect_left(rows, area.rows.start), bisect_right(rows, area.rows.stop - 1))
                        waiting.extend(Cell(area.sheet, row, column) for row in rows[within])
                        del rows[within]
        return found


def _filled(book: Any) -> Iterator[tuple[Cell, Any]]:
    for sheet in book.worksheets:
        for (row, column), cell in sheet._cells.items():  # `iter_rows` would create every empty cell between them
            if cell.value is not None:
                yield Cell(sheet.title, row, column), cell
