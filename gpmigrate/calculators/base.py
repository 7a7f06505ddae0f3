"""What every calculator offers, and what it may say."""

from typing import NamedTuple, Protocol

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import CalculatorError
from gpmigrate.tariff import Tariff


class ChunkError(CalculatorError):
    """The calculator failed on a chunk. Some of its policies may be at fault, or a passing mishap."""


def timed_out(seconds: float) -> ChunkError:
    return ChunkError(f"ran into its timeout of {seconds:g} seconds")


class Reply(NamedTuple):
    outputs: Floats  # [policy, output]; not finite where the calculator rejects the policy
    seconds: float
    files: dict[str, str]  # all that the calculator has consisted of since it was loaded; see `Belongings`
    written: frozenset[str]  # its own logs and caches, which an earlier reply may have taken for such files


class Ready(NamedTuple):
    """A calculator that is loaded, and has not been asked yet."""

    retries: int
    files: dict[str, str]
    written: frozenset[str]


class Calculator(Protocol):
    retries: int  # for a policy on which it fails

    @property
    def files(self) -> dict[str, str]: ...

    @property
    def written(self) -> frozenset[str]: ...

    def __init__(self, tariff: Tariff) -> None:
        """Raises InputError if it cannot be run at all."""

    def __call__(self, levels: Ints) -> Floats:
        """Raises ChunkError, or CalculatorError where its answer has a form that no retry would mend."""

    def close(self) -> None: ...


def no_number(tariff: Tariff, outputs: Floats) -> str:
    """Why one policy's answer is a rejection."""
    return f"gave no finite number for {list(tariff.outputs)[int(np.isfinite(outputs).argmin())]}"


def agree(tariff: Tariff, one: Floats, other: Floats) -> np.ndarray:
    """Whether two answers for each policy are the same, up to noise that no tolerance would notice."""
    return np.asarray((np.abs(one - other) <= 0.01 * tariff.units(other)).all(axis=1))
