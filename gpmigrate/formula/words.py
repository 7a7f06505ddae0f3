"""Writes a formula as an actuary would. It reads nothing but the nodes, so what it prints is what is certified."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np

from gpmigrate.formula.formula import Formula
from gpmigrate.formula.functions import Kernel, Polynomial, Rounding
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.listing import PlaceAmong
from gpmigrate.formula.node import Cases, Constant, Node, Operation, Quotient, Reference
from gpmigrate.formula.program import in_order
from gpmigrate.formula.survival import Accrual, ByYear, Commutation, EachYear, Kind, SurvivalSum, Year
from gpmigrate.formula.tables import Crossing, Nearest, Offset, Table

_LONGEST = 1_500  # letters for one output; a longer formula is a heap of fitted tables, which nobody reads
_WORTH_A_NAME = 45  # letters, for a part that is used twice
_DIGITS = 8
_LISTED_CELLS = 12
_ZERO = Constant(0.0)
_TOO_LONG = "too long to read, since it is fitted piece by piece; `gpmigrate export` writes it out"
_SYMBOLS = {
    Kind.ENDOWMENT: "E",
    Kind.SHORTFALL: "E",
    Kind.ANNUITY: "ä",
    Kind.COVER: "A¹",
    Kind.INSURANCE: "A",
    Kind.DEFERRED: "|ä",
    Kind.RISING_COVER: "IA¹",
    Kind.RISING_ANNUITY: "Iä",
}
_NOTATION = {
    r"\bA[(_]": "A(age, term) is an endowment insurance",
    r"\bA¹[(_]": "A¹(age, term) is death cover, paid at the end of the year",
    r"\bE[(_]": "E(age, term) is a pure endowment",
    r"(?<!\|)\bä[(_]": "ä(age, term) is an annuity in advance",
    r"\|ä[(_]": "|ä(age, term) is a life annuity that starts after that term",
    r"\bIA¹[(_]": "IA¹(age, term) is death cover that rises by 1 each year",
    r"\bIä[(_]": "Iä(age, term) is an annuity that rises by 1 each year",
    r"[AE¹ä][(_]": "a term below 0 counts as 0; without a term a value is for life, and without an age it is certain",
    r" : ": "x : y stands for two lives, while both are alive",
    r"[(:] ?\[[^]<>=]*\][ ,)]": "[age] is the age at entry, which matters in the select years",
    r"\[[^]]*( is |[<>=])": "[a condition] is 1 where it holds, and otherwise 0",
    r"\btable\d+\(": "a table holds numbers taken from the answers, which `gpmigrate export` writes out",
    r"\bexception\(": "exception(…) is a policy's number among the listed answers, or else 0",
    r"\bcurve\d+\(": "a curve is fitted to the answers, and only approximates the calculator",
    r"\d…": "a number that ends in … is fitted, and has more digits",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "="}
_CALLS = {"minimum": "min", "maximum": "max", "absolute": "abs"}


class _Rank(IntEnum):
    CONDITION = 0
    SUM = 1
    PRODUCT = 2
    ATOM = 3


class _Text(NamedTuple):
    words: str
    rank: _Rank = _Rank.ATOM

    def within(self, rank: _Rank) -> str:
        if self.rank == _Rank.CONDITION:
            return f"[{self.words}]"
        return self.words if self.rank >= rank else f"({self.words})"


class Written(NamedTuple):
    basis: dict[str, list[str]]  # "basis", or "basis 1" and so on
    formulas: dict[str, str]  # each output and each named part, after what it uses
    notation: list[str]


def number(value: float) -> str:
    """With dots where digits are left out."""
    is_whole = float(f"{value:.{_DIGITS}g}") == value
    digits = np.format_float_positional(abs(value), _DIGITS, is_whole, fractional=False, trim="-" if is_whole else "k")
    return "−" * (value < 0) + digits + "…" * (not is_whole)


def _is_condition(node: Node) -> bool:
    if isinstance(node, Operation) and node.function == "minimum":
        return all(map(_is_condition, node.operands))
    return isinstance(node, Operation) and node.function in _COMPARISONS


class _Writer:
    def __init__(self, formula: Formula) -> None:
        self._values, self.lines = formula.values, dict[str, str]()
        nodes = in_order(formula.values.values())
        self.bases = list(dict.fromkeys(node.notes for node in nodes if isinstance(node, Commutation)))
        self._uses = Counter(child for node in nodes for child in set(node.children))
        self._yearly: set[Node] = {EachYear()}
        self._texts: dict[Node, _Text] = {}
        self._numbers = Counter[str]()
        for node in nodes:
            self._yearly |= (
                {node} if self._yearly.intersection(node.children) and not isinstance(node, Accrual) else set()
            )

    def write(self, name: Reference) -> None:
        root = self._values[name]
        for node in in_order([root]):
            if node not in self._texts:
                text = self._written(node)
                text = text._replace(words=text.words[: _LONGEST + 1])
                is_shared = self._uses[node] > 1 and len(text.words) > _WORTH_A_NAME and node not in self._yearly
                self._texts[node] = self._named(text) if is_shared and node not in self._values.values() else text
        label = f"{name.name}_{name.part}" if name.part not in ("", "unrounded") else name.name
        if name.part:
            self.lines[label], self._texts[name] = self._plain(root), _Text(label)
            self._texts[root] = self._texts[name] if len(self.lines[label]) > _WORTH_A_NAME else self._texts[root]
        elif isinstance(root, Rounding):
            self.lines[label] = f"round({self.lines[label]}, {number(root.step)})"

    def _next(self, kind: str) -> str:
        self._numbers[kind] += 1
        return f"{kind}{self._numbers[kind]}"

    def _named(self, text: _Text) -> _Text:
        self.lines[name := self._next("part")] = text.words
        return _Text(name)

    def _plain(self, node: Node) -> str:
        return self._texts[node].within(_Rank.SUM)

    def _call(self, name: str, nodes: Iterable[Node]) -> _Text:
        return _Text(f"{name}({', '.join(map(self._plain, nodes))})")

    def _written(self, node: Node) -> _Text:
        match node:
            case Constant(value):
                return _Text(number(value), _Rank.PRODUCT if value < 0 else _Rank.ATOM)
            case Input() | Level():
                return _Text(node.name)
            case Operation():
                return self._operation(node)
            case Quotient(above, below):
                return _Text(
                    f"{self._texts[above].within(_Rank.PRODUCT)} / {self._texts[below].within(_Rank.ATOM)}",
                    _Rank.PRODUCT,
                )
            case Cases():
                return self._cases(node)
            case Rounding(value, step):
                return _Text(f"round({self._plain(value)}, {number(step)})")
            case SurvivalSum(Kind.YEARS, _, start, end):
                return _Text(f"max({self._between(start, end)}, 0)")
            case PlaceAmong(columns):
                return self._call("exception", columns)
            case SurvivalSum():
                return self._present_value(node)
            case Year() | Offset() | Nearest():
                return self._texts[node.number]
            case Crossing(keys):
                return _Text(", ".join(map(self._plain, keys)))
            case Table():
                return self._table(node)
            case Accrual(added, until, growth):
                grown = f" · {self._texts[growth].within(_Rank.ATOM)}^({self._plain(until)} − year)" * (
                    growth != Constant(1.0)
                )
                return _Text(
                    f"sum(year = 1 to {self._plain(until)}: {self._texts[added].within(_Rank.PRODUCT)}{grown})"
                )
            case EachYear():
                return _Text("year")
            case Polynomial() | Kernel():
                return self._call(self._next("curve"), [n for n in in_order([node]) if isinstance(n, Input | Level)])
        assert isinstance(node, ByYear | Commutation), node
        return _Text("")

    def _operation(self, node: Operation) -> _Text:
        function, texts = node.function, [self._texts[operand] for operand in node.operands]
        first, last = node.operands[0], node.operands[-1]
        if function in _COMPARISONS:
            return self._comparison(node)
        if _is_condition(node):
            return _Text(" and ".join(text.words for text in texts), _Rank.CONDITION)
        match function:
            case "subtract" if isinstance(first, Year) and first.earliest == last:
                is_plain = isinstance(first.number, Input) and isinstance(last, Year) and last.number == _ZERO
                return texts[0] if is_plain else _Text(f"max({self._between(last, first)}, 0)")
            case "add" | "subtract":
                is_less = function == "subtract"
                if not is_less and texts[0].words.startswith("−") and not texts[1].words.startswith("−"):
                    texts.reverse()
                rest = texts[1].within(_Rank.PRODUCT if is_less else _Rank.SUM)
                is_less, rest = (not is_less, rest[1:]) if rest.startswith("−") else (is_less, rest)
                return _Text(f"{texts[0].within(_Rank.SUM)} {'−' if is_less else '+'} {rest}", _Rank.SUM)
            case "multiply":
                one, other = (text.within(_Rank.PRODUCT) for text in texts)
                if other.startswith("1 / "):
                    return _Text(one + other[1:], _Rank.PRODUCT)
                is_minus = one.startswith("−") != other.startswith("−")
                parts = [part for part in (one.removeprefix("−"), other.removeprefix("−")) if part != "1"] or ["1"]
                return _Text("−" * is_minus + " · ".join(parts), _Rank.PRODUCT)
            case "divide":
                return self._written(Quotient(first, last))
            case "power":
                return _Text("^".join(text.within(_Rank.ATOM) for text in texts), _Rank.PRODUCT)
            case "negative":
                return _Text(f"−({self._plain(first)})", _Rank.PRODUCT)
        return self._call(_CALLS.get(function, function), node.operands)

    def _comparison(self, node: Operation) -> _Text:
        left, right = node.operands
        if isinstance(left, Input | Level) and isinstance(right, Constant) and left.listed:
            is_place = isinstance(left, Level) or left.is_text
            holds = getattr(np, node.function)(np.arange(left.size) if is_place else left.listed, right.value)
            if holds.any():
                return _Text(f"{left.name} is {' or '.join(map(str, compress(left.listed, holds)))}", _Rank.CONDITION)
        return _Text(f"{self._plain(left)} {_COMPARISONS[node.function]} {self._plain(right)}", _Rank.CONDITION)

    def _cases(self, node: Cases) -> _Text:
        if node.conditions == (np.greater_equal(_ZERO, node.otherwise),) and node.results == (_ZERO,):
            return _Text(f"max({self._plain(node.otherwise)}, 0)")
        pairs = zip(node.conditions, node.results, strict=True)
        chosen = [f"if {self._texts[c].words}{' ≠ 0' * (not _is_condition(c))} then {self._plain(r)}" for c, r in pairs]
        return _Text(f"({', else '.join(chosen)}, else {self._plain(node.otherwise)})")

    def _table(self, node: Table) -> _Text:
        if isinstance(key := node.key, Level) and key.listed and node.values.size == key.size <= _LISTED_CELLS:
            cells = ", ".join(
                f"{case}: {number(value)}" for case, value in zip(key.listed, node.values.tolist(), strict=True)
            )
            return _Text(f"({key.name} is {cells})")
        return _Text(f"{self._next('table')}({self._plain(node.key)})")

    def _between(self, start: Node, end: Node) -> str:
        is_now = isinstance(start, Year) and start.number == _ZERO
        return self._plain(end) + f" − {self._texts[start].within(_Rank.PRODUCT)}" * (not is_now)

    def _present_value(self, node: SurvivalSum) -> _Text:
        kind, lives, notes = Kind(node.kind), node.commutation.log_rates, node.commutation.notes
        ages = []
        for life in lives:
            parts = [part for part in in_order([life]) if isinstance(part, ByYear)]
            age = self._plain(next(part.age for part in parts if part.sliding))
            age = age if all(part.sliding for part in parts) else f"[{age}]"
            ages.append(age + f" + {self._plain(node.start)}" * (node.start.number != _ZERO))
        is_for_life = bool(lives) and node.end.number == Constant(float(node.end.latest))
        arguments = [" : ".join(ages)] * bool(ages) + [self._between(node.start, node.end)] * (not is_for_life)
        words = f"{_SYMBOLS[kind]}{f'_{self.bases.index(notes) + 1}' * (len(self.bases) > 1)}({', '.join(arguments)})"
        return _Text(f"1 − {words}", _Rank.SUM) if kind == Kind.SHORTFALL else _Text(words)


def written(formula: Formula) -> Written:
    writer = _Writer(formula)
    for reference in formula.values:
        writer.write(reference)
    # Parts of a formula that is not shown are not shown either.
    lines, waiting = dict[str, str](), list(formula.outputs)
    for name in waiting:
        if name not in lines:
            lines[name] = writer.lines[name] if len(writer.lines[name]) <= _LONGEST else _TOO_LONG
            waiting += [word for word in re.findall(r"\w+", lines[name]) if word in writer.lines]
    text = " ".join(lines.values())
    notation = [meaning for pattern, meaning in _NOTATION.items() if re.search(pattern, text)]
    rounded = [name for name in formula.outputs if isinstance(formula.values[Reference(name)], Rounding)]
    notation += [
        f"{name}, inside another formula, is not yet rounded"
        for name in rounded
        if name in waiting[len(formula.outputs) :]
    ]
    labels = [f"basis {place}" for place in range(1, len(writer.bases) + 1)] if len(writer.bases) > 1 else ["basis"]
    basis = {label: list(notes) for label, notes in zip(labels, writer.bases, strict=False)}
    return Written(basis, {name: lines[name] for name in writer.lines if name in lines}, notation)
