"""An output's regimes: simple formulas, the rules that choose among them, and a smooth part for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.formula import Constant, Node
from gpmigrate.formula.inputs import along
from gpmigrate.surrogates.auto.constants import FEW_RULES, MAX_RIVALS, RIVAL_SLACK, WITNESSES
from gpmigrate.surrogates.auto.limits import Limited, find_limited
from gpmigrate.surrogates.auto.rules import learn_rules
from gpmigrate.surrogates.families.samples import Source, source_from_json, source_node, source_to_json
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axis, roundest

Subject = Axis | tuple[int, int]


class Condition(NamedTuple):
    """An axis against a threshold somewhere above `low` and up to `high`, or one regime against another."""

    subject: Subject
    above: bool
    low: float
    high: float

    @property
    def threshold(self) -> float:
        return roundest(self.low, self.high)


def _roundest(condition: Condition) -> float:
    return condition.threshold


class Rule(NamedTuple):
    regime: int
    conditions: list[Condition]


@dataclass(frozen=True)
class Regimes:
    """Regime i is `pieces[i]`, a line in 1 and the ingredients. The one after the last is the smooth part.

    A rule may also choose one of the `limited`, which are numbered from −1 downwards.
    """

    ingredients: list[Source]
    pieces: Floats
    rules: list[Rule]
    default: int
    seen: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # see `_situations`
    limited: list[Limited] = field(default_factory=list)
    rivals: list["Regimes"] = field(default_factory=list)  # other rules that place the answers about as well

    @staticmethod
    def learn(
        tariff: Tariff,
        axes: list[Axis],
        levels: Ints,
        ingredients: list[Source],
        pieces: Floats,
        values: Floats,
        fits: Bools,
    ) -> "Regimes":
        """`values` and `fits` are [policy, regime]: what each regime predicts, and where it is right."""
        smooth = len(pieces) if values.shape[1] > len(pieces) else None
        if values.shape[1] == 1:
            return Regimes(ingredients, pieces, [], 0)
        pairs = list(combinations(range(values.shape[1]), 2))
        # Between equally good conditions, trust exact formulas over inputs, and inputs over a fitted part.
        subjects: list[Subject] = [*pairs, *axes] if smooth is None else [*axes, *pairs]
        features = np.column_stack([_measure(subject, tariff, levels, values) for subject in subjects])

        def ruled(limited: list[Limited], banned: Subject | None = None) -> Regimes:
            alone = ~np.isin(np.arange(fits.shape[1]), [regime for own in limited for regime in own.members])
            also = np.column_stack([*(own.fits(values.T, fits.T) for own in limited[::-1]), fits * alone])
            allowed = features * np.array([subject != banned for subject in subjects])
            rules, default = learn_rules(allowed, also, len(limited) - 1 if limited else smooth)
            named = [
                Rule(regime - len(limited), [Condition(subjects[split.feature], *split[1:]) for split in splits])
                for regime, splits in rules
            ]
            found = Regimes(ingredients, pieces, named, default - len(limited), limited=limited)
            for rule in named if limited else ():  # floors make some rules needless
                found = min(replace(found, rules=[r for r in found.rules if r is not rule]), found, key=cost)
            return found

        def cost(regimes: Regimes) -> int:
            """The answers that it misplaces, and its length."""
            misplaced = ~fits[np.arange(len(fits)), regimes.choose(tariff, levels, values)]
            return int(misplaced.sum()) + sum(len(rule.conditions) for rule in regimes.rules)

        limited = find_limited(values.T, fits.T) if len(pieces) > 1 else []
        regimes = min(map(ruled, [limited, []] if limited else [[]]), key=cost)
        # A condition on the wrong input can place all answers so far. Rules without it show where to ask.
        used = list(dict.fromkeys(source for source in regimes._subjects if isinstance(source, Axis)))
        may_have_rivals = len(pieces) > 1 and len(regimes.rules) <= FEW_RULES
        others = [ruled(regimes.limited, axis) for axis in used[:MAX_RIVALS]] if may_have_rivals else []
        regimes, *rivals = sorted([regimes, *others], key=cost)
        regimes = replace(regimes, rivals=[rival for rival in rivals if cost(rival) <= cost(regimes) + RIVAL_SLACK])
        situations, counts = np.unique(regimes._situations(tariff, levels, values), return_counts=True)
        return replace(regimes, seen=situations[counts >= WITNESSES])

    def _situations(self, tariff: Tariff, levels: Ints, values: Floats) -> Ints:
        """A fingerprint of how the regimes' values are ordered, and of which conditions hold."""
        tests = [(pair, 1.0) for pair in combinations(range(values.shape[1]), 2)]
        conditions = [(c.subject, c.threshold) for rule in self.rules for c in rule.conditions]
        situations = np.zeros(len(levels), dtype=np.int64)
        for subject, threshold in [*tests, *conditions]:
            situations = (situations * 3 + (_measure(subject, tariff, levels, values) >= threshold)) % (2**53 - 111)
        return situations

    @property
    def _subjects(self) -> list[Subject]:
        return [condition.subject for rule in self.rules for condition in rule.conditions]

    @property
    def sources(self) -> list[Source]:
        used = (source for source, factors in zip(self.ingredients, self.pieces.T[1:], strict=True) if factors.any())
        return [*(subject for subject in self._subjects if isinstance(subject, Axis)), *used]

    def formulas(self, tariff: Tariff) -> list[Node]:
        nodes = [Constant(1.0), *(source_node(tariff, source) for source in self.ingredients)]
        terms = ([f * node for f, node in zip(piece, nodes, strict=True) if f] for piece in self.pieces.tolist())
        return [sum(line, Constant(0.0)) for line in terms]

    def _select(
        self, read: Callable[[Axis], Any], values: Any, results: Sequence[Any], line: Callable[[Condition], float]
    ) -> Any:
        """The result that belongs to each policy's regime. This works on arrays and on nodes."""

        def holds(condition: Condition) -> Any:
            subject, test = condition.subject, np.greater_equal if condition.above else np.less
            if isinstance(subject, Axis):
                return test(read(subject), line(condition))
            return test(values[subject[0]], values[subject[1]])

        chosen = results[self.default]
        for regime, conditions in reversed(self.rules):
            chosen = np.where(reduce(np.minimum, map(holds, conditions)), results[regime], chosen)
        return chosen

    def node(self, tariff: Tariff, values: Sequence[Node]) -> Node:
        """The output, from what each regime predicts."""
        node: Node = self._select(
            partial(along, tariff), values, [*values, *(own.value(values) for own in self.limited[::-1])], _roundest
        )
        return node

    def choose(
        self, tariff: Tariff, levels: Ints, values: Floats, line: Callable[[Condition], float] = _roundest
    ) -> Ints:
        """The regime of each policy. `line` places each threshold in its gap."""
        results = [*range(values.shape[1]), *(own.regime(values.T) for own in self.limited[::-1])]
        chosen = self._select(lambda axis: axis.values(tariff, levels), values.T, results, line)
        return np.broadcast_to(chosen, len(levels))

    def doubt(self, tariff: Tariff, levels: Ints, values: Floats) -> Floats:
        """How far off the output may be: a threshold lies anywhere in its gap, a rival may be right, and a new
        situation may be in any regime."""
        if not self.rules and not self.limited:
            return np.zeros(len(levels))
        lines: list[Callable[[Condition], float]] = [
            lambda condition: condition.high,
            lambda condition: float(np.nextafter(condition.low, np.inf)),
        ]
        choices = [self.choose(tariff, levels, values, line) for line in lines]
        choices += [rival.choose(tariff, levels, values) for rival in self.rivals]
        is_new = ~np.isin(self._situations(tariff, levels, values), self.seen)
        doubt: Floats = np.ptp(values[np.arange(len(levels)), choices], axis=0)
        return np.where(is_new, np.ptp(values, axis=1), doubt)

    def to_json(self) -> dict[str, Any]:
        def subject(condition: Condition) -> dict[str, Any]:
            measured = condition.subject
            return {"axis": measured.to_json()} if isinstance(measured, Axis) else {"regimes": measured}

        rules = [[regime, [[subject(c), *c[1:]] for c in conditions]] for regime, conditions in self.rules]
        return {
            "ingredients": list(map(source_to_json, self.ingredients)),
            "pieces": self.pieces.tolist(),
            "rules": rules,
            "default": self.default,
            "seen": self.seen.tolist(),
            "limited": self.limited,
            "rivals": [rival.to_json() for rival in self.rivals],
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Regimes":
        def condition(subject: dict[str, Any], *rest: Any) -> Condition:
            return Condition(Axis.from_json(subject["axis"]) if "axis" in subject else tuple(subject["regimes"]), *rest)

        rules = [Rule(regime, [condition(*c) for c in conditions]) for regime, conditions in data["rules"]]
        return Regimes(
            list(map(source_from_json, data["ingredients"])),
            np.array(data["pieces"]).reshape(-1, 1 + len(data["ingredients"])),
            rules,
            data["default"],
            np.array(data["seen"], dtype=np.int64),
            [Limited(first, tuple(map(tuple, limits))) for first, limits in data["limited"]],
            list(map(Regimes.from_json, data["rivals"])),
        )


def _measure(subject: Subject, tariff: Tariff, levels: Ints, values: Floats) -> Floats:
    if isinstance(subject, Axis):
        return subject.values(tariff, levels)
    return np.where(values[:, subject[0]] >= values[:, subject[1]], 1.0, 0.0)
