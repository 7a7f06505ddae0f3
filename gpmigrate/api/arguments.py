"""Checks of the arguments that several verbs share."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.certification.bounds import LEAST_SHARE, SHARE
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.terms import Terms

if TYPE_CHECKING:
    from gpmigrate.portfolio.project import Project


def check_share(share: float | None, portfolio: object) -> None:
    if share is not None and portfolio is not None:
        raise InputError("--share is for a sample of the domain, and a portfolio is checked whole. Leave one out.")
    if share is not None and not (isinstance(share, float) and LEAST_SHARE <= share <= SHARE):
        raise InputError(f"The share {share} cannot be used. Give one from {LEAST_SHARE:f} to {SHARE}.")


def open_project(project: str | Path, run: str | Path) -> "Project":
    from gpmigrate.portfolio.project import Project

    if Path(run) != DEFAULT_RUN:
        raise InputError("The project file names its runs. Leave out --run.")
    return Project(project)


def check_needs_portfolio(portfolio: object, terms: Terms, **options: object) -> None:
    for name, value in (options | terms._asdict()).items():
        if portfolio is None and value is not None and name != "decimal":
            purpose = "the reconciliation of a portfolio" if name == "out" else "a portfolio"
            other = "name one run with --run" if name == "project" else "leave it out"
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}. Add --portfolio FILE, or {other}.")


def checked_reason(reason: str) -> str:
    if not isinstance(reason, str) or not (text := reason.strip().rstrip(".")):
        raise InputError("The reason is empty. Give one that an auditor can follow.")
    return text


def check_budget(budget: int | None) -> None:
    if budget is not None and (budget < 0 or not isinstance(budget, int)):
        raise InputError(f"The budget {budget} cannot be used. Give a whole number of calculator calls.")


def check_count(name: str, value: int, least: int = 0) -> None:
    if not isinstance(value, int) or not least <= value < 2**63:
        raise InputError(f"The {name} {value} cannot be used. Give a whole number from {least} upwards.")
