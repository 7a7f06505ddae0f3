"""Finds the constraints that labelled rows keep."""

from itertools import combinations, product

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.files.drafts.document import is_name
from gpmigrate.tariff.axes import MAX_TABLE

_MAX_CONSTRAINED = 10
_DRAWS = 20_000
_EVIDENCE = {2: 10, 3: 15}  # by a constraint's number of inputs: rows that would break it, were these independent


def kept_limits(numeric: dict[str, Floats]) -> tuple[list[str], dict[str, float]]:
    """Limits on sums and differences that the rows keep too well for chance, and the maxima that follow."""
    counts = {
        name: values
        for name, values in numeric.items()
        if is_name(name) and not (values % 1).any() and len(np.unique(values)) > 2 and np.ptp(values) < MAX_TABLE
    }
    names = list(counts)[:_MAX_CONSTRAINED]
    rng = np.random.default_rng(0)
    shuffled = {name: rng.choice(counts[name], _DRAWS) for name in names}
    allowed, rows = np.ones(_DRAWS, dtype=bool), min([_DRAWS, *map(len, counts.values())])
    found, tops = [], {}
    for size in (2, 3):
        limits, varied = [], [name for name in names if size == 2 or len(np.unique(counts[name])) > 6]
        for group, signs in product(combinations(varied, size), product((1, -1), repeat=size)):
            seen, mixed = (
                sum(s * source[n] for n, s in zip(group, signs, strict=True)) for source in (counts, shuffled)
            )
            if (np.asarray(seen) == np.max(seen)).sum() >= max(5, 0.004 * rows):
                limits.append(
                    (
                        dict(zip(group, signs, strict=True)),
                        int(np.max(seen)),
                        np.asarray(mixed > np.max(seen)),
                    )
                )
        for terms, limit, breaks in sorted(limits, key=lambda candidate: -candidate[2].sum()):
            if (breaks & allowed).mean() >= max(_EVIDENCE[size] / rows, 0.01):
                allowed &= ~breaks
                left, right = ([name for name in terms if terms[name] == sign] for sign in (1, -1))
                found.append(_inequality(left, right, limit))
                if len(left) == len(right) == 1 and (counts[left[0]] == counts[left[0]].max()).sum() < 5:
                    tops[left[0]] = counts[right[0]].max() + limit
    return found, tops


def _inequality(left: list[str], right: list[str], limit: int) -> str:
    if not left or not right:
        return f"{' + '.join(left)} <= {limit}" if left else f"{' + '.join(right)} >= {-limit}"
    if limit in (0, -1):
        return f"{' + '.join(left)} {'<' if limit else '<='} {' + '.join(right)}"
    return f"{' + '.join(left)} <= {' + '.join(right)} {'+' if limit > 0 else '-'} {abs(limit)}"
