"""The calls that show a shell. Each follows from the answers alone, so an interrupted run asks for the same."""

import numpy as np

from gpmigrate.arrays import Ints, distinct
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.cells import redrawn
from gpmigrate.surrogates.shell.form import Shell
from gpmigrate.surrogates.shell.keys import entries
from gpmigrate.surrogates.shell.knots import Knot, roundest_level
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.roundings import binary_orders
from gpmigrate.surrogates.shell.table import RateTable
from gpmigrate.survey.constants import ON_GRID


def _rng() -> np.random.Generator:
    return np.random.default_rng(c.SEED)


def anchors(quotes: Quotes) -> Ints:
    """A few early policies with large outputs, which between them have the values of the few-valued inputs."""
    early = quotes.take(slice(c.EARLY))
    pool = early.levels[
        np.abs(early.y / (early.amounts + 1e-200)) >= np.median(np.abs(early.y / (early.amounts + 1e-200)))
    ]
    columns, chosen = quotes.few_valued, list[int]()
    repeats = np.zeros(len(pool))
    for _ in range(min(c.ANCHORS, len(pool))):
        chosen.append(int(repeats.argmin()))
        repeats += (pool[:, columns] == pool[chosen[-1], columns]) @ (1 / quotes.domain.sizes[columns] ** 0.5)
        repeats[chosen] = np.inf
    return np.asarray(pool[chosen])


def _along(quotes: Quotes, policies: Ints, column: int, levels: Ints) -> Ints:
    """Each policy at each of the levels, or as near as the constraints allow."""
    starts = np.repeat(policies, len(levels), axis=0)
    targets = np.tile(levels.clip(0, quotes.domain.sizes[column] - 1), len(policies))
    return distinct(quotes.domain.push(starts, np.full(len(starts), column), targets))


def _around(levels: list[int]) -> Ints:
    """A band may start at a round amount, or just above it."""
    return np.add.outer(np.array(levels, dtype=np.int64), [-1, 0, 1]).ravel()


