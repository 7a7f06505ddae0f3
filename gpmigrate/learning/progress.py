"""What the loop reports and remembers about each round."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel


class OutputState(BaseModel):
    worst: float  # in tolerances
    region: str | None  # where the misses lie, if there are any


class Round(BaseModel):
    """Errors are those of the last batch before it was learned (at first, of each answer left out)."""

    number: int
    answers: int
    calls: int
    outputs: dict[str, OutputState]

    @property
    def worst(self) -> float:
        return max(state.worst for state in self.outputs.values())


class Notes(BaseModel):
    rounds: list[Round] = []
    batch_error: float | None = None  # the last batch's worst error before it was learned, in tolerances
    missed_share: float = 1.0  # of that batch
    surprise_levels: list[list[int]] = []
    surprise_sizes: list[float] = []
    turn: int = 0  # the ledger's, when the model was fitted


class Progress(NamedTuple):
    """Something is under way: `done` of `total` calls or rows. `round` is set when one has ended."""

    activity: str
    done: int
    total: int | None
    round: Round | None = None


Listener = Callable[[Progress], None]


def unheard(progress: Progress) -> None:
    """The listener of a caller who wants no progress."""
