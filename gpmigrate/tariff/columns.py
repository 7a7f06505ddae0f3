"""The inputs and outputs that a tariff file declares."""

import unicodedata
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from gpmigrate.arrays import Floats, Ints

MAX_LEVELS = 10**13  # beyond this, float64 cannot tell neighbouring steps apart with room to spare
VALUATION_DATE = "valuation_date"

Value = bool | int | float | str


def fold(text: object) -> str:
    """The form in which names, values and aliases are compared: Sum_Insured is sum insured."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).replace("_", " ").split()).casefold()


def decimals_of(number: float) -> int:
    return max(0, -int(Decimal(repr(number)).normalize().as_tuple().exponent))


def rounded(numbers: Floats, step: float) -> Floats:
    """To whole steps, halves away from zero."""
    steps = np.trunc(numbers / step + np.copysign(0.5, numbers))
    return np.round(steps * step, decimals_of(step)) + 0.0


class Section(BaseModel):
    """A part of the tariff file: unknown keys and loosely typed values are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Period(Section):
    """Whole years or months between two dates, each a column of the user's files. The second may be a fixed date."""

    start: str = Field(alias="from")
    end: str | date = Field(default=VALUATION_DATE, alias="to")
    rule: Literal["last", "nearest", "next", "calendar"] = "last"  # which birthday or anniversary counts
    month_end: bool = False  # whether a short month's last day completes a month that began on a later day
    leap_birthday: Literal["28 February", "1 March"] | None = None  # unless given, it follows from month_end

    @property
    def ends_at_valuation(self) -> bool:
        return isinstance(self.end, date) or fold(self.end) == fold(VALUATION_DATE)


