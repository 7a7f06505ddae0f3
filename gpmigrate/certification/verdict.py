"""One verdict on a file of contracts, gathered from the certificates of its tariffs as they stand today."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from gpmigrate.certification.comparisons import ComparisonStanding, comparisons_of, standing_of
from gpmigrate.certification.records import Attempts, Certificate
from gpmigrate.certification.standing import State, about_a_project, judge_of
from gpmigrate.certification.wording import Counts, statement_of
from gpmigrate.portfolio.delivery import Accepted, Delivery, Document
from gpmigrate.portfolio.project import Project
from gpmigrate.run import Run


class TariffVerdict(BaseModel):
    name: str
    run: str
    contracts: int
    state: State | Literal["none"]
    statement: str
    certificate: Certificate | None = None
    comparison: ComparisonStanding | None = None  # where a new calculator was checked


class PortfolioVerdict(BaseModel):
    """read = passed + failed + refused + accepted + unchecked."""

    certified: bool
    state: State
    statement: str
    subject: Literal["model", "new calculator"]
    file: Document
    account: str
    valuation_dates: list[date]
    read: int
    passed: int
    failed: int
    refused: int
    accepted: int
    unchecked: int  # those of the tariffs that have no certificate for this file
    refusals: list[dict[str, Any]]
    exceptions: list[Accepted]
    delivery: Delivery
    tariffs: list[TariffVerdict]  # that have contracts in the file


def _gathered(tariffs: list[TariffVerdict], delivery: Delivery) -> dict[str, Any]:
    parts = [t.certificate.portfolio for t in tariffs if t.certificate and t.certificate.portfolio]
    refusals = [*(delivery.routing.refusals if delivery.routing else []), *(r for p in parts for r in p.refusals)]
    exceptions = [*(delivery.routing.accepted if delivery.routing else []), *(e for p in parts for e in p.exceptions)]
    counts = {
        "passed": sum(part.passed for part in parts),
        "failed": sum(part.failed for part in parts),
        "refused": sum(refusal["rows"] for refusal in refusals),
        "accepted": len(exceptions),
        "unchecked": sum(tariff.contracts for tariff in tariffs if not tariff.certificate),
    }
    dates = {delivery.valuation_date, *(part.valuation_date for part in parts)}
    return counts | {
        "read": sum(counts.values()),
        "valuation_dates": sorted(filter(None, dates)),
        "refusals": sorted(refusals, key=lambda refusal: refusal["first_row"]),
        "exceptions": sorted(exceptions, key=lambda accepted: accepted.row),
        "delivery": delivery,
        "tariffs": tariffs,
    }


def verdict_of_one(run: Run, certificate: Certificate) -> PortfolioVerdict:
    """A run's portfolio certificate, as it reads today, in the form of a project's."""
    portfolio = certificate.portfolio
    assert portfolio
    said: dict[str, Any] = {"state": certificate.verdict, "statement": certificate.statement}
    name = portfolio.tariff or certificate.tariff
    tariff = TariffVerdict(name=name, run=str(run.path), contracts=portfolio.read, certificate=certificate, **said)
    own = {"routing": None, "controls": portfolio.delivery.controls_of(portfolio.tariff)}
    return PortfolioVerdict(
        certified=certificate.certified,
        subject="new calculator" if certificate.new else "model",
        file=Document(name=portfolio.name, sha256=portfolio.sha256),
        account=portfolio.account,
        **said,
        **_gathered([tariff], portfolio.delivery.model_copy(update=own)),
    )


def _deliveries(project: Project, run: Run, of_new: bool) -> list[tuple[Delivery, int]]:
    """The project's, each with the place of its comparison, or else of its attempt."""
    if of_new:
        found = [(comparison.delivery, i) for i, comparison in enumerate(comparisons_of(run))]
    else:
        attempts = Attempts(run)
        parts = ((attempts.certificate(a).portfolio, a.number - 1) for a in attempts.latest_portfolios(of_models=True))
        found = [(portfolio.delivery if portfolio else None, i) for portfolio, i in parts]
    return [(own, i) for own, i in found if own and own.routing and own.routing.project == project.name]


def latest_delivery(project: Project, *, of_new: bool) -> Delivery | None:
    found = [own for run in project.runs.values() for own, _ in _deliveries(project, run, of_new)]
    return max(found, key=lambda own: own.routing.number if own.routing else 0, default=None)


def _tariff_verdict(project: Project, name: str, delivery: Delivery, of_new: bool) -> TariffVerdict:
    assert delivery.routing
    run, contracts = project.runs.get(name), delivery.routing.contracts[name]
    verdict = TariffVerdict(
        name=name,
        run=str(run.path) if run else "",
        contracts=contracts,
        state="none",
        statement="Its contracts have not been checked.",
    )
    if not run or not (places := [i for own, i in _deliveries(project, run, of_new) if own == delivery]):
        return verdict
    if of_new:
        found = standing_of(run, comparisons_of(run)[max(places)], Attempts(run))
        now = {"state": found.state, "statement": found.statement, "certificate": found.certificate}
        return verdict.model_copy(update=now | {"comparison": found})
    judge = judge_of(run)
    judged = judge.judge(judge.attempts.all[max(places)])
    certificate = judged.certificate
    return verdict.model_copy(
        update={"state": judged.state, "statement": certificate.statement, "certificate": certificate}
    )


def verdict_of(project: Project, *, of_new: bool) -> PortfolioVerdict | None:
    """On the file that the project's models, or its new calculators, were last checked on."""
    if not (delivery := latest_delivery(project, of_new=of_new)) or not (routing := delivery.routing):
        return None
    tariffs = [_tariff_verdict(project, name, delivery, of_new) for name, count in routing.contracts.items() if count]
    found = _gathered(tariffs, delivery)
    state, reason = about_a_project(delivery, project.fingerprint, [t.state for t in tariffs], found["passed"])
    counts, controls = Counts(*(found[key] for key in Counts._fields)), delivery.controls
    # Where a certificate is missing or no longer counts, its counts would say too much.
    lapses = [
        f"{t.name}: {t.statement}" for t in tariffs if not t.certificate or t.state not in ("certified", "failed")
    ]
    disagreeing = sum(not control.agrees for control in controls)
    counted = statement_of(routing.file.name, counts, len(controls), disagreeing, passes=state == "certified")
    return PortfolioVerdict(
        certified=state == "certified",
        state=state,
        statement=reason or " ".join(lapses) or counted,
        subject="new calculator" if of_new else "model",
        file=routing.file,
        account=routing.account,
        **found,
    )


def verdicts_of(project: Project) -> list[PortfolioVerdict]:
    return [verdict for of_new in (False, True) if (verdict := verdict_of(project, of_new=of_new))]
