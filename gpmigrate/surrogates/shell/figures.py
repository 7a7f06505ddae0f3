"""From a least-squares solution to the tariff's own figures: the rates' step, round numbers, and the roundings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Role, Shell, Term
from gpmigrate.surrogates.shell.keys import grouped
from gpmigrate.surrogates.shell.lattice import lattice_of
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.regression import Repeats, Solution
from gpmigrate.surrogates.shell.roundings import Roundings
from gpmigrate.tariff import Output


def shell_of(found: Solution, spec: Output) -> Shell:
    quotes, cells, noise = found.data.source, found.data.cells, found.data.noise
    for place in (place for place, term in enumerate(found.terms) if _is_modal(term)):
        found = _from_largest(found, place)
    terms: Sequence[Term] = found.terms
    scatter = max(noise * np.sqrt(found.mean_square), quotes.grains()[0] / np.sqrt(12), noise / c.LEAST_SCATTER)
    shell = Shell(quotes.amount, cells, _tidied(Solution(found.data, terms), scatter), noise)
    rates, spreads = estimates(quotes, shell)
    first = np.unique(grouped(cells, quotes.levels), return_index=True)[1]
    if not (lattice := lattice_of(rates[first], c.SCATTER_MARGIN * scatter * spreads[first])):
        return Roundings(quotes, rates, spec).final_only(shell)
    if lattice.factor != 1:
        terms = [*terms, *([] if any(map(_is_modal, terms)) else [Term(Role.FACTOR, values=(0.0,))])]
        terms = _rescaled(terms, list(map(_is_modal, terms)).index(True), lattice.factor)
    places, widths = rates / (lattice.step * lattice.factor), scatter * spreads / (lattice.step * lattice.factor)
    is_sure = (widths < c.SURE) & (np.abs(places - np.rint(places)) < c.SIGMAS * widths)
    sure, rates = quotes.take(is_sure), np.rint(places[is_sure]) * lattice.step
    start = Solution(Repeats(sure, cells, noise, rates), terms)
    tidied = dict.fromkeys(_tidied(start, times * scatter) for times in c.SCATTERS)
    shells = [replace(shell, terms=own, step=lattice.step) for own in tidied]
    return Roundings(sure.take(slice(c.MOST_ROWS)), rates[: c.MOST_ROWS], spec).best(shells)


def estimates(quotes: Quotes, shell: Shell) -> tuple[Floats, Floats]:
    """For each answer, its cell's rate by least squares, and how far that moves with an error of 1 in the answers."""
    parts, cell = shell.parts(quotes.domain, quotes.levels), grouped(shell.cells, quotes.levels)
    weights = np.bincount(cell, parts.slope**2) + 1e-200
    return (np.bincount(cell, parts.slope * (quotes.y - parts.offset)) / weights)[cell], weights[cell] ** -0.5


def _is_modal(term: Term) -> bool:
    return term.role == Role.FACTOR and not term.carriers


def _from_largest(found: Solution, place: int) -> Solution:
    """With a factor of 1 for the dearest mode, for which rates are printed. Each plan may have its own factors."""
    term, domain = found.terms[place], found.data.source.domain
    factors = 1 + np.reshape(term.values, [key.size(domain) for key in term.keys])
    modes = tuple(axis for axis, key in enumerate(term.keys) if key not in found.data.cells)
    for axes in (modes, None):
        largest = np.broadcast_to(factors.max(axis=axes, keepdims=True), factors.shape).ravel()
        terms = _rescaled(found.terms, place, 1 / largest.max())
        terms[place] = term._replace(values=tuple((factors.ravel() / largest - 1).tolist()))
        start = Solution(found.data, terms)
        if (trial := start.solved(start.numbers != 0)).is_exact:
            return trial
    return found


def _rescaled(terms: Sequence[Term], place: int, factor: float) -> list[Term]:
    """With one factor's table multiplied. The rates and the inner terms make up for it."""

    def rescaled(at: int, term: Term) -> Term:
        if at == place:
            return term._replace(values=tuple(round((1 + value) * factor - 1, 15) for value in term.values))
        return term._replace(values=tuple(value / factor for value in term.values)) if term.role == Role.INNER else term

    return [rescaled(at, term) for at, term in enumerate(terms)]


def _roundest(number: float, reach: float, *, multiplies: bool) -> tuple[float, float]:
    """The roundest figure within reach, and how many times the reach its last digit's unit is."""
    choices = [(number, 0.0)]
    for base, parts in ((1, 1), (1, 12)) if multiplies else ((0, 1),):  # a monthly factor may be a twelfth
        for digits in range(-c.DIGITS, c.DIGITS):
            figure = round((base + number) * parts, digits) / parts - base
            if abs(figure - number) <= reach:
                choices.append((figure, 10.0**-digits / parts / reach))
                break
    return max(choices, key=lambda choice: choice[1])


def _tidied(now: Solution, scatter: float) -> tuple[Term, ...]:
    """Tariffs use round figures. Each one that is found makes the other numbers more certain."""
    is_free = now.numbers != 0
    multiplies = [term.role.multiplies and not term.carriers for term in now.terms]
    multiplies = np.repeat(multiplies, [len(term.values) + (term.cap is not None) for term in now.terms]).tolist()
    now = now.solved(is_free)
    while len((own := now.independent(is_free))[0]):
        chosen, numbers = own[0], now.numbers
        spreads = np.linalg.norm(np.linalg.inv(own[1].T @ now.jacobian[:, chosen]), axis=1) * scatter / now.data.noise
        figures, merits = np.array(
            [
                _roundest(float(numbers[place]), c.SIGMAS * spread, multiplies=multiplies[place])
                for place, spread in zip(chosen, spreads, strict=True)
            ]
        ).T
        if merits.max() < c.ROUND_ENOUGH:
            break
        is_taken = merits >= min(merits.max(), c.CLEARLY_ROUND)
        numbers[chosen[is_taken]], is_free[chosen[is_taken]] = figures[is_taken], False
        if not (trial := now.with_numbers(numbers).solved(is_free)).is_exact:
            break
        now = trial
    return tuple(term for term in now.terms if any(term.values))
