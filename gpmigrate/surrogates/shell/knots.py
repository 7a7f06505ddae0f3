"""Where the answers leave a straight line in the amount: the start of a band, or a cap.

Three answers of one policy that lie on no line put a knot between their amounts. The knots are the fewest that
account for all such stretches, on all policies.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.tariff.axes import roundest
from gpmigrate.tariff.columns import Input


class Knot(NamedTuple):
    """It lies above the level `low`, and at most at `high`."""

    high: int
    low: int
    witness: int  # an answer of a policy on which it shows


def roundest_level(spec: Input, low: int, high: int) -> int:
    """Above `low` and up to `high`, the first level from the roundest amount on."""
    number = roundest(*spec.numbers(np.array([low, high])))
    if spec.listed:
        return int(np.searchsorted(spec.listed, number))
    return int(np.clip(np.ceil((number - (spec.min or 0)) / spec.stride - 1e-6), low + 1, high))


def knots_of(quotes: Quotes, noise: float) -> list[Knot]:
    if quotes.amount is None:
        return []
    along, lines, amounts = quotes.levels[:, quotes.amount], quotes.lines, quotes.amounts
    order = np.lexsort([along, lines])
    order = order[np.bincount(lines)[lines[order]] > 2]
    stretches = [
        Knot(int(along[rows[last]]), int(along[rows[first]]), int(rows[first]))
        for rows in np.split(order, np.flatnonzero(np.diff(lines[order])) + 1)
        for first, last in _bent(amounts[rows], quotes.y[rows], noise)
    ]
    highest, lowest = list[Knot](), list[int]()
    for stretch in sorted(stretches, key=lambda knot: (knot.high, -knot.low)):
        if not highest or stretch.low >= highest[-1].high:
            highest.append(stretch)
    for stretch in sorted(stretches, key=lambda knot: -knot.low):
        if not lowest or stretch.high <= lowest[-1]:
            lowest.append(stretch.low)
    return [knot._replace(low=low) for knot, low in zip(highest, lowest[::-1], strict=True)]


def _bent(amounts: Floats, y: Floats, noise: float) -> Iterator[tuple[int, int]]:
    """From each answer on, the shortest stretch that is not straight."""
    for first in range(len(y) - 2):
        run, rise = amounts[first + 1 :] - amounts[first], y[first + 1 :] - y[first]
        least = np.maximum.accumulate((rise - c.STRAIGHT * noise) / run)
        most = np.minimum.accumulate((rise + c.STRAIGHT * noise) / run)
        if len(beyond := np.flatnonzero(least > most)):
            yield first, first + 1 + int(beyond[0])


def best_cut(along: Ints, cell: Ints, slope: Floats, residuals: Floats) -> tuple[int, int] | None:
    """The levels between which a further band would best start, if each cell had a rate on either side."""
    order = np.lexsort([along, cell])
    cell, along = cell[order], along[order]
    sums = np.cumsum(np.column_stack([slope * residuals, slope**2])[order], axis=0, dtype=np.longdouble)
    ends = np.flatnonzero(np.diff(cell, append=-1))
    before = np.vstack([[0, 0], sums[ends[:-1]]])[cell]
    below, above = sums - before, sums[ends][cell] - sums
    gains = sum(side[:, 0] ** 2 / np.where(side[:, 1] > 0, side[:, 1], np.inf) for side in (below, above))
    changes = np.diff(np.asarray(gains, dtype=np.float64), prepend=0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    changes[starts] = np.asarray(gains)[starts]
    levels, place = np.unique(along, return_inverse=True)
    total = np.cumsum(np.bincount(place, changes))[:-1]  # for a cut above each level
    if not len(total):
        return None
    first = last = int(total.argmax())
    is_as_good = np.append(total >= total[first] - c.AS_GOOD * np.median(residuals**2) - c.AS_GOOD, False)
    while first and is_as_good[first - 1]:
        first -= 1
    while is_as_good[last + 1]:
        last += 1
    return int(levels[first]), int(levels[last + 1])
