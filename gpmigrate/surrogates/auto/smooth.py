"""An output's smooth part: the contest's winner, inside a shell if the answers show one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, spread_evenly, without
from gpmigrate.surrogates.auto.contest import Contest
from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.families.base import Family, Fit, Task
from gpmigrate.surrogates.families.rounded import Rounded
from gpmigrate.surrogates.families.samples import Rows, Sample, proportional_amount
from gpmigrate.surrogates.findings import Findings
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.book import Book
from gpmigrate.surrogates.shell.cells import at_top
from gpmigrate.surrogates.shell.fitted import Shelled
from gpmigrate.tariff import Output
from gpmigrate.tariff.axes import Axes


class SmoothPart:
    def __init__(self, axes: Axes, index: int, families: Mapping[str, Family], max_rows: int) -> None:
        self._axes, self._domain, self._index = axes, axes.tariff.domain, index
        self._families, self._max_rows = families, max_rows
        self._spec = list(axes.tariff.outputs.values())[index]
        self.contest, self._book = Contest(families, index), Book(axes, self._spec)
        self.fit: Fit | None = None
        self._rounded: Rounded | None = None
        self._answers = 0  # at the last fit
        self._has_settled = False  # on rounded rates. Since then, the answers have been chosen close to a tie

    @property
    def ranked(self) -> list[Fit]:
        """The fits to the output itself, the one that serves first."""
        others = [] if self._rounded else self.contest.ranked
        return [self.fit, *others] if self.fit else []

    @property
    def _is_open(self) -> bool:
        """Whether the last fit left something to explain."""
        return not (self.fit and (self.fit.is_settled or self.fit.left_out_error <= 1))

    def plan(self, known: Rows, y: Floats, constants: Sequence[float], sample: Sample) -> Sample | None:
        """What the families are to learn: the sample, the rates behind it, or nothing."""
        before, self._has_settled = (
            self._book.table,
            self._has_settled or bool(self._rounded and self._rounded.is_settled),
        )
        amount = proportional_amount(self._axes, sample)
        self._book.update(known.levels, y, constants, amount, is_open=self._is_open)
        rates = [
            table.rates[table.cell[: c.EARLY]] for table in (before, self._book.table) if table and table.shell.step
        ]
        if len(rates) == 1 or (
            rates and abs(np.median(rates[1]) - np.median(rates[0])) > c.SAME_RATES * abs(np.median(rates[0]))
        ):
            self.forget()
        return self._contested(known, sample)

    def forget(self) -> None:
        self.contest, self.fit, self._rounded = Contest(self._families, self._index), None, None
        self._has_settled = False
        for family in self._families.values():
            family.forget(self._index)

    def informed(self, findings: Findings) -> Findings:
        return self._book.informed(findings)

    def _sure_cells(self) -> Ints:
        """Those whose rounded rate is nearly known."""
        table = self._book.table
        assert table
        cells = np.flatnonzero(table.is_on_lattice & (table.high - table.low <= c.MOST_CHOICES * table.shell.step))
        cells = cells[np.argsort(table.first[cells])]
        return cells[spread_evenly(len(cells), self._max_rows)]

    def _contested(self, known: Rows, sample: Sample) -> Sample | None:
        if not (table := self._book.table):
            return sample
        unasked = self._book.unasked(table, known.levels) if self._book.is_called else None
        if unasked is not None and not len(unasked):
            return None
        if not table.shell.step:
            return sample
        cells, step = self._sure_cells(), round(table.shell.step * c.PER, c.DIGITS)
        rows = known.take(self._book.rows[table.first[cells]])
        top = at_top(self._domain, table.shell, rows.levels)
        allowed = self._spec.unit(table.shell.on(self._domain, top, table.rates[cells]))
        unit = (c.TIES_UNIT if self._has_settled else c.CORE_UNIT) * step
        units = np.maximum(unit, c.PER * allowed / (table.shell.parts(self._domain, top).slope + 1e-200))
        rates = (table.low + table.high)[cells] / 2 * c.PER
        return Sample(rows, rates, units, Output(abs=unit, round=step))

    def learn(self, known: Rows, y: Floats, task: Task) -> Fit | None:
        if (contested := self._contested(known, task.sample)) is task.sample:
            self.contest.fit(task)
        elif contested:
            self.contest.fit(replace(task, sample=contested, amount=None))
        else:
            self.forget()
        self._wrap(task.sample, contested, final=task.final)
        self._answers = len(y)
        if self._is_open:
            self._book.judge(known.levels, y, task.findings, self.contest.stalls)
        return self.fit

    def _wrap(self, sample: Sample, contested: Sample | None, *, final: bool) -> None:
        table, self.fit, self._rounded = self._book.table, next(iter(self.contest.ranked), None), None
        if not table or (contested and not self.fit):
            return
        if self.fit and table.shell.step:
            cells, half = self._sure_cells(), table.shell.step / 2
            self.fit = self._rounded = Rounded(
                self.fit, (table.low[cells] - half) * c.PER, (table.high[cells] + half) * c.PER
            )
        elif self.fit and (not final or self.fit.suffices(final=True)):
            return
        self.fit = Shelled(table, sample, self.fit, next(iter(self._families.values())).device)

    def wanted(self, levels: Ints, y: Floats, room: int, at_once: bool, known: Callable[[Ints], Rows]) -> Ints:
        if not self.fit:
            return levels[:0]
        times = 0.0
        if self._rounded and isinstance(self.fit, Shelled) and (self._is_open or self.fit.has_typos):
            times = c.TABLE_TIMES
        elif self.contest.stalls and self._is_open:
            times = c.SMOOTH_TABLE_TIMES
        affordable = min(room, int(times * len(levels))) if self.contest.ranked else room
        found = self._book.wanted(
            levels, y, affordable, at_once=at_once, is_open=self._is_open or not self.contest.ranked
        )
        return found if len(found) or np.isfinite(y).sum() > self._answers else without(self._doubtful(known), levels)

    def _doubtful(self, known: Callable[[Ints], Rows]) -> Ints:
        """The cells that are likeliest to round the wrong way. They are too few for a draw of candidates to find."""
        table, fit = self._book.table, self._rounded
        if not (table and fit and fit.is_settled):
            return np.zeros((0, len(self._domain.sizes)), dtype=np.int64)
        cell = table.find(cells := self._book.cells())
        rows = known(at_top(self._domain, table.shell, cells[(cell < 0) | table.is_open[cell]]))
        matters = table.shell.parts(self._domain, rows.levels).slope * table.shell.step > self._spec.abs
        rows = rows.take(np.flatnonzero(matters)[np.argsort(fit.margins(rows)[matters], kind="stable")[: c.NEAREST]])
        order = np.argsort(-(doubt := fit.doubt(rows)), kind="stable")
        count = min((doubt > c.LEAST_DOUBT).sum(), max(c.LEAST_DOUBTS, int(c.DOUBT_SHARE * self._answers)))
        return rows.levels[order[:count]]

    def save(self) -> State:
        contest, tensors = self.contest.save()
        flags = {"is_shelled": isinstance(self.fit, Shelled), "has_settled": self._has_settled}
        return {"contest": contest, "book": self._book.to_json(), **flags}, tensors

    def load(
        self, known: Rows, y: Floats, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> None:
        if "book" in data:
            self._book.load(known.levels, y, data["book"])
            self._has_settled = data["has_settled"]
        contested, self._answers = self._contested(known, sample), len(y)
        self.contest.load(contested or sample, data["contest"], tensors)
        self._wrap(sample, contested, final=data.get("is_shelled", False))
