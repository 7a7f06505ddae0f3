"""Reads a labelled table that no tariff file describes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError, suggest
from gpmigrate.files.cells import Converter, Fault
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff.columns import fold

MAX_DECIMALS = 6
_MAX_VALUES = 60
_MAX_AGES = 131


class Columns(NamedTuple):
    """Numbers are floats, and NaN where a cell has none. Text is an array of objects, and "" where empty."""

    rows: int
    inputs: dict[str, np.ndarray]
    outputs: dict[str, Floats]

    def is_contract_number(self, name: str) -> bool:
        column = self.inputs[name]
        if set(fold(name).split()) & {"id", "nr"} or np.nanmax(np.abs(column)) > 1e11:
            return True
        is_numbering = len(column) > 20 and not (column % 1).any() and (np.diff(column) > 0).all()
        return bool(is_numbering and not self._is_rate_table())

    def _is_rate_table(self) -> bool:
        """Its ages rise like a numbering. But nothing else tells its rows apart, or each is close to the last."""
        if sum(len(set(column)) > 1 for column in self.inputs.values()) == 1:
            return True
        rates = [column[np.isfinite(column)] for column in self.outputs.values()]
        return self.rows <= _MAX_AGES and all(np.abs(np.diff(column)).sum() <= 3 * np.ptp(column) for column in rates)


def read_columns(source: Source, outputs: Sequence[str], decimal: str | None, enough_rows: int) -> Columns:
    table = Table(source, outputs)
    names = [" ".join(name.split()) for name in table.columns]
    for output in outputs:
        if fold(output) not in map(fold, names):
            raise InputError(f"{table.name} has no column '{output}'. {suggest(output, names)}")
    batches: list[pa.Table] = []
    for batch in table:
        batches.append(batch)
        if sum(map(len, batches)) >= enough_rows:
            break
    if table.ragged:
        raise InputError(
            f"Row {min(table.ragged) + 1} of {table.name} does not have the header's {len(names)} cells. Correct it."
        )
    columns = Columns(sum(map(len, batches)), {}, {})
    if not columns.rows:
        raise InputError(f"{table.name} has no rows below its header. Name a file that has some.")
    for name, parts in zip(names, zip(*(batch.columns for batch in batches), strict=True), strict=True):
        cells = pa.chunked_array([chunk for part in parts if len(part) for chunk in part.chunks])
        values, faults = Converter(None, decimal)(cells, table.separator)
        if faults is not None and (faults == Fault.AMBIGUOUS).any():
            raise InputError(f"In the column {name}, a mark could be decimal or thousands. Say which with --decimal.")
        is_numeric = faults is None or (faults == Fault.UNREADABLE).sum() < 0.5 * (faults == Fault.NONE).sum()
        if fold(name) in map(fold, outputs):
            if not is_numeric:
                raise InputError(f"The output column {name} does not hold numbers. Name another.")
            columns.outputs[name] = values
        elif name:
            columns.inputs[name] = values if is_numeric else _words(cells)
    if columns.rows > 3 and all(map(_ends_in_its_total, columns.outputs.values())):
        inputs, results = ({name: cells[:-1] for name, cells in part.items()} for part in columns[1:])
        return Columns(columns.rows - 1, inputs, results)
    return columns


def _ends_in_its_total(values: Floats) -> bool:
    return bool(values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-9, atol=0))


def _words(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null("")).to_numpy(), dtype=object)


def decimals_in(values: Floats) -> int | None:
    return next((d for d in range(MAX_DECIMALS + 1) if np.allclose(values.round(d), values, 1e-14, 0)), None)


def is_category(words: int, rows: int) -> bool:
    return 0 < words <= min(_MAX_VALUES, rows // 2)
