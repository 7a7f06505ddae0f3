"""Where the calculator rounds, and how: found by trying the usual ways on the answers whose rates are sure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Order, Parts, Role, Round, Rounds, Shell, Term, Way
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.tariff import Output


class Roundings:
    def __init__(self, quotes: Quotes, rates: Floats, spec: Output) -> None:
        self._quotes, self._rates, self._spec = quotes, rates, spec
        self._step, self._coarsest = quotes.grains()
        self._tolerance, self._hair = spec.tolerance(quotes.y), c.HAIR + c.ARITHMETIC * np.abs(quotes.y)

    def _errors(self, shell: Shell, parts: Parts | None = None) -> Floats:
        parts = parts or shell.parts(self._quotes.domain, self._quotes.levels)
        return np.asarray(np.abs(shell.around(self._rates, parts) - self._quotes.y))

    def _faults(self, shell: Shell, parts: Parts | None = None) -> tuple[int, int]:
        """The answers that are out of tolerance, and those that differ at all."""
        errors = self._errors(shell, parts)
        return int((errors > self._tolerance + self._hair).sum()), int((errors > self._hair).sum())

    def final_only(self, shell: Shell) -> Shell:
        """For rates that are not exactly known. Rounding then helps only if the tolerance is tighter."""
        rounded = replace(shell, rounds=Rounds(final=Round(self._step)))
        return rounded if self._faults(rounded)[0] < self._faults(shell)[0] else shell

    def best(self, shells: Sequence[Shell]) -> Shell:
        """The shells differ in their figures, and the first is the likeliest."""
        steps = [step for step in dict.fromkeys([self._coarsest, self._step, c.CENT]) if step]
        ways, tried = list(_roundings(self._step, steps)), dict[Shell, tuple[int, int]]()
        for shell in (replace(own, terms=terms) for own in shells for terms in self._other_fees(own.terms)):
            parts = shell.parts(self._quotes.domain, self._quotes.levels)
            for trial in (replace(shell, rounds=rounds) for rounds in ways):
                tried[trial] = self._faults(trial, parts)
                if not tried[trial][1]:
                    return replace(trial, slack=0.0)
        for shell in sorted(tried, key=tried.__getitem__)[: c.NEARLY_RIGHT]:
            tried |= {trial: self._faults(trial) for trial in binary_orders(shell)}
        best, faults = min(tried.items(), key=lambda item: item[1])
        if faults[0]:
            return best if faults[0] < self._faults(shells[0])[0] else shells[0]
        if faults[1] and self._step <= self._tolerance.min():  # a tie that goes the other way then costs half a step
            best = replace(best, rounds=best.rounds._replace(final=Round()))
        return replace(best, slack=float(self._errors(best).max() + self._step / 2) if faults[1] else 0.0)

    def _other_fees(self, terms: tuple[Term, ...]) -> Iterator[tuple[Term, ...]]:
        """The fit takes a rounding up or down for a part of a fee, and rounding leaves any fee uncertain."""
        yield terms
        unit = max(self._coarsest, c.CENT)
        inner, outer = (
            [term for term in terms if term.role == role and not term.carriers] for role in (Role.INNER, Role.OUTER)
        )
        others = [term for term in terms if term not in (*inner, *outer)]

        def moved(fees: list[Term]) -> list[tuple[Term, ...]]:
            values = (np.rint(np.array(fee.values) / unit + shift) * unit for fee in fees[:1] for shift in c.FEE_SHIFTS)
            found = [(fees[0]._replace(values=tuple(own.round(9).tolist())), *fees[1:]) for own in values]
            return list(dict.fromkeys([tuple(fees), *found, ()]))

        for first, second in product(moved(inner), moved(outer)):
            yield tuple(term for term in (*others, *first, *second) if any(term.values))


def binary_orders(shell: Shell) -> list[Shell]:
    """The shell as programs compute it that leave ties to float64, and with the other rule for ties."""
    found = []
    for order, way in product(Order, (Way.NEAREST, Way.EVEN)):
        rounds = (own._replace(way=way) if own.way in (Way.NEAREST, Way.EVEN) else own for own in shell.rounds)
        found.append(replace(shell, rounds=Rounds(*rounds), order=order))
    return found


def _roundings(step: float, inner: Sequence[float]) -> Iterator[Rounds]:
    """The simplest first."""
    finals, inners = [Round(step, way) for way in Way], [Round(size, way) for size, way in product(inner, Way)]
    yield from (Rounds(final=final) for final in finals)
    for own, final in product(inners, finals):
        if own.way == final.way or Way.NEAREST in (own.way, final.way):
            yield from (Rounds(product=own, final=final), Rounds(total=own, final=final))
    for first, second, final in product(inners, inners, finals):
        if first.step < second.step and second.way == final.way and first.way in (Way.NEAREST, second.way):
            yield Rounds(first, second, final)
