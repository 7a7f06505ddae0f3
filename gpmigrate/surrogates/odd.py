"""An answer that contradicts the others, as the user is told of it."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

_MOST_NOTICES = 10


class OddAnswer(BaseModel):
    output: str
    policy: dict[str, Any]
    answer: float
    expected: float  # what the model of the other answers gives
    is_confirmed: bool  # by the calculator; otherwise it is a labelled row
    is_listed: bool  # the model gives it, as an exception; otherwise it is only set aside
    reach: dict[str, list[float]] = {}  # the ranges of amounts over which the exception holds

    @property
    def statement(self) -> str:
        """It continues the output's name."""
        policy = ", ".join(f"{name} {value}" for name, value in self.policy.items())
        source = "the calculator gives" if self.is_confirmed else "the labelled row has"
        seen = f"for {policy}, {source} {self.answer:.10g} where the other answers suggest {self.expected:.10g}"
        if not self.is_confirmed:
            treatment = "has a listed exception" if self.is_listed else "was learned without one row"
            return f"{treatment}: {seen}. That may be a slip, or a rule that too few rows show"
        if not self.is_listed:
            return f"misses an answer that was set aside: {seen}. No rule for that has been found"
        ranges = " and ".join(f"{name} from {low:.15g} to {high:.15g}" for name, (low, high) in self.reach.items())
        reach = f", which is taken to hold for {ranges}" if ranges else ""
        return f"has a listed exception{reach}: {seen}. That is likely a fault of the old system, or a special rule"


def notices_of(answers: Sequence[OddAnswer]) -> list[str]:
    more = len(answers[_MOST_NOTICES:])
    rest = f"There are {more:,} more odd answers, which `gpmigrate status --json` lists."
    return [f"{answer.output} {answer.statement}." for answer in answers[:_MOST_NOTICES]] + [rest] * bool(more)
