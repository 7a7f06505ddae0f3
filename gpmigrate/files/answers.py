"""Reads a table that a calculator has produced. Where an output is no number, it has rejected the policy."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.cells import Converter, Fault
from gpmigrate.files.labelled import MAX_ROWS
from gpmigrate.files.policies import Policies, place_of
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff import Tariff


def read_outputs(path: Path, tariff: Tariff) -> tuple[Ints, Floats]:
    """A program's output: the levels of whatever inputs it repeats, and -1 for the others; and the outputs."""
    table = Table(path, [*tariff.outputs, *(spec.column for spec in tariff.outputs.values() if spec.column)])
    places = [place_of(table, name, spec.column) for name, spec in tariff.outputs.items()]
    if None in places:
        raise InputError(
            f"it has no column {list(tariff.outputs)[places.index(None)]}; it has {', '.join(table.columns[:30])}"
        )
    domain, cells = tariff.domain, pa.concat_tables(table)
    levels = np.full((len(cells), len(domain.names)), -1)
    for i, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
        if (place := place_of(table, name, spec.column)) is not None:
            levels[:, i] = Converter(None).levels(cells[place], spec).values
    # A chunk may be too short to show its notation, and programs seldom group thousands: a lone mark is decimal.
    hints = ["," if pc.any(pc.match_substring(cells[place], ",")).as_py() else "." for place in places]
    outputs = np.column_stack(
        [Converter(None).numbers(cells[p], hint).values for p, hint in zip(places, hints, strict=True)]
    )
    outputs[sorted(table.ragged)] = np.nan
    return levels, outputs


class Told(NamedTuple):
    levels: Ints
    outputs: Floats  # NaN where the calculator has written something else than a number
    rows: int
    blank: int  # rows that have not been priced yet
    refusals: list[dict[str, Any]]


def read_told(source: Source, tariff: Tariff, decimal: str | None) -> Told:
    policies = Policies(source, tariff, decimal, with_outputs=True, tolerated=(Fault.EMPTY, Fault.UNREADABLE))
    policies.require(list(tariff.outputs))
    parts = []
    for batch in policies:
        parts.append((batch.levels, batch.truth, batch.blank))
        if batch.last_row > 10 * MAX_ROWS:
            raise InputError(f"{policies.table.name} has over {10 * MAX_ROWS:,} rows. Hand it in in parts.")
    levels, outputs, blank = map(np.concatenate, zip(*parts, strict=True))
    return Told(levels[~blank], outputs[~blank], policies.rows_read, int(blank.sum()), policies.refusal_summary())
