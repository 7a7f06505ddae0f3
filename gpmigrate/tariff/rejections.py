"""Words the policies that a calculator rejects as the constraint that the tariff file probably lacks."""

from collections.abc import Iterator

import numpy as np

from gpmigrate.arrays import Bools, Ints
from gpmigrate.tariff.axes import Axes, roundest
from gpmigrate.tariff.file import Tariff

_MOST_CONSTRAINTS = 3
_EVIDENCE = 2  # rejections that a constraint has to explain


def likely_constraints(tariff: Tariff, rejected: Ints, answered: Ints) -> list[str]:
    """Constraints that every answered policy meets, each ruling out as many of the rejected ones as it can."""
    candidates = list(_candidates(tariff, rejected, answered))
    found, left = [], np.ones(len(rejected), dtype=bool)
    for _ in range(_MOST_CONSTRAINTS):
        text, excluded = max(candidates, key=lambda candidate: (candidate[1] & left).sum(), default=("", ~left))
        if (excluded & left).sum() >= max(_EVIDENCE, 0.1 * len(rejected)):
            found.append(text)
            left &= ~excluded
    return found


def _candidates(tariff: Tariff, rejected: Ints, answered: Ints) -> Iterator[tuple[str, Bools]]:
    """The simplest first: limits on an input or a pair, and then those that hold for one listed value alone."""
    axes, domain = Axes(tariff), tariff.domain
    groups = [("", np.ones(len(rejected), dtype=bool), answered)]
    for column, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
        for level in np.unique(rejected[:, column]) if 1 < len(spec.listed) <= 12 else ():
            other = f"{name} != {spec.listed[level]!r}"
            groups.append((f"{other} or ", rejected[:, column] == level, answered[answered[:, column] == level]))
            if not len(groups[-1][2]):
                yield other, groups.pop()[1]
    for prefix, within, accepted in groups if len(answered) else ():
        for axis in axes.inputs + axes.pairs:
            if axis.column is not None and domain.inputs[axis.column].is_text:
                continue
            name = " ".join(f"{'+' if sign > 0 else '-'} {domain.names[c]}" for c, sign in axis.weights).removeprefix(
                "+ "
            )
            for sign, symbol in ((1, "<"), (-1, ">")):
                top, values = (sign * axis.values(tariff, accepted)).max(), sign * axis.values(tariff, rejected)
                if (beyond := within & (values > top)).any():
                    nearest = values[beyond].min()
                    limit = top if nearest - top <= 1 else -roundest(-nearest, -top)
                    yield f"{prefix}{name} {symbol}= {sign * limit + 0.0:.15g}", beyond
