"""What a certificate speaks of: the run's model, or a new calculator."""

from typing import Protocol

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, among, places, row_keys
from gpmigrate.calculators.new import NewCalculator
from gpmigrate.tariff import Tariff


class Subject(Protocol):
    @property
    def sha256(self) -> str: ...

    @property
    def trained(self) -> Ints: ...

    def predict(self, levels: Ints) -> Floats: ...


class Recorded:
    """The answers that a new calculator has given. They stand for it wherever it is not run."""

    def __init__(self, tariff: Tariff, new: NewCalculator, sha256: str) -> None:
        self.new, self.sha256 = new, sha256
        self.trained = self.levels = np.zeros((0, len(tariff.domain.names)), dtype=np.int64)
        self.outputs = np.zeros((0, len(tariff.outputs)))

    def add(self, levels: Ints, outputs: Floats) -> None:
        """For a policy that is known already, the earlier answer stays."""
        levels, outputs = np.vstack([self.levels, levels]), np.vstack([self.outputs, outputs])
        first = np.unique(row_keys(levels), return_index=True)[1]
        self.levels, self.outputs = levels[first], outputs[first]

    def knows(self, levels: Ints) -> Bools:
        return among(levels, self.levels)

    def predict(self, levels: Ints) -> Floats:
        """NaN where it has given no number, or was never asked."""
        outputs, found = np.full((len(levels), self.outputs.shape[1]), np.nan), places(self.levels, levels)
        outputs[found >= 0] = self.outputs[found[found >= 0]]
        return outputs


def new_of(subject: Subject) -> NewCalculator | None:
    return subject.new if isinstance(subject, Recorded) else None


def misses(tariff: Tariff, subject: Subject, levels: Ints, truth: Floats) -> Bools:
    """By [policy, output]. A policy that a new calculator was never asked for is no miss."""
    missed = tariff.excess(subject.predict(levels), truth) > 1
    return missed & subject.knows(levels)[:, None] if isinstance(subject, Recorded) else missed
