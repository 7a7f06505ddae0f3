"""A file's policies as contracts of one tariff."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Bools, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.policies import Batch, Policies, headings_of
from gpmigrate.files.reading import Source, Table
from gpmigrate.portfolio.controls import Totals
from gpmigrate.portfolio.numbers import TARIFF_HEADINGS, as_text, keys_of, usual_place
from gpmigrate.portfolio.part import Part
from gpmigrate.portfolio.roster import Roster, contract_place
from gpmigrate.portfolio.terms import Terms
from gpmigrate.tariff import Tariff


class Contracts(Policies):
    """A row is also refused for what the roster knows of it."""

    def __init__(self, table: Table, tariff: Tariff, roster: Roster, terms: Terms, *, with_outputs: bool) -> None:
        super().__init__(table, tariff, terms.decimal, with_outputs=with_outputs, valuation_date=terms.valuation_date)
        self.roster, self._terms, self.part = roster, terms, table if isinstance(table, Part) else None

    def without_outputs(self) -> "Contracts":
        return Contracts(self.table, self._tariff, self.roster, self._terms, with_outputs=False)

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.part.choice}" if self.part else super().identity

    def rows(self, batch: Batch) -> Ints:
        """In the whole file, counted from 1."""
        own = np.arange(batch.first_row, batch.last_row + 1)
        return self.part.numbers[own - 1] if self.part else own

    def is_counted(self, batch: Batch) -> Bools:
        """Of the rows that are priced, those that are no exception."""
        return ~self.roster.is_accepted(self.rows(batch)[batch.reasons == 0])

    def __iter__(self) -> Iterator[Batch]:
        for batch in super().__iter__():
            for reason, is_refused in self.roster.refused.items():
                batch = self.refuse(batch, is_refused[self.rows(batch)[batch.reasons == 0] - 1], reason)
            yield batch


def read_contracts(source: Source, tariff: Tariff, terms: Terms, *, to_check: bool) -> Contracts:
    """In a file that is `to_check`, the usual headings for contract numbers and for tariffs are recognised."""
    headings = headings_of(tariff, with_outputs=to_check)
    table, roster = Table(source, headings), Roster()
    contracts = Contracts(table, tariff, roster, terms, with_outputs=to_check)  # which may unfold a wide table
    number = contract_place(table, terms, headings, recognise=to_check)
    code = usual_place(table, TARIFF_HEADINGS, headings) if to_check else None
    totals = None if terms.totals is None else Totals(terms.totals, table, [tariff], None)
    summed, named = totals.summed.values() if totals else (), [place for place in (number, code) if place is not None]
    rows, values, shown = _columns(table, summed, named) if totals or named else (0, {}, {})
    if code is not None:
        _check_one_tariff(table, code, shown[code])
    if number is not None:
        roster = Roster.of(table.columns[number], as_text(shown[number]), terms)
    if totals:
        roster = roster.noting(totals=totals.document, controls=totals.check(values, rows, terms.decimal, None))
    contracts.roster = roster.noting(valuation_date=terms.valuation_date)
    return contracts


def _columns(
    table: Table, converted: Iterable[int], shown: Iterable[int]
) -> tuple[int, dict[int, pa.ChunkedArray], dict[int, pa.ChunkedArray]]:
    """The number of rows, and some whole columns by their place: as they are to be converted, and as they are shown."""
    rows, kept = 0, [{place: list[pa.Array]() for place in places} for places in (converted, shown)]
    for batch in table:
        for columns, cells in zip(kept, (batch, table.as_shown(batch, rows)), strict=True):
            for place, chunks in columns.items():
                chunks += cells[place].chunks if len(cells) else []
        rows += len(batch)
    if not rows:
        raise InputError(f"{table.name} holds no contracts. Name a file that has some.")
    values, texts = ({place: pa.chunked_array(chunks) for place, chunks in columns.items()} for columns in kept)
    return rows, values, texts


def _check_one_tariff(table: Table, place: int, cells: pa.ChunkedArray) -> None:
    codes = [code for code in pc.unique(as_text(cells)).to_pylist() if code]
    if len(pc.unique(keys_of(codes))) > 1:
        raise InputError(
            f"The column {table.columns[place]} of {table.name} names several tariffs, such as {codes[0]} and "
            f"{codes[-1]}, and a run knows one. Say in a project file which run prices which, and pass it with "
            "--project. If the column means something else, rename it."
        )
