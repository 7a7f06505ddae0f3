"""Published mortality tables: the Society of Actuaries' collection in `pymort`, and the files that a tariff names."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import unescape

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError
from gpmigrate.tariff import Tariff

OLDEST = 125
AGES = np.arange(OLDEST + 1)
MAX_SELECT_YEARS = 25
_MAX_BYTES = 10_000_000
_MAX_COLUMNS = 1_000
_LEAST_RATE = 1e-7  # q = 0 has no logarithm
_DEATHS = {1, 2, 3, 4, 57, 78, 83, 84, 85}  # XTbML's content types; the others are lapses, claims and trends
_CELL = re.compile(r'<Y t="(\d+)">\s*([-+.\deE]+)\s*<')


class LifeTable(NamedTuple):
    """Below its first age a table repeats its first rate, and after its last everyone dies."""

    name: str
    ultimate: Floats  # q by age
    select: Floats  # q by [entry age, year]; no columns if it has no select years

    @staticmethod
    def of(name: str, ages: Floats, rates: Floats, select: Floats | None = None) -> "LifeTable":
        ultimate = np.interp(AGES, ages, rates, right=1.0).clip(_LEAST_RATE, 1)
        given = np.zeros((len(AGES), 0)) if select is None else select
        later = ultimate[np.minimum(AGES[:, None] + np.arange(given.shape[1]), OLDEST)]
        return LifeTable(name, ultimate, np.where(np.isnan(given), later, given).clip(_LEAST_RATE, 1))


def _numbers(cells: Iterable[tuple[str, str]]) -> Floats:
    return np.fromiter(map(float, chain.from_iterable(cells)), np.float64).reshape(-1, 2).T


def _is_table(ages: Floats, rates: Floats) -> bool:
    is_by_age = len(ages) > 1 and ages[0] >= 0 and not ages[0] % 1 and (np.diff(ages) == 1).all()
    return bool(is_by_age and rates.min() >= 0 and rates.max() <= 1)


def _from_xtbml(text: str, source: str) -> Iterator[LifeTable]:
    """A table by age and duration holds the select years of the next. A full XML parser takes seven times as long."""
    title = re.search(r"<TableName>([^<]+)", text)
    name = f"{' '.join(unescape(title[1]).split())} ({source})" if title else source
    select = None
    for table in text.split("<Table>")[1:]:
        head, *rows = table.split('<Axis t="')
        if rows:
            select = np.full((len(AGES), MAX_SELECT_YEARS), np.nan)
            first = int([1, *re.findall(r"<MinScaleValue>\s*(\d+)", head)][-1])
            found = [_CELL.findall(row) for row in rows]
            ages = np.repeat([int(row[: row.index('"')]) for row in rows], list(map(len, found)))
            years, rates = _numbers(chain.from_iterable(found))
            kept = (years >= first) & (years < first + MAX_SELECT_YEARS) & (ages >= 0) & (ages <= OLDEST)
            select[ages[kept], years[kept].astype(int) - first] = rates[kept]
            select = select[:, : int(np.isfinite(select).any(axis=0).sum())]
        elif _is_table(*(cells := _numbers(_CELL.findall(table)))):
            yield LifeTable.of(name, cells[0], cells[1], select)
            select = None


@cache
def collection() -> list[LifeTable]:
    tables: list[LifeTable] = []
    paths = {int(path.name[1:-4]): path for path in files("pymort.table_xml").iterdir() if path.name.endswith(".xml")}
    for number, path in sorted(paths.items()):
        text = path.read_text(encoding="utf-8")
        if (content := re.search(r'<ContentType tc="(\d+)"', text)) and int(content[1]) in _DEATHS:
            tables += _from_xtbml(text, f"pymort {number}")
    return tables


def _from_columns(path: Path) -> Iterator[LifeTable]:
    from gpmigrate.files.undeclared import read_columns

    columns = list(read_columns(path, (), None, enough_rows=len(AGES) * 10).inputs.items())
    if not 1 < len(columns) <= _MAX_COLUMNS or any(values.dtype == object for _, values in columns):
        raise InputError(
            f"{path} is no mortality table. Give it one header line, the age in its first column, "
            f"and q in each of up to {_MAX_COLUMNS - 1:,} others."
        )
    (_, ages), *others = columns
    for name, rates in others:
        if not _is_table(ages[known := np.isfinite(rates)], rates[known]):
            raise InputError(
                f"The column {name} of {path} is no mortality table. It needs a q from 0 to 1 for each age in the "
                "first column, and those must rise by one. Divide rates per thousand by 1000."
            )
        yield LifeTable.of(f"{name} ({path.name})", ages[known], rates[known])


def _from_file(path: Path) -> list[LifeTable]:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"`tables` names {path}, which is no file of up to {_MAX_BYTES:,} bytes. Check the path.")
    if path.suffix.lower() not in (".xml", ".xtbml"):
        return list(_from_columns(path))
    try:
        tables = list(_from_xtbml(ElementTree.canonicalize(from_file=path), path.name))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Export it anew as XTbML, or save it as CSV.") from None
    if not tables:
        raise InputError(f"{path} holds no XTbML table of q from 0 to 1 by single ages. Save the table as CSV.")
    return tables


def candidates_of(tariff: Tariff) -> list[LifeTable]:
    """The tables in the files that the tariff file names."""
    return [table for name in tariff.tables for table in _from_file(tariff.folder / name)]
