"""Finds where an output jumps or bends along a continuous input: a discount from some sum upwards, a cap.

One policy is asked at both ends of the input and at ever finer midpoints. The distance of a midpoint from
its chord falls to a quarter with each halving of a curve, but stays where there is a jump.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.survey import constants as tuned
from gpmigrate.tariff import Domain


class Scan(NamedTuple):
    jumps: list[int]  # the first level above each jump
    kinks: list[tuple[float, float]]  # the levels between which the slope changes without a jump
    wanted: Ints  # policies without which the scan cannot go on


def _line_ends(domain: Domain, levels: Ints, column: int) -> tuple[Ints, Ints]:
    """The policies with the input as low, and as high, as the constraints allow."""
    columns = np.full(len(levels), column)
    return domain.push(levels, columns, 0 * columns), domain.push(levels, columns, domain.sizes[columns] - 1)


def scan(domain: Domain, levels: Ints, values: Floats, rounding: float, column: int, base: Ints) -> Scan:
    """Follow the halving along the line through `base`, as far as the answers reach."""
    on_line = (np.delete(levels, column, axis=1) == np.delete(base, column)).all(axis=1)
    known = dict(zip(levels[on_line, column].tolist(), values[on_line].tolist(), strict=True))
    first, last = (int(end[0, column]) for end in _line_ends(domain, base[None], column))
    noise = tuned.ROUNDING_NOISE * rounding + tuned.ARITHMETIC * np.abs(values[on_line]).max(initial=0)
    jumps: list[int] = []
    straight: list[tuple[int, int]] = []
    wanted: set[int] = set()

    def bend(low: int, middle: int, high: int) -> float:
        return float(abs(known[middle] - known[low] - (known[high] - known[low]) * (middle - low) / (high - low)))

    def follow(start: int, cut: int, end: int, slope: float | None, before: float) -> None:
        halves = [(low, (low + high) // 2, high) for low, high in ((start, cut), (cut, end))]
        if missing := {*halves[0], *halves[1]} - known.keys():
            wanted.update(missing)
            return
        # Equal jumps on both sides of a midpoint leave it on its chord. The bend of the whole gives them away.
        hidden = sum(bend(*half) for half in halves) + noise < tuned.SHOWN_BY_HALVES * bend(start, cut, end)
        for low, middle, high in halves:
            rise, own = known[high] - known[low], bend(low, middle, high)
            if high - low <= 1:
                if abs(rise - (slope or 0.0)) > max(tuned.LEAST_JUMP * noise, tuned.PERSISTS * before):
                    jumps.append(high)
            elif own <= noise and not hidden:
                straight.append((low, high))
            elif (hidden or own > tuned.PERSISTS * before) and len(jumps) < tuned.MAX_JUMPS:
                # A section may hold several jumps, so only its parts are held to what went before.
                follow(low, middle, high, *((rise / (high - low), 0.0) if slope is None else (slope, own)))

    if last - first > tuned.LEAST_SECTION * tuned.SECTIONS:
        edges = np.linspace(first, last, tuned.SECTIONS + 1).round().astype(int).tolist()
        for start, cut, end in zip(edges[:-2:2], edges[1::2], edges[2::2], strict=True):
            follow(start, cut, end, None, 0.0)
    policies = np.repeat(base[None], len(wanted), axis=0)
    policies[:, column] = sorted(wanted)
    return Scan(
        jumps,
        [] if wanted else _kinks(known, straight, jumps, noise, last - first),
        policies[domain.contains(policies)],
    )


def _kinks(
    known: dict[int, float], straight: list[tuple[int, int]], jumps: list[int], noise: float, span: int
) -> list[tuple[float, float]]:
    """Where the lines through neighbouring straight stretches cross, as far as rounding lets one tell."""

    def slope(low: int, high: int) -> float:
        return (known[high] - known[low]) / (high - low)

    stretches: list[tuple[int, int]] = []
    for low, high in straight:
        start, end = stretches[-1] if stretches else (low, -1)
        if end == low and abs(known[start] + slope(start, high) * (low - start) - known[low]) <= noise:
            stretches[-1] = start, high
        else:
            stretches.append((low, high))
    kinks = []
    for (a, b), (c, d) in pairwise([ends for ends in stretches if ends[1] - ends[0] > span / tuned.LEAST_STRETCH]):
        turn = slope(a, b) - slope(c, d)
        if abs(turn) * min(b - a, d - c) > tuned.LEAST_TURN * noise and not any(b < jump <= c for jump in jumps):
            place = b + (known[c] - slope(c, d) * (c - b) - known[b]) / turn
            reach = 2 * noise * (1 + (c - b) / min(b - a, d - c)) / abs(turn)
            kinks += [(place - reach, place + reach)] if b - reach <= place <= c + reach else []
    return kinks


def scanned_line(levels: Ints, column: int) -> Ints | None:
    """A policy on the line along the input that holds the most answers, if it holds enough for a scan."""
    others = levels.copy()
    others[:, column] = 0
    _, firsts, counts = np.unique(row_keys(others), return_index=True, return_counts=True)
    return np.asarray(levels[firsts[counts.argmax()]]) if counts.max() > 2 * tuned.SECTIONS else None
