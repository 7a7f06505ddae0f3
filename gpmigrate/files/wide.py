"""A rate table laid out wide, with ages down and terms across, read as one row for each rate."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Ints
from gpmigrate.files.cells import Converter
from gpmigrate.files.header import CORNER, plain
from gpmigrate.tariff import Input
from gpmigrate.tariff.columns import fold

_UNITS = ("years", "year", "yrs", "yr", "y", "jahre", "jahr", "j", "months", "month", "monate")
_NUMBER = r"\d[\d.,]*\+?(?: ?%)?"
_NO_RATE = pa.array(["", "-", "–", "—"])


class Wide(NamedTuple):
    places: list[int]  # of the columns that hold rates
    across: dict[str, list[str]]  # for each input that their headings give: its value in each of them
    output: str

    def headings(self, columns: Sequence[str]) -> list[str]:
        down = [heading for place, heading in enumerate(columns) if place not in self.places]
        return [*(CORNER.split(heading)[0] for heading in down[:1]), *down[1:], *self.across, self.output]

    def unfold(self, table: pa.Table) -> tuple[pa.Table, Ints]:
        """Also the row that each rate is from. An empty cell, or a dash, is no policy."""
        cells = [table[place] for place in self.places]
        is_numeric = all(pa.types.is_integer(column.type) or column.type == pa.float64() for column in cells)
        cells = [column.cast(pa.float64(), safe=False) if is_numeric else _as_text(column) for column in cells]
        has_rate = [pc.is_valid(c) if is_numeric else pc.invert(pc.is_in(c, _NO_RATE)) for c in cells]
        rows, columns = np.nonzero(np.column_stack([np.asarray(column, dtype=bool) for column in has_rate]))
        rates = pa.concat_arrays([column.combine_chunks() for column in cells]).take(columns * len(table) + rows)
        down = [column.take(rows) for place, column in enumerate(table.columns) if place not in self.places]
        across = [pa.array(values).take(columns) for values in self.across.values()]
        return pa.table([*down, *across, rates], names=self.headings(table.column_names)), rows


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    if pa.types.is_floating(column.type):  # 2.625 must not be taken for 2625
        return pc.replace_substring_regex(text, r"\.\d{3}$", r"\00")
    return text


def _without(text: str, phrases: Sequence[str]) -> str:
    for phrase in sorted(filter(None, phrases), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W\d]){re.escape(phrase)}(?![^\W\d])", " ", text)
    return " ".join(text.split()).strip(" =:/()-")


def _values_in(heading: str, inputs: Mapping[str, Input], labels: Sequence[str]) -> dict[str, str] | None:
    """What a heading such as `Male, term 10` gives each of the inputs, if it says nothing else."""
    text, values = plain(heading), {}
    for name, spec in inputs.items():
        for spelling in sorted(filter(None, spec.spellings), key=len, reverse=True) if spec.is_text else ():
            if found := re.search(rf"(?<!\w){re.escape(spelling)}(?!\w),?", text):
                values[name], text = spec.show(spec.spellings[spelling]), text.replace(found[0], " ", 1)
                break
    text, left = _without(text, labels), [name for name in inputs if name not in values]
    if len(left) == 1 and re.fullmatch(_NUMBER, text):
        return {name: values.get(name, text) for name in inputs}
    return None if left or text else values


def declared(columns: Sequence[str], inputs: Mapping[str, Input], output: str) -> Wide | None:
    """If the headings are values of the `inputs`, which have no columns."""
    labels = [*map(fold, [*inputs, output, *(spec.column or "" for spec in inputs.values())]), *_UNITS]
    found = {i: values for i, heading in enumerate(columns) if (values := _values_in(heading, inputs, labels))}
    across = {name: [values[name] for values in found.values()] for name in inputs}
    if len(found) < 2:
        return None
    levels = (Converter(spec)(pa.chunked_array([across[name]]), ",").values for name, spec in inputs.items())
    return Wide(list(found), across, output) if all((own >= 0).any() for own in levels) else None


def undeclared(columns: Sequence[str], output: str) -> Wide | None:
    """If most headings, and at least three, are numbers. Words before them name the input, or are a second one."""
    labels = [fold(output), *_UNITS]
    parts = {
        i: re.fullmatch(rf"(|\D*[ =:])({_NUMBER})", _without(plain(text), labels)) for i, text in enumerate(columns)
    }
    found = {place: part for place, part in parts.items() if part}
    if not (len(columns) > len(found) >= max(3, len(columns) / 2)):
        return None
    words, numbers = [part[1].strip(" =:,") for part in found.values()], [part[2] for part in found.values()]
    if len(set(words)) > len(words) / 2:
        return None
    corner = CORNER.split(next(heading for place, heading in enumerate(columns) if place not in found))
    name = corner[-1] if len(corner) > 1 and corner[-1] else "term"
    across = {"group": words, name: numbers} if len(set(words)) > 1 else {words[0] or name: numbers}
    return Wide(list(found), across, output)
