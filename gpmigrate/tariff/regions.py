"""Says where a model is weak, in the tariff's own words."""

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff.columns import Input
from gpmigrate.tariff.domain import Domain

MISSES = 20
_PHRASES = 4


def weak_region(domain: Domain, levels: Ints, excess: Floats, background: Ints) -> str | None:
    """What sets the worst misses apart from the `background`, such as "male, age 72 to 75, term under 4"."""
    order = np.argsort(-excess)[:MISSES]
    misses = levels[order[excess[order] > max(1.0, min(excess.max(initial=0), 1e100) / 10)]]
    if len(np.unique(misses, axis=0)) <= 2:
        return domain.show(misses[0]) if len(misses) else None
    phrases = {}
    for column, (name, spec) in enumerate(zip(domain.names, domain.inputs, strict=True)):
        low, high = np.quantile(misses[:, column], [0.15, 0.85], method="nearest")
        share = np.mean((background[:, column] >= low) & (background[:, column] <= high))
        is_telling = share < 0.4 or (np.ptp(misses[:, column]) == 0 and share < 0.9)
        if is_telling and (low == high or not spec.is_text):
            phrases[column] = share, _phrase(name, spec, low, high)
    telling = sorted(sorted(phrases, key=lambda column: phrases[column])[:_PHRASES])
    return ", ".join(phrases[column][1] for column in telling) or "all over the domain"


def _phrase(name: str, spec: Input, low: int, high: int) -> str:
    if low == high:
        return spec.show(low) if spec.is_text and len(spec.show(low)) > 3 else f"{name} {spec.show(low)}"
    if low == 0 and high + 1 < spec.size:
        return f"{name} under {spec.show(high + 1)}"
    return f"{name} {spec.show(low)} to {spec.show(high)}"