class Input(Section):
    """A list of values, or a range of numbers in equal steps."""

    values: list[Value] | None = None
    min: int | float | None = None
    max: int | float | None = None
    step: int | float | None = None
    aliases: dict[str, Value] = {}
    column: str | None = None
    years: Period | None = None  # for files that have no column for this input
    months: Period | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.years and self.months:
            raise ValueError("give either years or months, not both")
        if self.months and self.months.rule == "nearest":
            raise ValueError("months are counted by the rule last, next or calendar; choose one of these")
        if self.period and self.is_text:
            unit = "years" if self.years else "months"
            raise ValueError(f"{unit} gives a number, so the values cannot be text; remove one")
        if self.values is None:
            self._check_range()
        elif (self.min, self.max, self.step) != (None, None, None):
            raise ValueError("give either values, or min and max, not both")
        elif not self.values:
            raise ValueError("values is empty, so the domain is empty; list at least one")
        elif len({isinstance(value, str) for value in self.values}) > 1:
            raise ValueError("values mixes text and numbers; quote all of them or none")
        elif len({fold(value) if self.is_text else value for value in self.values}) < len(self.values):
            raise ValueError("values lists one value twice (letter case is ignored); remove the repeat")
        listed = [fold(value) for value in self.listed]
        for alias, target in self.aliases.items():
            if fold(target) not in listed:
                raise ValueError(f"alias '{alias}' points to '{target}', which is not among the values")
            if self.spellings[fold(alias)] != listed.index(fold(target)):
                raise ValueError(f"alias '{alias}' already means another value; remove it")
        return self

    def _check_range(self) -> None:
        if self.min is None or self.max is None:
            raise ValueError("give either values = [...], or both min and max")
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}, so the domain is empty; swap them")
        if self.step is None and not (isinstance(self.min, int) and isinstance(self.max, int)):
            raise ValueError("a range with decimals needs a step, such as step = 0.01")
        if self.step is not None and self.step <= 0:
            raise ValueError("step must be above 0")
        if max(abs(self.min), abs(self.max)) / self.stride > MAX_LEVELS:
            raise ValueError(f"the range lies over {MAX_LEVELS:.0e} steps from 0; use a larger step")
        if (Decimal(repr(self.max)) - Decimal(repr(self.min))) % Decimal(repr(self.stride)):
            raise ValueError(f"steps of {self.stride} from {self.min} miss max {self.max}; adjust max")

    @property
    def period(self) -> Period | None:
        return self.years or self.months

    @cached_property
    def is_text(self) -> bool:
        return bool(self.values) and isinstance((self.values or [])[0], str)

    @cached_property
    def listed(self) -> list[Value]:
        """The listed values by level: text as written, numbers in rising order."""
        return list(self.values or []) if self.is_text else sorted(self.values or [])

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The level of each listed value and alias, by folded text."""
        levels = {fold(value): level for level, value in enumerate(self.listed)}
        for alias, target in self.aliases.items():
            levels.setdefault(fold(alias), levels.get(fold(target), -1))
        return levels

    @property
    def stride(self) -> float:
        return self.step or 1

    @cached_property
    def size(self) -> int:
        return len(self.listed) or round(((self.max or 0) - (self.min or 0)) / self.stride) + 1

    @cached_property
    def decimals(self) -> int:
        return max(decimals_of(self.stride), decimals_of(self.min or 0))

    def numbers(self, levels: Ints) -> Floats:
        """The values as numbers, rising with the level. Text stands for its level."""
        if self.is_text:
            return levels.astype(np.float64)
        if self.listed:
            return np.array(self.listed, dtype=np.float64)[levels]
        numbers: Floats = levels.astype(np.float64)
        if self.stride != 1:
            numbers *= self.stride
        numbers += self.min or 0
        return numbers.round(self.decimals) if self.decimals else numbers

    def native(self, levels: Ints) -> NDArray[Any]:
        """The values in the type that the tariff file wrote them in."""
        if self.listed:
            return np.array(self.listed, dtype=object if self.is_text else None)[levels]
        whole = all(isinstance(number, int) for number in (self.min, self.max, self.stride))
        return self.numbers(levels).astype(np.int64 if whole else np.float64)

    def levels(self, numbers: NDArray[Any]) -> Ints:
        """The level of each number, or -1 where it is not a value of this input."""
        if self.listed and numbers.dtype.kind == "i" and 0 <= numbers.min(initial=0) <= numbers.max(initial=0) < 10_000:
            return self.levels(np.arange(numbers.max(initial=0) + 1.0)).take(numbers)
        if self.listed:
            found = np.zeros(len(numbers), dtype=np.int64)
            for level, value in enumerate(self.numbers(np.arange(self.size))):
                found += (level + 1) * (np.abs(numbers - value) <= 1e-12 * abs(value))
            return found - 1
        if numbers.dtype.kind == "i" and self.step is None:
            steps: Ints = np.subtract(numbers, int(self.min or 0), dtype=np.int64)
            steps[steps.view(np.uint64) >= self.size] = -1
            return steps
        with np.errstate(all="ignore"):
            exact = (numbers.astype(np.float64) - (self.min or 0)) / self.stride
            nearest = np.rint(exact)
            slack = 1e-6 + 1e-15 * np.abs(numbers / self.stride)
            fits = (np.abs(exact - nearest) <= slack) & (nearest >= 0) & (nearest < self.size)
        return np.where(fits, nearest, -1).astype(np.int64)

    def show(self, level: int) -> str:
        if self.listed:
            return str(self.listed[level])
        return f"{self.numbers(np.array([level]))[0]:.{self.decimals}f}"


class Output(Section):
    """A result of the calculator. It passes where |error| <= max(abs, rel * |true value|)."""

    abs: float = Field(default=0.0, ge=0)
    rel: float = Field(default=0.0, ge=0)
    round: float | None = Field(default=None, gt=0)
    column: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.abs or self.rel or self.round):
            raise ValueError("give a tolerance above 0, such as { abs = 0.02, rel = 1e-6 }")
        return self

    def tolerance(self, truth: Floats) -> Floats:
        return np.maximum(self.abs, self.rel * np.abs(truth))

    def unit(self, values: Floats) -> Floats:
        """The tolerance as a yardstick for errors: never zero, even where an exact match is asked for."""
        return np.maximum(self.tolerance(values), (self.round or 0) / 2 or 1e-15)

    def finish(self, unrounded: Floats) -> Floats:
        """Round as the tariff does."""
        return unrounded if self.round is None else rounded(unrounded, self.round)

    def beyond_steps(self, truth: Floats) -> Floats:
        """What is left of true values beyond whole steps of `round`, where that is more than a float's noise."""
        if self.round is None:
            return np.zeros_like(truth)
        rest = truth - self.finish(truth)
        return np.where(np.abs(rest) > 1e-6 * self.round + 1e-14 * np.abs(truth), rest, 0.0)

    def error(self, predicted: Floats, truth: Floats) -> Floats:
        """Prediction minus truth. A rounded output is compared in whole steps, but the truth is never rounded."""
        if self.round is None:
            return predicted - truth
        steps = self.finish(self.finish(predicted) - self.finish(truth))
        return np.round(steps - self.beyond_steps(truth), decimals_of(self.round) + 6)

    def excess(self, predicted: Floats, truth: Floats) -> Floats:
        """|error| in tolerances: a policy passes up to 1. A prediction that is no number never passes."""
        error = np.abs(self.error(predicted, truth))
        with np.errstate(all="ignore"):
            ratio = np.where(error == 0, 0.0, error / self.tolerance(truth))
        return np.where(np.isnan(ratio), np.inf, ratio)
