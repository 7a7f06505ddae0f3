"""Life contingencies as an actuary computes them: q and interest, commutation columns, and present values."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.exporting.draft import Draft
from gpmigrate.exporting.lookups import input_axis, tabled, tidied
from gpmigrate.exporting.plan import Axis, UnwritableError, call
from gpmigrate.formula import Constant, Node, Reference, as_node
from gpmigrate.formula.basis import Rates, interest, mortality, tabulated
from gpmigrate.formula.inputs import Input
from gpmigrate.formula.program import in_order, substituted
from gpmigrate.formula.survival import (
    CERTAIN,
    LEAST_LOG,
    SUMMED,
    Accrual,
    ByYear,
    Commutation,
    EachYear,
    SurvivalSum,
    Year,
    present_value,
)

_DIGITS = 13  # more would show only the noise of exp(log q)
_MOST_BANDS = 0.5  # of an input's values, for its table to be listed by bands
_UNCHECKED = "Ages that no policy of the tariff reaches move no result, and are not checked."


def _by_group(draft: Draft, rates: Rates | None, kept: int = 0) -> tuple[list[Axis], Floats]:
    """The axes of the inputs that the rates vary with, and the rates. The last `kept` inputs are left to the caller."""
    if rates is None:
        raise UnwritableError("mortality or interest that varies with more groups than tables can list")
    axes: list[Axis] = []
    values: Any = tidied(np.minimum(rates.tables, 1 if rates.age else np.inf), _DIGITS)[rates.table_of].reshape(
        *(node.size for node in rates.inputs), -1
    )
    for node in rates.inputs[: len(rates.inputs) - kept]:
        changes = np.diff(np.moveaxis(values, len(axes), 0).reshape(node.size, -1), axis=0).any(axis=1)
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        if len(starts) == 1:
            values = values.take(0, axis=len(axes))
        elif node.listed or len(starts) > _MOST_BANDS * node.size:
            axes.append(input_axis(draft, node.column))
        else:
            values = values.take(starts, axis=len(axes))
            axes.append(input_axis(draft, node.column, starts))
    return axes, values


def _year_axis(draft: Draft, years: int) -> Axis:
    return Axis(draft.plan.year, range(years), EachYear())


def _interest(draft: Draft, commutation: Commutation) -> tuple[Node, bool]:
    """And whether it is the same in all years."""
    axes, values = _by_group(draft, interest(commutation))
    meaning = "The yearly interest. Numbers in the formulas may rest on it too"
    if np.ptp(values, axis=-1).any():
        axes.append(_year_axis(draft, values.shape[-1]))
        return draft.step("interest", tabled(draft, "interest_rates", meaning, axes, values), meaning), False
    if axes:
        return draft.step("interest", tabled(draft, "interest_rates", meaning, axes, values[..., 0]), meaning), True
    rate, plan = Constant(float(values[0])), draft.plan
    known = (name for name in plan.parameters if plan.steps[name] == (rate, meaning))
    return next(known, None) or draft.parameter("interest", rate, meaning), True


def _ages(draft: Draft, age: Node, count: int) -> range:
    least, greatest = np.clip(draft.plan.span(age), 0, count - 1)
    return range(int(least), int(greatest) + 1)


def _q(draft: Draft, life: Node, years: int) -> Node:
    rates = mortality(life)
    axes, values = _by_group(draft, rates)
    assert rates
    assert rates.age
    age, count = draft.of(rates.age), values.shape[-1]
    attained = draft.operation("add", age, EachYear())
    ages = _ages(draft, attained, count)
    attained = draft.step("attained_age", attained, "The age at the start of the year")
    select = [part for part in in_order([life]) if isinstance(part, ByYear) and not part.sliding]
    period = min(max((part.values.shape[1] for part in select), default=0), years)
    if period < years:
        meaning = f"q, the probability of dying within a year{', after the select years' * bool(period)}. {_UNCHECKED}"
        ultimate = tabled(draft, "mortality", meaning, [*axes, Axis("age", ages, attained)], values[..., ages])
        if not period:
            return ultimate
    entries, last = _ages(draft, age, count), len(draft.plan.inputs)
    entry = Input("entry age", last, len(entries), (), entries.start, 1, 0)
    parts = (part for part in in_order([life]) if isinstance(part, ByYear) and part.age == rates.age)
    by_entry = substituted(life, {part: replace(part, age=entry) for part in parts})
    axes, values = _by_group(draft, tabulated(by_entry, entry, has_select_years=False), kept=1)
    axes += [Axis("entry_age", entries, age), _year_axis(draft, period)]
    meaning = f"q by the age at entry and the year of the contract, from 0. {_UNCHECKED}"
    selected = tabled(draft, "select_mortality", meaning, axes, values[..., :period])
    return call("where", call("less", EachYear(), period), selected, ultimate) if period < years else selected


def commutation_columns(draft: Draft, commutation: Commutation) -> Callable[[str], Reference]:
    """Gives a column by its letter."""
    step, (rate, is_level) = draft.step, _interest(draft, commutation)
    lives = [step("qx", _q(draft, life, commutation.years), "Dying within the year") for life in commutation.log_rates]
    survivals = [as_node(np.maximum(1 - q, round(1 - CERTAIN, _DIGITS))) for q in lives]
    surviving = draft.short("px", math.prod(survivals, start=as_node(1)), "Surviving the year, never quite 0")
    v = step("v", 1 / (1 + rate), "The discount for one year")
    discount = call("power", v, EachYear()) if is_level else step("discount", call("product_before", v))
    alive = (
        step("lx", call("product_before", surviving), "Alive at the start of the year, of 1 at entry") if lives else 1
    )

    draft.statuses += bool(lives)
    status = "_certain" if not lives else f"_{draft.statuses}" * (draft.statuses > 1)

    @cache
    def column(letter: str) -> Reference:
        if letter == "D":
            least = float(f"{np.exp(LEAST_LOG):.0e}")
            value = as_node(np.maximum(alive * discount, least))
            if commutation.years < draft.plan.years:
                value = call("where", call("less", EachYear(), commutation.years), value, 0)
            return step(f"Dx{status}", value, "The living, discounted to entry" if lives else "The discount to entry")
        if letter == "C":
            dying = lives[0] if len(lives) == 1 else 1 - surviving
            return step(f"Cx{status}", column("D") * dying * v, "The year's deaths, discounted to entry")
        summed = column(SUMMED[letter])
        return step(f"{letter}x{status}", call("sum_from", summed), f"The sum of {summed.name} from this year on")

    return column


def year_within(draft: Draft, year: Year) -> Node:
    """A limit that no policy of the domain passes is left out."""
    number, earliest, span = draft.of(year.number), draft.of(year.earliest), draft.plan.span
    within = number if span(call("subtract", number, earliest))[0] >= 0 else call("maximum", number, earliest)
    is_early = max(span(number)[1], span(earliest)[1]) <= year.latest
    return as_node(within if is_early else call("minimum", within, year.latest))


def survival_sum(draft: Draft, node: SurvivalSum) -> Node:
    column = draft.of(node.commutation)
    start, end = (draft.short("duration", draft.of(year), "In years from entry") for year in (node.start, node.end))
    first, last = draft.word_for(start, ""), draft.word_for(draft.of(node.end.number), draft.word_for(end, ""))
    value = present_value(node.kind, lambda letter, year: call("at", column(letter), year), start, end)
    kind = node.kind if node.commutation.log_rates else f"certain {node.kind}"
    wish = f"{kind}_{last}" if start == Constant(0.0) else f"{kind}_{first}_to_{last}"
    return draft.step(wish, value, f"Present value: {kind}, from {first} to {last}")


def accrued(draft: Draft, node: Accrual) -> Node:
    until, growth, added = draft.of(node.until), draft.of(node.growth), draft.short("yearly", draft.of(node.added))
    if draft.plan.span(until)[1] > node.years:
        until = call("minimum", until, node.years)
    grown = added if growth == Constant(1.0) else added * call("power", growth, call("subtract", until, EachYear()))
    is_due = call("and", call("greater", EachYear(), 0), call("less_equal", EachYear(), until))
    column = draft.step("added", call("where", is_due, grown, 0), "What this year adds to the accrued sum")
    return draft.step("accrued", call("total", column), f"The sum of {column.name} over the years")
