"""The answers of one output that its formula does not give, and that are listed beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, among
from gpmigrate.formula import Constant, Node, as_node
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.listing import place_among
from gpmigrate.formula.tables import Offset, Table
from gpmigrate.surrogates.auto import odd_constants as c
from gpmigrate.surrogates.auto.surroundings import Cell
from gpmigrate.surrogates.odd import OddAnswer
from gpmigrate.tariff import Output
from gpmigrate.tariff.axes import Axes


def is_table(levels: Ints) -> bool:
    """Whether policies are laid out like a rate table: in lines that go through the values of one input."""
    for column in range(levels.shape[1]):
        ranked = levels.copy()
        ranked[:, column] = np.unique(levels[:, column], return_inverse=True)[1]
        following = ranked + (np.arange(levels.shape[1]) == column)
        if among(following, ranked).sum() >= c.TABLE_SHARE * max(len(levels), 1):
            return True
    return False


class Stretch(NamedTuple):
    """A range of amounts in one cell, where the output is a line in 1, the amounts and its regular value."""

    low: list[int]  # levels of all inputs
    high: list[int]
    line: list[float]

    def contains(self, levels: Ints) -> Bools:
        return np.asarray(((levels >= self.low) & (levels <= self.high)).all(axis=1))


class Evidence(NamedTuple):
    """All answers of the output, with what its formula gives."""

    axes: Axes
    spec: Output
    levels: Ints
    y: Floats
    regular: Floats

    def misses(self, rows: Ints) -> Ints:
        return rows[self.spec.excess(self.regular[rows], self.y[rows]) > 1]

    def line(self, rows: Ints) -> list[float] | None:
        """The simplest one that gives these answers."""
        inputs, y, units = self.axes.tariff.domain.inputs, self.y[rows], self.spec.unit(self.y[rows])
        amounts = (inputs[column].numbers(self.levels[rows, column]) for column in self.axes.amounts)
        terms = np.column_stack([np.ones(len(rows)), *amounts, self.regular[rows]])
        width = terms.shape[1]
        for used in ([*range(width - 1)], [0, width - 1], [*range(width)]):
            line = np.zeros(width)
            line[used] = np.linalg.lstsq(terms[:, used] / units[:, None], y / units)[0]
            is_right = np.abs(terms @ line - y) <= c.LINE_FITS * units + (self.spec.round or 0.0) / 2
            if is_right.all() and len(rows) >= len(used) + c.SPARE_ANSWERS:
                return list(line.tolist())
        return None

    def stretch(self, cell: Cell) -> Stretch | None:
        """All amounts of the cell, or else those between its odd answers."""
        some, amounts = self.levels[cell.odd], self.axes.amounts
        low, high = some.min(axis=0), some.max(axis=0)
        least, greatest = low.copy(), high.copy()
        least[amounts], greatest[amounts] = 0, self.axes.tariff.domain.sizes[amounts] - 1
        for ends in ((least, greatest), (low, high)):
            stretch = Stretch(ends[0].tolist(), ends[1].tolist(), [])
            if line := self.line(cell.rows[stretch.contains(self.levels[cell.rows])]):
                return stretch._replace(line=line)
        return None

    def has_no_gaps(self, cell: Cell) -> bool:
        """Every policy between the cell's odd answers is known."""
        some = self.levels[cell.odd]
        box = Stretch(some.min(axis=0).tolist(), some.max(axis=0).tolist(), [])
        return bool(box.contains(self.levels[cell.rows]).sum() >= (np.ptp(some, axis=0) + 1.0).prod())

    def is_inexact(self) -> Bools:
        return np.asarray(~(np.abs(self.spec.error(self.regular, self.y)) <= c.ARITHMETIC * np.abs(self.y)))


@dataclass(frozen=True)
class Exceptions:
    stretches: list[Stretch]
    rows: Ints  # the answers that are listed one by one

    @staticmethod
    def of(evidence: Evidence, enclosed: list[Cell], in_table: Bools) -> "Exceptions":
        """A cell that is known only in part stays a miss, so that no certificate can pass over it."""
        stretches, is_listed = [], in_table & evidence.is_inexact()
        for cell in (cell for cell in enclosed if len(evidence.misses(cell.odd))):
            if evidence.has_no_gaps(cell):
                is_listed[evidence.misses(cell.odd)] = True
            elif stretch := evidence.stretch(cell):
                stretches.append(stretch)
                is_listed |= in_table & stretch.contains(evidence.levels)
        return Exceptions(stretches, np.flatnonzero(is_listed))

    def __bool__(self) -> bool:
        return bool(self.stretches or len(self.rows))

    def node(self, axes: Axes, levels: Ints, y: Floats, regular: Node) -> Node:
        domain, value = axes.tariff.domain, regular
        columns = range(len(domain.names))
        terms = [Constant(1.0), *(Input.of(domain, column) for column in axes.amounts), regular]
        for low, high, line in self.stretches:
            inside: Node = Constant(1.0)
            for column in columns:
                level = Level.of(domain, column)
                inside = as_node(inside * np.equal(np.clip(level, low[column], high[column]), level))
            own = sum((factor * term for factor, term in zip(line, terms, strict=True) if factor), Constant(0.0))
            value = as_node(np.where(inside, own, value))
        if not len(self.rows):
            return value
        place = place_among(domain, levels[self.rows], columns)
        return as_node(np.where(place, Table(Offset(place, 1, len(self.rows)), y[self.rows]), value))

    def described(self, name: str, evidence: Evidence, odd: Ints, is_labelled: Bools) -> Iterator[OddAnswer]:
        """One answer stands for all of its cell that are treated alike."""
        domain, told = evidence.axes.tariff.domain, set()
        for row in odd:
            stretch = next((own for own in self.stretches if own.contains(evidence.levels[[row]])), None)
            cell = tuple(np.delete(evidence.levels[row], evidence.axes.amounts))
            if cell in told and not is_labelled[row] and row not in self.rows:
                continue
            told.add(cell)
            ends = {a: np.array([stretch.low[a], stretch.high[a]]) for a in evidence.axes.amounts} if stretch else {}
            yield OddAnswer(
                output=name,
                policy=domain.record(evidence.levels[row]),
                answer=evidence.y[row],
                expected=np.nan_to_num(evidence.spec.finish(evidence.regular[[row]])[0]),
                is_confirmed=not is_labelled[row],
                is_listed=bool(stretch or row in self.rows),
                reach={domain.names[a]: domain.inputs[a].numbers(levels).tolist() for a, levels in ends.items()},
            )

    def to_json(self) -> dict[str, Any]:
        return {"stretches": self.stretches, "rows": self.rows.tolist()}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Exceptions":
        return Exceptions(list(map(Stretch._make, data["stretches"])), np.array(data["rows"], dtype=np.int64))
