"""The policies that a round chooses from."""

import numpy as np

from gpmigrate.arrays import Ints, without
from gpmigrate.tariff.axes import MAX_TABLE, Axes

LISTABLE = 20_000


def candidates(axes: Axes, paid: Ints, misses: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Unpaid policies: all of a small domain, or else about `count` that reach its rare corners too."""
    domain = axes.tariff.domain
    if domain.count <= max(LISTABLE, 3 * len(paid)):
        return rng.permutation(without(domain.enumerate(), paid))
    edges = domain.edges(3 * count, rng)
    near_edges = domain.neighbours(edges, rng)
    uniform = domain.sample(3 * count, rng)
    parts = [
        uniform[: count // 5],
        edges[: count // 5],
        near_edges[: count // 10],
        rare_levels(axes, np.vstack([edges, near_edges, uniform]), count * 2 // 5, rng),
        around(axes, misses, count // 10, rng),
    ]
    return rng.permutation(without(np.vstack(parts), paid))


def rare_levels(axes: Axes, pool: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Policies of the pool, drawn so that every level of every axis is about as likely as any other."""
    weights = np.full(len(pool), 1e-12)
    for axis in axes.all:
        _, level, sharing = np.unique(axis.values(axes.tariff, pool), return_inverse=True, return_counts=True)
        if len(sharing) <= MAX_TABLE:
            weights = np.maximum(weights, 1 / (sharing[level] * len(sharing)))
    return pool[np.argsort(rng.exponential(size=len(pool)) / weights**2)[:count]]


def around(axes: Axes, centres: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Neighbours of the centres: a short step away, or with one input drawn anew."""
    if not len(centres):
        return centres
    domain = axes.tariff.domain
    levels = centres[rng.integers(len(centres), size=count)]
    columns = rng.integers(len(domain.sizes), size=count // 2)
    redrawn = domain.push(levels[: count // 2], columns, rng.integers(domain.sizes[columns]))
    return np.vstack([redrawn, domain.neighbours(levels[count // 2 :], rng)])
