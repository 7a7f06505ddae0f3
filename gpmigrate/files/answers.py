"""Reads a table that a calculator has produced. Where an output is no number, it has rejected the policy."""

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.cells import Converter, Fault
from gpmigrate.files.labelled import MAX_ROWS
from gpmigrate.files.marks import MixedMarksError
from gpmigrate.files.policies import Policies
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff import Tariff


class OutputReader:
    """Reads a program's output, chunk after chunk. It remembers the decimal marks that earlier chunks have shown."""

    def __init__(self, tariff: Tariff) -> None:
        self._tariff, decimal = tariff, tariff.calculator.decimal if tariff.calculator else None
        self._converters = {name: Converter(spec, default=decimal) for name, spec in tariff.outputs.items()}

    def __call__(self, path: Path, asked: int = 0) -> tuple[Ints, Floats]:
        """The levels of whatever inputs it repeats, and -1 for the others; and the outputs.

        Empty lines are rejections if they bring the rows to exactly the number `asked`, and else mere spacing.
        """
        levels, outputs = self._read(path, with_empty_rows=False)
        if len(outputs) < asked:
            spaced = self._read(path, with_empty_rows=True)
            if len(spaced[1]) == asked or (not len(outputs) and len(spaced[1]) > asked):
                return spaced[0][:asked], spaced[1][:asked]
        return levels, outputs

    def _read(self, path: Path, *, with_empty_rows: bool) -> tuple[Ints, Floats]:
        specs, domain = self._tariff.outputs, self._tariff.domain
        table = Table(
            path, [*specs, *(spec.column for spec in specs.values() if spec.column)], with_empty_rows=with_empty_rows
        )
        places = {name: table.place_of(name, spec.column) for name, spec in specs.items()}
        if missing := [name for name, place in places.items() if place is None]:
            raise InputError(f"it has no column {missing[0]}; it has {', '.join(table.columns[:30])}")
        cells = pa.concat_tables(table)
        if table.text and table.text.overlong:
            raise InputError(
                f"the row '{table.text.overlong[:80]}' has more cells than the header. "
                "Print numbers without commas, or in quotes, or separate the cells by semicolons"
            )
        levels = np.full((len(cells), len(domain.names)), -1)
        for i, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
            if (place := table.place_of(name, spec.column)) is not None:
                levels[:, i] = Converter(spec)(cells[place]).values
        outputs = np.column_stack([self._numbers(name, cells[place]) for name, place in places.items()])
        outputs[sorted(table.ragged)] = np.nan
        return levels, outputs

    def _numbers(self, name: str, cells: pa.ChunkedArray) -> Floats:
        advice = 'Say which is its decimal mark, with decimal = "." or decimal = "," under [calculator]'
        try:
            values, faults = self._converters[name](cells)
        except MixedMarksError:
            raise InputError(f"its {name} has changed its decimal mark. Print every number in one way") from None
        if len(doubtful := np.flatnonzero(faults == Fault.AMBIGUOUS)):
            raise InputError(f"its {name} {cells[doubtful[0]]} could hold a decimal mark or a thousands mark. {advice}")
        return values


class Told(NamedTuple):
    levels: Ints
    outputs: Floats  # NaN where the calculator has written something else than a number
    rows: int
    blank: int  # rows that have not been priced yet
    refusals: list[dict[str, Any]]
    account: str


def read_told(source: Source, tariff: Tariff, decimal: str | None, *, valuation_date: date | None = None) -> Told:
    policies = Policies(source, tariff, decimal, with_outputs=True, told=True, valuation_date=valuation_date)
    policies.require(list(tariff.outputs))
    parts = []
    for batch in policies:
        parts.append((batch.levels, batch.truth, batch.blank))
        if batch.last_row > 10 * MAX_ROWS:
            raise InputError(f"{policies.table.name} has over {10 * MAX_ROWS:,} rows. Hand it in in parts.")
    levels, outputs, blank = map(np.concatenate, zip(*parts, strict=True))
    counts = policies.rows_read, int(blank.sum())
    return Told(levels[~blank], outputs[~blank], *counts, policies.refusal_summary(), policies.account())
