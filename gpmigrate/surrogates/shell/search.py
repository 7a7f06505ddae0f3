"""Finds the shell: at first every policy has its own rate, and then one input after another is explained by terms.

An input leaves the rate's cells only if the answers that then share a cell agree, up to rounding.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product

import numpy as np

from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Role, Shell, Term
from gpmigrate.surrogates.shell.keys import Key, Keys, size_of
from gpmigrate.surrogates.shell.knots import best_cut, knots_of, roundest_level
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.regression import Repeats, Solution
from gpmigrate.surrogates.shell.shifts import shifted_cells


def _cost(squares: float, freedom: int, numbers: int) -> float:
    """Minus the log evidence, roughly. No fit counts as closer than rounding allows."""
    return freedom / 2 * float(np.log(max(squares, 0) / max(freedom - numbers, 1) + c.LEAST_SQUARE)) + c.PRICE * numbers


def _cost_of(solution: Solution) -> float:
    price = sum(c.TERM_PRICE + c.ENTRY_PRICE * len(term.values) for term in solution.terms)
    return _cost(solution.squares, solution.data.freedom, len(solution.determined[0])) + price


def _without(keys: Keys, column: int | None) -> Keys:
    return tuple(key for key in keys if key.column != column)


class Search:
    def __init__(self, quotes: Quotes, noise: float) -> None:
        self._quotes, self._domain, self._amount, self._noise = quotes, quotes.domain, quotes.amount, noise
        self._cuts: tuple[int, ...] = ()

    def run(self) -> Solution | None:
        """None if the output is no rate times the amount."""
        amounts = [] if self._amount is None else [self._amount]
        cells, terms = tuple(map(Key, [*self._quotes.others, *amounts])), tuple[Term, ...]()
        for column in self._quotes.others:
            cells, terms = self._as_mode(cells, terms, column)
        if not (now := self._without_amount(cells, terms)):
            return None
        for _ in range(c.PASSES):
            before = now.data.cells
            for column in [*amounts, *self._quotes.others]:
                now = self._shifted(now, column) or self._without_input(now, column) or now
            if now.data.cells == before:
                break
        now = self._with_one_table(now)
        # A rounding up or down acts as a small fee, which the noise's bound has left room for.
        fees = [Term(role).at_zero(self._domain) for role in (Role.INNER, Role.OUTER)]
        return self._simplified(self._grown(now, fees) or now)

    def _with_one_table(self, now: Solution) -> Solution:
        """A term with an entry for every cell may only be more of the rate table."""
        for term in now.terms:
            if now.data.cells and set(now.data.cells) < set(term.keys):
                trial = self._solve(term.keys, [other for other in now.terms if other is not term])
                if trial and trial.is_exact:
                    return trial
        return now

    def _solve(self, cells: Keys, terms: Sequence[Term]) -> Solution | None:
        data = Repeats(self._quotes, cells, self._noise)
        return Solution(data, terms).solved() if data.freedom else None

    def _is_proven(self, now: Solution, freedom_before: int, numbers_before: int) -> bool:
        """Whether it explains clearly more answers than it took numbers."""
        numbers = len(now.determined[0]) - numbers_before
        return now.is_exact and now.data.all_freedom - freedom_before >= c.LEAST_PROOF + c.PROOF_PER_NUMBER * numbers

    def _as_mode(self, cells: Keys, terms: tuple[Term, ...], column: int) -> tuple[Keys, tuple[Term, ...]]:
        """An input that is ignored, or that maps the output along a line, shows before the amount is understood."""
        before, rest = self._solve(cells, terms), _without(cells, column)
        had = (before.data.all_freedom, len(before.determined[0])) if before else (0, 0)
        mode = [Term(role, (Key(column),)) for role in (Role.FACTOR, Role.OUTER)]
        for count in (0, 1, 2) if column in self._quotes.few_valued else (0,):
            now = self._solve(rest, [*terms, *(term.at_zero(self._domain) for term in mode[:count])])
            if now and self._is_proven(now, *had):
                return rest, now.terms
        return cells, terms

    def _banded(self, cells: Keys, cuts: Iterable[int]) -> Keys:
        cuts = tuple(sorted(set(cuts)))
        return (
            *_without(cells, self._amount),
            *([Key(self._amount, cuts)] if cuts and self._amount is not None else []),
        )

    def _without_amount(self, cells: Keys, terms: tuple[Term, ...]) -> Solution | None:
        """Each band of each cell has a rate, and terms give what is not proportional."""
        if self._amount is None:
            return self._solve(cells, terms)
        spec, knots = self._domain.inputs[self._amount], knots_of(self._quotes, self._noise)
        if len(knots) > c.MOST_KNOTS:
            return None
        self._cuts = tuple(roundest_level(spec, knot.low, knot.high) for knot in knots)
        now = self._solve(self._banded(cells, self._cuts), [*terms, Term(Role.INNER).at_zero(self._domain)])
        for _ in range(c.MOST_KNOTS + c.MOST_NEW_TERMS):
            if not now or now.is_exact:
                break
            grown = self._grown(now, self._candidates(None))
            best = min(filter(None, [grown, *self._recut(now)]), key=lambda own: own.mean_square, default=now)
            if best.mean_square > c.PROGRESS * now.mean_square:
                return None
            now = best
            self._cuts = next((key.cuts for key in now.data.cells if key.cuts), ())
        return self._simplified(now) if now and now.is_exact and now.freedom >= c.LEAST_FREEDOM else None

    def _recut(self, now: Solution) -> Iterator[Solution | None]:
        """With each band's start moved to its best place, and with one band more."""
        assert self._amount is not None
        cuts, spec = set(self._cuts), self._domain.inputs[self._amount]
        for moved in [*self._cuts, None][: c.MOST_KNOTS]:
            cuts.discard(moved)
            data = Repeats(self._quotes, self._banded(now.data.cells, cuts), self._noise)
            wider = Solution(data, now.terms)
            gap = best_cut(data.quotes.levels[:, self._amount], data.cell, wider.parts.slope, wider.residuals)
            if moved is None and cuts != set(self._cuts):
                yield self._solve(data.cells, now.terms)
            cuts |= {moved if moved and gap[0] < moved <= gap[1] else roundest_level(spec, *gap)} if gap else set()
        yield self._solve(self._banded(now.data.cells, cuts), now.terms)

    def _without_input(self, before: Solution, column: int) -> Solution | None:
        cells, had = before.data.cells, (before.data.all_freedom, len(before.determined[0]))
        own = next((key for key in cells if key.column == column), None)
        if not own:
            return None
        data = Repeats(self._quotes, _without(cells, column), self._noise)
        if data.all_freedom - had[0] >= c.LEAST_PROOF:
            now: Solution | None = Solution(data, before.terms).solved()
            for _ in range(c.MOST_NEW_TERMS):
                if now and not now.is_exact:
                    grown = self._grown(now, self._candidates(column))
                    now = grown if grown and (grown.is_exact or grown.squares < c.BREAKTHROUGH * now.squares) else None
            if now and now.is_exact and self._is_proven(now := self._simplified(now), *had):
                return now
        return self._with_fewer_bands(before, own)

    def _shifted(self, before: Solution, column: int) -> Solution | None:
        """A group may have another's rates, some years on."""
        cells = before.data.cells
        if Key(column) not in cells or column not in self._quotes.few_valued:
            return None
        shell = Shell(self._amount, cells, before.terms, self._noise)
        for keys in shifted_cells(self._quotes, shell, column):
            now = self._solve(keys, before.terms)
            if now and self._is_proven(now, before.data.all_freedom, len(before.determined[0])):
                return now
        return None

    def _with_fewer_bands(self, before: Solution, key: Key) -> Solution | None:
        """A knot that is only a rider's cap starts no band of rates."""
        for cut in key.cuts:
            cells = self._banded(before.data.cells, set(key.cuts) - {cut})
            now = self._solve(cells, before.terms)
            if now and not now.is_exact:
                now = self._grown(now, (term for term in self._candidates(None) if term.cap is not None))
            if now and self._is_proven(now, before.data.all_freedom, len(before.determined[0])):
                rest = key._replace(cuts=tuple(other for other in key.cuts if other != cut))
                return self._with_fewer_bands(now, rest) or now
        return None

    def _candidates(self, column: int | None) -> Iterator[Term]:
        """The terms that read an input, or else all that can give what the amount's rate leaves over."""
        domain, amount = self._domain, self._amount
        keys = [Key(other) for other in self._quotes.others] + [Key(amount or 0, self._cuts)] * bool(self._cuts)
        tables: list[Keys] = [(), *((key,) for key in keys), *combinations(keys, 2)]
        carriers: list[tuple[tuple[int, ...], float | None]] = [((), None)]
        if amount is not None:
            caps = domain.inputs[amount].numbers(np.array(self._cuts or [domain.sizes[amount] // 2])).tolist()
            carriers += [((amount,), cap) for cap in [None, *caps]]
        if column is not None and column != amount and not domain.inputs[column].is_text and domain.sizes[column] > 2:
            carriers += [((*own, column), cap) for own, cap in carriers]
        for table, (carried, cap), role in product(tables, carriers, Role):
            is_read = column is None or column in (*carried, *(key.column for key in table))
            is_sensible = not role.multiplies or (amount not in carried and bool(table or carried))
            if is_read and is_sensible and size_of(domain, table) <= c.MOST_ENTRIES:
                yield Term(role, table, carried, cap).at_zero(domain)

    def _grown(self, now: Solution, candidates: Iterable[Term]) -> Solution | None:
        """With the best further term. Its gain is foretold for all, and then found for the likeliest."""
        freedom, had, costs = now.data.freedom, len(now.determined[0]), dict[Term, float]()
        for term in candidates:
            gain, numbers = now.gain(term)
            if numbers and now.freedom - numbers >= c.LEAST_PROOF:
                left = now.squares - gain * c.FORETOLD_SHARE
                costs[term] = _cost(left, freedom, had + numbers) + c.ENTRY_PRICE * len(term.values)
        ranked = sorted(costs, key=costs.__getitem__)
        # Factors and caps do not act linearly, so their gains are foretold too low.
        kinds = (lambda term: term.role == Role.FACTOR, lambda term: term.cap is not None, lambda term: True)
        tried = dict.fromkeys(term for kind in kinds for term in list(filter(kind, ranked))[: c.TRIED])
        best = min((Solution(now.data, [*now.terms, term]).solved() for term in tried), key=_cost_of, default=now)
        return best if _cost_of(best) < _cost_of(now) else None

    def _simplified(self, now: Solution) -> Solution:
        for terms in self._simpler(now.terms):
            trial = Solution(now.data, terms).solved()
            if trial.is_exact and _cost_of(trial) < _cost_of(now) - c.ENTRY_PRICE / 2:
                return self._simplified(trial)
        return now

    def _simpler(self, terms: tuple[Term, ...]) -> Iterator[list[Term]]:
        """Without a term, or with fewer keys in one. A fee by mode may be one fee inside the modal factor."""
        as_factors = tuple(term._replace(role=Role.FACTOR) if term.role.multiplies else term for term in terms)
        yield from ([*terms[:place], *terms[place + 1 :]] for place in range(len(terms)))
        for place, term in enumerate(terms):
            fewer = [_without(term.keys, key.column) for key in term.keys]
            roles = [role for role in Role if role.multiplies == term.role.multiplies]
            for keys, role, own in product(fewer, roles, dict.fromkeys([terms, as_factors])):
                yield [*own[:place], term._replace(role=role, keys=keys).at_zero(self._domain), *own[place + 1 :]]
        for (first, term), (second, other) in combinations(enumerate(terms), 2):
            if term.role.multiplies and other.role.multiplies:
                for place, role in product((first, second), (Role.FACTOR, Role.LOADING)):
                    changed = [own._replace(role=role) if at == place else own for at, own in enumerate(terms)]
                    if role != terms[place].role:
                        yield from ([*changed[:at], *changed[at + 1 :]] for at in range(len(terms)) if at != place)
