"""Says in the tariff's words where a new calculator differs, and by how much."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from gpmigrate.arrays import Floats, among
from gpmigrate.certification.comparisons import Difference, Example
from gpmigrate.comparison.regions import Condition, Regions
from gpmigrate.comparison.screening import Compared, by_size
from gpmigrate.surrogates.wording import listed
from gpmigrate.tariff import Output, Tariff
from gpmigrate.tariff.columns import decimals_of

_EXAMPLES = 3
_ENOUGH = 10  # differences, to call their size a rule
_TRUNCATED = 0.2, 0.95  # truncation moves half of all policies, and more of those that were asked for as suspects


def differences(tariff: Tariff, known: Compared, screened: Compared, modelled: Floats) -> Iterator[Difference]:
    """`known` holds the true values, and `modelled` the model's for those policies.

    The screened policies add to the picture only for an output in which the model has missed no true value.
    """
    is_confirmed = known.differs(tariff)
    if not is_confirmed.any():
        return
    is_fresh = ~among(screened.levels, known.levels)
    both = Compared(*(np.vstack([own, other[is_fresh]]) for own, other in zip(known, screened, strict=True)))
    is_trusted = np.asarray((tariff.excess(modelled, known.old) <= 1).all(axis=0) & is_fresh.any())
    regions: dict[bool, Regions] = {}
    for output in np.flatnonzero(is_confirmed.any(axis=0)):
        name, spec = list(tariff.outputs.items())[output]
        levels, new, old = both if (trusted := bool(is_trusted[output])) else known
        new, old = new[:, output], old[:, output]
        regions[trusted] = regions.get(trusted) or Regions(tariff, levels)
        differs = spec.excess(new, old) > 1
        found = regions[trusted].of(differs)
        for place, (conditions, inside) in enumerate(found):
            rows = np.flatnonzero(differs & inside)
            confirmed = rows[rows < len(known.levels)]
            measured, share = confirmed if len(confirmed) else rows, len(rows) / inside.sum()
            where = _where(conditions, "only " if len(found) == 1 else "also " * bool(place), share)
            size = _size(spec, new[measured], old[measured], share)
            yield Difference(
                output=name,
                conditions=[condition.text for condition in conditions],
                statement=f"{where}: {size}.{_crossing(tariff, conditions)}",
                against="model" if trusted else "old calculator",
                differing=len(rows),
                among=int(inside.sum()),
                confirmed=len(confirmed),
                examples=[
                    Example(
                        policy=tariff.domain.record(levels[row]),
                        old=old[row],
                        new=None if np.isnan(new[row]) else new[row],
                    )
                    for row in confirmed[by_size(tariff, levels[confirmed])[:_EXAMPLES]]
                ],
            )


def _where(conditions: list[Condition], opening: str, share: float) -> str:
    if not conditions:
        return "everywhere" if share == 1 and opening == "only " else "in no region that stands out"
    return f"{opening}where {listed([condition.text for condition in conditions])}"


def _crossing(tariff: Tariff, conditions: list[Condition]) -> str:
    """Policies that begin by some age and end after it have that age's table entries in common."""
    for start, end in permutations(conditions, 2):
        is_span = start.axis.column is not None and len(end.axis.weights) == 2
        is_span = is_span and {*start.axis.weights} < {*end.axis.weights} and all(w > 0 for _, w in end.axis.weights)
        if is_span and 0 <= end.low - start.high <= 2:
            name = start.axis.show(tariff.domain)
            return f" These policies all pass through {name} {start.high:.15g}, so check the tables there."
    return ""


def _size(spec: Output, new: Floats, old: Floats, share: float) -> str:
    """`share` of the region's policies differ."""
    if not (has_number := ~np.isnan(new)).any():
        return "no result"
    gaps = "" if has_number.all() else ", or no result"
    errors, old = spec.error(new[has_number], old[has_number]), old[has_number]
    sizes, noise = np.abs(errors), spec.unit(old) + (spec.round or 0)
    way = "too high" if (errors > 0).all() else "too low" if (errors < 0).all() else "too high or too low"
    least, most = _amount(spec, sizes.min()), _amount(spec, sizes.max())
    is_rule = len(errors) >= _ENOUGH and way != "too high or too low"
    is_one_step = bool(spec.round) and np.allclose(sizes, spec.round or 0)
    if is_one_step and len(errors) >= _ENOUGH and (errors * old < 0).all() and _TRUNCATED[0] < share < _TRUNCATED[1]:
        return f"{most} nearer to zero, as if it were truncated instead of rounded{gaps}"
    if least == most:
        return f"{most} {way}{gaps}"
    if is_rule and (old > 0).all():
        rate = sizes.sum() / old.sum()
        if (np.abs(sizes - rate * old) <= noise + 0.005 * sizes).all() and np.median(sizes / noise) > 2:
            return f"{100 * rate:.3g}% {way}{gaps}"
    return f"{way}, by {least} to {most}{gaps}"


def _amount(spec: Output, size: float) -> str:
    return f"{size:,.{decimals_of(spec.round)}f}" if spec.round and size >= spec.round / 2 else f"{size:.3g}"
