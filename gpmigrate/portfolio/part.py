"""Some rows of a file that has been read into memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Ints
from gpmigrate.errors import InputError
from gpmigrate.files.reading import BATCH_ROWS, Table
from gpmigrate.files.wide import Wide


class Held(NamedTuple):
    table: Table
    sha256: str
    cells: pa.Table  # to convert
    shown: pa.Table  # to pass on

    @staticmethod
    def read(table: Table) -> "Held":
        cells = pa.concat_tables(table).combine_chunks()  # or each `take` would join them anew
        return Held(table, table.sha256(), cells, table.as_shown(cells, 0))


class Part(Table):
    """The rows of one tariff, as a table of their own."""

    def __init__(self, held: Held, numbers: Ints, tariff: str, choice: str) -> None:
        """`numbers` count the file's rows from 1, and `choice` says in words which they are."""
        vars(self).update(vars(held.table))
        self._held, self.numbers, self.tariff, self.choice = held, numbers, tariff, choice
        self.rows = len(numbers)
        self.ragged = set(np.flatnonzero(np.isin(numbers - 1, list(held.table.ragged))).tolist())

    @property
    def subject(self) -> str:
        return f"{super().subject} ({self.choice})"

    def sha256(self) -> str:
        return self._held.sha256

    def unfold(self, wide: Wide) -> None:
        raise InputError(f"{self.subject} has no column {', '.join(wide.across)}. Give each input a column.")

    def whole(self) -> Iterator[pa.Table]:
        yield self._held.cells

    def as_shown(self, batch: pa.Table, start: int) -> pa.Table:
        held = self._held
        return batch if held.shown is held.cells else held.shown.take(self.numbers[start : start + len(batch)] - 1)

    def __iter__(self) -> Iterator[pa.Table]:
        for start in range(0, len(self.numbers), BATCH_ROWS):
            yield self._held.cells.take(self.numbers[start : start + BATCH_ROWS] - 1)
