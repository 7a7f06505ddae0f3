"""Turns each kind of node into steps and tables, or refuses it."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpmigrate.exporting.draft import Draft
from gpmigrate.exporting.lines import broken_into_lines
from gpmigrate.exporting.lookups import listed_place, looked_up, role_of
from gpmigrate.exporting.plan import Plan, Result, UnwritableError, call
from gpmigrate.exporting.survival import accrued, commutation_columns, survival_sum, year_within
from gpmigrate.formula import Constant, Formula, Node, Reference, as_node
from gpmigrate.formula.functions import Kernel, Polynomial, Rounding, TieRounding
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.listing import PlaceAmong
from gpmigrate.formula.node import Cases, Operation, Quotient
from gpmigrate.formula.program import in_order
from gpmigrate.formula.survival import Accrual, ByYear, Commutation, EachYear, SurvivalSum, Year
from gpmigrate.formula.tables import Crossing, Nearest, Offset, Table
from gpmigrate.formula.words import written
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.operations import OPERATIONS

_ON_WHOLE_NUMBERS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    "//": lambda a, b: np.floor(a / b),
    "%": lambda a, b: a - b * np.floor(a / b),
}


def _itself(draft: Draft, node: Node) -> Node:
    return node


def _operation(draft: Draft, node: Operation) -> Node:
    match node:
        case Operation(
            "multiply", (Quotient(Constant(1.0), divisor), other) | (other, Quotient(Constant(1.0), divisor))
        ):
            return _quotient(draft, Quotient(other, divisor))
        case Operation("add", (Constant(shift), Table() as table)):
            return looked_up(draft, Table(table.key, shift + table.values), role_of(draft, node))
    return draft.operation(node.function, *map(draft.of, node.operands))


def _quotient(draft: Draft, node: Quotient) -> Node:
    return call("ratio", draft.of(node.numerator), draft.short("divisor", draft.of(node.denominator)))


def _cases(draft: Draft, node: Cases) -> Node:
    if (node.conditions, node.results) == ((np.greater_equal(0, node.otherwise),), (Constant(0.0),)):
        return call("maximum", draft.of(node.otherwise), 0)
    chosen: Node = draft.of(node.otherwise)
    for condition, result in zip(node.conditions[::-1], node.results[::-1], strict=True):
        chosen = call("where", draft.truth(draft.of(condition)), draft.of(result), chosen)
    return chosen


def _polynomial(draft: Draft, node: Polynomial) -> Node:
    children: Any = {child: draft.of(child) for child in node.children}
    return as_node(node.compute(children))


def _tie_rounding(draft: Draft, node: TieRounding) -> Node:
    children: Any = {node.number: draft.short("before_rounding", draft.of(node.number))}
    return as_node(node.compute(children))


def _reference(draft: Draft, node: Reference) -> Node:
    definition: Node = draft.of(draft.formula.values[node])
    if node.name not in draft.outputs or node.part not in ("", "unrounded"):
        wish = f"{draft.outputs.get(node.name, node.name)}_{node.part}"
        return draft.parameter(wish, definition) if isinstance(definition, Constant) else draft.step(wish, definition)
    if not draft.plan.tariff.outputs[node.name].round and not node.part:
        return definition
    if draft.plan.tariff.outputs[node.name].round and node.part:
        return draft.step(f"{draft.outputs[node.name]}_unrounded", definition)
    return draft.define(draft.outputs[node.name], definition)


def _kernel(draft: Draft, node: Kernel) -> Node:
    raise UnwritableError("a Gaussian process, which interpolates answers and has no tables or formula to write down")


FORMS: dict[type[Node], Callable[[Draft, Any], Any]] = {
    Constant: _itself,
    Input: _itself,
    Level: _itself,
    EachYear: _itself,
    Operation: _operation,
    Quotient: _quotient,
    Cases: _cases,
    Polynomial: _polynomial,
    Rounding: lambda draft, node: call("round", draft.of(node.number), node.step),
    TieRounding: _tie_rounding,
    Reference: _reference,
    Table: looked_up,
    PlaceAmong: listed_place,
    Commutation: commutation_columns,
    Year: year_within,
    SurvivalSum: survival_sum,
    Accrual: accrued,
    Kernel: _kernel,
}
# These are written by the table or the commutation columns that they belong to.
PARTS_OF_OTHERS: tuple[type[Node], ...] = (Offset, Nearest, Crossing, ByYear)


def _form(draft: Draft, node: Node) -> Any:
    if type(node) not in FORMS:
        raise UnwritableError(f"a part of the kind {type(node).__name__}, which has no written form")
    return FORMS[type(node)](draft, node)


def _is_whole(node: Node) -> bool:
    match node:
        case Input():
            return not node.decimals and all(isinstance(v, str) or float(v).is_integer() for v in node.listed)
        case Operation(function, operands):
            return function not in ("divide", "power") and (function == "floor" or all(map(_is_whole, operands)))
    return isinstance(node, Constant) and float(node.value).is_integer()


def _in_a_rule(operation: str, a: Node, b: Node) -> Any:
    """Whole numbers need none of the guards against the last bits of decimals."""
    is_simple = operation in _ON_WHOLE_NUMBERS and _is_whole(a) and _is_whole(b)
    return as_node((_ON_WHOLE_NUMBERS[operation] if is_simple else OPERATIONS[operation].on_points)(a, b))


def _in_words(formula: Formula) -> list[tuple[str, str]]:
    basis, formulas, notation = written(formula)
    parts = [*basis.items(), *((name, [text]) for name, text in formulas.items()), ("where", notation)]
    return [(label * (not place), line) for label, lines in parts for place, line in enumerate(lines)]


def plan_of(tariff: Tariff, formula: Formula, sha256: str) -> Plan:
    """Raises UnwritableError."""
    nodes = in_order(formula.values.values())
    users = defaultdict(list)
    for node in nodes:
        for child in node.children:
            users[child].append(node)
    draft = Draft(tariff, formula, sha256, _form, users)
    lengths = [node.years + isinstance(node, Accrual) for node in nodes if isinstance(node, Commutation | Accrual)]
    plan = draft.plan
    plan.years = max(lengths, default=0)
    for rule in tariff.domain.constraints:
        holds = rule.run(partial(Input.of, tariff.domain), as_node, lambda operation: partial(_in_a_rule, operation))
        name = plan.names.new("rule", numbered=True)
        plan.rules.append(draft.define(name, draft.truth(draft.of(holds)), " ".join(rule.text.split())))
    for name in tariff.outputs:
        try:
            plan.results[name] = Result(draft.of(Reference(name)), draft.of(Reference.unrounded(name)))
        except UnwritableError as error:
            raise UnwritableError(f"{name} rests on {error}") from None
    plan.in_words = _in_words(formula)
    return broken_into_lines(plan)
