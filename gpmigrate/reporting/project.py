"""Gathers what the report of a project shows."""

from pathlib import Path

from gpmigrate.certification.standing import about_the_domain, judge_of
from gpmigrate.certification.verdict import PortfolioVerdict
from gpmigrate.certification.wording import refusal_text
from gpmigrate.pages import write_page
from gpmigrate.portfolio.project import Project
from gpmigrate.reporting import totals
from gpmigrate.reporting.identity import calculator_of


def write_project_report(
    project: Project, out: Path, verdicts: list[PortfolioVerdict], faults: list[str], *, certified: bool
) -> None:
    judges = {name: judge_of(run) for name, run in project.runs.items()}
    write_page(
        out,
        "project.html",
        project=project,
        certified=certified,
        faults=faults,
        verdicts=verdicts,
        judges=judges,
        domains={name: about_the_domain(judge.all()) for name, judge in judges.items()},
        calculators={name: calculator_of(run) for name, run in project.runs.items()},
        tables=totals,
        refusal_text=refusal_text,
    )
