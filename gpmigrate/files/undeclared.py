"""Reads a labelled table that no tariff file describes."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError, suggest
from gpmigrate.files import wide
from gpmigrate.files.cells import Converter, Fault
from gpmigrate.files.header import spaced
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff.columns import fold

MAX_DECIMALS = 6
_MAX_VALUES = 60
_MAX_AGES = 131
_NUMBERING = re.compile(
    r"\b(id|nr|no|num|number|ref|key)\b|nummer\b|^(policy|contract|police|vertrag|vsnr|vnr|polno|row|index|unnamed.*)$"
)
_MEASURE = re.compile(r"\b(age|term|sum|amount|cover|face|benefit|duration|years?|months?)\b|(alter|summe|dauer)\b")


def names_a_contract(heading: str) -> bool:
    return bool(_NUMBERING.search(spaced(heading)) and not _MEASURE.search(spaced(heading)))


class Columns(NamedTuple):
    """Numbers are floats, and NaN where a cell has none. Text is an array of objects, and "" where empty."""

    table: Table
    rows: int
    inputs: dict[str, np.ndarray]
    outputs: dict[str, Floats]
    cells: dict[str, pa.ChunkedArray]  # of the inputs, as they were read
    unusable: dict[str, str]  # the other columns, and why

    def is_contract_number(self, name: str) -> bool:
        """By its heading, or else because it rises from row to row and the outputs do not follow it."""
        is_present = np.isfinite(self.inputs[name])
        column = self.inputs[name][is_present]
        if _MEASURE.search(spaced(name)):
            return False
        if names_a_contract(name) or np.abs(column).max() > 1e11:
            return not is_category(len(np.unique(column)), len(column) // 2)  # unlike a tariff's id
        steps = np.diff(column)
        if len(column) <= 20 or (column % 1).any() or (steps <= 0).any() or not (column % 100).any():
            return False
        if (steps == 1).all():
            return not self._is_rate_table()
        ranks = (pd.Series(values[is_present]).rank().fillna(len(column) / 2) for values in self.outputs.values())
        return not any(
            own.nunique() > 1 and abs(own.corr(own.index.to_series())) * len(own) ** 0.5 > 3.5 for own in ranks
        )

    def _is_rate_table(self) -> bool:
        """Its ages rise like a numbering. But nothing else tells its rows apart, or each is close to the last."""
        if sum(len(set(column)) > 1 for column in self.inputs.values()) == 1:
            return True
        rates = [column[np.isfinite(column)] for column in self.outputs.values()]
        return self.rows <= _MAX_AGES and all(np.abs(np.diff(column)).sum() <= 3 * np.ptp(column) for column in rates)


def _runs(pieces: Sequence[str], start: int) -> Iterator[tuple[str, int]]:
    """What a list that was split at its commas may name from `start` on, and where each name ends. Longest first."""
    for end in range(min(len(pieces), start + 5), start, -1):
        yield from ((comma.join(pieces[start:end]), end) for comma in (",", ", "))


def _find_outputs(table: Table, pieces: Sequence[str], *, may_be_wide: bool) -> dict[int, str]:
    """Their names by their places. A heading may hold commas, as $50,000 does."""
    found, start = {}, 0
    while start < len(pieces):
        named = (
            (place, name, end) for name, end in _runs(pieces, start) if (place := table.place_of(name)) is not None
        )
        if not (match := next(named, None)):
            if may_be_wide and len(pieces) == 1 and (layout := wide.undeclared(table.columns, pieces[0])):
                table.unfold(layout)
                return {len(table.columns) - 1: pieces[0]}
            raise InputError(f"{table.name} has no column '{pieces[start]}'. {suggest(pieces[start], table.columns)}")
        place, name, start = match
        found[place] = " ".join(table.columns[place].split()) if fold(table.columns[place]) == fold(name) else name
    return found


def read_columns(
    source: Source, outputs: Sequence[str], decimal: str | None, enough_rows: int, *, may_be_wide: bool = False
) -> Columns:
    table = Table(source, [name for start in range(len(outputs)) for name, _ in _runs(outputs, start)])
    if may_be_wide and sum(map(bool, table.columns)) == 1:  # the output's name may be a wide table's title
        below = Table(source, ())
        table = below if wide.undeclared(below.columns, outputs[0]) else table
    results = _find_outputs(table, outputs, may_be_wide=may_be_wide)
    names = [results.get(place, " ".join(name.split())) for place, name in enumerate(table.columns)]
    batches: list[pa.Table] = []
    for batch in table:
        batches.append(batch)
        if sum(map(len, batches)) > enough_rows:
            break
    if table.ragged:
        raise InputError(
            f"Row {min(table.ragged) + 1} of {table.name} does not have a cell for each heading. Correct it."
        )
    columns, repeats = Columns(table, sum(map(len, batches)), {}, {}, {}, {}), Counter(map(fold, names))
    if not columns.rows:
        raise InputError(f"{table.name} has no rows below its header. Name a file that has some.")
    whole = [pa.chunked_array([c for b in batches if len(b) for c in b[place].chunks]) for place in range(len(names))]
    with ThreadPoolExecutor(os.cpu_count()) as threads:  # a column that is left out may fail unseen
        numbers = [threads.submit(_numbers, *column, decimal, table) for column in zip(names, whole, strict=True)]
    for place, (name, cells) in enumerate(zip(names, whole, strict=True)):
        if place in results:
            if (values := numbers[place].result()) is None:
                raise InputError(f"The output column {name} does not hold numbers. Name another.")
            columns.outputs[name] = values
        elif not fold(name):
            columns.unusable.update({f"Column {place + 1}": "it has no heading"} if words_of(cells).any() else {})
        elif repeats[fold(name)] > 1:
            columns.unusable[name] = f"{repeats[fold(name)]} columns have this heading. Rename them"
        else:
            values = numbers[place].result()
            columns.inputs[name], columns.cells[name] = words_of(cells) if values is None else values, cells
    if columns.rows > 3 and columns.outputs and all(map(_ends_in_its_total, columns.outputs.values())):
        return _without_last_row(columns)
    return columns


def _numbers(name: str, cells: pa.ChunkedArray, decimal: str | None, table: Table) -> Floats | None:
    """None for a column of text."""
    try:
        values, faults = Converter(None, decimal)(cells, table.separator)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read the column {name} of {table.name}: {error}. Remove it.") from None
    if faults is None:
        return values
    if (faults == Fault.AMBIGUOUS).any():
        raise InputError(f"In the column {name}, a mark could be decimal or thousands. Say which with --decimal.")
    is_numeric = (faults == Fault.UNREADABLE).sum() < 0.5 * (faults == Fault.NONE).sum()
    return np.where(faults == Fault.NONE, values, np.nan) if is_numeric else None


def _without_last_row(columns: Columns) -> Columns:
    parts: list[dict[str, Any]] = [columns.inputs, columns.outputs, columns.cells]
    inputs, outputs, cells = ({name: column[:-1] for name, column in part.items()} for part in parts)
    for name, values in inputs.items():
        inputs[name] = values if pd.notna(values).any() else words_of(cells[name])
    return columns._replace(rows=columns.rows - 1, inputs=inputs, outputs=outputs, cells=cells)


def _ends_in_its_total(values: Floats) -> bool:
    return bool(values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-9, atol=0))


def words_of(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null("")).to_numpy(), dtype=object)


def decimals_in(values: Floats) -> int | None:
    return next((d for d in range(MAX_DECIMALS + 1) if np.allclose(values.round(d), values, 1e-14, 0)), None)


def is_category(words: int, rows: int) -> bool:
    return 0 < words <= min(_MAX_VALUES, rows // 2)
