"""A table's rows as policies of a tariff. Each row is either inside the domain, or refused with a reason."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.cells import Converted, Converter, Fault, explain_fault
from gpmigrate.files.reading import Source, Table
from gpmigrate.tariff import Input, Output, Tariff
from gpmigrate.tariff.columns import fold


class Batch(NamedTuple):
    table: pa.Table  # as it was read
    first_row: int  # counted from 1, below the header
    reasons: Ints  # for each row: 0 if accepted, else the place of its reason in `Policies.reasons`
    levels: Ints  # of the accepted rows
    truth: Floats  # of the accepted rows; NaN for outputs that were not read

    @property
    def last_row(self) -> int:
        return self.first_row + len(self.table) - 1

    @property
    def row_numbers(self) -> Ints:
        return self.first_row + np.flatnonzero(self.reasons == 0)


class Policies:
    def __init__(self, source: Source, tariff: Tariff, decimal: str | None, *, with_outputs: bool) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark '{decimal}' is unknown. Use --decimal . or --decimal ,")
        self._tariff, self.decimal = tariff, decimal
        inputs = dict(zip(tariff.domain.names, tariff.domain.inputs, strict=True))
        specs: dict[str, Input | Output] = {**inputs, **(tariff.outputs if with_outputs else {})}
        self.table = Table(source, [*specs, *(spec.column for spec in specs.values() if spec.column)])
        self._places: dict[str, int] = {}
        for name, spec in specs.items():
            found = [i for i, c in enumerate(self.table.columns) if fold(c) in (fold(name), fold(spec.column or name))]
            if len(found) > 1:
                raise InputError(
                    f"{self.table.name} has {len(found)} columns for {name}. Remove or rename all but one."
                )
            if found:
                self._places[name] = found[0]
        self.require(list(inputs))
        self.missing_outputs = [name for name in tariff.outputs if name not in self._places]
        self.reasons = ["ok"]
        self.rows_read = self.rows_refused = 0
        self.refusals: dict[str, tuple[int, int]] = {}  # by reason: how many rows, and the first of them

    def require(self, names: list[str]) -> None:
        if missing := [name for name in names if name not in self._places]:
            raise InputError(
                f"{self.table.name} has no column {', '.join(missing)}; it has {', '.join(self.table.columns[:30])}. "
                'Rename the columns, or name them in the tariff file with column = "...".'
            )

    def _code(self, reason: str) -> int:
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
        converters = {name: Converter(self.decimal) for name in self._places}
        for table in self.table:
            try:
                batch = self._convert(table, converters)
            except pa.ArrowException as error:
                raise InputError(
                    f"Cannot read {self.table.name}: {error}. Give numbers or text in its columns."
                ) from None
            self.rows_read += len(table)
            self.rows_refused += len(table) - len(batch.levels)
            refused = np.flatnonzero(batch.reasons > 0)
            codes = np.unique(batch.reasons[refused], return_index=True, return_counts=True)
            for code, first, count in zip(*codes, strict=True):
                so_far, row = self.refusals.get(self.reasons[code], (0, batch.first_row + int(refused[first])))
                self.refusals[self.reasons[code]] = so_far + int(count), row
            yield batch

    def _convert(self, table: pa.Table, converters: dict[str, Converter]) -> Batch:
        domain = self._tariff.domain
        reasons = np.zeros(len(table), dtype=np.int64)

        def checked(name: str, spec: Input | None, cells: Converted) -> np.ndarray:
            if cells.faults is not None:
                for fault in np.unique(cells.faults[cells.faults > 0]):
                    reasons[(cells.faults == fault) & (reasons == 0)] = self._code(
                        explain_fault(name, spec, Fault(fault))
                    )
            return cells.values

        levels = np.empty((len(table), len(domain.names)), dtype=np.int64, order="F")
        for i, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
            levels[:, i] = checked(name, spec, converters[name].levels(table[self._places[name]], spec))
        if reasons.any():
            levels[reasons > 0] = 0
        for constraint in domain.constraints:
            if (broken := constraint(levels) == 0).any():
                reasons[broken & (reasons == 0)] = self._code(f"breaks the constraint {constraint.text}")
        # An output has no range to settle 1.234, so the other columns and the separator decide.
        marks = set().union(*(converter.marks for converter in converters.values()))
        hint = marks.pop() if len(marks) == 1 else "." if self.table.separator in (",", None) else None
        truth = np.full((len(table), len(self._tariff.outputs)), np.nan)
        for i, name in enumerate(self._tariff.outputs):
            if name in self._places:
                truth[:, i] = checked(name, None, converters[name].numbers(table[self._places[name]], hint))
        accepted = reasons == 0 if reasons.any() else slice(None)
        return Batch(table, self.rows_read + 1, reasons, levels[accepted], truth[accepted])

    def refusal_summary(self) -> list[dict[str, object]]:
        return [{"reason": reason, "rows": count, "first_row": row} for reason, (count, row) in self.refusals.items()]