def lines(quotes: Quotes, policies: Ints, *, at_once: bool) -> Ints:
    """Along the amount, closer together at small ones. If a round is dear, also where bands are likeliest to start."""
    if quotes.amount is None:
        return policies[:0]
    spec = quotes.domain.inputs[quotes.amount]
    found = [_along(quotes, policies, quotes.amount, np.rint(np.array(c.LINE) * (spec.size - 1)).astype(np.int64))]
    if at_once:
        ends = np.unique(np.rint(np.linspace(0, 1, c.ROUND_AMOUNTS) ** 2 * (spec.size - 1)).astype(np.int64)).tolist()
        likely = [roundest_level(spec, low, high) for low, high in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
        found.append(_along(quotes, policies[:2], quotes.amount, _around(likely)))
    return np.vstack(found)


def closer(quotes: Quotes, knots: list[Knot], *, at_once: bool) -> Ints:
    """Inside each knot's gap. One with several answers in it is a kink, and rounding hides the rest."""
    found, line = [quotes.levels[:0]], quotes.lines
    for high, low, witness in knots:
        assert quotes.amount is not None
        known = quotes.levels[line == line[witness], quotes.amount]
        if high - low > 1 and ((known > low) & (known < high)).sum() < c.INSIDE_A_KINK:
            evenly = np.linspace(low, high, c.SECTIONS_AT_ONCE + 1 if at_once else 3).astype(np.int64)
            likely = _around([roundest_level(quotes.domain.inputs[quotes.amount], low, high - 1)]).clip(low, high)
            found.append(_along(quotes, quotes.levels[[witness]], quotes.amount, np.concatenate([evenly, likely])))
    return np.vstack(found)


def crossings(quotes: Quotes, policies: Ints) -> Ints:
    """Each other input moved, at a small and at the largest amount."""
    domain, rng, found = quotes.domain, _rng(), [policies[:0]]
    for policy in policies[:, None]:
        starts = policy
        if quotes.amount is not None:
            shares = np.array([c.LINE[len(c.LINE) // 3], 1.0])
            starts = _along(
                quotes, policy, quotes.amount, np.rint(shares * (domain.sizes[quotes.amount] - 1)).astype(np.int64)
            )
        for column in quotes.others:
            others = rng.permutation(np.arange(1, min(domain.sizes[column], c.FEW_LEVELS))) * max(
                1, domain.sizes[column] // c.FEW_LEVELS
            )
            count = c.CROSSED_LEVELS if column in quotes.few_valued else 1
            found += [
                starts,
                _along(quotes, starts, column, (policy[0, column] + others[:count]) % domain.sizes[column]),
            ]
    return np.vstack(found)


def twins(quotes: Quotes, shell: Shell) -> Ints:
    """A second policy in the cells of some early answers. The shell has to foretell it."""
    count = c.TWINS + c.TWINS_PER_TERM * len(shell.terms)
    return redrawn(quotes.domain, shell, quotes.levels[: c.EARLY], _rng())[:count]


def witnesses(table: RateTable) -> Ints:
    """For each entry of a term that few answers have tested, policies that have it, each with a twin."""
    (domain, _, levels, _), shell, rng = table.quotes, table.shell, _rng()
    tested, pool = levels[table.counts[table.cell] > 1], domain.sample(c.WITNESS_POOL, rng)
    wanted = np.zeros(len(pool), dtype=bool)
    for term in shell.terms:
        entry = entries(domain, term.keys, pool)
        lacking = c.WITNESSES - np.bincount(entries(domain, term.keys, tested), minlength=len(term.values))
        for own in np.flatnonzero(lacking > 0):
            wanted[np.flatnonzero(entry == own)[: c.WITNESSES]] = True
    return np.vstack([pool[wanted], redrawn(domain, shell, pool, rng)[wanted]])


def ties(table: RateTable) -> Ints:
    """Policies on which the ways of rounding a tie differ by more than the tolerance."""
    (domain, _, levels, _), shell, rng = table.quotes, table.shell, _rng()
    early = np.flatnonzero((table.low == table.high)[table.cell[: c.EARLY]])
    if shell.slack is None or not len(early) or max(own.step for own in shell.rounds) <= c.CENT:
        return levels[:0]
    pool = redrawn(domain, shell, levels[rows := np.tile(early, c.WITNESS_POOL // c.TIES)], rng)
    values = np.array([own.on(domain, pool, table.rates[table.cell[rows]]) for own in binary_orders(shell)]).T
    differs = np.abs(values - values[:, :1]) > c.CENT * 1.5
    kinds = np.unique(differs, axis=0, return_inverse=True)[1].ravel()
    chosen = [pool[kinds == kind][: c.WITNESSES] for kind in np.unique(kinds[differs.any(axis=1)])]
    return np.vstack([levels[:0], *chosen])[: c.TIES]


def telling(table: RateTable) -> Ints:
    """In each cell whose answers leave several rates, a policy on which the lower and upper half of them differ."""
    (domain, _, levels, _), shell = table.quotes, table.shell
    cells = np.flatnonzero(table.is_open & table.is_on_lattice & (table.counts < c.MOST_IN_A_CELL))
    policies, rng = levels[table.first[cells]], np.random.default_rng([c.SEED, len(levels)])
    lower = np.floor((table.low + table.high)[cells] / 2 / (shell.step or 1) + ON_GRID) * shell.step
    chosen, is_found = policies.copy(), np.zeros(len(cells), dtype=bool)
    for _ in range(c.TELLING_DRAWS if len(cells) else 0):
        trial = redrawn(domain, shell, policies, rng)
        tells = shell.on(domain, trial, lower) != shell.on(domain, trial, lower + shell.step)
        chosen[tells], is_found = trial[tells], is_found | tells
    return np.asarray(chosen[is_found])
