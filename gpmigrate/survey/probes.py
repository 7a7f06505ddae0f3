"""The first calls: a design that reaches the edges, and probes that test which moves change an output."""

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, distinct, without
from gpmigrate.survey.constants import CONFIRMATIONS
from gpmigrate.survey.findings import Findings, generations, informative
from gpmigrate.survey.jumps import scan, scanned_line
from gpmigrate.survey.rounding import grain
from gpmigrate.tariff import Domain
from gpmigrate.tariff.axes import Axes, Weights

_TRIES = 60
_LARGE = 0.9  # a quantile
_PAIRS_A_NIGHT = 60


def first_design(axes: Axes, rng: np.random.Generator, times: int = 1) -> Ints:
    domain = axes.tariff.domain
    size = times * min(40 + 40 * int((domain.sizes > 1).sum()), 600)
    if domain.count <= size:
        return rng.permutation(domain.enumerate())
    edges = distinct(domain.edges(size // 4, rng))
    return rng.permutation(distinct(np.vstack([edges, domain.sample(5 * size, rng)]))[:size])


def first_night(axes: Axes, rng: np.random.Generator) -> Ints:
    """Where a round takes a night: a larger design, and the survey's probes without waiting for each other."""
    design = first_design(axes, rng, times=3)
    moves: list[Weights] = [((column, 1),) for column in axes.varying]
    moves += [axis.weights for axis in axes.pairs[:_PAIRS_A_NIGHT]]
    probes = [moved(axes.tariff.domain, design, move, rng)[: 2 * CONFIRMATIONS] for move in moves]
    return distinct(np.vstack([design, *probes]))


def open_probes(axes: Axes, levels: Ints, answers: Floats, found: list[Findings], rng: np.random.Generator) -> Ints:
    """One more policy for each move that the answers have neither confirmed nor refuted."""
    starts: dict[Weights, Bools] = {}
    for values, findings in zip(answers.T, found, strict=True):
        useful = informative(values)
        for move in findings.untested if useful.any() else ():
            shared = starts.get(move, useful) & useful
            starts[move] = shared if shared.any() else useful
    probes = [without(moved(axes.tariff.domain, levels[rows], move, rng), levels)[:1] for move, rows in starts.items()]
    return distinct(np.vstack([levels[:0], *probes]))


def jump_probes(axes: Axes, levels: Ints, answers: Floats) -> Ints:
    """The next policies of the scans for jumps and for generations.

    A scan for jumps starts where the outputs are large, but not the largest: that one may be a typo.
    """
    domain, probes = (
        axes.tariff.domain,
        [levels[:0], *(own.wanted for own in generations(axes, levels, answers).values())],
    )
    for column in axes.continuous:
        base = scanned_line(levels, column)
        if base is None:
            sizes = (np.abs(answers) / (np.abs(answers).max(axis=0) + 1e-300)).sum(axis=1)
            base = levels[np.argsort(sizes, kind="stable")[int(_LARGE * (len(sizes) - 1))]]
        for values, spec in zip(answers.T, axes.tariff.outputs.values(), strict=True):
            probes.append(scan(domain, levels, values, spec.round or grain(values), column, base).wanted)
    return distinct(np.vstack(probes))


def challenges(domain: Domain, found: list[Findings], misses: Ints, rng: np.random.Generator) -> Ints:
    """Repeats each confirmed move from policies that the model missed: if a finding is wrong, then there."""
    moves = sorted({move for findings in found for move in findings.invariant})
    probes = [moved(domain, miss[None], move, rng)[:1] for miss in misses for move in moves]
    return np.vstack([misses[:0], *probes])


def moved(domain: Domain, starts: Ints, move: Weights, rng: np.random.Generator) -> Ints:
    """Policies of the domain that lie a random distance along the move from some of the starts."""
    levels = starts[rng.integers(len(starts), size=_TRIES)]
    (first, _), *others = move
    spec, before = domain.inputs[first], levels[:, first].copy()
    levels[:, first] = (before + rng.integers(1, spec.size, size=_TRIES)) % spec.size
    distance = spec.numbers(levels[:, first]) - spec.numbers(before)
    for column, sign in others:
        other = domain.inputs[column]
        levels[:, column] = other.levels(other.numbers(levels[:, column]) + sign * distance)
    return levels[domain.contains(levels)]
