"""Checks delivered control totals. They cover every row of the file, so they show whether it has arrived whole."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Bools
from gpmigrate.errors import InputError, suggest
from gpmigrate.files.cells import Converter, Fault
from gpmigrate.files.marks import Marks
from gpmigrate.files.policies import specs_of
from gpmigrate.files.reading import Source, Table
from gpmigrate.portfolio.delivery import Control
from gpmigrate.portfolio.numbers import TARIFF_HEADINGS, as_text, document_of, read_whole, usual_place
from gpmigrate.tariff import Input, Output, Tariff
from gpmigrate.tariff.columns import decimals_of, fold

MAX_ROWS = 10_000
_COUNT_HEADINGS = ("contracts", "count", "policies", "anzahl", "verträge")
_WHOLE_FILE = ("", "total", "all", "summe", "gesamt")
_CENTS, _MOST_DECIMALS = 2, 4  # further decimals of a sum are a spreadsheet's noise

Select = Callable[[str], tuple[str | None, Bools]]  # from a tariff's name or code, that tariff and the file's rows
Numbers = tuple[np.ndarray, np.ndarray]  # values, and the fault of each cell


class Totals:
    """A row for each tariff, and a column for the count and for each sum."""

    def __init__(self, source: Source, portfolio: Table, tariffs: Sequence[Tariff], tariff_column: str | None) -> None:
        self._table = table = Table(source, [*portfolio.columns, *_COUNT_HEADINGS, *TARIFF_HEADINGS])
        self._portfolio, self._rows, self.document = portfolio, read_whole(table), document_of(table)
        own = table.place_of(tariff_column) if tariff_column else None
        key = usual_place(table, TARIFF_HEADINGS) if own is None else own
        self._labels = [""] * len(self._rows) if key is None else as_text(self._rows[key]).to_pylist()
        if len(self._rows) > MAX_ROWS:
            raise InputError(f"{table.name} has over {MAX_ROWS:,} rows. Give one row of totals for each tariff.")
        if len(self._rows) > 1 and (key is None or not tariff_column):
            step = f"Add a column {tariff_column}" if tariff_column else "Keep the row for this file, or use --project"
            raise InputError(f"{table.name} has {len(self._rows):,} rows of totals. {step}.")
        self._specs: dict[int, Input | Output] = {}
        names: dict[int, list[str]] = {}
        for tariff in tariffs:
            for name, spec in specs_of(tariff, with_outputs=True).items():
                if (place := portfolio.place_of(name, spec.column)) is not None:
                    self._specs.setdefault(place, spec)
                    names.setdefault(place, []).append(fold(name))
        self._count = usual_place(table, _COUNT_HEADINGS)
        others = [i for i, heading in enumerate(table.columns) if heading.strip() and i not in (key, self._count)]
        self.summed = {i: self._summed_place(table.columns[i], names) for i in others}  # to the portfolio's column

    def _summed_place(self, heading: str, names: dict[int, list[str]]) -> int:
        place = self._portfolio.place_of(heading)
        place = next((i for i, own in names.items() if fold(heading) in own), None) if place is None else place
        if place is None:
            raise InputError(
                f"{self._table.name} has a total for '{heading}', which is no column of {self._portfolio.name}. "
                + suggest(heading, [*self._portfolio.columns, _COUNT_HEADINGS[0]])
            )
        return place

    def check(
        self, columns: dict[int, pa.ChunkedArray], rows: int, decimal: str | None, select: Select | None
    ) -> list[Control]:
        """`columns` holds the portfolio's summed ones, by place."""
        summed = {place: columns[place] for place in self.summed.values()}
        found = _numbers(self._portfolio, summed, self._specs, decimal, None, "Say which with --decimal")
        places = [*([] if self._count is None else [self._count]), *self.summed]
        counts: dict[int, Input | Output] = {} if self._count is None else {self._count: Output(round=1.0)}
        cells = {place: self._rows[place] for place in places}
        delivered = _numbers(self._table, cells, counts, None, decimal, "Write the totals without thousands marks")
        if not (controls := list(self._controls(delivered, found, rows, select))):
            raise InputError(f"{self._table.name} holds no total. Give a column contracts, or one for each sum.")
        return controls

    def _controls(
        self, delivered: dict[int, Numbers], found: dict[int, Numbers], rows: int, select: Select | None
    ) -> Iterator[Control]:
        for row, label in enumerate(self._labels):
            tariff, is_own = select(label) if select and label else (None, np.ones(rows, dtype=bool))
            if is_whole := not select or (not tariff and fold(label) in _WHOLE_FILE):
                is_own = np.ones(rows, dtype=bool)
            for place, (values, faults) in delivered.items():
                measure = self._table.columns[place].strip()
                if faults[row] == Fault.EMPTY:
                    continue
                if faults[row]:
                    raise InputError(f"In row {row + 1} of {self._table.name}, {measure} is not a number. Correct it.")
                total, decimals, unreadable = float(is_own.sum()), 0, 0
                if place != self._count:
                    amounts, flaws = (column[is_own] for column in found[self.summed[place]])
                    total, unreadable = math.fsum(amounts[flaws == 0]), int((flaws > Fault.EMPTY).sum())
                    decimals = max(_CENTS, decimals_of(round(float(values[row]), _MOST_DECIMALS)))
                yield Control(
                    rows=None if is_whole else label,
                    tariff=tariff,
                    measure=measure,
                    delivered=values[row],
                    found=total,
                    decimals=decimals,
                    unreadable=unreadable,
                )


def _numbers(
    table: Table,
    columns: dict[int, pa.ChunkedArray],
    specs: dict[int, Input | Output],
    decimal: str | None,
    default: str | None,
    remedy: str,
) -> dict[int, Numbers]:
    """A column's spec helps to settle its decimal mark, but a number outside its range still counts."""
    converters, result = {place: Converter(None, decimal) for place in columns}, {}
    for place, converter in converters.items():
        converter.marks = Marks(specs.get(place), default)
    seen = {place: converter.see(columns[place]) for place, converter in converters.items()}
    shown = set().union(*(converter.marks.shown for converter in converters.values()))
    for place, converter in converters.items():
        values, faults = converter.convert(seen[place], shown, table.separator)
        faults = np.zeros(len(values), dtype=np.int8) if faults is None else faults
        if (faults == Fault.AMBIGUOUS).any():
            raise InputError(
                f"In the column {table.columns[place]} of {table.name}, a mark could be decimal or thousands. {remedy}."
            )
        result[place] = values, faults
    return result
