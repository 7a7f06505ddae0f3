"""The set of policies that a tariff allows: count, enumerate, sample, edges and membership."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from gpmigrate.arrays import Bools, Ints, row_keys
from gpmigrate.errors import InputError
from gpmigrate.tariff.columns import Input
from gpmigrate.tariff.cover import Cover, covers
from gpmigrate.tariff.expressions import Expression

_TRIAL_DRAWS = 400_000


class Domain:
    """Policies are rows of levels, one column for each input in the tariff file's order."""

    def __init__(self, inputs: Mapping[str, Input], constraints: Sequence[str]) -> None:
        self.names = list(inputs)
        self.inputs = list(inputs.values())
        self.sizes = np.array([spec.size for spec in self.inputs], dtype=np.int64)
        self.constraints = [Expression(text, inputs, condition=True) for text in constraints]
        for constraint in self.constraints:
            if not constraint.columns:
                raise InputError(f"The constraint '{constraint.text}' names no input. Remove it.")

    @cached_property
    def _covers(self) -> list[Cover]:
        return covers(self.sizes, self.constraints)

    @property
    def count_is_exact(self) -> bool:
        """False only where the constraints' boundary is too long to trace, as between two amounts."""
        return all(cover.exact for cover in self._covers)

    @cached_property
    def _filled_share(self) -> float:
        if self.count_is_exact:
            return 1.0
        return float(self.contains(self._sample_covers(_TRIAL_DRAWS, np.random.default_rng(0))).mean())

    @cached_property
    def count(self) -> int:
        volume = math.prod(cover.volume for cover in self._covers)
        return volume if self.count_is_exact or not volume else round(volume * self._filled_share)

    def contains(self, levels: Ints) -> Bools:
        inside = np.asarray(((levels >= 0) & (levels < self.sizes)).all(axis=1))
        safe = levels if inside.all() else levels * inside[:, None]
        for constraint in self.constraints:
            inside &= constraint(safe) > 0
        return inside

    def span(self, weights: Mapping[int, int]) -> tuple[float, float]:
        """The least and the greatest value that a weighted sum of inputs takes on the domain."""
        least = greatest = 0.0
        for cover in self._covers:
            ends = [
                [weights[c] * self.inputs[c].numbers(side[:, i]) for side in (cover.low, cover.high)]
                for i, c in enumerate(cover.columns)
                if c in weights
            ]
            if ends:
                least += np.min(ends, axis=1).sum(axis=0).min()
                greatest += np.max(ends, axis=1).sum(axis=0).max()
        return float(least), float(greatest)

    def enumerate(self) -> Ints:
        """Every policy, in lexical order. Check `count` first."""
        levels = np.zeros((1, len(self.sizes)), dtype=np.int64)
        for cover in self._covers:
            part = cover.enumerate()
            earlier = len(levels)
            levels = np.repeat(levels, len(part), axis=0)
            levels[:, cover.columns] = np.tile(part, (earlier, 1))
        levels = levels[self.contains(levels)]
        return levels[np.argsort(row_keys(levels))]

    def _sample_covers(self, count: int, rng: np.random.Generator) -> Ints:
        levels = np.empty((count, len(self.sizes)), dtype=np.int64)
        for cover in self._covers:
            levels[:, cover.columns] = cover.sample(count, rng)
        return levels

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Independent, exactly uniform draws with replacement."""
        levels = np.empty((0, len(self.sizes)), dtype=np.int64)
        while len(levels) < count:
            wanted = min(math.ceil((count - len(levels)) / self._filled_share), _TRIAL_DRAWS)
            drawn = self._sample_covers(wanted, rng)
            levels = np.vstack([levels, drawn[self.contains(drawn)]])
        return levels[:count]

    def edges(self, count: int, rng: np.random.Generator) -> Ints:
        """Policies with one to all of their inputs pushed as far as the constraints allow."""
        levels = self.sample(count, rng)
        width = len(self.sizes)
        order = rng.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
        pushes = rng.integers(1, 2 * width + 1, size=count)
        upward = rng.integers(2, size=(count, width))
        # A second pass reaches corners that open up only once another input has moved.
        for turn in range(2 * width):
            rows = np.flatnonzero(pushes > turn)
            columns = order[rows, turn % width]
            targets = upward[rows, columns] * (self.sizes[columns] - 1)
            levels[rows] = self.push(levels[rows], columns, targets)
        return levels

    def push(self, levels: Ints, columns: Ints, targets: Ints) -> Ints:
        """Move one input of each policy to its target level, or else to a boundary on the way there."""
        levels = levels.copy()
        rows, trial, limit = np.arange(len(levels)), targets, targets
        while len(rows):
            moved = levels[rows]
            moved[np.arange(len(rows)), columns] = trial
            allowed = self.contains(moved)
            levels[rows[allowed]] = moved[allowed]
            limit = np.where(allowed, limit, trial)
            reached = levels[rows, columns]
            more = np.abs(limit - reached) > 1
            rows, columns, limit, trial = (
                rows[more],
                columns[more],
                limit[more],
                ((reached + limit) // 2)[more],
            )
        return levels

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """A nearby policy for each row, where a short random step stays inside the domain."""
        reach = np.maximum(2, self.sizes // 25)
        steps = rng.integers(-reach, reach + 1, size=levels.shape)
        moves = rng.random(levels.shape) < rng.uniform(0.15, 0.6, size=(len(levels), 1))
        moved: Ints = np.clip(levels + steps * moves, 0, self.sizes - 1)
        return moved[self.contains(moved)]

    def native(self, levels: Ints) -> dict[str, np.ndarray]:
        """The policies as columns of the values that the tariff file declares."""
        return {name: self.inputs[i].native(levels[:, i]) for i, name in enumerate(self.names)}

    def record(self, policy: Ints) -> dict[str, object]:
        return {name: values.tolist()[0] for name, values in self.native(policy[None]).items()}

    def show(self, policy: Ints) -> str:
        return ", ".join(f"{name} {self.inputs[i].show(policy[i])}" for i, name in enumerate(self.names))
