"""The record of what `compare` has found, and how that stands today."""

from typing import Any, Literal

from pydantic import BaseModel

from gpmigrate.calculators.new import NewCalculator
from gpmigrate.certification.records import Attempts, Certificate
from gpmigrate.certification.standing import State, judge_of_new
from gpmigrate.portfolio.delivery import Delivery
from gpmigrate.run import Run

_LOG = "comparisons.json"


class Example(BaseModel):
    policy: dict[str, Any]
    old: float
    new: float | None  # None where it gives no number


class Difference(BaseModel):
    """One way in which an output of the new calculator is out of tolerance."""

    output: str
    conditions: list[str]  # that all the differing policies meet
    statement: str
    against: Literal["model", "old calculator"]  # which the counts and the statement come from
    differing: int
    among: int  # the compared policies that meet the conditions
    confirmed: int  # by answers of the old calculator
    examples: list[Example]  # the smallest of those


class Comparison(BaseModel):
    new: NewCalculator
    sha256: str
    portfolio: str | None = None  # the name of the file whose contracts were compared, in place of the domain
    delivery: Delivery | None = None  # of that file
    compared: int  # policies on which it was compared with the model
    wanted: int  # more than those, where it was too slow
    calls: int = 0  # that the command has made to the old calculator
    differences: list[Difference] = []
    unconfirmed: int = 0  # policies where it differs from the model alone, in outputs with no confirmed difference
    attempt: int | None = None  # that has its certificate
    statement: str = ""  # why it has none


class ComparisonStanding(Comparison):
    """As it reads today."""

    certified: bool
    state: State | Literal["none"]
    certificate: Certificate | None


class _Log(BaseModel):
    comparisons: list[Comparison] = []


def comparisons_of(run: Run) -> list[Comparison]:
    """The last one of each new calculator, for the domain and for each portfolio."""
    return run.read(_LOG, _Log).comparisons if (run.path / _LOG).exists() else []


def record_comparison(run: Run, found: Comparison) -> None:
    kept = [old for old in comparisons_of(run) if (old.new.call, old.portfolio) != (found.new.call, found.portfolio)]
    run.write(_LOG, _Log(comparisons=[*kept, found]))


def standing_of(run: Run, found: Comparison, attempts: Attempts) -> ComparisonStanding:
    state: State | Literal["none"] = "failed" if found.differences else "none"
    statement, certificate = found.statement, None
    if found.attempt:
        judged = judge_of_new(run, found.new, found.sha256, attempts).judge(attempts.all[found.attempt - 1])
        state, certificate, statement = judged.state, judged.certificate, judged.certificate.statement
    elif edit := found.new.edit(run):
        state, statement = "stale", edit
    now = {"statement": statement, "state": state, "certified": state == "certified", "certificate": certificate}
    return ComparisonStanding.model_validate(dict(found) | now)
