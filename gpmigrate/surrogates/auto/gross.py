"""Finds gross slips before any fit. A family is pliable enough to bend round one, and then no longer shows it."""

from itertools import combinations

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.auto import odd_constants as c
from gpmigrate.surrogates.auto.surroundings import are_many
from gpmigrate.survey.findings import informative
from gpmigrate.tariff.axes import Axes


def gross_slips(axes: Axes, levels: Ints, answers: Floats) -> Bools:
    """The few answers that lie far off a stiff surface through the order of magnitude of all others."""
    found = np.zeros(len(levels), dtype=bool)
    for y in answers.T:
        rows = np.flatnonzero(informative(y))
        if len(rows) < c.LEAST_ANSWERS:
            continue
        # Like a logarithm, unless the output comes near 0.
        knee = np.median(np.abs(y[rows])) if y.min() < 0 < y.max() or len(rows) < len(y) else np.abs(y).max() * 1e-9
        far = rows[_lies_far_off(_terms(axes, levels[rows]), np.arcsinh(y[rows] / (knee or 1.0)))]
        found[far] |= not are_many(axes, levels[far], len(levels))
    return found


def _terms(axes: Axes, levels: Ints) -> Floats:
    """A curve in each input; and as far as the answers allow, products of two, and steep ends of their differences."""
    domain, curves = axes.tariff.domain, [np.ones((len(levels), 1))]
    lines = {column: 2 * levels[:, column] / (domain.sizes[column] - 1) - 1 for column in axes.varying}
    for column, x in lines.items():
        level, spec = levels[:, column], domain.inputs[column]
        if spec.size <= c.SHORT or spec.is_text:
            curves.append(level[:, None] == np.argsort(-np.bincount(level), kind="stable")[1 : c.MOST_LEVELS])
        else:
            curves += [x[:, None] ** np.arange(1, c.DEGREE + 1), _steep(spec.numbers(level))]
    products = [a * b for a, b in combinations(lines.values(), 2)]
    differences = [axis.values(axes.tariff, levels) for axis in axes.pairs if min(dict(axis.weights).values()) < 0]
    terms = np.column_stack([*curves, *(_steep(own) for own in differences if own.min() * own.max() >= 0), *products])
    return terms[:, : len(levels) // c.ANSWERS_PER_TERM]


def _steep(numbers: Floats) -> Floats:
    """What a term of one year, or no year at all, does to a value."""
    sizes = np.abs(numbers)
    return np.column_stack([np.log(np.where(sizes, sizes, 1)), sizes == sizes.min()])


def _lies_far_off(terms: Floats, values: Floats) -> Bools:
    """Least squares with Cauchy's weights, in which a far answer has hardly any."""
    errors = values - np.median(values)
    for _ in range(c.REWEIGHTINGS):
        scale = max(float(np.quantile(np.abs(errors), c.SCALE_QUANTILE)), c.LEAST_GROSS / c.GROSS)
        weighted = terms / (1 + (errors / scale) ** 2)[:, None]
        spread = terms @ np.linalg.pinv(weighted.T @ terms, hermitian=True)
        errors = values - spread @ (weighted.T @ values)
    leverage = (spread * terms).sum(axis=1)  # the surface says little about a lonely corner
    return np.asarray(np.abs(errors) > c.GROSS * scale * np.maximum(leverage / leverage.mean(), 1))
