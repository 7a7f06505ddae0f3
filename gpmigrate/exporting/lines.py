"""Breaks long steps into lines, and names what is used more than once."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from gpmigrate.exporting.plan import Plan, Step
from gpmigrate.exporting.syntax import Python
from gpmigrate.formula import Node, Reference
from gpmigrate.formula.node import Operation
from gpmigrate.formula.program import in_order, substituted

_WIDTH = 80  # characters of a step's formula
_SHORT = 30  # what is no longer than this is repeated, and not named


def broken_into_lines(plan: Plan) -> Plan:
    roots = [*plan.finals, *plan.rules]
    needed = plan.ordered(roots)
    uses = Counter(child for node in needed for child in node.children)
    uses.update(plan.steps[node].node for node in needed if isinstance(node, Reference) and node in plan.steps)
    steps: dict[Reference, Step] = {}
    made: dict[Node, Node] = {}
    parts: dict[str, list[Reference]] = defaultdict(list)
    syntax = Python(replace(plan, steps=steps))

    def width(node: Node) -> int:
        return len(syntax.text(node)) if isinstance(node, Operation) else 0

    def name_it(node: Node, owner: Reference) -> None:
        wish = f"{owner.name.removesuffix('_unrounded')}_part"
        parts[wish].append(name := Reference(plan.names.new(wish, numbered=True)))
        steps[name], made[node] = Step(made[node]), name

    for owner in (node for node in needed if isinstance(node, Reference) and node in plan.steps):
        whole, meaning = plan.steps[owner]
        for node in (node for node in in_order([whole]) if node not in made):
            made[node] = node.rebuilt(made.__getitem__)
            # A step with a meaning of its own is read best in one piece.
            while width(made[node]) > _WIDTH * (2 if meaning else 1):
                if not width(made[widest := max(node.children, key=lambda child: width(made[child]))]):
                    break
                name_it(widest, owner)
                made[node] = node.rebuilt(made.__getitem__)
            if uses[node] > 1 and node != whole and width(made[node]) > _SHORT:
                name_it(node, owner)
        steps[owner] = Step(made[whole], meaning)
        if width(made[whole]) > _SHORT and owner not in plan.rules:
            made[whole] = owner
    places = {name: place for place, name in enumerate(syntax.plan.ordered(roots))}
    renamed: dict[Any, Reference] = {
        old: new for own in parts.values() for old, new in zip(sorted(own, key=places.__getitem__), own, strict=True)
    }
    steps = {renamed.get(name, name): Step(substituted(node, renamed), text) for name, (node, text) in steps.items()}
    tables = {name: grid for name, grid in plan.tables.items() if name in uses}
    return replace(plan, steps=steps, tables=tables, parameters=[name for name in plan.parameters if name in steps])
