"""A table's rows as policies of a tariff. Each row is either inside the domain, or refused with a reason."""

import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from datetime import date
from difflib import SequenceMatcher
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.files import wide
from gpmigrate.files.cells import Converted, Converter, Fault, explain_fault
from gpmigrate.files.dates import DateReader
from gpmigrate.files.header import CORNER, spaced
from gpmigrate.files.marks import MixedMarksError
from gpmigrate.files.periods import Periods, date_columns
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff import Input, Output, Tariff
from gpmigrate.tariff.columns import VALUATION_DATE, fold

# With one of these words, a heading such as premium_term names something else than the output.
_NO_AMOUNT = {"predicted", "std", "error", "tolerance", "term", "period", "frequency", "mode", "date", "status", "type"}


class Batch(NamedTuple):
    table: pa.Table  # as the file shows it
    first_row: int  # counted from 1, below the header
    reasons: Ints  # for each row: 0 if accepted, else the place of its reason in `Policies.reasons`
    levels: Ints  # of the accepted rows
    truth: Floats  # of the accepted rows; NaN for outputs that were not read
    blank: Bools  # of the accepted rows: whether an output's cell is empty
    cells: pa.Table  # as they were converted
    marks: dict[int, str | None]  # by the place of each column of numbers: its decimal mark, if it has shown one

    @property
    def last_row(self) -> int:
        return self.first_row + len(self.table) - 1

    @property
    def row_numbers(self) -> Ints:
        return self.first_row + np.flatnonzero(self.reasons == 0)


def _resembles(heading: str, name: str) -> bool:
    """As `Premium 2026`, `GrossPremium` and `premum` resemble premium."""
    words, own = (re.findall(r"[^\W\d]+", spaced(text)) for text in (heading, name))
    if not own or _NO_AMOUNT & (set(words) - set(own)):
        return False
    return set(own) <= set(words) or SequenceMatcher(None, "".join(words), "".join(own)).ratio() >= 0.85


def headings_of(tariff: Tariff, *, with_outputs: bool) -> list[str]:
    """By which the columns that a tariff reads may be called."""
    specs = specs_of(tariff, with_outputs=with_outputs)
    dates = [name for spec in tariff.domain.inputs if spec.period for name in date_columns(spec.period)]
    return [*specs, *dates, *(spec.column for spec in specs.values() if spec.column)]


def specs_of(tariff: Tariff, *, with_outputs: bool) -> dict[str, Input | Output]:
    inputs = dict(zip(tariff.domain.names, tariff.domain.inputs, strict=True))
    return {**inputs, **(tariff.outputs if with_outputs else {})}


