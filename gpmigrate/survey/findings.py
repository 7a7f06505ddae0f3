"""What pairs of answers show: the moves that leave an output unchanged, and where it jumps.

A move shifts one input, or two or three by the same number of years. A finding is a hypothesis. It is
drawn afresh from all answers at every fit, so a single pair that disagrees refutes it.
"""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.survey.constants import (
    ARITHMETIC,
    CONFIRMATIONS,
    EXTREME_PLATEAU,
    INNER_PLATEAU,
    LEAST_PLATEAU,
)
from gpmigrate.survey.jumps import scan, scanned_line
from gpmigrate.survey.rounding import grain
from gpmigrate.survey.switches import Switches, ordered_inputs, switches
from gpmigrate.tariff import Output
from gpmigrate.tariff.axes import Axes, Axis, Weights, roundest


@dataclass(frozen=True)
class Findings:
    invariant: list[Weights]
    untested: list[Weights]  # neither confirmed nor refuted yet
    jumps: list[Axis] = field(default_factory=list)
    kinks: list[Axis] = field(default_factory=list)
    switches: list[Axis] = field(default_factory=list)  # the only values of an input at which anything changes

    @property
    def ignored(self) -> list[int]:
        return [move[0][0] for move in self.invariant if len(move) == 1]

    def triples(self, axes: Axes) -> list[Axis]:
        """Two inputs that act only together, such as two dates that make an age, with a third added or taken away."""
        pairs = [((a, 1), (b, -sign)) for (a, _), (b, sign) in (move for move in self.invariant if len(move) == 2)]
        thirds = [(pair, (c, sign)) for pair in pairs for c in axes.counts if c not in dict(pair) for sign in (1, -1)]
        found = {Axis(tuple(sorted((*pair, third)))) for pair, third in thirds}
        return [axis for axis in sorted(found) if self.allows(axis) and axes.is_tabled(axis)]

    def allows(self, axis: Axis) -> bool:
        """Whether the output can depend on an axis, if the findings hold."""
        weights = dict(axis.weights)
        return not any(sum(sign * weights.get(column, 0) for column, sign in move) for move in self.invariant)


def plateaus(values: Floats) -> list[float]:
    """Values that so many answers share that they are a regime, a floor or a cap."""
    distinct, counts = np.unique(values, return_counts=True)
    special = (distinct == 0) | (distinct == distinct[0]) | (distinct == distinct[-1])
    needed = np.maximum(LEAST_PLATEAU, np.where(special, EXTREME_PLATEAU, INNER_PLATEAU) * len(values))
    return [float(distinct[i]) for i in np.argsort(-counts) if counts[i] >= needed[i]]


def informative(values: Floats) -> Bools:
    """On a plateau every move changes nothing, so only answers off them can confirm one."""
    return ~np.isin(values, plateaus(values))


def find(axes: Axes, levels: Ints, values: Floats, spec: Output) -> Findings:
    """Single inputs first; then pairs and triples of those inputs that are known to matter."""
    numbers = np.column_stack([spec.numbers(c) for spec, c in zip(axes.tariff.domain.inputs, levels.T, strict=True)])
    off_plateau = informative(values)
    findings, refuted = Findings([], []), set()

    def judge(move: Weights) -> None:
        agreeing, disagreeing = _tally(numbers, values, off_plateau, move)
        if disagreeing:
            refuted.add(move)
        else:
            (findings.invariant if agreeing >= CONFIRMATIONS else findings.untested).append(move)

    for column in axes.varying:
        judge(((column, 1),))
    relevant = [column for column in axes.counts if ((column, 1),) in refuted]
    for a, b in combinations(relevant, 2):
        judge(((a, 1), (b, -1)))
        judge(((a, 1), (b, 1)))
    for a, b, c in combinations(relevant, 3):
        if all(((x, 1), (y, sign)) in refuted for x, y in combinations((a, b, c), 2) for sign in (1, -1)):
            for second, third in ((-1, -1), (-1, 1), (1, -1)):
                judge(((a, 1), (b, second), (c, third)))
    for column in axes.continuous:
        if (base := scanned_line(levels, column)) is not None:
            found = scan(axes.tariff.domain, levels, values, spec.round or grain(values), column, base)
            along = axes.tariff.domain.inputs[column]
            least, stride = along.numbers(np.zeros(1, dtype=np.int64))[0], along.stride
            jumps = along.numbers(np.array(found.jumps, dtype=np.int64)).tolist()
            kinks = [roundest(least + low * stride, least + high * stride) for low, high in found.kinks]
            findings.jumps.extend(Axis(((column, 1),), threshold=value) for value in jumps)
            findings.kinks.extend(Axis(((column, 1),), threshold=value) for value in kinks)
    return findings


def findings_of(axes: Axes, levels: Ints, answers: Floats) -> list[Findings]:
    found = [find(axes, levels, *output) for output in zip(answers.T, axes.tariff.outputs.values(), strict=True)]
    for column, (firsts, _) in generations(axes, levels, answers).items():
        values = axes.tariff.domain.inputs[column].numbers(np.array(firsts, dtype=np.int64)).tolist()
        for findings in found:
            findings.switches.extend(Axis(((column, 1),), threshold=value) for value in values)
    return found


def generations(axes: Axes, levels: Ints, answers: Floats) -> dict[int, Switches]:
    telling = np.all([informative(values) | (np.ptp(values) == 0) for values in answers.T], axis=0)
    return {column: switches(axes.tariff.domain, levels, answers, telling, column) for column in ordered_inputs(axes)}


def _tally(numbers: Floats, values: Floats, off_plateau: Bools, move: Weights) -> tuple[int, int]:
    """Among the lines along the move that hold several answers, how many agree and how many do not."""
    direction = np.zeros(numbers.shape[1])
    direction[[column for column, _ in move]] = [sign for _, sign in move]
    foot = numbers - np.outer(numbers[:, move[0][0]], direction)
    order = np.lexsort(foot.T)
    new_line = np.concatenate([[True], (foot[order[1:]] != foot[order[:-1]]).any(axis=1)])
    starts = np.flatnonzero(new_line)
    least, greatest = np.minimum.reduceat(values[order], starts), np.maximum.reduceat(values[order], starts)
    equal = greatest - least <= ARITHMETIC * np.abs(greatest)
    several = np.diff([*starts, len(order)]) > 1
    return int((several & equal & off_plateau[order[starts]]).sum()), int((~equal).sum())
