"""Learns which regime a policy is in, as a list of rules: the first whose conditions all hold decides."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.auto import constants as c


class Split(NamedTuple):
    """`feature` is above the gap from `low` to `high`, in which no answer lies, or else below it."""

    feature: int
    above: bool
    low: float
    high: float


class _Cut(NamedTuple):
    feature: int
    above: bool
    rank: int  # the lowest rank that counts as above


def learn_rules(features: Floats, fits: Bools, fallback: int | None) -> tuple[list[tuple[int, list[Split]]], int]:
    """Rules under which every policy gets a regime that fits it, and the regime for all others.

    `features` is [policy, feature], the earlier preferred; `fits` is [policy, regime].
    """
    grids, ranks = zip(*(np.unique(column, return_inverse=True) for column in features.T), strict=True)
    search = _Search(np.array(ranks))
    rules: list[tuple[int, list[Split]]] = []
    left = np.flatnonzero(fits.any(axis=1))
    while True:
        default = int(fits[left].sum(axis=0).argmax()) if fallback is None else fallback
        if fits[left, default].all() or len(rules) == c.MAX_RULES:
            return rules, default
        regimes = [regime for regime in range(fits.shape[1]) if fits[left, regime].any()]
        found = [(regime, *search.best_rule(left, fits[:, regime])) for regime in regimes]
        regime, cuts, covered = max(found, key=lambda rule: _precedence(rule, fallback))
        # A rule for the smooth part may rest on the few answers that it misses. The formula's own rule has them all.
        missed = left[~fits[left, default]]
        if regime == fallback and (
            last_rules := [r for r in found if len(r[1]) <= len(cuts) and np.isin(missed, r[2]).all()]
        ):
            regime, cuts, covered = max(last_rules, key=lambda rule: len(rule[2]))
        if len(covered) < c.LEAST_COVERED:
            return rules, default
        if not cuts and rules and rules[-1][0] == fallback and len(rules[-1][1]) == 1:
            (last,) = rules.pop()[1]  # the same decision, with the exception stated and not the rule
            return [*rules, (regime, [last._replace(above=not last.above)])], default
        if not cuts:
            return rules, regime
        splits = []
        for cut in cuts:
            others = search.rows(left, [other for other in cuts if other != cut])
            seen = search.ranks[cut.feature, others]
            low, high = grids[cut.feature][[seen[seen < cut.rank].max(), seen[seen >= cut.rank].min()]]
            splits.append(Split(cut.feature, cut.above, float(low), float(high)))
        rules.append((regime, splits))
        left = np.setdiff1d(left, covered)


def _precedence(rule: tuple[int, list[_Cut], Ints], fallback: int | None) -> float:
    regime, cuts, covered = rule
    return float(len(covered) / c.RULE_ORDER_PRICE ** (len(cuts) + c.SMOOTH_RULE_CONDITIONS * (regime == fallback)))


class _Search:
    def __init__(self, ranks: Ints) -> None:
        self.ranks = ranks
        sizes = ranks.max(axis=1) + 1
        self._first = np.cumsum(sizes) - sizes
        self._feature = np.repeat(np.arange(len(ranks)), sizes)
        self._cells = np.ascontiguousarray(ranks.T + self._first)
        self._best: dict[tuple[bytes, bool], _Cut] = {}  # most starts lead to the same few sets of rows

    def rows(self, rows: Ints, cuts: list[_Cut]) -> Ints:
        for cut in cuts:
            rows = rows[(self.ranks[cut.feature, rows] >= cut.rank) == cut.above]
        return rows

    def _counts(self, rows: Ints) -> Ints:
        """For every possible cut, how many of the rows it keeps."""
        tally = np.bincount(self._cells[rows].ravel(), minlength=len(self._feature))
        counts = np.empty(2 * len(tally), dtype=np.int64)
        counts[::2] = below = np.cumsum(tally) - tally - self._feature * len(rows)
        counts[1::2] = len(rows) - below
        return counts

    def _cut(self, index: int) -> _Cut:
        feature = int(self._feature[index // 2])
        return _Cut(feature, bool(index % 2), int(index // 2 - self._first[feature]))

    def _scores(self, rows: Ints, fits: Bools, *, is_last: bool) -> Floats | Ints:
        """Each cut's information gain. The last one of a rule scores the rows that it keeps, if they all fit."""
        good, bad = self._counts(rows[fits[rows]]), self._counts(rows[~fits[rows]])
        if is_last:
            return np.asarray(good * (bad == 0))
        purity = np.maximum(good, 1e-9) / np.maximum(good + bad, 1)
        return np.asarray(good * np.log(purity / fits[rows].mean()))

    def _best_cut(self, rows: Ints, fits: Bools, *, is_last: bool) -> _Cut:
        if (key := (rows.tobytes(), is_last)) not in self._best:
            self._best[key] = self._cut(int(self._scores(rows, fits, is_last=is_last).argmax()))
        return self._best[key]

    def best_rule(self, rows: Ints, fits: Bools) -> tuple[list[_Cut], Ints]:
        """A few cuts that keep only rows that fit, and as many of those as can be found."""
        self._best.clear()
        ranked = np.argsort(-self._scores(rows, fits, is_last=False), kind="stable")
        firsts = np.sort(np.unique(self._feature[ranked // 2], return_index=True)[1])[: c.RULE_STARTS]
        best: tuple[list[_Cut], Ints] = ([], rows[:0])
        for start in [self._best_cut(rows, fits, is_last=True), *map(self._cut, ranked[firsts].tolist())]:
            cuts = [start]
            while fits[kept := self.rows(rows, cuts)].any() and not fits[kept].all() and len(cuts) < c.MAX_CONDITIONS:
                cuts.append(self._best_cut(kept, fits, is_last=len(cuts) + 1 == c.MAX_CONDITIONS))
            if len(kept) and fits[kept].all():
                cuts = self._widen(rows, fits, cuts)
                kept = self.rows(rows, cuts)
                if len(kept) / c.CONDITION_PRICE ** len(cuts) > len(best[1]) / c.CONDITION_PRICE ** len(best[0]):
                    best = cuts, kept
        return best

    def _widen(self, rows: Ints, fits: Bools, cuts: list[_Cut]) -> list[_Cut]:
        """Replace each cut by the one that keeps the most, given the others; drop it if it is not needed."""
        for _ in range(2 * len(cuts)):
            cuts = cuts[1:]
            if not fits[kept := self.rows(rows, cuts)].all():
                cuts.append(self._best_cut(kept, fits, is_last=True))
        for cut in list(cuts):
            others = [other for other in cuts if other != cut]
            cuts = others if fits[self.rows(rows, others)].all() else cuts
        return cuts
