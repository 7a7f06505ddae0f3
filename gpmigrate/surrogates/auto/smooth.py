"""An output's smooth part: the contest's winner, inside a shell if the answers show one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, spread_evenly, without
from gpmigrate.formula import Reference
from gpmigrate.surrogates.auto.contest import Contest
from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.families.base import Family, Fit, Task
from gpmigrate.surrogates.families.rounded import Rounded, RoundedOutput
from gpmigrate.surrogates.families.samples import Rows, Sample, proportional_amount
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.book import Book
from gpmigrate.surrogates.shell.cells import at_top
from gpmigrate.surrogates.shell.fitted import Shelled
from gpmigrate.surrogates.shell.quotes import coarse_step, possible_amounts
from gpmigrate.survey.findings import Findings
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
        others = [] if self._has_rates else self.contest.ranked
        return [self.fit, *others] if self.fit else []

    @property
    def _has_rates(self) -> bool:
        """Whether the families learn the rounded rates in place of the output."""
        return bool(self._book.shell and self._book.shell.step)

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
        amount = proportional_amount(self._axes, sample, possible_amounts(self._axes))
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

    def _unit(self, step: float) -> float:
        return (c.TIES_UNIT if self._has_settled else c.CORE_UNIT) * step

    def _coarse(self, sample: Sample) -> Sample:
        """Where the answers' own rounding exceeds the tolerance, the families get one that they can meet."""
        if not (step := coarse_step(self._spec, sample.y)):
            return sample
        return sample._replace(
            units=np.maximum(sample.units, self._unit(step)), spec=Output(abs=self._unit(step), round=step)
        )

    def _contested(self, known: Rows, sample: Sample) -> Sample | None:
        if not (table := self._book.table):
            return self._coarse(sample)
        unasked = self._book.unasked(table, known.levels) if self._book.is_called and table.can_serve else None
        if unasked is not None and not len(unasked):
            return None
        if not table.shell.step:
            return self._coarse(sample)
        cells, step = self._sure_cells(), round(table.shell.step * c.PER, c.DIGITS)
        rows = known.take(self._book.rows[table.first[cells]])
        top = at_top(self._domain, table.shell, rows.levels)
        allowed = self._spec.unit(table.shell.on(self._domain, top, table.rates[cells]))
        units = np.maximum(self._unit(step), c.PER * allowed / (table.shell.parts(self._domain, top).slope + 1e-200))
        rates = (table.low + table.high)[cells] / 2 * c.PER
        return Sample(rows, rates, units, Output(abs=self._unit(step), round=step))

    def learn(self, known: Rows, y: Floats, task: Task) -> Fit | None:
        if contested := self._contested(known, task.sample):
            self.contest.fit(replace(task, sample=contested, amount=None if self._has_rates else task.amount))
        else:
            self.forget()
        self._wrap(task.sample, contested, final=task.final)
        self._answers = len(y)
        if self._is_open:
            self._book.judge(known.levels, y, task.findings, self.contest.stalls)
        return self.fit

    def _wrap(self, sample: Sample, contested: Sample | None, *, final: bool) -> None:
        table, self.fit, self._rounded = self._book.table, next(iter(self.contest.ranked), None), None
        if self.fit and contested and contested is not sample and not self._has_rates:
            self.fit = self._rounded = RoundedOutput(self.fit, sample, self._domain)
        if not table or (contested and not self.fit):
            return
        if self.fit and table.shell.step:
            cells, half = self._sure_cells(), table.shell.step / 2
            self.fit = self._rounded = Rounded(
                self.fit, self.fit.sample, (table.low[cells] - half) * c.PER, (table.high[cells] + half) * c.PER
            )
        elif self.fit and (not final or self.fit.suffices(final=True)):
            return
        self.fit = Shelled(table, sample, self.fit, next(iter(self._families.values())).device)

    def wanted(
        self, levels: Ints, y: Floats, room: int, at_once: bool, is_stalled: bool, known: Callable[[Ints], Rows]
    ) -> Ints:
        if not self.fit:
            return levels[:0]
        times = 0.0
        if self._has_rates and isinstance(self.fit, Shelled) and (self._is_open or self.fit.has_typos):
            times = c.TABLE_TIMES
        elif self.contest.stalls and self._is_open:
            times = c.SMOOTH_TABLE_TIMES
        affordable = min(room, int(times * len(levels))) if self.contest.ranked and not (is_stalled and times) else room
        found = self._book.wanted(
            levels, y, affordable, at_once=at_once, is_open=self._is_open or not self.contest.ranked
        )
        return (
            found
            if len(found) or np.isfinite(y).sum() > self._answers
            else without(self._doubtful(known, at_once), levels)
        )

    def _doubtful(self, known: Callable[[Ints], Rows], at_once: bool) -> Ints:
        """The cells that are likeliest to round the wrong way. They are too few for a draw of candidates to find."""
        table, fit = self._book.table, self._rounded
        if not (fit and fit.is_settled):
            return np.zeros((0, len(self._domain.sizes)), dtype=np.int64)
        pool = self._book.open_cells() if table and self._has_rates else None
        is_listed, rng = pool is not None, np.random.default_rng([c.SEED, self._answers])
        if pool is None:
            pool = self._domain.sample(c.DOUBT_POOL, rng)
        rows = known(pool) if any(isinstance(source, Reference) for source in fit.sources) else Rows(pool, {})
        # Most doubt lies near a tie. In a corner of the domain it reaches farther, which a share of the rest shows.
        order = np.argsort(fit.margins(rows), kind="stable")
        far = rng.permutation(order[c.NEAREST :])
        rows = rows.take(np.concatenate([order[: c.NEAREST], far[: c.FARTHER]]))
        chance, spread = fit.doubt(rows)
        expected = chance[: c.NEAREST].sum() + chance[c.NEAREST :].sum() * max(len(far) / c.FARTHER, 1)
        if (
            expected < (c.NEGLIGIBLE_CELLS if is_listed else c.NEGLIGIBLE_DOUBT * len(pool))
            or not (chance > c.LEAST_DOUBT).any()
        ):
            # Doubtful policies are missed as often as not, so only ordinary ones show how good the fit has become.
            return self._domain.sample(
                c.CHECKS, np.random.default_rng([c.SEED, self._answers // c.ANSWERS_PER_CHECK, 1])
            )
        order = np.argsort(-chance * spread, kind="stable")
        return rows.levels[order[chance[order] > c.LEAST_DOUBT][: c.DOUBTS * (c.TIMES_AT_ONCE if at_once else 1)]]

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
