"""What `explain` gives: the tariff written down, and statements about each output."""

from collections.abc import Mapping
from textwrap import fill

from gpmigrate.formula.formula import Formula
from gpmigrate.formula.words import Written, written

_WIDTH = 120


class Explanation(dict[str, list[str]]):
    """Each output's statements. As text it is what the command prints."""

    def __init__(self, statements: Mapping[str, list[str]], formula: Formula | None) -> None:
        super().__init__(statements)
        self.basis, self.formulas, self.notation = written(formula) if formula else Written({}, {}, [])

    def __str__(self) -> str:
        rows = [(name * (not place), line) for name, own in self.basis.items() for place, line in enumerate(own)]
        rows += [*self.formulas.items(), *(("where" * (not place), line) for place, line in enumerate(self.notation))]
        margin = max((len(name) + 3 for name, _ in rows), default=0)
        lines = [
            fill(
                text,
                _WIDTH,
                initial_indent=name.ljust(margin),
                subsequent_indent=" " * (margin + 2),
                break_long_words=False,
            )
            for name, text in rows
        ]
        findings = [line for name, own in self.items() for line in (name, *(f"  {statement}" for statement in own))]
        return "\n".join([*lines, *[""] * bool(lines), *findings])
