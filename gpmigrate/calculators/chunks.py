"""Which policies go into the next chunk, and how many."""

import math
from collections import Counter, deque

import numpy as np

from gpmigrate.arrays import Ints

_SECONDS = 1.0
_FIRST, _LARGEST = 2, 4_096
_GROWTH = 4
_SPLIT_SINGLY = 16


class Pace:
    """A chunk is what a crash can lose, so it is about a second of work.

    A calculator that takes long to start gets twice its start-up time instead, or it would do little else.
    """

    def __init__(self) -> None:
        self.size, self._affordable = _FIRST, _LARGEST
        self._smallest: tuple[int, float] | None = None

    def observe(self, policies: int, seconds: float) -> None:
        fewest, their_seconds = self._smallest = min(self._smallest or (policies, seconds), (policies, seconds))
        if policies >= 2 * fewest:
            each = max((seconds - their_seconds) / (policies - fewest), 1e-7)
            self._affordable = int(max(_SECONDS, 2 * (their_seconds - each * fewest)) / each)
        self.size = max(1, min(self._affordable, max(self.size, _GROWTH * policies), _LARGEST))

    def slow_down(self, failed: int) -> None:
        """The policies of a chunk that fails are paid for again."""
        self.size = max(1, min(self.size, failed // _GROWTH))


class Queue:
    """The policies of one purchase. A failed chunk comes back in parts, until single policies are left."""

    def __init__(self, levels: Ints) -> None:
        self._fresh, self._total = levels, len(levels)
        self._again: deque[Ints] = deque()
        self._resting: deque[Ints] = deque()
        self._failures: Counter[bytes] = Counter()

    def __bool__(self) -> bool:
        return bool(len(self._fresh) or self._again or self._resting)

    def take(self, most: int, workers: int) -> Ints:
        if self._again or not len(self._fresh):
            return (self._again or self._resting).popleft()
        # Equal chunks, in a number that the workers divide, so that they finish together.
        size = math.ceil(self._total / (math.ceil(self._total / (most * workers)) * workers))
        chunk, self._fresh = self._fresh[:size], self._fresh[size:]
        return chunk

    def retry(self, chunk: Ints, retries: int) -> bool:
        """False once a single policy has used up its retries. These wait for a success, to outlast an outage."""
        if len(chunk) > 1:
            parts = len(chunk) if len(chunk) <= _SPLIT_SINGLY else math.isqrt(len(chunk))
            self._again.extendleft(np.array_split(chunk, parts)[::-1])
            return True
        self._failures[chunk.tobytes()] += 1
        if can_retry := self._failures[chunk.tobytes()] <= retries:
            self._resting.append(chunk)
        return can_retry

    def note_success(self) -> None:
        self._again += self._resting
        self._resting.clear()
