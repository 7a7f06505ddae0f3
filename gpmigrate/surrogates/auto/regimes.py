"""An output's regimes: simple formulas, the rules that choose among them, and a smooth part for the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.surrogates.auto.rules import learn_rules
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axis, roundest

_WITNESSES = 3


class Condition(NamedTuple):
    """An axis against a threshold somewhere above `low` and up to `high`, or one regime against another."""

    subject: Axis | tuple[int, int]
    above: bool
    low: float
    high: float

    @property
    def threshold(self) -> float:
        return roundest(self.low, self.high)


class Rule(NamedTuple):
    regime: int
    conditions: list[Condition]


@dataclass(frozen=True)
class Regimes:
    """Regime i is `pieces[i]`, a formula in the ingredients. The one after the last is the smooth part."""

    pieces: Floats
    rules: list[Rule]
    default: int
    seen: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # see `_situations`

    @staticmethod
    def learn(tariff: Tariff, axes: list[Axis], levels: Ints, pieces: Floats, values: Floats, fits: Bools) -> "Regimes":
        """`values` and `fits` are [policy, regime]: what each regime predicts, and where it is right."""
        smooth = len(pieces) if values.shape[1] > len(pieces) else None
        if values.shape[1] == 1:
            return Regimes(pieces, [], 0)
        pairs = list(combinations(range(values.shape[1]), 2))
        # Between equally good conditions, trust exact formulas over inputs, and inputs over a fitted part.
        subjects: list[Axis | tuple[int, int]] = [*pairs, *axes] if smooth is None else [*axes, *pairs]
        features = np.column_stack([_measure(subject, tariff, levels, values) for subject in subjects])
        rules, default = learn_rules(features, fits, smooth)
        named = [
            Rule(regime, [Condition(subjects[split.feature], *split[1:]) for split in splits])
            for regime, splits in rules
        ]
        regimes = Regimes(pieces, named, default)
        situations, counts = np.unique(regimes._situations(tariff, levels, values), return_counts=True)
        return replace(regimes, seen=situations[counts >= _WITNESSES])

    def _situations(self, tariff: Tariff, levels: Ints, values: Floats) -> Ints:
        """A fingerprint of how the regimes' values are ordered, and of which conditions hold."""
        tests = [(pair, 1.0) for pair in combinations(range(values.shape[1]), 2)]
        conditions = [(c.subject, c.threshold) for rule in self.rules for c in rule.conditions]
        situations = np.zeros(len(levels), dtype=np.int64)
        for subject, threshold in [*tests, *conditions]:
            situations = (situations * 3 + (_measure(subject, tariff, levels, values) >= threshold)) % (2**53 - 111)
        return situations

    def choose(
        self, tariff: Tariff, levels: Ints, values: Floats, line: Callable[[Condition], float] | None = None
    ) -> Ints:
        """The regime of each policy. `line` places each threshold elsewhere in its gap."""
        chosen = np.full(len(levels), self.default)
        for regime, conditions in reversed(self.rules):
            holds = np.ones(len(levels), dtype=bool)
            for condition in conditions:
                threshold = line(condition) if line else condition.threshold
                holds &= (_measure(condition.subject, tariff, levels, values) >= threshold) == condition.above
            chosen[holds] = regime
        return chosen

    def doubt(self, tariff: Tariff, levels: Ints, values: Floats) -> Floats:
        """How far off the output may be: a threshold lies anywhere in its gap, a new situation in any regime."""
        if not self.rules:
            return np.zeros(len(levels))
        lines: list[Callable[[Condition], float]] = [
            lambda condition: condition.high,
            lambda condition: float(np.nextafter(condition.low, np.inf)),
        ]
        first, second = (values[np.arange(len(levels)), self.choose(tariff, levels, values, line)] for line in lines)
        is_new = ~np.isin(self._situations(tariff, levels, values), self.seen)
        return np.where(is_new, np.ptp(values, axis=1), np.abs(first - second))

    def to_json(self) -> dict[str, Any]:
        def subject(condition: Condition) -> dict[str, Any]:
            measured = condition.subject
            return {"axis": measured.to_json()} if isinstance(measured, Axis) else {"regimes": measured}

        rules = [[regime, [[subject(c), *c[1:]] for c in conditions]] for regime, conditions in self.rules]
        return {
            "pieces": self.pieces.tolist(),
            "width": self.pieces.shape[1],
            "rules": rules,
            "default": self.default,
            "seen": self.seen.tolist(),
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Regimes":
        def condition(subject: dict[str, Any], *rest: Any) -> Condition:
            return Condition(Axis.from_json(subject["axis"]) if "axis" in subject else tuple(subject["regimes"]), *rest)

        rules = [Rule(regime, [condition(*c) for c in conditions]) for regime, conditions in data["rules"]]
        return Regimes(
            np.array(data["pieces"]).reshape(-1, data["width"]),
            rules,
            data["default"],
            np.array(data["seen"], dtype=np.int64),
        )


def _measure(subject: Axis | tuple[int, int], tariff: Tariff, levels: Ints, values: Floats) -> Floats:
    if isinstance(subject, Axis):
        return subject.values(tariff, levels)
    return np.where(values[:, subject[0]] >= values[:, subject[1]], 1.0, 0.0)
