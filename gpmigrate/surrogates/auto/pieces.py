"""Finds simple formulas that many answers follow exactly: constants, and lines in earlier outputs."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.formula import Reference
from gpmigrate.surrogates.auto import constants as c
from gpmigrate.surrogates.families.samples import Source
from gpmigrate.surrogates.shell.quotes import rounding_of
from gpmigrate.survey.findings import plateaus
from gpmigrate.tariff.axes import Axes, Axis


class Ingredients(NamedTuple):
    """What a formula may be made of: 1, then the amounts, then the earlier outputs."""

    values: Floats  # [policy, ingredient]
    rounding: Floats  # the most that rounding has moved each
    units: Floats  # [policy, ingredient]: how far off its prediction may be
    amounts: int
    sources: list[Source]  # of all but the 1

    @staticmethod
    def of(axes: Axes, levels: Ints, answers: Floats, earlier: Sequence[int]) -> "Ingredients":
        names, specs = zip(*axes.tariff.outputs.items(), strict=True)
        amounts = [Axis(((column, 1),)) for column in axes.amounts]
        exact = np.column_stack([np.ones(len(levels)), *(amount.values(axes.tariff, levels) for amount in amounts)])
        return Ingredients(
            values=np.hstack([exact, answers[:, earlier]]),
            rounding=np.array(
                [0.0] * exact.shape[1] + [rounding_of(specs[other], answers[:, other]) / 2 for other in earlier]
            ),
            units=np.column_stack([0 * exact, *(specs[other].unit(answers[:, other]) for other in earlier)]),
            amounts=len(amounts),
            sources=[*amounts, *(Reference.unrounded(names[other]) for other in earlier)],
        )


def find_pieces(made_of: Ingredients, y: Floats, rounding: float, units: Floats, rng: np.random.Generator) -> Floats:
    """The formulas, as [formula, ingredient]."""
    width = made_of.values.shape[1]
    amounts = made_of.values[:, 1 : 1 + made_of.amounts]
    levels = [
        v for v in plateaus(y) if not made_of.amounts or len(np.unique(amounts[y == v], axis=0)) >= c.LEAST_AMOUNTS
    ]
    constants = np.outer(levels, np.eye(width)[0])
    pieces = constants
    while len(pieces) < len(constants) + c.MAX_LINES:
        left = ~fitting(pieces, made_of, y, rounding).any(axis=1)
        rest = made_of._replace(values=made_of.values[left], units=made_of.units[left])
        line = _best_line(rest, y[left], rounding, units[left], rng)
        if line is None:
            break
        pieces = np.vstack([pieces, line])
    fits = fitting(pieces, made_of, y, rounding)
    varying = ~fits[:, : len(constants)].any(axis=1)
    return pieces if fits[varying].any(axis=1).sum() >= c.DERIVED_SHARE * varying.sum() else constants


def fitting(pieces: Floats, made_of: Ingredients, y: Floats, rounding: float, slack: float = c.SLACK) -> Bools:
    """Which answers each formula gives up to rounding, as [policy, formula]."""
    is_line = pieces[:, 1:].any(axis=1)
    allowed = slack * (rounding + np.abs(pieces) @ made_of.rounding) + c.ARITHMETIC * np.abs(y)[:, None]
    return np.asarray(np.abs(made_of.values @ pieces.T - y[:, None]) <= allowed * is_line)


def _best_line(
    made_of: Ingredients, y: Floats, rounding: float, units: Floats, rng: np.random.Generator
) -> Floats | None:
    """RANSAC over lines in one earlier output, one amount, or both."""
    width = made_of.values.shape[1]
    best, most = None, max(c.LEAST_SUPPORT, c.LEAST_SUPPORT_SHARE * len(y)) - 1
    amounts, outputs = range(1, 1 + made_of.amounts), range(1 + made_of.amounts, width)
    for amount, output in product([0, *amounts], [0, *outputs]):
        used = sorted({0, amount, output})
        if len(used) == 1 or len(y) < c.LEAST_SUPPORT:
            continue
        picks = rng.integers(len(y), size=(c.TRIALS, len(used)))
        trials = np.zeros((c.TRIALS, width))
        trials[:, used] = (np.linalg.pinv(made_of.values[:, used][picks]) @ y[picks][..., None])[..., 0]
        line = trials[fitting(trials, made_of, y, rounding, c.TRIAL_SLACK).sum(axis=0).argmax()]
        for slack in c.REFINING_SLACKS:
            inside = fitting(line[None], made_of, y, rounding, slack)[:, 0]
            line[used] = np.linalg.lstsq(made_of.values[inside][:, used], y[inside])[0]
        line = _tidy(line, made_of, y, rounding)
        inside = fitting(line[None], made_of, y, rounding)[:, 0]
        support = len(np.unique(y[inside])) - len(used)
        magnified = made_of.units[inside] @ np.abs(line) / units[inside]
        if support > c.BETTER_LINE * most and np.median(magnified) < c.MAGNIFICATION:
            best, most = line, support
    return best


def _tidy(line: Floats, made_of: Ingredients, y: Floats, rounding: float) -> Floats:
    """Shorten each coefficient to the fewest decimals that lose no answer: tariffs use round figures."""
    inside = fitting(line[None], made_of, y, rounding)[:, 0]
    made_of, y = made_of._replace(values=made_of.values[inside]), y[inside]
    free = np.flatnonzero(line).tolist()
    while free:
        fixed = free.pop()
        for decimals in range(c.ROUND_DECIMALS):
            trial = line.copy()
            trial[fixed], trial[free] = round(line[fixed], decimals), 0.0
            trial[free] = np.linalg.lstsq(made_of.values[:, free], y - made_of.values @ trial)[0]
            if fitting(trial[None], made_of, y, rounding).all():
                line = trial
                break
    return line
