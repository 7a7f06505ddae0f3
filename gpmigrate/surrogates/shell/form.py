"""The shell as a formula, where each capital stands for any number of terms:

output = max(least, round(FACTOR · round(round(LOADING · rate · amount) + INNER) + OUTER))
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Node, as_node
from gpmigrate.formula.functions import TieRounding, in_steps, of_steps, to_nearest
from gpmigrate.formula.inputs import Input
from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.keys import Key, Keys, columns_of, entries, look_up, size_of
from gpmigrate.tariff import Domain


class Role(StrEnum):
    FACTOR = "factor"  # on everything but the outer terms, as a modal factor is
    LOADING = "loading"  # on the rate alone
    INNER = "inner"
    OUTER = "outer"

    @property
    def multiplies(self) -> bool:
        return self in (Role.FACTOR, Role.LOADING)


class Term(NamedTuple):
    """A small table, times some inputs. One that multiplies does so by 1 plus that."""

    role: Role
    keys: Keys = ()
    carriers: tuple[int, ...] = ()
    cap: float | None = None  # on the first carrier
    values: tuple[float, ...] = ()

    def at_zero(self, domain: Domain) -> "Term":
        return self._replace(values=(0.0,) * size_of(domain, self.keys))

    def carried(self, read: Any) -> Any:
        """The product of the carriers. `read` gives an input's numbers, as an array or as a node."""
        product = 1.0
        for place, column in enumerate(self.carriers):
            product = product * (read(column) if place or self.cap is None else np.minimum(read(column), self.cap))
        return product

    def on(self, domain: Domain, levels: Ints) -> Floats:
        carried = self.carried(partial(numbers, domain, levels))
        return np.asarray(np.take(self.values, entries(domain, self.keys, levels)) * carried)

    def node(self, domain: Domain) -> Node:
        return as_node(look_up(domain, self.keys, np.array(self.values)) * self.carried(partial(Input.of, domain)))

    @staticmethod
    def from_json(data: Sequence[Any]) -> "Term":
        role, keys, carriers, cap, values = data
        return Term(Role(role), tuple(map(Key.from_json, keys)), tuple(carriers), cap, tuple(values))


def numbers(domain: Domain, levels: Ints, column: int) -> Floats:
    return domain.inputs[column].numbers(levels[:, column])


class Parts(NamedTuple):
    """The terms of each role together, as arrays or as nodes."""

    amount: Any
    factor: Any = 1.0
    loading: Any = 1.0
    inner: Any = 0.0
    outer: Any = 0.0

    @staticmethod
    def of(amount: Any, terms: Sequence[Term], values: Sequence[Any]) -> "Parts":
        parts = Parts(amount)._asdict()
        for term, value in zip(terms, values, strict=True):
            parts[term.role] = parts[term.role] * (1 + value) if term.role.multiplies else parts[term.role] + value
        return Parts(**parts)

    @property
    def slope(self) -> Any:
        """How far the output moves when the rate moves by 1."""
        return self.factor * self.loading * self.amount

    @property
    def offset(self) -> Any:
        return self.factor * self.inner + self.outer


class Way(StrEnum):
    NEAREST = "to the nearest"  # halves go up
    EVEN = "to the nearest, halves to the even,"
    DOWN = "down to a"
    UP = "up to a"


class Round(NamedTuple):
    step: float = 0.0
    way: Way = Way.NEAREST

    def __call__(self, number: Any, hair: float = c.HAIR) -> Any:
        """A number within a `hair` of a tie counts as that tie, as it would be in decimal arithmetic."""
        if not self.step:
            return number
        if self.way in (Way.DOWN, Way.UP):
            steps = in_steps(number, self.step)
            return of_steps(np.floor(steps + hair) if self.way == Way.DOWN else -np.floor(hair - steps), self.step)
        rounding = TieRounding if isinstance(number, Node) else to_nearest
        return rounding(number, self.step, hair, self.way == Way.EVEN)


class Order(StrEnum):
    """How the product is worked out. In float64, that decides which way a tie goes."""

    DECIMAL = "exactly"
    DIVIDED_LAST = "rate * amount / 1000"
    AMOUNT_FIRST = "rate * (amount / 1000)"
    RATE_FIRST = "rate / 1000 * amount"


class Rounds(NamedTuple):
    product: Round = Round()
    total: Round = Round()
    final: Round = Round()


@dataclass(frozen=True)
class Shell:
    amount: int | None
    cells: Keys  # the rate is the same throughout each
    terms: tuple[Term, ...]
    noise: float  # how far the unrounded shell may lie from an answer
    least: Term | None = None
    step: float = 0.0  # of which the rates are multiples, if of any
    rounds: Rounds = Rounds()  # noqa: RUF009 - it is immutable
    order: Order = Order.DECIMAL
    slack: float | None = None  # how far it lies from the answers with its roundings, if that is within tolerance

    @property
    def columns(self) -> list[int]:
        """The inputs that it reads."""
        terms = [*self.terms, *([self.least] if self.least else [])]
        read = {column for term in terms for column in (*columns_of(term.keys), *term.carriers)}
        return sorted(read | {*columns_of(self.cells), *([] if self.amount is None else [self.amount])})

    @property
    def cuts(self) -> list[int]:
        keys = [*self.cells, *(key for term in self.terms for key in term.keys)]
        return sorted({cut for key in keys for cut in key.cuts})

    def parts(self, domain: Domain, levels: Ints) -> Parts:
        amount = np.ones(len(levels)) if self.amount is None else numbers(domain, levels, self.amount)
        return Parts.of(amount, self.terms, [term.on(domain, levels) for term in self.terms])

    def node_parts(self, domain: Domain) -> Parts:
        amount = 1.0 if self.amount is None else Input.of(domain, self.amount)
        return Parts.of(amount, self.terms, [term.node(domain) for term in self.terms])

    def around(self, rate: Any, parts: Parts) -> Any:
        """The output, before `least` applies."""
        product, total, final = self.rounds
        hair, factor, priced = c.HAIR, parts.factor, parts.loading * rate * parts.amount
        if self.order != Order.DECIMAL:
            as_typed = Round(c.LAST_TYPED)
            hair, factor, printed = 0.0, as_typed(factor), as_typed(rate * c.PER) * as_typed(parts.loading)
            if self.order == Order.DIVIDED_LAST:
                priced = printed * parts.amount / c.PER
            else:
                is_amount_first = self.order == Order.AMOUNT_FIRST
                priced = printed * (parts.amount / c.PER) if is_amount_first else printed / c.PER * parts.amount
        return final(factor * total(product(priced, hair) + parts.inner, hair) + parts.outer, hair)

    def on(self, domain: Domain, levels: Ints, rates: Floats) -> Floats:
        value = self.around(rates, self.parts(domain, levels))
        return np.asarray(np.maximum(value, self.least.on(domain, levels)) if self.least else value)

    def node(self, domain: Domain, rate: Node) -> Node:
        value = self.around(rate, self.node_parts(domain))
        return as_node(np.maximum(value, self.least.node(domain)) if self.least else value)

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Shell":
        return replace(
            Shell(**data),
            cells=tuple(map(Key.from_json, data["cells"])),
            terms=tuple(map(Term.from_json, data["terms"])),
            order=Order(data["order"]),
            least=data["least"] and Term.from_json(data["least"]),
            rounds=Rounds(*(Round(step, Way(way)) for step, way in data["rounds"])),
        )
