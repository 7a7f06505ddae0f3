"""Settles whether 2.600 or 2,600 has a decimal mark or a thousands mark, for a whole column at once."""

import numpy as np

from gpmigrate.arrays import Bools, Floats
from gpmigrate.errors import InputError
from gpmigrate.tariff import Input, Output
from gpmigrate.tariff.columns import decimals_of

_OTHER = {".": ",", ",": "."}


class MixedMarksError(InputError):
    """Cells have been read with a decimal mark that later ones put in doubt."""


def is_open(point: Floats, comma: Floats) -> Bools:
    """Which cells are one number with a decimal point, and another with a decimal comma."""
    return (point < comma) | (point > comma)


class Marks:
    """What a column has shown of its decimal mark so far."""

    def __init__(self, spec: Input | Output | None, default: str | None = None) -> None:
        self._spec, self._default = spec, default
        self.shown: set[str] = set()  # by cells that read only one way, such as 7,5
        self._favoured: set[str] = set()  # by the input's range, or the output's rounding
        self._possible: set[str] = set()  # the same, but too weak to decide alone
        self._written: set[str] = set()  # in the open cells
        self._used: str | None = None

    @property
    def mark(self) -> str | None:
        """By which the column has been read so far."""
        return self._used or (min(self.shown) if len(self.shown) == 1 else None)

    def see(self, point: Floats, comma: Floats) -> None:
        """Takes the cells' values under each decimal mark, which are NaN where it cannot be that."""
        is_either = is_open(point, comma)
        for mark, own, other in ((".", point, comma), (",", comma, point)):
            if (np.isnan(other) > np.isnan(own)).any():
                self.shown.add(mark)
            if (has_mark := is_either & (np.abs(own) < np.abs(other))).any():
                self._written.add(mark)
                self._weigh(mark, own[has_mark], other[has_mark])

    def _weigh(self, mark: str, small: Floats, large: Floats) -> None:
        """Cells that are `small` if their mark is decimal, and `large` if it groups thousands."""
        spec = self._spec
        if isinstance(spec, Input):
            fits_small, fits_large = spec.levels(small) >= 0, spec.levels(large) >= 0
            if (fits_large > fits_small).any():
                self._favoured.add(_OTHER[mark])
            if (fits_small > fits_large).any():
                # Where amounts run into the thousands, 750.000 may as well be over the limit as be 750.
                ends = spec.numbers(np.array([0, spec.size - 1]))
                is_amount = np.abs(ends).max() >= 1_000 and spec.decimals < 3
                (self._possible if is_amount else self._favoured).add(mark)
        elif spec and spec.round:
            if decimals_of(spec.round) >= 3:
                self._favoured.add(mark)
            elif spec.round % 1 == 0 and (small % 1).any():
                self._favoured.add(_OTHER[mark])

    def _decide(self, others: set[str], separator: str | None) -> set[str]:
        if self._default and len(self.shown) != 1:
            return {self._default}
        if self.shown:
            return self.shown
        if not others and separator == "," and self._written == {"."}:
            others = {"."}
        if len(others) != 1:
            return self._favoured
        if isinstance(self._spec, Input):
            return others if others <= self._favoured | self._possible else self._favoured
        return others | self._favoured

    def settle(self, others: set[str], separator: str | None) -> str | None:
        """The mark by which to read the open cells. `others` are those that the file's other columns have shown."""
        marks = self._decide(others, separator)
        mark = min(marks) if len(marks) == 1 else None
        if self._used not in (None, mark):
            raise MixedMarksError
        self._used = mark if self._written else None
        return mark
