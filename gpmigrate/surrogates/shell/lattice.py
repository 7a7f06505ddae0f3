"""Whether the rates are whole multiples of a step, such as 0.01 for each 1,000 of the amount."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.shell import constants as c


class Lattice(NamedTuple):
    step: float
    factor: float  # that all rates share besides, as where the output is a monthly instalment


def usual_factors() -> Floats:
    return np.concatenate([np.arange(*c.FACTORS) / 10_000, np.arange(*c.MONTHLY_FACTORS) / 12_000])


def _evidence(steps: Floats, rates: Floats, spreads: Floats) -> Floats:
    """[step, rate]: the log odds that the rate is a multiple of the step."""
    places, widths = rates / steps[:, None], spreads / steps[:, None]
    density = np.exp(-(((places - np.rint(places)) / widths) ** 2) / 2) / (widths * np.sqrt(2 * np.pi))
    return np.where(widths < c.SHARP, np.log(c.OFF_LATTICE + (1 - c.OFF_LATTICE) * density), 0.0)


def lattice_of(rates: Floats, spreads: Floats) -> Lattice | None:
    """`spreads` are the rates' standard deviations."""
    order = np.argsort(rates)
    apart = order[np.diff(rates[order], prepend=-np.inf) > c.APART * spreads[order]]
    best = apart[np.argsort(spreads[apart], kind="stable")[: c.LATTICE_RATES]]
    coarsest = float(np.ptp(rates[best])) / c.LEAST_RATES if len(best) >= c.LEAST_RATES else 0.0
    if not coarsest:
        return None
    finest = max(spreads[best].min() / c.SHARP, np.abs(rates[best]).max() / c.MOST_STEPS)
    powers = range(int(np.floor(np.log10(finest))), int(np.ceil(np.log10(coarsest))) + 1)
    plain = [Lattice(float(f"{digits}e{power}"), 1.0) for power in powers for digits in (1, 2, 2.5, 5)]
    factors = usual_factors()
    found = [(_evidence(np.array([own.step]), rates[best], spreads[best]).sum(), own) for own in plain]
    for step in (own.step for own in plain[::4] + plain[3::4] if own.step < coarsest):
        scores = _evidence(step * factors, rates[best], spreads[best]).sum(axis=1)
        found.append((scores.max() - np.log(len(factors)), Lattice(step, float(factors[scores.argmax()]))))
    score, lattice = max(found, key=lambda item: item[0], default=(0.0, None))
    if score < c.LATTICE_EVIDENCE or not lattice:
        return None
    each = _evidence(np.array([lattice.step * lattice.factor]), rates, spreads)
    return lattice if (each < np.log(2 * c.OFF_LATTICE)).sum() <= c.MOST_OFF_LATTICE * np.count_nonzero(each) else None
