"""Finds generations: an ordered input that changes nothing, except at a few values where the tariff was replaced.

Neighbouring values that give the same answers are the first sign. Halving then finds each change, and other policies
have to confirm that nothing changes in between. A single pair of answers that differ refutes it all.
"""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, row_keys
from gpmigrate.survey import constants as tuned
from gpmigrate.tariff import Domain
from gpmigrate.tariff.axes import MAX_TABLE, Axes


class Switches(NamedTuple):
    firsts: list[int]  # the first level of each generation but the oldest
    wanted: Ints  # policies without which the search cannot go on


def ordered_inputs(axes: Axes) -> list[int]:
    """One with fewer values is simply a group."""
    inputs = axes.tariff.domain.inputs
    fitting = (c for c in axes.varying if tuned.MAX_SWITCHES < inputs[c].size <= MAX_TABLE and not inputs[c].is_text)
    return [column for column in fitting if column not in axes.amounts]


def switches(domain: Domain, levels: Ints, answers: Floats, telling: Bools, column: int) -> Switches:
    """It starts from the first `telling` answers, so that further answers do not move it."""
    starts, is_other = levels[telling][: tuned.SWITCH_TRIES + tuned.CONFIRMATIONS], np.arange(levels.shape[1]) != column
    lines = [np.flatnonzero((levels[:, is_other] == start[is_other]).all(axis=1)) for start in starts]
    known = [
        dict(zip(levels[line, column].tolist(), map(tuple, answers[line].tolist()), strict=True)) for line in lines
    ]
    wanted = [levels[:0]]

    def pushed(start: int, level: int) -> Ints:
        return domain.push(starts[[start]], np.array([column]), np.array([level]))

    def differ(start: int, one: int, other: int) -> bool | None:
        missing = [level for level in (one, other) if level not in known[start]]
        wanted.extend(np.where(is_other, starts[[start]], level) for level in missing)
        return None if missing else known[start][one] != known[start][other]

    def changes(start: int, low: int, high: int) -> list[int]:
        if not differ(start, low, high):
            return []
        middle = (low + high) // 2
        return [high] if middle == low else changes(start, low, middle) + changes(start, middle, high)

    def result(firsts: list[int]) -> Switches:
        policies = np.vstack(wanted)
        return Switches([] if len(policies) else firsts, policies[domain.contains(policies)])

    own, last = starts[:, column].tolist(), int(domain.sizes[column]) - 1
    tried = range(min(tuned.SWITCH_TRIES, len(starts)))
    if not (flat := [i for i in tried if differ(i, own[i], own[i] + (1 if own[i] < last else -1)) is False]):
        return result([])
    values = [known[flat[0]][level] for level in sorted(known[flat[0]])]
    if sum(map(tuple.__ne__, values, values[1:])) > tuned.MAX_SWITCHES:
        return Switches([], levels[:0])
    firsts = changes(flat[0], *(int(pushed(flat[0], end)[0, column]) for end in (0, last)))
    if not firsts or len(np.vstack(wanted)):
        return result([])
    for start in range(len(starts)):
        band = int(np.searchsorted(firsts, own[start], side="right"))
        ends = [0, *firsts][band], [*firsts, last + 1][band] - 1
        differ(start, own[start], int(pushed(start, max(ends, key=lambda end: abs(end - own[start])))[0, column]))
    banded = levels.copy()
    banded[:, column] = np.searchsorted(firsts, levels[:, column], side="right")
    _, first, cell = np.unique(row_keys(banded), return_index=True, return_inverse=True)
    return result(firsts) if (answers[first[cell]] == answers).all() else Switches([], levels[:0])
