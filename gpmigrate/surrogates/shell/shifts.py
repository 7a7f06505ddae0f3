"""Age shifts: a woman has the rates of a man who is three years younger."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.figures import estimates
from gpmigrate.surrogates.shell.form import Shell
from gpmigrate.surrogates.shell.keys import Key, Keys, grouped
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.tariff.axes import is_count


def shifted_cells(quotes: Quotes, shell: Shell, group: int) -> Iterator[Keys]:
    """The cells without the group, for each age along which equal rates suggest a shift for all its values."""
    first = np.unique(grouped(shell.cells, quotes.levels), return_index=True)[1]
    levels, (rates, spreads) = quotes.levels[first], (part[first] for part in estimates(quotes, shell))
    for age in (key for key in shell.cells if key.column != group and is_count(quotes.domain.inputs[key.column])):
        rest = tuple(key for key in shell.cells if key not in (age, Key(group)))
        others, ages, groups = grouped(rest, levels), age.places(levels), levels[:, group]
        order = np.lexsort([rates, others])
        a, b = order[:-1], order[1:]
        is_same = np.abs(rates[a] - rates[b]) <= c.SAME_RATE * shell.noise * (spreads[a] + spreads[b])
        a, b = (side[is_same & (others[a] == others[b])] for side in (a, b))
        a, b = np.concatenate([a, b]), np.concatenate([b, a])
        votes = Counter(zip(groups[a].tolist(), groups[b].tolist(), (ages[a] - ages[b]).tolist(), strict=True))
        shifts = {0: 0}
        for _ in range(quotes.domain.sizes[group]):
            for (known, new, years), count in votes.most_common():
                if known in shifts and new not in shifts and count >= c.LEAST_MATCHES:
                    shifts[new] = shifts[known] + years
        if len(shifts) == quotes.domain.sizes[group] and any(shifts.values()):
            added = tuple(shifts[level] - min(shifts.values()) for level in sorted(shifts))
            yield (*rest, age._replace(shifts=(*age.shifts, (group, added))))
