"""Drafts a tariff file from labelled rows, and reads the rows with it before the user does."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.drafts.columns import Candidate, candidate, may_return, numeric_entry
from gpmigrate.files.drafts.constraints import kept_limits
from gpmigrate.files.drafts.dates import AGE_RULES, Dates
from gpmigrate.files.drafts.document import Draft, Entry, is_name, tolerance_for, written
from gpmigrate.files.labelled import MAX_ROWS
from gpmigrate.files.policies import Policies
from gpmigrate.files.reading import Source
from gpmigrate.files.undeclared import Columns, decimals_in, read_columns
from gpmigrate.tariff import Output, Tariff, parse_tariff

_SHOWN = 5

Inputs = Mapping[str, Candidate]


def draft_from_rows(source: Source, outputs: Sequence[str], decimal: str | None) -> Draft:
    columns = read_columns(source, outputs, decimal, MAX_ROWS, may_be_wide=True)
    inputs, remarks = _choose(columns)
    numeric = {_as_name(name): found.values for name, found in inputs.items() if found.values.dtype != object}
    complete = np.isfinite([np.zeros(columns.rows), *numeric.values()]).all(axis=0)
    constraints, tops = kept_limits({name: values[complete] for name, values in numeric.items()})
    entries = {_as_name(name): _entry(found, tops.get(_as_name(name))) for name, found in inputs.items()}
    results = {name: _tolerance(values) for name, values in columns.outputs.items()}
    advice = (
        f"Drafted from {columns.rows:,} rows. Check the ranges, constraints and tolerances against the tariff's terms, "
        "and remove any input that does not affect the price."
    )
    if wide := columns.table.wide:
        remarks.append(
            f"The file is read as a wide table of {wide.output}, with {' and '.join(wide.across)} across. "
            "Rename an input that is something else."
        )
    if columns.rows > MAX_ROWS:
        remarks.append(f"Only the first {columns.rows:,} rows were read. Any later ones may lie outside the ranges.")
    parts = {"constraints": constraints}, entries, results
    remarks += _unusable_rows(source, checked(written(advice, remarks, *parts)), decimal)
    return written(advice, remarks, *parts)


def checked(draft: Draft) -> Tariff:
    try:
        return parse_tariff(draft.text)
    except InputError as error:
        raise InputError(f"These columns make no tariff: {error}") from None


def _as_name(heading: str) -> str:
    """Entry age becomes Entry_age, which matches it and can stand in a constraint."""
    return name if is_name(name := heading.replace(" ", "_")) else heading


def _entry(found: Candidate, top: float | None) -> Entry:
    return found.entry if found.entry and found.values.dtype == object else numeric_entry(found, top)


def _tolerance(values: Floats) -> Entry:
    decimals = decimals_in(values[np.isfinite(values)])
    return tolerance_for(2 if decimals == 1 else decimals)


def _choose(columns: Columns) -> tuple[Inputs, list[str]]:
    """The inputs, and a sentence for each column that is left out."""
    dates = Dates(columns)
    found = {name: candidate(name, columns) for name in columns.inputs if name not in [*dates.days, *dates.unusable]}
    reasons = {name: own if isinstance(own, str) else own.doubt for name, own in found.items()}
    candidates = {name: own for name, own in found.items() if isinstance(own, Candidate)}
    plain = {name: own for name, own in candidates.items() if not own.doubt}
    taken = [*columns.table.columns, *columns.outputs]
    rules = AGE_RULES if dates.days else AGE_RULES[:1]
    options = [dates.inputs(rule, taken) | plain for rule in rules]
    inputs, clashes = min(((option, _clashes(option, columns)) for option in options), key=lambda pair: len(pair[1]))
    for name, own in sorted(candidates.items(), key=lambda item: len(set(item[1].values)) if item[1].doubt else 0):
        if (
            len(clashes)
            and may_return(name, own)
            and len(left := _clashes(inputs | {name: own}, columns)) < len(clashes)
        ):
            inputs, clashes, reasons[name] = inputs | {name: own}, left, ""
    periods = [own.entry.keys.get("years", {}) for own in inputs.values() if own.entry]
    used = {period.get(end) for period in periods for end in ("from", "to")}
    no_use = "it is a date, and no age or term that the file lacks follows from it and another date"
    reasons |= dates.unusable | {name: no_use for name in dates.days if name not in used} | columns.unusable
    remarks = [f"{name} is left out: {reason}." for name, reason in reasons.items() if reason]
    said = "".join(f" {remark}" for remark in remarks[:_SHOWN])
    if not inputs:
        raise InputError(f"No column of this file can be an input.{said} Add the inputs that the price depends on.")
    if len(clashes):
        raise InputError(
            f"Rows {clashes[0, 0] + 1} and {clashes[0, 1] + 1} of {columns.table.name} give different outputs for the "
            f"same {', '.join(inputs)}.{said} Add or mend the column that tells them apart, or remove the wrong row."
        )
    return inputs, remarks


def _clashes(inputs: Inputs, columns: Columns) -> Ints:
    """Pairs of rows, from 0, that these inputs take for one policy, and whose outputs differ."""
    present = [*(own.is_present for own in inputs.values()), *map(np.isfinite, columns.outputs.values())]
    rows = np.flatnonzero(np.all(present, axis=0))
    frame = pd.DataFrame({"": np.zeros(len(rows))} | {name: own.values[rows] for name, own in inputs.items()})
    group = frame.groupby(list(frame.columns), sort=False).ngroup().to_numpy()
    firsts = rows[np.unique(group, return_index=True)[1][group]]
    excess = [Output(**_tolerance(y).keys).excess(y[firsts], y[rows]) for y in columns.outputs.values()]
    return np.asarray(np.column_stack([firsts, rows])[np.max(excess, axis=0) > 1])


def _unusable_rows(source: Source, tariff: Tariff, decimal: str | None) -> list[str]:
    """Such as a row without its premium, or a line of totals, which no tariff file could take."""
    policies = Policies(source, tariff, decimal, with_outputs=True)
    policies.require(list(tariff.outputs))
    for batch in policies:
        if batch.last_row > MAX_ROWS:
            break
    remarks = [
        f"{count:,} rows cannot be used, the first of them row {first:,}: {reason}. Correct or remove them."
        if count > 1
        else f"Row {first:,} cannot be used: {reason}. Correct or remove it."
        for reason, (count, first) in policies.refusals.items()
    ]
    if policies.rows_refused == policies.rows_read:
        raise InputError(f"{policies.table.name} has no complete row. {' '.join(remarks[:_SHOWN])}")
    return remarks
