"""What an exported module needs besides its tariff. The text below the imports is copied into each."""

import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd


def at(column: Any, year: Any) -> Any:
    """Each policy's entry in a column that has a row for each year."""
    return column[np.asarray(year).astype(int), np.arange(column.shape[1])]


def product_before(factor: Any, year: Any) -> Any:
    """For each year, the product of the factors of all earlier years."""
    products = np.cumprod(factor * np.ones(year.shape), axis=0)
    return np.vstack([np.ones_like(products[:1]), products[:-1]])


def sum_from(column: Any) -> Any:
    """For each year, the sum of its entry and all later ones."""
    return np.cumsum(column[::-1], axis=0)[::-1]


def sum_of_years(column: Any) -> Any:
    return column.sum(axis=0)


def ratio(numerator: Any, divisor: Any) -> Any:
    """0 where the divisor is 0."""
    return np.where(divisor != 0, np.divide(numerator, divisor), 0.0)


def round_to(number: Any, step: float) -> Any:
    """To whole steps, halves away from zero."""
    return np.round(np.trunc(number / step + np.copysign(0.5, number)) * step, decimal_places(step)) + 0.0


def decimal_places(number: float) -> int:
    return max(0, -int(Decimal(repr(number)).normalize().as_tuple().exponent))


def folded(text: object) -> str:
    """Names and words are compared without regard to letter case and underscores."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).replace("_", " ").split()).casefold()


class Table:
    """Each row has the labels of the keys that run `down`, then a cell for each combination of those `across`.

    A number belongs to the last label that it reaches, or else to the first. For the keys whose places are in
    `nearest`, it belongs to the nearest label.
    """

    def __init__(
        self, down: list[str], rows: list[Any], across: Sequence[Any] = (), nearest: Sequence[int] = ()
    ) -> None:
        frame, self.nearest = pd.DataFrame(rows), nearest
        self.keys, self.cells = frame.iloc[:, : len(down)], frame.iloc[:, len(down) :].to_numpy(float).ravel()
        self.labels = [*(self.keys[key].unique() for key in self.keys), *(labels for _, labels in across)]

    def __call__(self, *keys: Any) -> Any:
        cell: Any = 0
        for place, (key, labels) in enumerate(zip(keys, map(np.array, self.labels), strict=True)):
            if isinstance(labels[0], str):
                position = pd.Index(labels).get_indexer(key)
            elif place in self.nearest:
                position = np.searchsorted((labels[1:] + labels[:-1]) / 2, key)
            else:
                position = np.searchsorted(labels[1:], key, side="right")
            cell = cell * len(labels) + position
        return self.cells[cell]

    def find(self, *keys: Any) -> Any:
        """For a table that lists only some policies: the cell, or else 0."""
        cells = dict(zip(self.keys.itertuples(index=False, name=None), self.cells, strict=True))
        return np.array([cells.get(policy, 0.0) for policy in zip(*keys, strict=True)])


class Listed:
    """An input that takes one of some values."""

    def __init__(self, values: list[Any], aliases: dict[str, Any] | None = None, column: str = "") -> None:
        self.values, self.column, self.allowed = values, column, f"one of {values}"
        self.spellings = {folded(value): place for place, value in enumerate(values)}
        self.spellings |= {folded(alias): self.spellings[folded(to)] for alias, to in (aliases or {}).items()}

    def position(self, values: Any) -> Any:
        return pd.Index(self.numbers_or_words()).get_indexer(values)

    def numbers_or_words(self) -> Any:
        return np.array(self.values, dtype=object if isinstance(self.values[0], str) else float)

    def read(self, cells: "pd.Series[Any]") -> tuple[Any, Any]:
        """The values, and whether each is allowed."""
        codes, distinct = pd.factorize(cells)
        found = np.array([*(self.spellings.get(folded(cell), -1) for cell in distinct), -1])[codes]
        if not isinstance(self.values[0], str):
            numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
            for place, value in enumerate(self.values):
                found[(found < 0) & (np.abs(numbers - value) <= 1e-12 * abs(value))] = place
        return self.numbers_or_words()[found], found >= 0


class Stepped:
    """An input that takes the numbers from `first` to `last`, in equal steps."""

    def __init__(self, first: float, last: float, step: float = 1, column: str = "") -> None:
        self.first, self.last, self.step, self.column = first, last, step, column
        self.allowed = f"from {first} to {last} in steps of {step}"

    def position(self, values: Any) -> Any:
        return np.rint((values - self.first) / self.step)

    def read(self, cells: "pd.Series[Any]") -> tuple[Any, Any]:
        """The values, and whether each is allowed."""
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        steps, slack = self.position(numbers), 1e-6 + 1e-15 * np.abs(numbers / self.step)
        is_on_a_step = np.abs((numbers - self.first) / self.step - steps) <= slack
        values = np.round(steps * self.step + self.first, max(map(decimal_places, (self.first, self.step))))
        return values, is_on_a_step & (values >= self.first) & (values <= self.last)


def priced(
    policies: pd.DataFrame, inputs: dict[str, Any], rules: Callable[..., Any], calculate: Callable[..., Any]
) -> pd.DataFrame:
    """Checks every policy, and then calculates some thousands at a time."""

    def require(holds: Any, rule: str) -> None:
        if not np.all(holds):
            row = int(np.argmin(holds))
            raise ValueError(f"The policy {policies.iloc[row].to_dict()} in row {row} is outside the tariff: {rule}.")

    columns = []
    with np.errstate(all="ignore"):
        for name, kind in inputs.items():
            found = [column for column in policies if folded(column) in (folded(name), folded(kind.column or name))]
            if len(found) != 1:
                raise ValueError(f"The policies need one column {name!r}, and have {list(policies)}.")
            values, is_allowed = kind.read(policies[found[0]])
            require(is_allowed, f"{name} must be {kind.allowed}")
            columns.append(values)
        for rule, holds in rules(*columns).items():
            require(holds, f"it breaks the rule {rule}")
        parts = []
        for start in range(0, len(policies) or 1, 10_000):
            rows = slice(start, start + 10_000)
            results = calculate(*(column[rows] for column in columns))
            zeros = np.zeros(len(index := policies.index[rows]))
            parts.append(pd.DataFrame({name: values + zeros for name, values in results.items()}, index=index))
    return pd.concat(parts)
