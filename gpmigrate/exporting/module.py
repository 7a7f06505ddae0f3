"""A plan as a Python module that needs only NumPy and pandas. The user's words stand in it as `repr` has them."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints
from gpmigrate.exporting import standalone
from gpmigrate.exporting.plan import Grid, Match, Plan
from gpmigrate.exporting.syntax import Python, number_text
from gpmigrate.formula import Reference
from gpmigrate.tariff import Input

_WIDTH = 120
_HEAD = '''"""A tariff that gpmigrate has learned from a calculator's answers. It needs only NumPy and pandas.

Call `price`. The tariff's formulas are in `calculate`, and its inputs and tables are at the end of the file.
"""
'''
_PRICE = '''def price(policies, *, rounded=True):
    """A data frame of outputs, for one of policies. Raises ValueError if a policy is outside the tariff."""
    return priced(policies, INPUTS, rules, lambda *inputs: calculate(*inputs)[0 if rounded else 1])'''


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _in_words(plan: Plan) -> Iterator[str]:
    margin = max((len(label) + 2 for label, _ in plan.in_words), default=0)
    yield from ["#"] * bool(plan.in_words)
    for label, text in plan.in_words:
        line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in label.ljust(margin) + text)
        yield from textwrap.wrap(line, _WIDTH, initial_indent="# ", subsequent_indent="#".ljust(margin + 4))


def _listed(start: str, items: Sequence[str], end: str, indent: str = "") -> list[str]:
    line = f"{indent}{start}{', '.join(items)}{end}"
    return [line] if len(line) <= _WIDTH else [indent + start, *(f"{indent}    {i}," for i in items), indent + end]


def _assignments(syntax: Python, names: Sequence[Reference], indent: str = "    ") -> Iterator[str]:
    for name in names:
        node, meaning = syntax.plan.steps[name]
        line = f"{indent}{syntax.reference(name)} = {syntax.text(node)}"
        if len(commented := f"{line}  # {meaning}") <= _WIDTH:
            yield commented if meaning else line
        else:
            yield from (*_comment(meaning, indent), line)


def _rules(syntax: Python, arguments: Sequence[str]) -> Iterator[str]:
    plan = syntax.plan
    yield from _listed("def rules(", arguments, "):")
    yield '    """The constraints of the tariff, and whether each policy meets them."""'
    yield from _assignments(syntax, [name for name in plan.leading_to(plan.rules) if name not in plan.rules])
    entries = [f"{plan.steps[rule].meaning!r}: {syntax.text(plan.steps[rule].node)}" for rule in plan.rules]
    yield from _listed("return {", entries, "}", "    ")


def _calculate(syntax: Python, arguments: Sequence[str]) -> Iterator[str]:
    plan, done = syntax.plan, set[Reference]()
    yield from _listed("def calculate(", arguments, "):")
    yield '    """The outputs, and the same before rounding. Each input is an array with an entry for each policy."""'
    if plan.years:
        yield f"    {syntax.name(plan.year)} = np.arange({plan.years})[:, None]  # A row for each year of the contract"
    for final in plan.finals:
        yield from _assignments(syntax, names := [name for name in plan.leading_to([final]) if name not in done])
        yield ""
        done.update(names)
    dictionaries = [
        "\n".join(_listed("{", [f"{n!r}: {syntax.reference(r[side])}" for n, r in plan.results.items()], "},", " " * 8))
        for side in (0, 1)
    ]
    yield from ("    return (", *dictionaries, "    )")


def _input(name: str, spec: Input) -> str:
    options = "".join(f", {key}={value!r}" for key in ("aliases", "column") if (value := getattr(spec, key)))
    if spec.listed:
        return f"    {name!r}: Listed({spec.listed!r}{options}),"
    return f"    {name!r}: Stepped({spec.min!r}, {spec.max!r}, {spec.stride!r}{options}),"


def _table(name: str, grid: Grid) -> Iterator[str]:
    yield from _comment(grid.meaning)
    yield f"{name} = Table("
    yield f"    down={[axis.name for axis in grid.down]!r},"
    if grid.across:
        yield from _listed("across=[", [repr((axis.name, list(axis.labels))) for axis in grid.across], "],", "    ")
    if nearest := [place for place, axis in enumerate(grid.axes) if axis.match == Match.NEAREST]:
        yield f"    nearest={nearest},"
    yield "    rows=["
    for labels, cells in zip(grid.labels, grid.cells.tolist(), strict=True):
        yield f"        [{', '.join([*map(repr, labels), *map(number_text, cells)])}],"
    yield from ("    ],", ")")


def _helpers(used_in: str) -> tuple[str, list[str]]:
    """The imports, and those definitions of `standalone` that a text needs."""
    source = inspect.getsource(standalone)
    _, *statements = ast.parse(source).body
    named = {s.name: ast.get_source_segment(source, s) or "" for s in statements if hasattr(s, "name")}
    needed: list[str] = []
    while more := [name for name in named if name not in needed and re.search(rf"\b{name}[(,]", used_in)]:
        needed, used_in = needed + more, used_in + "".join(named[name] for name in more)
    imports = source.splitlines()[statements[0].lineno - 1 : statements[len(statements) - len(named) - 1].lineno]
    return "\n".join(imports), [text for name, text in named.items() if name in needed]


def module_text(plan: Plan) -> str:
    syntax, domain = Python(plan), plan.tariff.domain
    arguments = list(map(syntax.name, plan.inputs))
    about = [f"# The tariff {plan.tariff.name!r}, from the model with the SHA-256", f"# {plan.sha256}"]
    about += [*_in_words(plan), *[""] * bool(plan.parameters)]
    about += _assignments(syntax, plan.parameters, "")
    functions = [_PRICE, "\n".join(_calculate(syntax, arguments)), "\n".join(_rules(syntax, arguments))]
    data = ["\n".join(["INPUTS = {", *map(_input, domain.names, domain.inputs), "}"])]
    data += ["\n".join(_table(syntax.reference(name), grid)) for name, grid in plan.tables.items()]
    imports, helpers = _helpers("".join(functions + data))
    head = "\n".join([_HEAD, imports, "", *about])
    return "\n\n\n".join([head, *functions, *helpers, "\n\n".join(data)]) + "\n"


class ModuleRuntime:
    def __init__(self, text: str, plan: Plan) -> None:
        self._names: dict[str, Any] = {}
        self._domain = plan.tariff.domain
        exec(compile(text, "the exported module", "exec"), self._names)

    def __call__(self, levels: Ints) -> tuple[Floats, Floats]:
        policies, price = pd.DataFrame(self._domain.native(levels)), self._names["price"]
        return np.asarray(price(policies)), np.asarray(price(policies, rounded=False))
