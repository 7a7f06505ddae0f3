"""One output as a rate book, from round to round: when a shell is sought, and which calls it wants."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, without
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell import probes
from gpmigrate.surrogates.shell.cells import at_top, every_cell
from gpmigrate.surrogates.shell.figures import shell_of
from gpmigrate.surrogates.shell.form import Shell
from gpmigrate.surrogates.shell.keys import size_of
from gpmigrate.surrogates.shell.knots import knots_of
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.search import Search
from gpmigrate.surrogates.shell.table import RateTable
from gpmigrate.surrogates.shell.votes import step_and_fee, voted_shell
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff import Output
from gpmigrate.tariff.axes import Axes, Axis

_log = logging.getLogger(__name__)


@dataclass
class _Progress:
    amount: int | None = None
    constants: Sequence[float] = ()  # answers that a regime gives
    is_called: bool = False  # the answers have given a reason for probes
    searched: int = 0  # answers at the last search
    torn: int = 0  # cells whose answers contradicted each other after it
    vain: int = 0  # searches in a row that found no shell of any use


class Book:
    def __init__(self, axes: Axes, spec: Output) -> None:
        self._axes, self._domain, self._spec, self._progress = axes, axes.tariff.domain, spec, _Progress()
        self.shell: Shell | None = None
        self.table: RateTable | None = None
        self.rows: Ints = np.zeros(0, dtype=np.int64)  # the table's answers among all
        self._found: dict[tuple[int | None, bytes], Shell | None] = {}  # since the last fit

    @property
    def is_called(self) -> bool:
        """Whether the answers have given a reason to take the output for a rate book."""
        return self._progress.is_called

    def _quotes(self, levels: Ints, y: Floats) -> tuple[Quotes, Ints]:
        """Without the answers that a regime gives, unless those are a minimum premium."""
        quotes = Quotes(self._domain, self._progress.amount, levels, y)
        is_regime = np.isin(y, self._progress.constants) | np.isnan(y)
        rows = np.flatnonzero(~is_regime | quotes.is_at(quotes.take(np.abs(y) > 0).minimum()))
        return quotes.take(rows), rows

    def _probed(self, quotes: Quotes) -> int:
        """The answers up to the last of the first probes. One search on those serves all the steps that follow."""
        anchors = probes.anchors(quotes)
        asked = np.vstack([probes.lines(quotes, anchors, at_once=False), probes.crossings(quotes, anchors)])
        return int(np.flatnonzero(among(quotes.levels, asked)).max(initial=-1)) + 1

    def _searched(self, quotes: Quotes, first: Ints) -> Shell | None:
        """`first` are the answers that must not be left out if there are too many."""
        key = quotes.amount, quotes.y.tobytes()
        if key not in self._found:
            least = quotes.minimum()
            order = np.concatenate([first, np.setdiff1d(np.arange(len(quotes.y)), first)])
            above = quotes.take(order[~quotes.is_at(least)[order]])
            found = Search(above, above.noise()).run()
            self._found[key] = replace(shell_of(found, self._spec), least=least) if found else None
            _log.debug("from %d answers: %s", len(quotes.y), self._found[key])
        return self._found[key]

    def _is_of_use(self, table: RateTable) -> bool:
        """Rates that are not rounded, in too many cells to ask for, are left to the families anyway."""
        return bool(table.shell.step) or size_of(self._domain, table.shell.cells) <= c.LARGEST_TABLE

    def _table_for(self, quotes: Quotes, *, is_open: bool) -> tuple[RateTable | None, bool]:
        """The table, and whether it took a search. A shell that few cells contradict stays until there is a better."""
        table, progress = RateTable(self.shell, quotes, self._spec) if self.shell else None, self._progress
        searched, torn = progress.searched, progress.torn
        count = self._probed(quotes) if progress.is_called else 0
        if is_open and count <= searched and len(quotes.y) >= c.GROWTH * searched:
            has_repeats = np.count_nonzero(np.bincount(quotes.lines) > 1) >= c.LEAST_LINES
            count = len(quotes.y) if progress.is_called or has_repeats else 0
        for _ in range(c.SEARCHES * (progress.vain < c.VAIN_SEARCHES)):
            first = np.flatnonzero(table.is_torn[table.cell]) if table else self.rows[:0]
            if table and self._is_of_use(table) and table.is_torn.sum() > c.GROWTH * torn:
                count = max(count, int(first[-1]) + 1)
            if count <= searched:
                break
            first = first[first < count][: c.MOST_ROWS // 3]
            searched, shell = count, self._searched(quotes.take(slice(count)), first)
            if shell:
                table = RateTable(shell, quotes, self._spec)
        is_voted_on = not (table and table.shell.step) and (is_open or searched > progress.searched)
        if is_voted_on and (shell := voted_shell(quotes, self._spec)):
            table = RateTable(shell, quotes, self._spec)
        if table and not self._is_of_use(table) and table.is_torn.any():
            table = None
        if table and table.counts @ table.is_torn > c.MOST_TORN * table.counts @ (table.counts > 1):
            table = None
        return table, searched > progress.searched

    def update(self, levels: Ints, y: Floats, constants: Sequence[float], amount: int | None, *, is_open: bool) -> None:
        """`is_open` says that the last fit left something to explain."""
        progress = self._progress
        if not (self.shell or progress.is_called):
            progress.amount = amount
        progress.constants = constants
        quotes, self.rows = self._quotes(levels, y)
        self.table, has_searched = self._table_for(quotes, is_open=is_open) if len(quotes.y) else (None, False)
        self.shell = self.table.shell if self.table else None
        self._found.clear()
        progress.is_called |= bool(self.shell and self.shell.step)
        if has_searched:
            progress.vain = 0 if self.table and self._is_of_use(self.table) else progress.vain + 1
            progress.searched, progress.torn = len(quotes.y), int(self.table.is_torn.sum()) if self.table else 0

    def judge(self, levels: Ints, y: Floats, findings: Findings, stalls: int) -> None:
        """After a fit that misses. Rounded rates show in the answers; rates set by hand only in a fit that stalls."""
        progress, domain = self._progress, self._domain
        if progress.is_called or (progress.amount is None and self._axes.amounts):
            return
        quotes = self._quotes(levels, y)[0]
        many = [column for column in quotes.others if column not in (*quotes.few_valued, *findings.ignored)]
        is_small = math.prod(domain.sizes[many].tolist()) <= c.PLAUSIBLE_TABLE and domain.count > c.PLAUSIBLE_TABLE
        if (stalls and is_small) or (stalls > 1 and progress.amount is not None) or step_and_fee(quotes, self._spec):
            progress.is_called = True

    def informed(self, findings: Findings) -> Findings:
        """With the shell's bands and caps. A rounded rate ignores what only the shell reads."""
        if not (shell := self.shell):
            return findings
        along = ((shell.amount or 0, 1),)
        spec, cuts = self._domain.inputs[shell.amount or 0], [cut for key in shell.cells for cut in key.cuts]
        jumps = [
            Axis(along, threshold=value)
            for value in spec.numbers(np.array(cuts if shell.step else shell.cuts, dtype=np.int64)).tolist()
        ]
        if shell.step:
            read = {column for key in shell.cells for column in key.columns}
            unread = [((column, 1),) for column in self._axes.varying if column not in read]
            return Findings(list(dict.fromkeys([*findings.invariant, *unread])), [], jumps)
        kinks = [Axis(along, threshold=term.cap) for term in shell.terms if term.cap is not None]
        return replace(findings, jumps=list(dict.fromkeys([*findings.jumps, *jumps])), kinks=findings.kinks or kinks)

    def unasked(self, table: RateTable, levels: Ints) -> Ints | None:
        """The best policy of each cell whose rate is not yet known, or None if the cells are too many to list."""
        if (cells := every_cell(self._domain, table.shell)) is None:
            return None
        known = table.find(cells)
        return without(at_top(self._domain, table.shell, cells[(known < 0) | table.is_open[known]]), levels)

    def wanted(self, levels: Ints, y: Floats, affordable: int, *, at_once: bool, is_open: bool) -> Ints:
        """The next step's calls. A table of up to `affordable` further cells is asked for, and so is a small one."""
        found = levels[:0]
        if self._progress.is_called or self.shell:
            for step in self._steps(levels, y, affordable, at_once, is_open):
                found = np.vstack([found, step])
                if len(found := without(found, levels)) and not at_once:
                    break
        return found

    def _probes(self, quotes: Quotes, anchors: Ints, at_once: bool) -> Iterator[Ints]:
        yield probes.lines(quotes, anchors, at_once=at_once)
        above = quotes.take(~quotes.is_at(quotes.minimum()))
        if len(knots := knots_of(above, above.noise())) <= c.MOST_KNOTS:
            yield probes.closer(above, knots, at_once=at_once)
            yield probes.crossings(quotes, anchors)

    def _steps(self, levels: Ints, y: Floats, affordable: int, at_once: bool, is_open: bool) -> Iterator[Ints]:
        quotes = self._quotes(levels, y)[0]
        if self._progress.is_called:
            yield from self._probes(quotes, probes.anchors(quotes), at_once)
        if not (table := self._table_for(quotes, is_open=False)[0]) or not self._is_of_use(table):
            return
        if table.is_torn.any():
            yield from self._probes(
                quotes, quotes.levels[np.sort(table.first[table.is_torn])[: c.FURTHER_ANCHORS]], at_once
            )
        is_rounded, unasked = bool(table.shell.step), self.unasked(table, levels)
        is_asked = unasked is not None and len(unasked) <= max(affordable, c.SMALL_TABLE * is_rounded * is_open)
        is_asked &= table.can_serve
        if is_rounded or is_asked or (is_open and self.is_called):
            yield np.vstack([probes.twins(quotes, table.shell), probes.witnesses(table), probes.ties(table)])
        if is_asked and unasked is not None:
            yield unasked
            yield probes.telling(table)

    def open_cells(self) -> Ints | None:
        """The best policy of each cell in which a rate that is one step off would miss, unless they are too many."""
        assert self.table
        shell, cells = self.table.shell, self.unasked(self.table, self.table.quotes.levels)
        if cells is None:
            return None
        return np.asarray(cells[shell.parts(self._domain, cells).slope * shell.step > self._spec.abs])

    def to_json(self) -> dict[str, Any]:
        return {"progress": asdict(self._progress), "shell": self.shell and asdict(self.shell)}

    def load(self, levels: Ints, y: Floats, data: Mapping[str, Any]) -> None:
        self._progress, self.shell = _Progress(**data["progress"]), data["shell"] and Shell.from_json(data["shell"])
        if self.shell:
            quotes, self.rows = self._quotes(levels, y)
            self.table = RateTable(self.shell, quotes, self._spec)
