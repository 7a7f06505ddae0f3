"""The policy to ask for in each cell: the one that moves most with the rate, and so tells it best."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from gpmigrate.arrays import Ints, row_keys
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Shell
from gpmigrate.surrogates.shell.keys import cells_of, columns_of
from gpmigrate.tariff import Domain


def _own_columns(shell: Shell) -> list[int]:
    return [column for column in columns_of(shell.cells) if column != shell.amount]


def band_edges(domain: Domain, shell: Shell) -> Ints:
    """The first level of each band of the rates, and the number of levels."""
    assert shell.amount is not None
    return np.array([0, *(cut for key in shell.cells for cut in key.cuts), domain.sizes[shell.amount]])


def at_top(domain: Domain, shell: Shell, levels: Ints) -> Ints:
    """In each policy's cell, the largest amount, and the mode with the largest factor."""
    for term in (term for term in shell.terms if term.role.multiplies and not term.carriers):
        for column in set(columns_of(term.keys)) - {shell.amount, *columns_of(shell.cells)}:
            trials = np.repeat(levels[None], domain.sizes[column], axis=0)
            trials[:, :, column] = np.arange(len(trials))[:, None]
            merits = [np.where(domain.contains(trial), term.on(domain, trial), -np.inf) for trial in trials]
            levels = trials[np.argmax(merits, axis=0), np.arange(len(levels))]
    if shell.amount is None:
        return levels
    edges = band_edges(domain, shell)
    tops = edges[np.searchsorted(edges, levels[:, shell.amount], side="right")] - 1
    return domain.push(levels, np.full(len(levels), shell.amount), tops)


def redrawn(domain: Domain, shell: Shell, levels: Ints, rng: np.random.Generator) -> Ints:
    """For each policy, another one of its cell at random, or else itself."""
    chosen, own = levels.copy(), _own_columns(shell)
    for _ in range(c.REDRAWS):
        trial = rng.integers(domain.sizes, size=levels.shape)
        trial[:, own] = levels[:, own]
        if shell.amount is not None:
            edges = band_edges(domain, shell)
            band = np.searchsorted(edges, levels[:, shell.amount], side="right")
            trial[:, shell.amount] = rng.integers(edges[band - 1], edges[band])
        is_allowed = domain.contains(trial)
        chosen[is_allowed] = trial[is_allowed]
    return chosen


@lru_cache(maxsize=4)
def every_cell(domain: Domain, shell: Shell) -> Ints | None:
    """A policy of each cell that the domain allows, or None if there are too many to list."""
    own = _own_columns(shell)
    grids = [np.arange(size) for size in domain.sizes[own].clip(max=c.MOST_LISTED + 1)]
    if shell.amount is not None:
        own, grids = [*own, shell.amount], [*grids, band_edges(domain, shell)[:-1]]
    if math.prod(map(len, grids)) > c.MOST_LISTED:
        return None
    left = np.zeros((math.prod(map(len, grids)), len(domain.sizes)), dtype=np.int64)
    for column, grid in zip(own, np.meshgrid(*grids, indexing="ij"), strict=True):
        left[:, column] = grid.ravel()
    # Constraints may tie the other inputs to the cell's, so each cell tries their extremes, and then some draws.
    others, found = [column for column in range(len(domain.sizes)) if column not in own], list[Ints]()
    corners = [*product(*((0, size - 1) for size in domain.sizes[others[: c.CORNERS]]))]
    for turn in range(len(corners) + c.REDRAWS):
        if turn < len(corners):
            left[:, others[: c.CORNERS]] = corners[turn]
        else:
            left[:, others] = domain.sample(1, np.random.default_rng(turn))[:, others]
        is_allowed = domain.contains(left)
        found, left = [*found, left[is_allowed]], left[~is_allowed]
    policies = np.vstack([*found, domain.sample(c.MOST_ROWS, np.random.default_rng(0))])
    return np.asarray(policies[np.unique(row_keys(cells_of(shell.cells, policies)), return_index=True)[1]])
