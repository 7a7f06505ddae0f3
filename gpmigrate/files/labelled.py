"""Policies with their true outputs, to learn from."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.errors import InputError
from gpmigrate.files.policies import Policies
from gpmigrate.files.reading import Source
from gpmigrate.tariff import Tariff

MAX_ROWS = 1_000_000
LEAST_ANSWERS = 5


class Labelled(NamedTuple):
    levels: Ints
    outputs: Floats
    sha256: str
    refusals: list[dict[str, Any]]
    account: str = ""


def read_labelled(
    source: Source, tariff: Tariff, decimal: str | None, *, valuation_date: date | None = None
) -> Labelled:
    """Each policy once. Two rows that give one policy different outputs mean that an input is missing."""
    policies = Policies(source, tariff, decimal, with_outputs=True, valuation_date=valuation_date)
    policies.require(list(tariff.outputs))
    name, parts = policies.table.name, []
    for batch in policies:
        parts.append((batch.levels, batch.truth, batch.row_numbers))
        if (policies.table.rows or batch.last_row) > MAX_ROWS:
            raise InputError(f"{name} has over {MAX_ROWS:,} rows. Fit on a part, and certify on the rest.")
    levels, outputs, rows = map(np.concatenate, zip(*parts, strict=True))
    if not len(levels) or (len(levels) < LEAST_ANSWERS and policies.refusals):
        why = next((f": row {row} is refused, as {reason}" for reason, (_, row) in policies.refusals.items()), "")
        raise InputError(f"{name} has {len(levels) or 'no'} usable rows{why}. Correct the rows or the tariff file.")
    _, firsts, group = np.unique(row_keys(levels), return_index=True, return_inverse=True)
    if len(clashes := np.flatnonzero((tariff.excess(outputs[firsts[group]], outputs) > 1).any(axis=1))):
        raise InputError(
            f"Rows {rows[firsts[group[clashes[0]]]]} and {rows[clashes[0]]} of {name} give different outputs for "
            f"one policy ({tariff.domain.show(levels[clashes[0]])}). Declare the input that tells them apart."
        )
    kept = np.sort(firsts)
    return Labelled(
        levels[kept], outputs[kept], policies.table.sha256(), policies.refusal_summary(), policies.account()
    )
