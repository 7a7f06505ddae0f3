"""Compares a new calculator with the model on many policies, and picks those to put to the old calculator."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, distinct, spread_evenly, without
from gpmigrate.comparison.regions import axes_of
from gpmigrate.tariff import Input, Tariff
from gpmigrate.tariff.axes import MAX_TABLE

POLICIES = 300_000
SECONDS = 60.0  # after which a slow calculator is asked for no more of them
_FIRST_STAGE, _LARGEST_STAGE = 500, 32_000
_STREAM = 0xC03BA2E
_SMALLEST, _LARGEST, _SPREAD = 3, 3, 8  # of an output's differing policies, to be confirmed
_CLEARLY = 2  # tolerances, so that the model's own error cannot explain the difference

Pricing = Callable[[Ints], Floats]


class Compared(NamedTuple):
    levels: Ints
    new: Floats
    old: Floats  # the old calculator's values, or the model's in their place

    def differs(self, tariff: Tariff) -> Bools:
        return tariff.excess(self.new, self.old) > 1


def _stage(tariff: Tariff, count: int, rng: np.random.Generator) -> Ints:
    edges = tariff.domain.edges(count // 4, rng)
    near = tariff.domain.neighbours(edges, rng)
    return np.vstack([edges, near, tariff.domain.sample(count - len(edges) - len(near), rng)])


def _edges_first(tariff: Tariff, rng: np.random.Generator) -> Ints:
    """The whole domain, in an order that serves a calculator which is too slow for all of it."""
    parts = _stage(tariff, _LARGEST_STAGE, rng), tariff.domain.enumerate()
    return distinct(np.vstack([rng.permutation(part) for part in parts]))


def screen(
    tariff: Tariff, new: Pricing, model: Pricing, seed: int, count: int, seconds: float, report: Callable[[int], None]
) -> Compared:
    """Uniform draws, edges and their neighbours, or all of a small domain. The same count gives the same policies."""
    rng, started, parts, done = np.random.default_rng([seed, _STREAM]), time.monotonic(), list[Compared](), 0
    listed = _edges_first(tariff, rng) if tariff.domain.count <= 2 * max(count, POLICIES) else None
    while done < count:
        size = min(max(_FIRST_STAGE, done // 2), _LARGEST_STAGE)
        if done and (time.monotonic() - started) * (done + size) / done > seconds:
            break
        if listed is None:
            levels = _stage(tariff, size, rng)
            levels = without(levels, np.vstack([levels[:0], *(part.levels for part in parts)]))[: count - done]
        elif not len(levels := listed[:count][done : done + size]):
            break
        parts.append(Compared(levels, new(levels), model(levels)))
        report(done := done + len(levels))
    return Compared(*map(np.vstack, zip(*parts, strict=True)))


def by_size(tariff: Tariff, levels: Ints) -> Ints:
    """The rows, with those first whose inputs lie lowest in their ranges."""
    return np.argsort(levels @ (1 / tariff.domain.sizes), kind="stable")


def _lower_levels(spec: Input, level: int) -> Ints:
    """Of an amount, only the round ones."""
    if spec.size <= MAX_TABLE:
        return np.arange(level)
    levels = spec.levels(np.outer(10.0 ** np.arange(-4, 13), (1, 2, 5)).ravel())
    return np.union1d([0], levels[(levels > 0) & (levels < level)])[:level]


class _Seed(NamedTuple):
    """A policy whose output is off by more than `least` tolerances."""

    policy: Ints
    output: int
    least: int


def _shrunk(tariff: Tariff, seeds: list[_Seed], excess_of: Pricing) -> list[_Seed]:
    """Each input in turn is set as low as it can be with the difference still there."""
    for column in [*range(len(tariff.domain.names))] * 2 if seeds else ():
        trials = [_lowered(tariff, seed.policy, column) for seed in seeds]
        excess = np.split(excess_of(np.vstack(trials)), np.cumsum([len(own) for own in trials])[:-1])
        seeds = [
            seed._replace(policy=next(iter(own[found[:, seed.output] > seed.least]), seed.policy))
            for seed, own, found in zip(seeds, trials, excess, strict=True)
        ]
    return seeds


def _lowered(tariff: Tariff, policy: Ints, column: int) -> Ints:
    lower = _lower_levels(tariff.domain.inputs[column], policy[column])
    trials = np.tile(policy, (len(lower), 1))
    trials[:, column] = lower
    return trials[tariff.domain.contains(trials)]


def suspects(tariff: Tariff, screened: Compared, excess_of: Pricing | None) -> Ints:
    """The policies that tell most about the differences, the best first and each output in turn.

    These are the smallest, the worst, a spread, and the outermost along each axis. With `excess_of`, which compares
    any policy, the smallest are made smaller still.
    """
    seeds, others = list[_Seed](), list[tuple[int, Ints]]()
    for output, excess in enumerate(tariff.excess(screened.new, screened.old).T):
        if not len(levels := screened.levels[excess > 1]):
            continue
        least = _CLEARLY if excess.max() > _CLEARLY else 1
        clear = screened.levels[excess > least]
        seeds += (_Seed(policy, output, least) for policy in clear[by_size(tariff, clear)[:_SMALLEST]])
        along = [axis.values(tariff, levels) for axis in axes_of(tariff)]
        rows = [
            *np.argsort(-excess[excess > 1], kind="stable")[:_LARGEST],
            *spread_evenly(len(levels), _SPREAD),
            *(end for values in along for end in (values.argmin(), values.argmax())),
        ]
        others += enumerate(distinct(levels[rows]))
    smallest = [seed.policy for seed in (_shrunk(tariff, seeds, excess_of) if excess_of else seeds)]
    in_turn = [policy for _, policy in sorted(others, key=lambda ranked: ranked[0])]
    return distinct(np.vstack([screened.levels[:0], *smallest, *in_turn]))


def hunt(tariff: Tariff, screened: Compared, paid: Ints, count: int, seed: int) -> Ints:
    """Unpaid policies: half where the new calculator is farthest from the model, and the rest with many edges."""
    distance = np.nan_to_num(np.abs(screened.new - screened.old) / tariff.units(screened.old), nan=np.inf).max(axis=1)
    farthest = without(screened.levels[np.argsort(-distance, kind="stable")[: count + len(paid)]], paid)
    chosen, rng = farthest[: count // 2], np.random.default_rng([seed, _STREAM, len(paid)])
    while len(chosen) < min(count, tariff.domain.count - len(paid)):
        chosen = without(np.vstack([chosen, _stage(tariff, 2 * count, rng)]), paid)
    return chosen[:count]
