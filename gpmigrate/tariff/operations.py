"""What each operation of an expression does to arrays of numbers, and to arrays of intervals.

Truth is 1 and falsehood 0, so an interval of truth values reads (surely true, possibly true).
An interval that may hold an infinite or undefined value, as after a division by zero, is (NaN, NaN).
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Interval = tuple[Any, Any]


class Operation(NamedTuple):
    on_points: Callable[..., Any]
    on_intervals: Callable[..., Interval]


def _slack(a: Any, b: Any) -> Any:
    # 0.1 + 0.2 <= 0.3 holds in a tariff's decimal arithmetic, so the last bits must not decide.
    return np.minimum(np.abs(a), np.abs(b)) * 1e-14


def _at_most(a: Any, b: Any) -> Any:
    return (a <= b + _slack(a, b)) * 1.0


def _below(a: Any, b: Any) -> Any:
    return (a < b - _slack(a, b)) * 1.0


def _floor_divide(a: Any, b: Any) -> Any:
    quotient = np.divide(a, b)
    return np.floor(quotient + np.abs(quotient) * 1e-14)


def _remainder(a: Any, b: Any) -> Any:
    rest = a - b * _floor_divide(a, b)
    return np.where(np.abs(rest) <= np.abs(a) * 1e-14, 0.0, rest)


def _decimal(result: Any, a: Any, b: Any) -> Any:
    """A sum or difference without the operands' noise, which 0.03 - 0.02 - 0.01 would leave in place of zero."""
    size = np.maximum(np.maximum(np.abs(a), np.abs(b)), 1e-9)
    scale = np.power(10.0, np.maximum(13 - np.floor(np.log(size) / np.log(10.0)), 0.0))
    nearest = np.floor(result * scale + 0.5) / scale  # to 14 digits of the larger operand
    return np.where(np.abs(nearest - result) <= 2e-15 * size, nearest, result)


def _add_decimals(a: Any, b: Any) -> Any:
    return _decimal(a + b, a, b)


def _subtract_decimals(a: Any, b: Any) -> Any:
    return _decimal(a - b, a, b)


def _decimal_remainder(a: Any, b: Any) -> Any:
    return _decimal(_remainder(a, b), a, 0.0)


def _interval(low: Any, high: Any, is_known: Any = True) -> Interval:
    is_known = is_known & np.isfinite(low) & np.isfinite(high)
    return np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)


def _monotone(function: Callable[..., Any], usable: Callable[..., Any] = lambda a, b: True) -> Operation:
    """An operation whose extremes lie at the corners, wherever `usable` holds for the two intervals."""

    def on_intervals(a: Interval, b: Interval) -> Interval:
        corners = [function(x, y) for x in a for y in b]
        is_known = usable(a, b) & np.isfinite(a[0]) & np.isfinite(b[0])
        return _interval(reduce(np.minimum, corners), reduce(np.maximum, corners), is_known)

    return Operation(function, on_intervals)


def _nonzero_divisor(a: Interval, b: Interval) -> Any:
    return (b[0] > 0) | (b[1] < 0)


def _same_quotient(a: Interval, b: Interval) -> Any:
    return (b[0] == b[1]) & (_floor_divide(a[0], b[0]) == _floor_divide(a[1], b[0]))


def _comparison(function: Callable[..., Any]) -> Operation:
    def on_intervals(a: Interval, b: Interval) -> Interval:
        is_known = np.isfinite(a[0]) & np.isfinite(b[0])
        return np.where(is_known, function(a[1], b[0]), 0.0), np.where(is_known, function(a[0], b[1]), 1.0)

    return Operation(function, on_intervals)


def _rising(function: Callable[..., Any]) -> Operation:
    return Operation(function, lambda a, b: _interval(function(a[0], b[0]), function(a[1], b[1])))


def _difference(function: Callable[..., Any]) -> Operation:
    return Operation(function, lambda a, b: _interval(function(a[0], b[1]), function(a[1], b[0])))


OPERATIONS = {
    "+": _rising(np.add),
    "min": _rising(np.minimum),
    "max": _rising(np.maximum),
    "-": _difference(np.subtract),
    "*": _monotone(np.multiply),
    "/": _monotone(np.divide, _nonzero_divisor),
    "//": _monotone(_floor_divide, _nonzero_divisor),
    "%": _monotone(_remainder, _same_quotient),
    "**": _monotone(np.power, lambda a, b: a[0] > 0),
    "<=": _comparison(_at_most),
    "<": _comparison(_below),
    # Where a constraint's operands are not whole numbers, digits may cancel.
    "decimal +": _rising(_add_decimals),
    "decimal -": _difference(_subtract_decimals),
    "decimal %": _monotone(_decimal_remainder, _same_quotient),
}
