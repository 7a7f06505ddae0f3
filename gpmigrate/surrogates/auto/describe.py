"""What the model of one output has learned, in the tariff's own words."""

from collections.abc import Iterator, Mapping
from itertools import combinations, product

from gpmigrate.surrogates.auto.output import OutputModel
from gpmigrate.surrogates.auto.regimes import Condition
from gpmigrate.surrogates.wording import listed
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff.axes import Axes, Axis, Weights


class Description:
    """Statements are read off the model, so they hold for what it predicts, whatever the survey guessed."""

    def __init__(self, axes: Axes, models: Mapping[str, OutputModel], name: str) -> None:
        self._axes, self._domain, self._models, self._model = axes, axes.tariff.domain, models, models[name]
        self._used = self._axes_used(self._model)
        self._columns = {column for axis in self._used for column in axis.columns(axes.tariff)}

    def statements(self) -> list[str]:
        smooth = self._model.smooth.statements() if self._model.smooth else ()
        return [*self._dependence(), *self._regimes(), *smooth, *self._needless()]

    def _axes_used(self, model: OutputModel) -> set[Axis]:
        inherited = (self._axes_used(self._models[parent]) for parent in model.parents)
        return {source for source in model.sources if isinstance(source, Axis)}.union(*inherited)

    def _needless(self) -> Iterator[str]:
        if seen := [self._domain.names[column] for column in self._model.findings.ignored if column in self._columns]:
            yield f"did not change with {listed(seen)} in any pair of answers"

    def _dependence(self) -> Iterator[str]:
        names, used, columns = self._domain.names, self._used, self._columns
        if ignored := [names[column] for column in self._axes.varying if column not in columns]:
            yield f"ignores {listed(ignored)}"
        hinted = {column for axis in used if axis.hint for column in axis.columns(self._axes.tariff)}
        counts = [column for column in self._axes.counts if column in columns - hinted]
        found: list[set[int]] = []
        for group in [*combinations(counts, 2), *combinations(counts, 3)]:
            for signs in product((-1, 1), repeat=len(group) - 1):
                move: Weights = tuple(zip(group, (1, *signs), strict=True))
                if all(map(Findings([move], []).allows, used)) and not any(pair < set(group) for pair in found):
                    found.append(set(group))
                    yield f"depends on {listed([names[c] for c in group])} only through {self._through(move)}"

    def _through(self, move: Weights) -> str:
        (first, _), *others = move
        if len(others) == 1:
            return "their sum" if others[0][1] < 0 else "their difference"
        return listed([Axis(((first, 1), (column, -sign))).show(self._domain) for column, sign in others])

    def _formula(self, regime: int) -> str:
        pieces = self._model.regimes.pieces
        if regime < 0:
            first, limits = self._model.regimes.limited[-1 - regime]
            text = self._formula(first)
            for other, is_floor in limits:
                text = f"{'max' if is_floor else 'min'}({text}, {self._formula(other)})"
            return text
        if regime == len(pieces):
            return "its smooth part"
        ingredients = self._model.regimes.ingredients
        names = ["", *(part.show(self._domain) if isinstance(part, Axis) else part.name for part in ingredients)]
        text = ""
        for name, factor in reversed(list(zip(names, pieces[regime], strict=True))):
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
