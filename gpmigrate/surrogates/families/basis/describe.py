"""What one output's hypothesis depends on, and what it says in the tariff's words."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpmigrate.formula import Node
from gpmigrate.formula.basis import interest
from gpmigrate.formula.survival import Commutation, Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Anchor, Hypothesis, functions
from gpmigrate.surrogates.families.basis.structure import (
    NOW,
    Accrued,
    Context,
    Effect,
    Place,
    PresentValue,
    Reached,
    Result,
    Shape,
    Side,
    Time,
    Years,
)
from gpmigrate.surrogates.wording import listed
from gpmigrate.tariff import Domain, Tariff
from gpmigrate.tariff.axes import Axis


def table_axes(hypothesis: Hypothesis) -> list[Axis]:
    """The ages at which its present values start and end."""
    ages = (
        life.plus(years)
        for value in hypothesis.present_values
        for life in value.status.lives
        for years in (*value.start, *value.end)
        if years.per_year == 1
    )
    return list(dict.fromkeys(Axis(age.weights) for age in ages if age.weights))


def sources(hypothesis: Hypothesis, domain: Domain) -> list[Axis]:
    """Only attained ages count, unless mortality or interest changes with the year of the contract."""
    has_years = any(effect.shape == Shape.SELECT for effect in hypothesis.effects)
    anchors = [anchor for own in hypothesis.published.values() for anchor in own]
    has_years |= any(anchor.table.select.size for anchor in anchors)
    sums = list(hypothesis.lives) * has_years
    for value in hypothesis.present_values:
        times = [*value.start, *value.end]
        sums += [years for years in times if has_years or years.span(domain)[0] < 0]
        sums += [] if value.status.lives else [end.plus(start, -1) for start in value.start for end in value.end]
        sums += list(value.status.lives) * any(years.span(domain)[0] < 0 for years in times)
    accrued = [factor for factor in hypothesis.factors if isinstance(factor, Accrued)]
    if accrued or any(years.per_year > 1 for clock in hypothesis.clocks for years in clock):
        values = [factor for factor in hypothesis.factors if isinstance(factor, PresentValue)]
        times = [
            *hypothesis.lives,
            *(y for v in values for y in (*v.start, *v.end)),
            *(y for a in accrued for y in a.until),
        ]
        sums = [Years(((column, 1),)) for years in times for column, _ in years.weights]
    contexts = [factor for factor in hypothesis.factors if isinstance(factor, Context)]
    contexts += [
        context for own in (*(e.contexts for e in hypothesis.effects), *(a.group for a in anchors)) for context in own
    ]
    axes = [*table_axes(hypothesis), *(Axis(years.weights) for years in sums if years.weights)]
    return list(dict.fromkeys([*axes, *(context.axis for context in contexts)]))


class Description:
    def __init__(
        self, hypothesis: Hypothesis, domain: Domain, amounts: list[Context], unit: float, *, is_settled: bool
    ) -> None:
        self._is_settled = is_settled
        self._hypothesis, self._domain, self._amounts, self._unit = hypothesis, domain, amounts, unit

    def statements(self) -> Iterator[str]:
        hypothesis = self._hypothesis
        yield from self._scaling()
        steps = [
            factor.axis for factor in hypothesis.factors if isinstance(factor, Context) and factor.axis.is_condition
        ]
        if jumps := [axis.show(self._domain) for axis in sorted(steps) if not axis.is_comparison]:
            yield f"jumps or bends at {listed(jumps)}"
        values = [value for value in hypothesis.present_values if value.status.lives]
        if not values:
            yield "is modelled without mortality"
            return
        ends = dict.fromkeys(self._time(value.end) for value in values if value.end)
        ends |= dict.fromkeys(["the end of life"] * any(not v.end or v.kind == Kind.DEFERRED for v in values))
        starts = dict.fromkeys(self._time(value.start) for value in values)
        lives = listed([self._years(life) for life in hypothesis.lives])
        yield (
            f"is modelled by present values on {'a life' if len(hypothesis.lives) == 1 else 'two lives'} aged {lives}, "
            f"from {listed(list(starts))} to {listed(list(ends))}"
        )
        for life in hypothesis.lives:
            yield from self.mortality(life)
        inputs = self._inputs(effect for effect in hypothesis.effects if not effect.life)
        if inputs := [name for name in inputs if name not in self._undecided]:
            yield f"has interest that changes with {listed(inputs)}"
        if self._undecided:
            names = listed(self._undecided)
            yield f"has mortality or interest that changes with {names}; the answers do not tell which"

    @property
    def _undecided(self) -> list[str]:
        """While the interest is not known, what an input does to it can pass for mortality, and the other way round."""
        effects = () if self._hypothesis.is_interest_known else self._hypothesis.effects
        of_lives = self._inputs(effect for effect in effects if effect.life and self._is_material(effect))
        return [name for name in self._inputs(effect for effect in effects if not effect.life) if name in of_lives]

    def _scaling(self) -> Iterator[str]:
        values = {term: number for term, number in self._hypothesis.terms.items() if term.is_value}
        if len(used := [amount for amount in self._amounts if amount in self._hypothesis.factors]) != 1:
            return
        name = used[0].axis.show(self._domain)
        fees = {term: number for term, number in values.items() if used[0] not in term.factors}
        is_loaded = any(Place(output, Side.LOADING) in self._hypothesis.by_place for output in self._hypothesis.noise)
        contexts = [factor for factor in self._hypothesis.factors if isinstance(factor, Context) and factor != used[0]]
        is_bent = any(isinstance(factor, Place | Result | Reached) for factor in self._hypothesis.factors)
        is_bent |= any(term.place[1] == Side.ADJUSTMENT for term in self._hypothesis.terms if term.is_of_output)
        if is_bent:
            return
        if any(context.axis.hint or context.axis.weights == used[0].axis.weights for context in contexts):
            yield f"grows with {name}, but not in proportion"
        elif fees and (is_loaded or any(term.factors for term in fees)):
            yield f"is proportional to {name}, plus a part that does not grow with it"
        else:
            fee = sum(fees.values())
            yield f"is proportional to {name}" + f", plus a fixed {fee:.4g}" * (abs(fee) > self._unit)

    def mortality(self, life: Years) -> Iterator[str]:
        own = [effect for effect in self._hypothesis.effects if effect.life == life]
        is_fitted = any(effect.is_of_groups and effect.shape in (Shape.SMOOTH, Shape.ROUGH) for effect in own)
        own = [effect for effect in own if not effect.contexts or self._is_material(effect)]
        subject = f"mortality at {self._years(life)}" if len(self._hypothesis.lives) > 1 else "mortality"
        has_select = self._hypothesis.can_show_select_years and any(effect.shape == Shape.SELECT for effect in own)
        select = ["the first years of the contract"] * has_select
        if life in self._hypothesis.published and self._is_settled and not is_fitted:
            for anchor in self._hypothesis.published[life]:
                yield f"has {subject} that matches {self._table(anchor, own)}"
            own = [effect for effect in own if not effect.is_of_groups]
        else:
            groups = [Effect(life, anchor.group) for anchor in self._hypothesis.anchors(life)]
            yield f"has {subject} from a fitted table"
            own += groups
        if changes := [*(name for name in self._inputs(own) if name not in self._undecided), *select]:
            yield f"has {subject} that changes with {listed(changes)}"

    def _is_material(self, effect: Effect) -> bool:
        """A tiny effect may only make up for the fitted interest, and would be taken for a rule of the tariff."""
        table = self._hypothesis.effects[effect].values @ functions(effect.shape, effect.years)
        return bool(np.abs(table).max() > c.MATERIAL)

    def _table(self, anchor: Anchor, effects: list[Effect]) -> str:
        levels = [e for e in effects if e.shape == Shape.LEVEL and set(e.contexts) <= set(anchor.group)]
        level = sum(float(self._hypothesis.effects[effect].values[0]) for effect in levels)
        # A rating or a trend is centred on the middle of its range, so the level is then no multiple of the table.
        is_known = all(
            e.is_of_groups and e.is_by_age and {x.axis for x in e.contexts} <= {x.axis for x in anchor.group}
            for e in effects
        )
        multiple = "a multiple of " if not is_known else f"{np.exp(level):.4g} times " * (abs(level) > c.SAME)
        where = listed([self._case(case) for case in anchor.group])
        return f"{multiple}{anchor.table.name}{f' where {where}' if where else ''}"

    def _case(self, case: Context) -> str:
        if case.axis.is_condition:
            return case.axis.show(self._domain, holds=bool(case.number))
        column = case.axis.weights[0][0]
        spec = self._domain.inputs[column]
        level = int(case.number) if spec.is_text else int(spec.levels(np.array([case.number]))[0])
        return f"{self._domain.names[column]} is {spec.show(level)}"

    def _inputs(self, effects: Iterable[Effect]) -> list[str]:
        return list(dict.fromkeys(context.axis.show(self._domain) for effect in effects for context in effect.contexts))

    def _years(self, years: Years) -> str:
        if years.per_year > 1:
            exact = f"({Axis(years.weights).show(self._domain)}) / {years.per_year}"
            return f"{exact}, linear between anniversaries," if years.is_blended else f"the whole years in {exact}"
        plus = [self._domain.names[column] for column, sign in years.weights if sign > 0]
        minus = [self._domain.names[column] for column, sign in years.weights if sign < 0]
        (plus if years.offset > 0 else minus).extend([str(abs(years.offset))] * bool(years.offset))
        return " - ".join([" + ".join(plus) or "0", *minus])

    def _time(self, time: Time) -> str:
        words = [self._years(years) for years in time]
        return "the start" if time == NOW else words[0] if len(words) == 1 else f"min({', '.join(words)})"


def basis_in_words(hypothesis: Hypothesis, tariff: Tariff, force: Node) -> Iterator[str]:
    """Tables have a name, and the interest a figure, only as far as the answers show them."""
    description = Description(hypothesis, tariff.domain, [], 0.0, is_settled=hypothesis.is_tidy)
    for life in hypothesis.lives:
        yield from (statement.removeprefix("has ") for statement in description.mortality(life))
    rates = interest(Commutation(force, (), 1))
    if not hypothesis.is_interest_known or not rates:
        yield (
            "interest not named: the answers so far do not tell it from mortality and running costs, so the fitted "
            "tables and costs are one of many sets that give the same values"
        )
        return
    shares = rates.tables[rates.table_of, 0]
    if len(rates.inputs) == 1 and not rates.inputs[0].is_text:
        values = tariff.domain.inputs[rates.inputs[0].column].numbers(rates.cases[:, 0])
        for unit, words in zip(c.RATE_UNITS, ("", ", in per cent"), strict=True):
            if np.allclose(shares, values * unit, rtol=0, atol=c.KNOWN_INTEREST):
                yield f"interest as given by {rates.inputs[0].name}{words}"
                return
    for table, rate in enumerate(rates.tables[: c.MOST_RATES, 0].tolist()):
        is_round, where = abs(rate - round(rate, 6)) < c.ARITHMETIC, rates.where(tariff.domain, table)
        yield f"interest {'' if is_round else 'of about '}{round(100 * rate, 4):g}%" + f" where {where}" * bool(where)
