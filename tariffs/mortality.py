"""Mortality tables, from a CSV file or from the Society of Actuaries' collection in `pymort`."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Table = str | Sequence[int]
SEXES = ("male", "female")


def period_rates(table: Table) -> Floats:
    """q by [sex, age]. `table` is a file with the columns age, male, female, or those two ids."""
    if isinstance(table, str):
        return _probabilities(_columns(_read(table), SEXES, table), table)
    return _probabilities(_collection(tuple(table), count=2), table)


def cohort_rates(table: Table, base_year: int, birth_years: NDArray[np.int64]) -> Floats:
    """q by [sex, birth year, age], from base rates and yearly trends.

    A file names its base year in its columns (male_1999, female_1999, male_trend, female_trend).
    Four ids stand in that same order, and go with `base_year`.
    """
    if isinstance(table, str):
        frame = _read(table)
        years = [name[5:] for name in frame.columns if name[:5] == "male_" and name[5:].isdigit()]
        base_year = int(years[0]) if years else base_year
        rates = _columns(frame, [f"{sex}_{part}" for part in (base_year, "trend") for sex in SEXES], table)
    else:
        rates = _collection(tuple(table), count=4)
    base, trend = _probabilities(rates[:2], table)[:, None], rates[2:, None]
    elapsed = birth_years[:, None] + np.arange(rates.shape[1]) - base_year
    cohorts: Floats = np.minimum(base * np.exp(-trend * elapsed), 1.0)
    cohorts[..., -1] = 1.0
    return cohorts


def _read(path: str) -> pd.DataFrame:
    if not Path(path).is_file():
        raise ValueError(f"there is no mortality table at {path}")
    try:
        frame = pd.read_csv(path, sep=None, engine="python", dtype=str, encoding="utf-8-sig")
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}") from None
    return frame.dropna(how="all").rename(columns=lambda name: name.strip().lower())


def _columns(frame: pd.DataFrame, names: Sequence[str], path: str) -> Floats:
    """The columns by age from 0. Ages below the table's first are NaN, never 0."""
    wanted = ["age", *names]
    if missing := [name for name in wanted if name not in frame]:
        raise ValueError(f"{path} lacks the column {missing[0]}; it needs {', '.join(wanted)}")
    cells = [pd.to_numeric(frame[name].str.replace(",", "."), errors="coerce") for name in wanted]
    numbers = np.array(cells, dtype=np.float64)
    if len(bad := np.argwhere(~np.isfinite(numbers))):
        raise ValueError(f"{path}, line {frame.index[bad[0, 1]] + 2}: {wanted[bad[0, 0]]} is not a number")
    ages = numbers[0]
    if not len(ages) or not 0 <= ages[0] < 150 or (ages != int(ages[0]) + np.arange(len(ages))).any():
        raise ValueError(f"{path}: the ages must be whole numbers that rise by one")
    return np.pad(numbers[1:], ((0, 0), (int(ages[0]), 0)), constant_values=np.nan)


@cache
def _collection(ids: tuple[int, ...], count: int) -> Floats:
    from pymort import MortXML

    if len(ids) != count:
        raise ValueError(f"the table needs {count} ids, and {list(ids)} has {len(ids)}")
    columns = [MortXML.from_id(number).Tables[0].Values["vals"] for number in ids]
    ages = range(min(column.index.max() for column in columns) + 1)
    return np.array([column.reindex(ages) for column in columns], dtype=np.float64)


def _probabilities(rates: Floats, table: Table) -> Floats:
    if ((rates < 0) | (rates > 1)).any():
        raise ValueError(f"the table {table} has a q outside 0 to 1; per mille rates must be divided by 1000")
    return rates