class Policies:
    """A row is refused for a fault in any cell that is read. In `told` answers, an output need not be a number."""

    def __init__(
        self,
        source: Source | Table,
        tariff: Tariff,
        decimal: str | None,
        *,
        with_outputs: bool,
        told: bool = False,
        valuation_date: date | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark '{decimal}' is unknown. Use --decimal . or --decimal ,")
        self._tariff, self.decimal, self._is_told = tariff, decimal, told
        inputs = dict(zip(tariff.domain.names, tariff.domain.inputs, strict=True))
        specs, headings = specs_of(tariff, with_outputs=with_outputs), headings_of(tariff, with_outputs=with_outputs)
        self.table = source if isinstance(source, Table) else Table(source, headings)
        self._specs = specs
        self._find_columns(inputs, valuation_date)
        absent = {name: spec for name, spec in inputs.items() if name not in [*self._places, *self._periods.ends]}
        if absent and self._unfold(absent, with_outputs=with_outputs):
            self._find_columns(inputs, valuation_date)
        self._read_dates = DateReader(self.table.epoch)
        self.require([name for name in inputs if name not in self._periods.ends])
        self.missing_outputs = [name for name in tariff.outputs if name not in self._places]
        for name in self.missing_outputs if with_outputs else ():
            self._refuse_lookalike(name)
        self.reasons, self._counting = ["ok"], Lock()  # the next batch is read in another thread
        self.rows_read = self.rows_refused = 0
        self.refusals: dict[str, tuple[int, int]] = {}  # by reason: how many rows, and the first of them

    def _find_columns(self, inputs: dict[str, Input], valuation_date: date | None) -> None:
        places = {name: self.table.place_of(name, spec.column) for name, spec in self._specs.items()}
        self._places = {name: place for name, place in places.items() if place is not None}
        self._periods = Periods(inputs, self.table, self._places, valuation_date)

    def _unfold(self, absent: dict[str, Input], *, with_outputs: bool) -> bool:
        """Whether inputs without a column run across the headings of a wide rate table."""
        table = self.table
        outputs = [name for name, spec in self._tariff.outputs.items() if table.place_of(name, spec.column) is None]
        corner = fold(CORNER.split(next(filter(None, table.columns), ""))[0])
        across = {name: spec for name, spec in absent.items() if corner not in (fold(name), fold(spec.column or name))}
        if not (outputs and across and (found := wide.declared(table.columns, across, outputs[0]))):
            return False
        if with_outputs and len(outputs) > 1:
            raise InputError(
                f"{table.subject} is a table of one amount, with {' and '.join(across)} across, and does not say "
                f"whether that is {' or '.join(outputs)}. Give it a row for each policy, and a column for each output."
            )
        table.unfold(found if len(outputs) == 1 else found._replace(output="value"))
        return True

    @property
    def identity(self) -> str:
        """The file's hash, and the choices that decide which policies are read from it."""
        sheet = self.table.sheet
        choices = [self.decimal, sheet and sheet.others and f"sheet={sheet.name}", self._periods.identity]
        return " ".join([self.table.sha256(), *(choice for choice in choices if isinstance(choice, str))])

    @property
    def valuation_date(self) -> date | None:
        """The one that was given, or else the only one that the tariff file or the rows read so far count to."""
        return self._periods.valuation_date

    def account(self) -> str:
        """What has been read so far, and what else the file holds."""
        serials = " Numbers in its date columns were read as Excel's day numbers." * self._read_dates.has_read_serials
        return self.table.account(self.rows_read) + serials + self._periods.account()

    def heading(self, name: str) -> str | None:
        """Of the column that an input or output is read from."""
        return self.table.columns[self._places[name]] if name in self._places else None

    def _refuse_lookalike(self, name: str) -> None:
        """A file's own values must not be passed over because their heading differs a little."""
        used = {*self._places.values(), *self._periods.places.values()}
        for place, heading in enumerate(self.table.columns):
            if place not in used and any(_resembles(heading, own) for own in (name, self._specs[name].column or name)):
                raise InputError(
                    f"{self.table.subject} has no column {name}, but has '{heading}'. If that holds the true "
                    f"{name}, rename it to {name}. If not, remove it or give it a name unlike that."
                )

    def require(self, names: list[str]) -> None:
        if missing := [name for name in names if name not in self._places]:
            specs = dict(zip(self._tariff.domain.names, self._tariff.domain.inputs, strict=True))
            for i, name in enumerate(missing):
                if name in specs and (period := specs[name].period):
                    dates = " and ".join(date_columns(period)).replace(VALUATION_DATE, "--valuation-date")
                    missing[i] += f" (or {dates})"
            raise InputError(
                f"{self.table.subject} has no column {', '.join(missing)}; "
                f"it has {', '.join(self.table.columns[:30])}. "
                'Rename the columns, or name them in the tariff file with column = "...".'
            )

    def _code(self, reason: str) -> int:
        with self._counting:
            if reason not in self.reasons:
                self.reasons.append(reason)
        return self.reasons.index(reason)

    def __iter__(self) -> Iterator[Batch]:
        """The next batch is read while the caller works on this one."""
        batches = self._batches()
        with ThreadPoolExecutor(1) as background:
            upcoming = background.submit(next, batches, None)
            while batch := upcoming.result():
                upcoming = background.submit(next, batches, None)
                yield batch

    def _batches(self) -> Iterator[Batch]:
        self.rows_read, self.rows_refused, self.refusals = 0, 0, {}
        converters = {name: self._converter(name) for name in self._places}
        self._read_dates, self._has_seen_all_dates = DateReader(self.table.epoch), False
        has_looked_ahead = False
        for table in self.table:
            try:
                cells = self._cells(table, converters)
                if not has_looked_ahead and any(np.any(column.faults == Fault.AMBIGUOUS) for column in cells.values()):
                    self._look_ahead(converters)
                    cells, has_looked_ahead = self._cells(table, converters), True
                batch = self._batch(table, cells, self._marks(converters))
            except pa.ArrowException as error:
                raise InputError(
                    f"Cannot read {self.table.name}: {error}. Give numbers or text in its columns."
                ) from None
            self.rows_read += len(table)
            self._count(batch.first_row, batch.reasons)
            yield batch

    def _converter(self, name: str) -> Converter:
        spec, calculator = self._specs[name], self._tariff.calculator
        if not self._is_told:
            return Converter(spec, self.decimal)
        # The inputs may still be as `ask` wrote them, whichever mark the calculator gives its answers.
        if isinstance(spec, Input):
            return Converter(spec, default=self.decimal)
        return Converter(spec, self.decimal, calculator.decimal if calculator else None)

    def _marks(self, converters: dict[str, Converter]) -> dict[int, str | None]:
        numbers = [name for name, spec in self._specs.items() if not (isinstance(spec, Input) and spec.is_text)]
        return {self._places[n]: self.decimal or converters[n].marks.mark for n in numbers if n in converters}

    def _dates(self, table: pa.Table) -> dict[str, Converted]:
        """Any row of the file may show whether the day or the month comes first."""
        places = self._periods.places
        dates = self._read_dates([table[i] for i in places.values()])
        if not self._has_seen_all_dates and any(np.any(found.faults == Fault.AMBIGUOUS_DATE) for found in dates):
            for other in self.table.whole():
                self._read_dates([other[i] for i in places.values()])
            self._has_seen_all_dates = True
            return self._dates(table)
        return dict(zip(places, dates, strict=True))

    def _look_ahead(self, converters: dict[str, Converter]) -> None:
        """A later row may show a column's decimal mark."""
        for table in copy(self.table):
            for name, converter in converters.items():
                converter.see(table[self._places[name]])

    def _cells(self, table: pa.Table, converters: dict[str, Converter]) -> dict[str, Converted]:
        seen = {name: converter.see(table[self._places[name]]) for name, converter in converters.items()}
        shown, cells = set().union(*(converter.marks.shown for converter in converters.values())), {}
        for name, converter in converters.items():
            stands_alone = self._is_told and name in self._tariff.outputs
            try:
                others, separator = (set(), None) if stands_alone else (shown, self.table.separator)
                cells[name] = converter.convert(seen[name], others, separator)
            except MixedMarksError:
                raise InputError(
                    f"In {self.table.name}, the first {self.rows_read:,} rows and later ones point to different "
                    f"decimal marks for {name}. Say which is right with --decimal."
                ) from None
        return cells

    def _count(self, first_row: int, reasons: Ints) -> None:
        refused = np.flatnonzero(reasons)
        with self._counting:
            self.rows_refused += len(refused)
            for code, first, count in zip(
                *np.unique(reasons[refused], return_index=True, return_counts=True), strict=True
            ):
                so_far, row = self.refusals.get(self.reasons[code], (0, first_row + int(refused[first])))
                self.refusals[self.reasons[code]] = so_far + int(count), row

    def refuse(self, batch: Batch, which: Bools, reason: str) -> Batch:
        """The batch without some of its accepted rows."""
        if not which.any():
            return batch
        added = np.zeros_like(batch.reasons)
        added[np.flatnonzero(batch.reasons == 0)[which]] = self._code(reason)
        self._count(batch.first_row, added)
        levels, truth, blank = batch.levels[~which], batch.truth[~which], batch.blank[~which]
        return batch._replace(reasons=batch.reasons + added, levels=levels, truth=truth, blank=blank)

    def _batch(self, table: pa.Table, columns: dict[str, Converted], marks: dict[int, str | None]) -> Batch:
        domain = self._tariff.domain
        reasons = np.zeros(len(table), dtype=np.int64)
        if ragged := [row - self.rows_read for row in self.table.ragged if 0 <= row - self.rows_read < len(table)]:
            width = len((self.table.text or self.table).columns)
            reasons[ragged] = self._code(f"does not have the header's {width} cells; check its separators and quotes")

        def checked(name: str, spec: Input | None, cells: Converted, tolerated: Collection[Fault] = ()) -> np.ndarray:
            if cells.faults is not None:
                for fault in map(Fault, np.setdiff1d(cells.faults[cells.faults > 0], list(tolerated))):
                    reason = explain_fault(name, spec, fault)
                    if fault == Fault.EMPTY and self.table.sheet is not None:
                        reason += ", or holds a formula that was never calculated"
                    reasons[(cells.faults == fault) & (reasons == 0)] = self._code(reason)
            return cells.values

        periods, dates = self._periods, self._dates(table)
        if stated := dates.get(VALUATION_DATE):
            periods.note_stated(np.where(stated.faults == Fault.NONE, stated.values, 0))
        days = {name: checked(name, None, cells, periods.tolerated(name)) for name, cells in dates.items()}
        levels = np.empty((len(table), len(domain.names)), dtype=np.int64, order="F")
        for i, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
            if name in columns:
                levels[:, i] = checked(name, spec, columns[name])
            if name in periods.ends:
                counted = Converter(spec)(pa.chunked_array([periods.count(name, days)]))
                if name not in columns:
                    levels[:, i] = checked(periods.describe(name), spec, counted)
                elif (differs := (counted.values != levels[:, i]) & (reasons == 0)).any():
                    reasons[differs] = self._code(f"{periods.describe(name)} is not what the column {name} says")
        if reasons.any():
            levels[reasons > 0] = 0
        for constraint in domain.constraints:
            if (broken := constraint(levels) == 0).any():
                reasons[broken & (reasons == 0)] = self._code(f"breaks the constraint {constraint.text}")
        tolerated = (Fault.EMPTY, Fault.UNREADABLE) if self._is_told else ()
        truth = np.full((len(table), len(self._tariff.outputs)), np.nan)
        blank = np.zeros(len(table), dtype=bool)
        for i, name in enumerate(self._tariff.outputs):
            if name in self._places:
                truth[:, i] = checked(name, None, columns[name], tolerated)
                blank |= columns[name].faults == Fault.EMPTY
        accepted = reasons == 0 if reasons.any() else slice(None)
        shown = self.table.as_shown(table, self.rows_read)
        return Batch(
            shown, self.rows_read + 1, reasons, levels[accepted], truth[accepted], blank[accepted], table, marks
        )

    def refusal_summary(self) -> list[dict[str, object]]:
        return [{"reason": reason, "rows": count, "first_row": row} for reason, (count, row) in self.refusals.items()]
