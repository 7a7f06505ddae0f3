"""Drafts a tariff file from labelled rows."""

import json
import keyword
import math
from collections.abc import Callable, Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError
from gpmigrate.files.reading import Source
from gpmigrate.files.undeclared import MAX_DECIMALS, decimals_in, is_category, read_columns
from gpmigrate.tariff.axes import MAX_TABLE
from gpmigrate.tariff.columns import fold

_MAX_ROWS = 1_000_000
_MAX_CONSTRAINED = 10
_EVIDENCE = 15  # rows that would break a constraint, were the columns independent


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else quoted(name)


def draft_tariff(source: Source, outputs: Sequence[str], decimal: str | None) -> str:
    columns = read_columns(source, outputs, decimal, _MAX_ROWS)
    rows, numeric = columns.rows, {name: values for name, values in columns.inputs.items() if values.dtype != object}
    inputs = {name: None if name in numeric else _text_input(name, values) for name, values in columns.inputs.items()}
    results = [f"{key(name)} = {_tolerance(values[np.isfinite(values)])}" for name, values in columns.outputs.items()]
    constraints, tops = _constraints(numeric)
    for name in filter(columns.is_contract_number, numeric):
        inputs[name] = f"# {key(name)} is left out: it looks like a contract number"
    lines = [line or _numeric_input(name, numeric[name], tops.get(name)) for name, line in inputs.items()]
    if all(line.startswith("#") for line in lines):
        reasons = "".join(f" {line.removeprefix('# ')}." for line in lines[:5])
        raise InputError(f"No column of this file can be an input.{reasons} Add the inputs that the price depends on.")
    return "\n".join(
        [
            f"# Drafted from {rows:,} rows. Check the ranges, constraints and tolerances against the tariff's terms,",
            "# and remove any input that does not affect the price.",
            'name = "drafted"',
            f"constraints = [{', '.join(map(quoted, constraints))}]",
            "\n[inputs]",
            *lines,
            "\n[outputs]  # passes where |error| <= max(abs, rel * |true value|)",
            *results,
            "",
        ]
    )


def _tolerance(values: Floats) -> str:
    decimals = decimals_in(values)
    return tolerance_for(2 if decimals == 1 else decimals)


def tolerance_for(decimals: int | None) -> str:
    if decimals is None:
        return "{ abs = 2e-7, rel = 1e-6 }"
    step = 10.0**-decimals
    return f"{{ abs = {2 * step:g}, rel = 1e-6, round = {step:g} }}"


def _text_input(name: str, cells: np.ndarray) -> str:
    words = {fold(word): word for word in pd.unique(cells) if word}
    if not is_category(len(words), len(cells)):
        return f"# {key(name)} is left out: with {len(words):,} different texts it is no category"
    return f"{key(name)} = {{ values = [{', '.join(map(quoted, sorted(words.values())))}] }}"


def _numeric_input(name: str, column: Floats, top: float | None) -> str:
    present = column[np.isfinite(column)]
    values, decimals = np.unique(present), decimals_in(present)
    if decimals is None:
        return f"# {key(name)} is left out: it has over {MAX_DECIMALS} decimals. Round it, and give its range and step"
    if len(values) <= 6 and (len(values) < 3 or decimals or np.diff(values).max() > 1) and len(column) > 30:
        return f"{key(name)} = {{ values = [{', '.join(f'{value:.{decimals}f}' for value in values)}] }}"
    low, high = values[0], max(values[-1], top or -np.inf)
    if (high - low) * 10**decimals > MAX_TABLE and low >= 0:  # other contracts will lie a little outside
        low, high = _rounded(low, math.floor), _rounded(high, math.ceil)
    step = f", step = {10**-decimals:.{decimals}f}" if decimals else ""
    return f"{key(name)} = {{ min = {low:.{decimals}f}, max = {high:.{decimals}f}{step} }}"


def _rounded(value: float, towards: Callable[[float], int]) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(value)) if value else 1.0
    return float(towards(round(value / unit, 9)) * unit)


def _constraints(numeric: dict[str, Floats]) -> tuple[list[str], dict[str, float]]:
    """Limits on sums and differences that the rows keep too well for chance, and the maxima that follow."""
    counts = {
        name: values
        for name, values in numeric.items()
        if _is_name(name) and not (values % 1).any() and len(np.unique(values)) > 6 and np.ptp(values) < MAX_TABLE
    }
    names = list(counts)[:_MAX_CONSTRAINED]
    rng = np.random.default_rng(0)
    shuffled = {name: rng.permutation(counts[name][:20_000]) for name in names}
    allowed = np.ones(min(map(len, shuffled.values()), default=0), dtype=bool)
    found, tops = [], {}
    for size in (2, 3):
        limits = []
        for group, signs in product(combinations(names, size), product((1, -1), repeat=size)):
            seen, mixed = (
                sum(s * source[n] for n, s in zip(group, signs, strict=True)) for source in (counts, shuffled)
            )
            if (np.asarray(seen) == np.max(seen)).sum() >= max(5, 0.004 * len(allowed)):
                limits.append(
                    (
                        dict(zip(group, signs, strict=True)),
                        int(np.max(seen)),
                        np.asarray(mixed > np.max(seen)),
                    )
                )
        for terms, limit, breaks in sorted(limits, key=lambda candidate: -candidate[2].sum()):
            if (breaks & allowed).sum() >= max(_EVIDENCE, 0.01 * len(allowed)):
                allowed &= ~breaks
                left, right = ([name for name in terms if terms[name] == sign] for sign in (1, -1))
                found.append(_inequality(left, right, limit))
                if len(left) == len(right) == 1 and (counts[left[0]] == counts[left[0]].max()).sum() < 5:
                    tops[left[0]] = counts[right[0]].max() + limit
    return found, tops


def _inequality(left: list[str], right: list[str], limit: int) -> str:
    if not left or not right:
        return f"{' + '.join(left)} <= {limit}" if left else f"{' + '.join(right)} >= {-limit}"
    if limit in (0, -1):
        return f"{' + '.join(left)} {'<' if limit else '<='} {' + '.join(right)}"
    return f"{' + '.join(left)} <= {' + '.join(right)} {'+' if limit > 0 else '-'} {abs(limit)}"
