"""What the loop reports and remembers about each round."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel, computed_field

from gpmigrate.surrogates.odd import OddAnswer
from gpmigrate.surrogates.wording import figure, listed


class OutputState(BaseModel):
    worst: float  # in tolerances
    region: str | None  # where the misses lie, if there are any
    largest_miss: float = 0.0  # in the output's own units
    fresh_missed: float = 0.0  # the share of the last batch
    typical: float = 0.0  # in tolerances: what nine in ten answers stay within when each is left out
    typical_error: float = 0.0  # the same in the output's own units
    missed: int = 0  # of all answers, when each is left out
    still_missed: int = 0  # of all answers, after learning them


class Round(BaseModel):
    """Errors are those of the last batch before it was learned (at first, of each answer left out)."""

    number: int
    answers: int
    calls: int
    outputs: dict[str, OutputState]

    @property
    def worst(self) -> float:
        return max(state.worst for state in self.outputs.values())


class StalledOutput(BaseModel):
    worst: float
    largest_miss: float
    fresh_missed: float
    scatter: float | None  # of the calculator's answers round a curve: 0 if too small to matter, None if unmeasured
    tolerance: float  # an `abs` that the recent answers would have passed with room to spare

    @property
    def statement(self) -> str:
        """It continues the output's name."""
        error = (
            f"stalls at errors of up to {figure(self.largest_miss)}, and up to {figure(self.worst)} × tolerance. "
            f"It missed {self.fresh_missed:.1%} of the last batch."
        )
        cause = "Whether the calculator rounds inside has not been tested."
        if self.scatter:
            cause = (
                "That looks like rounding inside the calculator: for nearly equal amounts its answers scatter by "
                f"about {self.scatter:.2g}, which no smooth formula can follow."
            )
        elif self.scatter is not None:
            cause = "Answers for nearly equal amounts show no rounding inside the calculator that would explain it."
        return f"{error} {cause} With abs = {self.tolerance:g}, the recent answers would pass with room to spare."


class Stall(BaseModel):
    """Why more calls are unlikely to bring a certificate."""

    answers: int
    done: list[str]  # the outputs that missed no answer
    outputs: dict[str, StalledOutput]  # the others

    @computed_field  # type: ignore[prop-decorator]
    @property
    def statements(self) -> list[str]:
        first = f"Learning has stalled at {self.answers:,} answers."
        done = f" No miss is seen in {listed(self.done)}." if self.done else ""
        return [first + done, *(f"{name} {own.statement}" for name, own in self.outputs.items())]


class Notes(BaseModel):
    rounds: list[Round] = []
    batch_error: float | None = None  # the last batch's worst error before it was learned, in tolerances
    missed_share: float = 1.0  # of that batch
    surprise_levels: list[list[int]] = []
    surprise_sizes: list[float] = []
    turn: int = 0  # the ledger's, when the model was fitted
    first_round: int | None = None  # of this model, whose progress is judged from there
    stall: Stall | None = None
    odd_answers: list[OddAnswer] = []


class Progress(NamedTuple):
    """Something is under way: `done` of `total` calls or rows. `round` is set when one has ended."""

    activity: str
    done: int
    total: int | None
    round: Round | None = None


Listener = Callable[[Progress], None]


def unheard(progress: Progress) -> None:
    """The listener of a caller who wants no progress."""
