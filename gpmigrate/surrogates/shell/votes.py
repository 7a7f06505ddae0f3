"""A shell from answers that share no cell: with rounded rates, only the right fee and factor leave whole steps."""

from itertools import product

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Role, Shell, Term
from gpmigrate.surrogates.shell.keys import Key, grouped
from gpmigrate.surrogates.shell.lattice import lattice_of, usual_factors
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.roundings import Roundings
from gpmigrate.tariff import Output


def _odds(rests: Floats, gaps: Floats, reach: float, share: float) -> Floats:
    """For each row of rests, the log odds that this share of them are multiples of their gaps."""
    is_hit = np.abs(rests - gaps * np.rint(rests / gaps)) <= reach
    return np.asarray(np.log(1 - share + share * is_hit * np.maximum(gaps / (2 * reach), 1)).sum(axis=-1))


def _some(quotes: Quotes, count: int) -> Quotes:
    """One answer for each policy but its amount: those of a scan would vote alike."""
    return quotes.take(np.sort(np.unique(quotes.lines, return_index=True)[1])[:count])


def step_and_fee(quotes: Quotes, spec: Output) -> tuple[float, float] | None:
    """If a good share of the answers is one fee plus a rounded rate times the amount, and that rounding matters."""
    reach, some = quotes.grains()[0] * c.HINT_REACH + c.HAIR, _some(quotes, c.VOTERS)
    fees = np.arange(*c.USUAL_FEES)
    for step in c.USUAL_STEPS:
        own = some.take(step * some.amounts > 2 * np.maximum(spec.unit(some.y), reach))
        odds = _odds(own.y - fees[:, None], step * own.amounts, reach, c.HINT_SHARE)
        if odds.max() > c.LATTICE_EVIDENCE:
            return step, float(fees[odds.argmax()])
    return None


def voted_shell(quotes: Quotes, spec: Output) -> Shell | None:
    """The usual one: a fee, and a factor for each mode with the fee inside or outside it."""
    if not (found := step_and_fee(quotes, spec)):
        return None
    (step, fee), noise = found, quotes.noise()
    for mode, role in product([None, *quotes.few_valued], (Role.INNER, Role.OUTER)):
        terms = [Term(role, values=(fee,))] * bool(fee)
        if mode is not None:
            groups = (quotes.take(quotes.levels[:, mode] == level) for level in range(quotes.domain.sizes[mode]))
            factors = tuple(_factor(_some(group, c.GROUP_VOTERS), step, fee, role, noise) - 1 for group in groups)
            terms.append(Term(Role.FACTOR, (Key(mode),), values=factors))
        cells = tuple(Key(column) for column in quotes.others if column != mode)
        parts = Shell(quotes.amount, cells, tuple(terms), noise).parts(quotes.domain, quotes.levels)
        rates, reach = (quotes.y - parts.offset) / (parts.slope + 1e-200), noise / (parts.slope + 1e-200)
        is_hit = np.abs(rates - step * np.rint(rates / step)) <= reach
        if is_hit.mean() >= 1 - c.OFF_LATTICE and (lattice := lattice_of(rates, reach / 2)) and lattice.factor == 1:
            sure = np.flatnonzero(is_hit & (reach < c.SURE * lattice.step))[: c.MOST_ROWS]
            steps = np.rint(rates[sure] / lattice.step)
            cell = grouped(cells, quotes.levels[sure])
            if len(np.unique(np.column_stack([cell, steps]), axis=0)) > len(np.unique(cell)):
                cells = tuple(map(Key, quotes.others))  # each mode has rates of its own besides its factor
            shell = Shell(quotes.amount, cells, tuple(terms), noise, step=lattice.step)
            return Roundings(quotes.take(sure), steps * shell.step, spec).best([shell])
    return None


def _factor(quotes: Quotes, step: float, fee: float, role: Role, noise: float) -> float:
    factors = usual_factors()[:, None]
    rests = quotes.y - fee * (factors if role == Role.INNER else 1)
    return float(factors[_odds(rests, factors * step * quotes.amounts, noise, 1 - c.OFF_LATTICE).argmax(), 0])
