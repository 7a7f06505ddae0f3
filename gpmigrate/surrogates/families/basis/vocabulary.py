"""The roles that a tariff's inputs could play. Their declared ranges rule some out; their names are never read."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from gpmigrate.formula.survival import Kind
from gpmigrate.mortality import OLDEST
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.structure import (
    FOR_LIFE,
    NOW,
    Context,
    Effect,
    Form,
    PresentValue,
    Rule,
    Shape,
    Status,
    Time,
    Years,
    spelt,
)
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff.axes import Axes, Axis, is_frequency

_CERTAIN = (Kind.YEARS, Kind.ENDOWMENT, Kind.ANNUITY)
_ENDLESS = (Kind.ANNUITY, Kind.COVER, Kind.RISING_COVER, Kind.RISING_ANNUITY)


def statuses(lives: Sequence[Years]) -> list[Status]:
    pairs = [Status(pair, rule) for pair in combinations(sorted(lives), 2) for rule in (Rule.JOINT, Rule.LAST)]
    return [*(Status((life,)) for life in lives), *pairs]


def _unique(times: Iterable[Time]) -> list[Time]:
    return list(dict.fromkeys(times))


class Vocabulary:
    """The `findings` are each output's."""

    def __init__(self, axes: Axes, findings: Sequence[Findings] = ()) -> None:
        self.tariff, self.domain, self._findings = axes.tariff, axes.tariff.domain, findings
        steps = [axis for own in findings for axis in (*own.jumps, *own.kinks)]
        self.generations = sorted({axis for own in findings for axis in own.switches})
        switching = {axis.weights[0][0] for axis in self.generations}
        single = [Years(((column, 1),)) for column in axes.counts if column not in switching]
        self._months = self._month_inputs(axes)
        self.dates = [years for years in single if years.span(self.domain)[0] > OLDEST][: c.MOST_PARTNERS]
        differences = (late.plus(early, -1) for late, early in permutations(self.dates, 2))
        self.counts = sorted(filter(self._is_time, [*single, *differences]), key=self.oddity)[: c.MOST_COUNTS]
        self.ages = list(filter(self._is_age, self.counts))
        self.amounts = [Context(Axis(((column, 1),))) for column in axes.amounts]
        self.frequencies = [axis for axis in axes.inputs if is_frequency(self.domain.inputs[axis.weights[0][0]])]
        self.groups = {axis: [Context(axis, Form.EQUALS, case) for case in (0.0, 1.0)] for axis in self.generations}
        self.numbers: list[Context] = []
        self._codes: list[Context] = []  # too many for a table each, but one of them may have a loading
        for axis, column in zip(axes.inputs, axes.varying, strict=True):
            if column in switching:
                continue
            spec = self.domain.inputs[column]
            if spec.size <= c.FEW_WORDS:
                cases = [Context(axis, Form.EQUALS, value) for value in spec.numbers(np.arange(spec.size)).tolist()]
                if spec.is_text or spec.size <= c.FEW_LEVELS:
                    self.groups[axis] = cases
                elif column not in axes.amounts:
                    self._codes += cases
            if not (spec.is_text or spec.size == 2 or column in axes.amounts or axis in self.frequencies):
                self.numbers.append(Context(axis))
        self._others = [Context(axis) for axis in dict.fromkeys([*steps, *axes.hints])]
        self._comparisons = [Context(axis) for axis in axes.comparisons][: c.MOST_COUNTS**2]

    def _month_inputs(self, axes: Axes) -> list[tuple[int, bool]]:
        """Each with whether it counts from the start of the contract, and not from the last anniversary."""
        spans = {c: self.domain.span({c: 1}) for c in axes.varying if self.domain.inputs[c].stride == 1}
        spans = {column: span for column, span in spans.items() if not self.domain.inputs[column].listed}
        within = [(column, False) for column, span in spans.items() if span == (0, c.MONTHS - 1)]
        longest = c.MONTHS * OLDEST
        return within + [(i, True) for i, (low, high) in spans.items() if low <= c.MONTHS and OLDEST < high <= longest]

    def ignored(self, output: int) -> set[int]:
        return set(self._findings[output].ignored if self._findings else ())

    def clocks(self, times: Sequence[Time], output: int) -> list[Time]:
        """When an output may be valued: at one of those times, or else by the first input in months that it feels."""
        for column, is_from_start in (each for each in self._months if each[0] not in self.ignored(output)):
            months = Years(((column, 1),), per_year=c.MONTHS)
            if is_from_start:
                return [(months._replace(is_blended=True),), (months,), *times]
            whole = [years for (years,) in times if column not in dict(years.weights)]
            return [*((years.plus(months)._replace(is_blended=True),) for years in [*whole, Years()]), *times]
        return list(times)

    def conditions(self, hypothesis: Hypothesis) -> list[Context]:
        """That a contract has, or has not, reached some year, some age, or some year before an end."""
        ends = {years for value in hypothesis.present_values for years in value.end if years.weights}
        found = []
        for now in (years for clock in hypothesis.clocks for years in clock):
            for since in [now, *map(now.plus, hypothesis.lives), *(now.plus(end, -1) for end in sorted(ends))]:
                least, greatest = (
                    int(end) - since.offset for end in since._replace(is_blended=False).span(self.domain)
                )
                found += [Axis(since.weights, threshold=since.per_year * (n + 1)) for n in range(least, greatest)]
        return [Context(axis, Form.EQUALS, case) for axis in dict.fromkeys(found) for case in (0.0, 1.0)]

    def span(self, context: Context) -> tuple[float, float]:
        return Years(context.axis.weights).span(self.domain)

    def _is_time(self, years: Years) -> bool:
        least, greatest = years.span(self.domain)
        return years.is_plain and least >= 0 and 0 < greatest <= OLDEST

    def _is_age(self, years: Years) -> bool:
        least, greatest = years.span(self.domain)
        return greatest >= c.LEAST_OLDEST_AGE and greatest - least >= c.LEAST_AGE_RANGE

    def oddity(self, age: Years) -> int:
        """How unlike an entry age its range is."""
        least, greatest = age.span(self.domain)
        return (least < c.USUAL_AGES[0]) + 2 * (greatest < c.USUAL_AGES[1])

    def rates(self, number: Context) -> list[Context]:
        """The ways in which a number could be an extra mortality or an interest rate."""
        (least, greatest), (low, high) = self.span(number), c.RATE_RANGE
        units = [unit for unit in c.RATE_UNITS if least * unit > -1 and low < greatest * unit < high]
        return [
            Context(number.axis, Form.LOG, unit) for unit in [*units, *[0.0] * (0 < least < greatest < OLDEST * 10)]
        ]

    def plain_times(self, lives: Sequence[Years]) -> list[Time]:
        """Terms, and the times at which a life reaches an age that an input gives."""
        others = [years for years in self.counts if years not in lives]
        terms = [years for years in others if years.span(self.domain)[0] < c.LEAST_END_AGE]
        return [(years,) for years in [*terms, *filter(self._is_time, (y.plus(x, -1) for y in others for x in lives))]]

    def _near_times(self, lives: Sequence[Years], known: Sequence[Time]) -> Iterator[Time]:
        yield from ((Years((), years),) for years in c.FIXED_TIMES)
        ends = (Years((), age).plus(life, -1) for life in lives for age in c.FIXED_AGES)
        yield from ((years,) for years in ends if self._is_time(years))
        plain = [years for (years,) in self.plain_times(lives)]
        for (years,) in (time for time in known if len(time) == 1 and time != NOW):
            moved = (years.plus(other, sign) for other in [*plain, Years((), 1)] for sign in (1, -1))
            yield from ((other,) for other in moved if other.is_plain and other.span(self.domain)[1] > 1)
            least, greatest = years.span(self.domain)
            yield from ((Years((), cap), years) for cap in c.CAPS if least < cap < greatest)
            yield from (tuple(sorted((other, years))) for other in plain if other != years)

    def present_values(self, hypothesis: Hypothesis) -> list[PresentValue]:
        """Those on the roles found so far, and those with one more time, start or life."""
        values, lives = hypothesis.present_values, hypothesis.lives
        starts = _unique([NOW, *(value.start for value in values)])
        whole = [start for start in starts[1:] if start[0].per_year == 1]
        known, plain = _unique([FOR_LIFE, *(value.end for value in values), *whole]), self.plain_times(lives)
        own = [*statuses(lives), *(Status(pair, Rule.REVERSION) for pair in permutations(lives, 2))]
        ends = _unique([*known, *plain, *self._near_times(lives, known)])
        groups = [(status, start, ends) for status in [*own, Status()] for start in starts]
        later = [time for time in [*plain, (Years((), 1),)] if time not in starts]
        groups += [(status, start, _unique([*known, *plain])) for status in own for start in later]
        free = [age for age in self.ages[: c.MOST_PARTNERS] if not hypothesis.timed & dict(age.weights).keys()]
        for life in [age for age in free if age not in lives] if len(lives) < 2 else []:
            further = _unique([*known, *self.plain_times([*lives, life])])
            groups += [(new, start, further) for new in statuses([*lives, life]) if new not in own for start in starts]
        found = (
            PresentValue(kind, status, start, end)
            for status, start, times in groups
            for kind in (list(Kind)[1:] if status.lives else _CERTAIN)
            for end in times
            if end != start and (end or (status.lives and kind in _ENDLESS))
        )
        return list(dict.fromkeys([*found, *values]))

    def free(self, hypothesis: Hypothesis) -> tuple[list[Context], list[Context]]:
        """The groups and the numbers that are neither ages nor times."""
        groups = [case for axis, cases in self.groups.items() if axis.column not in hypothesis.timed for case in cases]
        return groups, [number for number in self.numbers if number.axis.column not in hypothesis.timed]

    def contexts(self, hypothesis: Hypothesis, *, is_last_resort: bool) -> list[Context]:
        forms = (Form.RECIPROCAL, Form.WITHIN_YEAR, Form.VALUE)
        found = [*self.amounts, *(Context(axis, form) for axis in self.frequencies for form in forms), *self._others]
        own = (factor for factor in hypothesis.factors if isinstance(factor, Context))
        groups, numbers = self.free(hypothesis)
        terms = {years for value in hypothesis.present_values for years in value.end if not years.offset}
        terms = {years for years in terms if hypothesis.clocks and years.span(self.domain)[0] > 0}
        found += [Context(Axis(years.weights), Form.RECIPROCAL) for years in sorted(terms)]
        found += [code for code in self._codes if code.axis.column not in hypothesis.timed]
        return list(dict.fromkeys([*found, *groups, *numbers, *self._comparisons * is_last_resort, *own]))

    def effects(self, hypothesis: Hypothesis, depth: int) -> list[Effect]:
        """Those one step from the present ones. The deeper the search, the more kinds of select years."""
        groups, numbers = self.free(hypothesis)
        # One of two levels is enough, and keeps equal effects from going by two names.
        groups = [g for g in groups if g.axis not in self.frequencies and [g] != self.groups[g.axis][:-1]]
        free, found = [*groups, *numbers, *(rate for number in numbers for rate in self.rates(number))], []
        for life in [None, *hypothesis.lives]:
            cohorts = [date.plus(life, -1) for date in self.dates if life and len(life.weights) == 1]
            born = [Context(Axis(years.weights)) for years in cohorts]
            for contexts in dict.fromkeys(effect.contexts for effect in hypothesis.effects if effect.life == life):
                others = (other for other in [*free, *born] if all(other.axis != taken.axis for taken in contexts))
                crossed = [contexts, *(tuple(sorted((*contexts, other), key=spelt)) for other in others)]
                found += [Effect(life, some) for some in crossed]
                if life:
                    curved = (some for some in crossed if all(context.form != Form.LOG for context in some))
                    found += [Effect(life, some, Shape.SMOOTH) for some in curved]
                    found += [Effect(life, contexts, Shape.ROUGH)]
                    found += [Effect(life, contexts, Shape.SELECT, n) for n in c.SELECT_YEARS if depth or not contexts]
        found += [Effect(None, (), Shape.SELECT, c.YIELD_CURVE_YEARS)] * (depth == len(c.RATES) - 1)
        return [effect for effect in dict.fromkeys(found) if effect not in hypothesis.effects]
