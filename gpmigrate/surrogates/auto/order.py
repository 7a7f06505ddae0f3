"""The order in which outputs build on each other: the tariff file's, unless the answers give a reason."""

from collections.abc import Sequence

import numpy as np

from gpmigrate.arrays import Floats, Ints, spread_evenly
from gpmigrate.surrogates.auto import constants as c
from gpmigrate.surrogates.auto.pieces import Ingredients, find_pieces
from gpmigrate.survey.findings import Findings, find, informative
from gpmigrate.tariff.axes import Axes


def building_order(
    axes: Axes, levels: Ints, answers: Floats, findings: Sequence[Findings], rng: np.random.Generator
) -> list[int]:
    """An output follows those that read fewer inputs, and those of which it is lines with a floor or a cap."""
    some, specs = spread_evenly(len(levels), c.ORDERING_ROWS), list(axes.tariff.outputs.values())
    flattens = np.array([_flattens(y, answers) for y in answers.T])

    def reads_more(later: int, earlier: int) -> bool:
        """A first finding may hold in one regime only. So one pair of answers has to show the difference."""
        if not set(findings[later].ignored) < set(findings[earlier].ignored):
            return False
        rows = informative(answers[:, earlier])
        there = find(axes, levels[rows], answers[rows, later], specs[later])
        return any(((column, 1),) not in there.invariant + there.untested for column in findings[earlier].ignored)

    def is_clipped_lines(later: int, earlier: int) -> bool:
        if not flattens[later, earlier] or flattens[earlier, later]:
            return False
        y, spec = answers[some, later], specs[later]
        made_of = Ingredients.of(axes, levels[some], answers[some], [earlier])
        return bool(find_pieces(made_of, y, (spec.round or 0.0) / 2, spec.unit(y), rng)[:, -1].any())

    order: dict[int, None] = {}

    def place(output: int, waiting: set[int]) -> None:
        for other in range(len(specs)):
            is_free = other not in order and other not in waiting
            if is_free and (reads_more(output, other) or is_clipped_lines(output, other)):
                place(other, waiting | {other})
        order[output] = None

    for output in range(len(specs)):
        if output not in order:
            place(output, {output})
    return list(order)


def _flattens(y: Floats, answers: Floats) -> np.ndarray:
    """For each output, whether it takes several values where `y` takes its commonest."""
    values, counts = np.unique(y, return_counts=True)
    there = np.sort(answers[y == values[counts.argmax()]], axis=0)
    return np.asarray(1 + (np.diff(there, axis=0) != 0).sum(axis=0) >= c.FLATTENED_VALUES)
