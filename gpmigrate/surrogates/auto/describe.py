"""What the model of one output has learned, in the tariff's own words."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from gpmigrate.surrogates.auto.basis import Block, Side
from gpmigrate.surrogates.auto.output import OutputModel
from gpmigrate.surrogates.auto.regimes import Condition
from gpmigrate.surrogates.auto.smooth import Smooth
from gpmigrate.surrogates.findings import Findings
from gpmigrate.tariff.axes import Axes, Axis, Weights


def _join(words: Sequence[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


class Description:
    """Statements are read off the model, so they hold for what it predicts, whatever the survey guessed."""

    def __init__(self, axes: Axes, models: Sequence[OutputModel], index: int) -> None:
        self._axes, self._models, self._model = axes, models, models[index]
        self._domain, self._outputs = axes.tariff.domain, list(axes.tariff.outputs)

    def statements(self) -> list[str]:
        smooth = self._smooth(self._model.smooth) if self._model.smooth else ()
        return [*self._dependence(), *self._regimes(), *smooth]

    def _axes_used(self, model: OutputModel) -> set[Axis]:
        subjects = [condition.subject for rule in model.regimes.rules for condition in rule.conditions]
        in_pieces = np.asarray(model.regimes.pieces[:, 1:].any(axis=0))
        amounts = [column for column, used in zip(self._axes.amounts, in_pieces, strict=False) if used]
        sources: list[object] = [*subjects, *(Axis(((column, 1),)) for column in amounts)]
        if model.smooth:
            sources += self._axes.inputs if model.smooth.fallback else model.smooth.sources
        inherited = (self._axes_used(self._models[parent]) for parent in model.parents)
        return {source for source in sources if isinstance(source, Axis)}.union(*inherited)

    def _dependence(self) -> Iterator[str]:
        names, used = self._domain.names, self._axes_used(self._model)
        columns = {column for axis in used for column in axis.columns(self._axes.tariff)}
        if ignored := [names[column] for column in self._axes.varying if column not in columns]:
            yield f"ignores {_join(ignored)}"
        hinted = {column for axis in used if axis.hint for column in axis.columns(self._axes.tariff)}
        counts = [column for column in self._axes.counts if column in columns - hinted]
        found: list[set[int]] = []
        for group in [*combinations(counts, 2), *combinations(counts, 3)]:
            for signs in product((-1, 1), repeat=len(group) - 1):
                move: Weights = tuple(zip(group, (1, *signs), strict=True))
                if all(map(Findings([move], []).allows, used)) and not any(pair < set(group) for pair in found):
                    found.append(set(group))
                    yield f"depends on {_join([names[c] for c in group])} only through {self._through(move)}"

    def _through(self, move: Weights) -> str:
        (first, _), *others = move
        if len(others) == 1:
            return "their sum" if others[0][1] < 0 else "their difference"
        return _join([Axis(((first, 1), (column, -sign))).show(self._domain) for column, sign in others])

    def _formula(self, regime: int) -> str:
        pieces = self._model.regimes.pieces
        if regime == len(pieces):
            return "its smooth part"
        names = ["", *(self._domain.names[column] for column in self._axes.amounts), *self._outputs]
        text = ""
        for name, factor in reversed(list(zip(names, pieces[regime], strict=False))):
            if factor:
                number = f"{abs(factor):.8g}"
                term = name if name and number == "1" else f"{number} × {name}" if name else number
                text += f" {'-' if factor < 0 else '+'} {term}"
        return text.removeprefix(" + ").strip() or "0"

    def _condition(self, condition: Condition) -> str:
        subject = condition.subject
        if isinstance(subject, Axis):
            return Axis(subject.weights, subject.hint, condition.threshold).show(self._domain, holds=condition.above)
        return f"{self._formula(subject[0])} {'>=' if condition.above else '<'} {self._formula(subject[1])}"

    def _regimes(self) -> Iterator[str]:
        regimes = self._model.regimes
        for place, (regime, conditions) in enumerate(regimes.rules):
            where = " and ".join(map(self._condition, conditions))
            yield f"is {'otherwise ' if place else ''}{self._formula(regime)} where {where}"
        if regimes.default < len(regimes.pieces):
            yield f"is {'otherwise ' if regimes.rules else ''}{self._formula(regimes.default)}"

    def _smooth(self, smooth: Smooth) -> Iterator[str]:
        ratio, names = smooth.ratio, self._domain.names
        assert ratio
        if smooth.fallback:
            yield "is interpolated by a Gaussian process, because no ratio of tables fits the answers as well"
            if seen := [names[column] for column in self._model.findings.ignored]:
                yield f"did not change with {_join(seen)} in any pair of answers"
            return
        if (
            ratio.form.amount is not None
            and self._axes.inputs[self._axes.varying.index(ratio.form.amount)] not in ratio.sources
        ):
            offsets = [block for block in ratio.expansion.weights if block.side == Side.OFFSET]
            is_fixed = offsets == [Block(Side.OFFSET)]
            fee = float(ratio.expansion.weights[offsets[0]][0]) * ratio.scale if is_fixed else 0.0
            plus = f", plus a fixed {fee:.4g}" if abs(fee) > np.median(ratio.sample.spec.unit(ratio.sample.y)) else ""
            plus = ", plus a fee that varies" if offsets and not is_fixed else plus
            yield f"is proportional to {names[ratio.form.amount]}{plus}"
        elif ratio.form.amount is not None:
            yield f"grows with {names[ratio.form.amount]}, but not in proportion"
        if links := [self._outputs[source] for source in ratio.sources if isinstance(source, int)]:
            yield f"builds on {_join(links)}"
        if tables := [axis.show(self._domain) for axis in smooth.rough_axes()]:
            yield f"follows tables by {_join(tables)}"
        steps = [axis for axis in ratio.sources if isinstance(axis, Axis) and axis.is_condition]
        if jumps := [axis.show(self._domain) for axis in sorted(steps) if not axis.is_comparison]:
            yield f"jumps or bends at {_join(jumps)}"
        conditions = [axis for axis in steps if axis.is_comparison]
        for axis in [axis for i, axis in enumerate(conditions) if axis.opposite not in conditions[:i]]:
            yield f"changes its formula where {axis.show(self._domain)}"
