"""A time limit for fitting. Models look at it between steps, and finish with what they have."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEADLINE = ContextVar("deadline", default=math.inf)


def seconds_left() -> float:
    return _DEADLINE.get() - time.monotonic()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    token = _DEADLINE.set(time.monotonic() + min(seconds, seconds_left()))
    try:
        yield
    finally:
        _DEADLINE.reset(token)
