"""The formula's tables, with labels in the tariff's words."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.exporting.draft import Draft
from gpmigrate.exporting.plan import Axis, Grid, Match, UnwritableError
from gpmigrate.formula import Constant, Node, as_node
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.listing import PlaceAmong
from gpmigrate.formula.node import Operation
from gpmigrate.formula.tables import Crossing, Key, Nearest, Offset, Table
from gpmigrate.surrogates.shell.constants import HUGE
from gpmigrate.tariff.axes import is_amount

_ROLES = {"add": "addition", "maximum": "least", "minimum": "greatest", "divide": "divisor"}
_MOST_CELLS = 1_000_000  # as many as a sheet has rows


def input_axis(draft: Draft, column: int, levels: Sequence[int] | None = None) -> Axis:
    """With `levels`, only those at which a band starts."""
    domain = draft.plan.tariff.domain
    spec, name = domain.inputs[column], draft.plan.inputs[column]
    labels = spec.native(np.arange(spec.size) if levels is None else np.array(levels)).tolist()
    if levels is not None:
        return Axis(f"{name}_from", labels, Input.of(domain, column))
    return Axis(name, labels, Input.of(domain, column), Match.LISTED if spec.listed else Match.FROM)


def _summands(node: Node) -> list[Node]:
    is_sum = isinstance(node, Operation) and node.function == "add"
    return [part for operand in node.children for part in _summands(operand)] if is_sum else [node]


def _band_start(node: Node) -> tuple[Level, int] | None:
    match node:
        case Operation("greater_equal", (Level() as level, Constant(cut))):
            return level, int(cut)
    return None


def _offset_axis(draft: Draft, key: Offset) -> Axis:
    parts, domain = _summands(key.number), draft.plan.tariff.domain
    starts = [start for start in map(_band_start, parts) if start]
    if (key.first, key.size - 1, len({level for level, _ in starts})) == (0, len(parts), 1) and len(starts) == len(
        parts
    ):
        return input_axis(draft, starts[0][0].column, [0, *sorted(cut for _, cut in starts)])
    if isinstance(level := parts[0], Level) and not level.listed and level.step == 1 and not level.decimals:
        # An age that some groups shift is labelled as an age, and not by its position.
        first, name = key.first + level.first, f"shifted_{draft.plan.inputs[level.column]}"
        shifts = (looked_up(draft, p, "shift") if isinstance(p, Table) else draft.of(p) for p in parts[1:])
        number = draft.short(name, sum(shifts, as_node(Input.of(domain, level.column))))
    else:
        first, number = key.first, draft.short("key", draft.of(key.number))
        name = draft.word_for(number, "key")
    return Axis(name, (np.arange(key.size) + (int(first) if float(first).is_integer() else first)).tolist(), number)


def _axes(draft: Draft, key: Key) -> Iterator[Axis]:
    match key:
        case Crossing(keys):
            for part in keys:
                yield from _axes(draft, part)
        case Level():
            yield input_axis(draft, key.column)
        case Offset():
            yield _offset_axis(draft, key)
        case Nearest(number, grid):
            written = draft.of(number)
            yield Axis(f"{draft.word_for(written, 'key')}_nearest", grid.tolist(), written, Match.NEAREST)


def role_of(draft: Draft, node: Node) -> str:
    """What a table is called follows from how it is used."""
    inputs = draft.plan.tariff.domain.inputs
    for user in draft.users.get(node, ()):
        if isinstance(user, Operation) and user.function == "multiply":
            is_rate = any(isinstance(other, Input) and is_amount(inputs[other.column]) for other in user.operands)
            return "rate" if is_rate else "factor"
        if isinstance(user, Operation) and user.function in _ROLES:
            return _ROLES[user.function]
    return "table"


def tidied(values: Floats, digits: int = 15) -> Floats:
    """0.00081, and not 0.0008100000000000001. A workbook keeps 15 digits."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.{digits}g}") for value in distinct])[places].reshape(values.shape)


def tabled(draft: Draft, wish: str, meaning: str, axes: Sequence[Axis], values: Floats) -> Node:
    if values.size > _MOST_CELLS:
        raise UnwritableError(f"a table of {values.size:,} numbers, which is more than the {_MOST_CELLS:,} that fit")
    return draft.table(wish, Grid.of(meaning, axes, values))


def looked_up(draft: Draft, table: Table, role: str = "") -> Node:
    if table.values.ndim > 1:
        raise UnwritableError("a table with several numbers in each cell, which has no written form")
    axes, role = list(_axes(draft, table.key)), role or role_of(draft, table)
    names = [axis.name.removesuffix("_from").removesuffix("_nearest") for axis in axes]
    wish = f"{role}_by_{names[0]}" if len(names) == 1 else f"{role}_table" if role != "table" else role
    meaning = f"By {', '.join(names)}." + f" ±{HUGE:g} stands for no limit." * bool(
        np.isin(abs(table.values), HUGE).any()
    )
    return tabled(draft, wish, meaning, axes, tidied(table.values))


def listed_place(draft: Draft, node: PlaceAmong) -> Node:
    axes, domain = [], draft.plan.tariff.domain
    for level, listed in zip(node.columns, node.policies.T, strict=True):
        spec = domain.inputs[level.column]
        labels = spec.native(listed).tolist()
        axes.append(Axis(draft.plan.inputs[level.column], labels, Input.of(domain, level.column)))
    labels = list(zip(*(axis.labels for axis in axes), strict=True))
    places = np.arange(1.0, len(labels) + 1)[:, None]
    grid = Grid("The policies whose answers follow no rule, numbered", tuple(axes), (), labels, places)
    found = draft.table("exceptions", grid, "find")
    return draft.step("exception", found, "The policy's number among the exceptions, or else 0")
