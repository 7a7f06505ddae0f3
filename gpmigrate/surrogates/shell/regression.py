"""Fits a shell's numbers by least squares, with a free rate in each cell. So only cells with several answers count."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Parts, Role, Term, numbers
from gpmigrate.surrogates.shell.keys import Keys, entries, grouped
from gpmigrate.surrogates.shell.quotes import Quotes


class Repeats:
    """The answers that share a cell, sorted by cell; of very many, those of the cells that were met first.

    If each answer's rate is given, all answers count.
    """

    def __init__(self, quotes: Quotes, cells: Keys, noise: float, rates: Floats | None = None) -> None:
        self.source, self.cells, self.noise = quotes, cells, noise
        _, first, cell, counts = np.unique(
            grouped(cells, quotes.levels), return_index=True, return_inverse=True, return_counts=True
        )
        self.all_freedom = len(cell) - len(first)
        rows = np.argsort(first[cell], kind="stable")
        self.rows = rows[(counts[cell[rows]] > 1) | (rates is not None)][: c.MOST_ROWS]
        self.quotes, self.rates = quotes.take(self.rows), None if rates is None else rates[self.rows]
        is_new = np.diff(cell[self.rows], prepend=-1) != 0
        self._starts, self.cell = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        self.freedom = len(self.rows) - (len(self._starts) if rates is None else 0)
        self.read = partial(numbers, quotes.domain, self.quotes.levels)
        self.amounts = self.quotes.amounts
        self._entries: dict[Keys, Ints] = {}

    def entries(self, keys: Keys) -> Ints:
        if keys not in self._entries:
            self._entries[keys] = entries(self.quotes.domain, keys, self.quotes.levels)
        return self._entries[keys]

    def multiples(self, columns: Floats, slope: Floats) -> Floats:
        """The multiple of the slope that comes nearest to each column in each answer's cell."""
        sums = np.add.reduceat(columns * slope[:, None], self._starts)
        return np.asarray((sums / (np.add.reduceat(slope**2, self._starts)[:, None] + 1e-300))[self.cell])


class Solution:
    """Some terms, with the best rates for them. Residuals are in units of the noise."""

    def __init__(self, data: Repeats, terms: Sequence[Term]) -> None:
        self.data, self.terms = data, tuple(terms)
        self._values = [np.take(term.values, data.entries(term.keys)) * term.carried(data.read) for term in terms]
        self.parts = Parts.of(data.amounts, terms, self._values)
        self._slope, rest = self.parts.slope, data.quotes.y - self.parts.offset
        self.rates = data.multiples(rest[:, None], self._slope)[:, 0] if data.rates is None else data.rates
        self.residuals = (rest - self.rates * self._slope) / data.noise
        is_valid = all(
            (np.abs(np.log(np.maximum(1 + value, c.DEPENDENT))) < np.log(c.LARGEST_FACTOR)).all()
            for term, value in zip(terms, self._values, strict=True)
            if term.role.multiplies
        )
        self.squares = float(self.residuals @ self.residuals) if is_valid else np.inf

    @property
    def numbers(self) -> Floats:
        """Each term's table, and then its cap."""
        return np.array([v for term in self.terms for v in (*term.values, *([] if term.cap is None else [term.cap]))])

    def with_numbers(self, values: Floats) -> "Solution":
        rest = iter(values.tolist())
        terms = [
            term._replace(values=tuple(next(rest) for _ in term.values), cap=None if term.cap is None else next(rest))
            for term in self.terms
        ]
        return Solution(self.data, terms)

    def columns(self, term: Term, value: Floats | float = 0.0) -> Floats:
        """How the residuals fall with each of the term's numbers, once the rates have followed."""
        data, parts, product = self.data, self.parts, self.rates * self._slope
        levers = product + parts.factor * parts.inner, product, parts.factor, 1.0
        lever = dict(zip(Role, levers, strict=True))[term.role] / data.noise
        lever = lever / np.maximum(1 + value, c.DEPENDENT) if term.role.multiplies else lever
        entry, columns = data.entries(term.keys), np.zeros((len(product), len(term.values) + (term.cap is not None)))
        columns[np.arange(len(entry)), entry] = lever * term.carried(data.read)
        if term.cap is not None:
            columns[:, -1] = lever * np.take(term.values, entry) * (data.read(term.carriers[0]) > term.cap)
        if data.rates is not None:
            return columns
        left = columns - data.multiples(columns, self._slope) * self._slope[:, None]
        return np.asarray(left * (_lengths(left) > c.DEPENDENT * _lengths(columns)))

    @cached_property
    def jacobian(self) -> Floats:
        return np.hstack([np.zeros((len(self.rates), 0)), *map(self.columns, self.terms, self._values)])

    def independent(self, is_free: Bools | None = None) -> tuple[Ints, Floats]:
        """The numbers that the answers determine, and an orthonormal basis of their columns.

        Of several that only matter together, the first stays as it is: a table starts from its first entry.
        """
        lengths = _lengths(self.jacobian) * (1 if is_free is None else is_free)
        chosen, basis = list[int](), np.zeros((len(self.rates), np.count_nonzero(lengths)), order="F")
        for place in np.flatnonzero(lengths)[::-1]:
            column, known = self.jacobian[:, place] / lengths[place], basis[:, : len(chosen)]
            for _ in range(2):  # the second time removes the first one's rounding errors
                column = column - known @ (column @ known)
            if (length := np.linalg.norm(column)) > c.DEPENDENT:
                basis[:, len(chosen)] = column / length
                chosen.append(int(place))
        return np.array(chosen, dtype=np.int64), basis[:, : len(chosen)]

    @cached_property
    def determined(self) -> tuple[Ints, Floats]:
        return self.independent()

    @property
    def freedom(self) -> int:
        return self.data.freedom - len(self.determined[0])

    @property
    def mean_square(self) -> float:
        return self.squares / max(self.freedom, 1)

    @property
    def is_exact(self) -> bool:
        return self.mean_square <= c.EXACT_SQUARE and bool(np.abs(self.residuals).max(initial=0) <= c.EXACT_WORST)

    def gain(self, term: Term) -> tuple[float, int]:
        """What a further term would take off the squares if all were linear, and how many numbers that takes."""
        columns, basis = self.columns(term), self.determined[1]
        columns = columns[:, (lengths := _lengths(columns)) > 0] / lengths[lengths > 0]
        columns -= basis @ (basis.T @ columns)
        squares, directions = np.linalg.eigh(columns.T @ columns)
        is_new = squares > c.NEW_DIRECTION
        return float(((self.residuals @ columns @ directions[:, is_new]) ** 2 / squares[is_new]).sum()), int(
            is_new.sum()
        )

    def solved(self, is_free: Bools | None = None) -> "Solution":
        """Gauss-Newton steps."""
        now = self
        for _ in range(c.STEPS):
            chosen, basis = now.determined if is_free is None else now.independent(is_free)
            pull, step = now.residuals @ basis, np.zeros(len(now.numbers))
            if not pull @ pull > c.NEGLIGIBLE * (now.squares + 1):
                break
            step[chosen] = np.linalg.solve(np.triu(basis.T @ now.jacobian[:, chosen]), pull)
            trials = (now.with_numbers(now.numbers + step / 2**halvings) for halvings in range(c.HALVINGS))
            if not (better := next((trial for trial in trials if trial.squares < now.squares), None)):
                break
            now = better
        return now


def _lengths(columns: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns)))
