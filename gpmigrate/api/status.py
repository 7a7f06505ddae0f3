"""Says where a run stands, and what to do next."""

from datetime import date
from pathlib import Path
from typing import Any, Literal, overload

from pydantic import BaseModel

from gpmigrate.api.arguments import open_project
from gpmigrate.calculators.batch import how_to_carry, wanted
from gpmigrate.calculators.runner import RECHECKS
from gpmigrate.certification.bounds import HUNT, LISTED_BY_DEFAULT, draws_of
from gpmigrate.certification.comparisons import ComparisonStanding, comparisons_of, standing_of
from gpmigrate.certification.records import Certificate
from gpmigrate.certification.standing import REFITTED, Judge, State, about_the_domain, is_signed_off, judge_of
from gpmigrate.certification.verdict import PortfolioVerdict, verdicts_of
from gpmigrate.learning.progress import Notes, Round, Stall
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.project import Project
from gpmigrate.run import Run
from gpmigrate.run.folder import quoted
from gpmigrate.storage import file_sha256
from gpmigrate.surrogates.odd import OddAnswer, notices_of
from gpmigrate.tariff.rejections import likely_constraints

CertificateState = Literal["certified", "failed", "stale", "none"]


class PortfolioStanding(BaseModel):
    """It speaks of the file with this hash, whatever that is called."""

    name: str
    sha256: str
    sheet: str | None
    decimal: str | None
    valuation_date: date | None
    tariff: str | None  # where it is about that tariff's contracts in a project's file
    accepted: int
    number: int
    file: str
    state: State
    statement: str


class Standing(BaseModel):
    """What is certified about a run's present model. `certified` speaks of the whole domain."""

    certified: bool
    certificate_state: CertificateState
    reason: str | None  # why a certificate about the domain no longer counts
    certificate: Certificate | None  # as it reads today
    certified_portfolios: list[str]
    portfolios: list[PortfolioStanding]


class Status(Standing):
    run: str
    tariff: str
    model: str
    hyperparameters: dict[str, Any]  # those that were set or tuned
    domain_size: int
    calls: dict[str, int]
    rounds: list[Round]
    attempts: list[dict[str, Any]]
    account: str = ""  # what `fit --data` has read
    refusals: list[dict[str, Any]]  # rows of `fit --data` that could not be used
    rejected: int  # policies that the calculator would not price
    likely_constraints: list[str]  # that would rule them out
    waiting: int  # answers that `tell` has yet to bring
    declarations: list[str]  # what the user has vouched for
    stall: Stall | None  # why more calls are unlikely to bring a certificate
    odd_answers: list[OddAnswer]
    comparisons: list[ComparisonStanding]  # of new calculators with the old one
    notices: list[str]
    next_step: str


class ProjectStatus(BaseModel):
    """`certified` speaks of the files that were checked last, and not of any tariff's whole domain."""

    project: str
    certified: bool
    verdicts: list[PortfolioVerdict]  # of the models, and of the new calculators
    tariffs: dict[str, Standing]
    next_step: str


def standing(run: str | Path = DEFAULT_RUN) -> Standing:
    return _standing(judge_of(Run(Path(run))))


def _standing(judge: Judge) -> Standing:
    judged = judge.all()
    domain, by_file = about_the_domain(judged), {found.attempt.portfolio: found for found in judged}
    portfolios = [
        PortfolioStanding(
            name=found.issued.portfolio.name,
            sha256=found.issued.portfolio.sha256,
            sheet=found.issued.portfolio.sheet,
            decimal=found.issued.portfolio.decimal,
            valuation_date=found.issued.portfolio.valuation_date,
            tariff=found.issued.portfolio.tariff,
            accepted=found.issued.portfolio.accepted,
            number=found.attempt.number,
            file=found.attempt.file,
            state=found.state,
            statement=found.certificate.statement,
        )
        for found in (
            by_file.get(last.portfolio) or judge.judge(last)
            for last in judge.attempts.latest_portfolios(of_models=True)
        )
        if found.issued.portfolio
    ]
    is_refitted = any(
        a.has_certificate and not a.new and a.model_sha256 != judge.model_sha256 for a in judge.attempts.all
    )
    state: CertificateState = "stale" if is_refitted else "none"
    if domain:
        state = "stale" if domain.state == "stale" else domain.certificate.verdict
    return Standing(
        certified=state == "certified",
        certificate_state=state,
        reason=domain.reason if domain else REFITTED if is_refitted else None,
        certificate=domain.certificate if domain and state != "stale" else None,
        certified_portfolios=[portfolio.name for portfolio in portfolios if portfolio.state == "certified"],
        portfolios=portfolios,
    )


def project_status(project: Project) -> ProjectStatus:
    verdicts, option = verdicts_of(project), f"--project {quoted(project.path)}"
    step = f"Check the contracts: `gpmigrate certify {option} --portfolio FILE`."
    if certified := is_signed_off([verdict.state for verdict in verdicts]):
        step = f"Hand it over: `gpmigrate report {option} --out report.html`."
    for verdict in reversed([verdict for verdict in verdicts if not verdict.certified]):
        verb = "certify" if verdict.subject == "model" else "compare"
        step = f"Settle what stands in the way, then repeat `gpmigrate {verb} {option}` on the file."
    tariffs = {name: _standing(judge_of(run)) for name, run in project.runs.items()}
    return ProjectStatus(project=project.name, certified=certified, verdicts=verdicts, tariffs=tariffs, next_step=step)


@overload
def status(run: str | Path = DEFAULT_RUN, *, project: str | Path) -> ProjectStatus: ...
@overload
def status(run: str | Path = DEFAULT_RUN, *, project: None = None) -> Status: ...
def status(run: str | Path = DEFAULT_RUN, *, project: str | Path | None = None) -> Status | ProjectStatus:
    """Of a run or a project. This loads no calculator, and a model only for answers newer than its certificate."""
    if project is not None:
        return project_status(open_project(project, run))
    judge = judge_of(folder := Run(Path(run)))
    now, stored, attempts = _standing(judge), folder.model(), judge.attempts
    rounds = (notes := Notes.model_validate(stored.notes if stored else {})).rounds
    source = folder.tariff.path
    is_edited = source.is_file() and file_sha256(source) != folder.setup.tariff_sha256
    edited = f"{source} has changed. This run keeps to its own copy; start a new run to use the changes."
    notices = [edited] * is_edited + list(filter(None, [change := folder.ledger.rechecks.changed_answer()]))
    if judge.edit:
        notices.append(f"{judge.edit} Its earlier answers are no evidence now.")
    elif folder.ledger.earlier_calculators():
        notices.append("The run also holds answers from before the calculator changed. They are no evidence.")
    if not folder.is_sealed:
        notices.append("A command is at work on this run, or was interrupted. Until one ends, this may be out of date.")
    rejected, reasons = folder.ledger.rejections()
    constraints = likely_constraints(folder.tariff, rejected, folder.ledger.answers().levels) if reasons else []
    waiting = len(wanted(folder)) if folder.tariff.is_batch else 0
    sampled_cost = draws_of(attempts.next_draw) + HUNT
    step = _next_step(folder, rounds, now.certificate_state, sampled_cost)
    notices += notices_of(notes.odd_answers)
    stall = None if now.certified or judge.edit or len(folder.ledger.revised(notes.turn)) else notes.stall
    if stall:
        step = (
            "If a wider tolerance will do, put it in the tariff file, and start anew with the paid answers: "
            f"`gpmigrate migrate --data {run} --run NEW --budget N`. "
            f"Or else insist: {_refine(folder, sampled_cost, option=' --keep-going')}."
        )
    if judge.edit:
        step = (
            f"If the edit changes no answer, say why: `gpmigrate unchanged --reason TEXT{folder.option}`. "
            f"Or else learn it as it is: {_refine(folder, sampled_cost, afresh=True)}."
        )
    elif change:
        step = f"Once the calculator gives its earlier answers, repeat `gpmigrate certify{folder.option}`."
    elif now.certificate and not now.certified and not now.certificate.failed and any(judge.disputes()):
        step = (
            "Find out whether the portfolio or the calculator is right. "
            f"{_refine(folder, sampled_cost)} asks for the contracts in doubt."
        )
    elif now.certificate and not now.certified and not judge.objection():
        step = f"Nothing speaks against the model any more. Repeat `gpmigrate certify{folder.option}`."
    if reasons and not judge.edit:
        notices.append(
            f"The calculator rejected {len(reasons):,} policies that the tariff file allows, "
            "which prevents a certificate. "
            f"For {folder.tariff.domain.show(rejected[0])} it {reasons[0]}. "
            f"A constraint is likely missing{': ' * bool(constraints)}{', and '.join(constraints)}."
        )
        step = f"Add the constraint, then start anew with the paid answers: `gpmigrate fit --data {run} --run NEW`."
    if waiting:
        step = how_to_carry(folder)
    return Status(
        **dict(now),
        run=str(run),
        tariff=folder.tariff.name,
        model=folder.setup.model,
        hyperparameters=(stored.tuned if stored else {}) | folder.setup.hyperparameters,
        domain_size=folder.tariff.domain.count,
        calls=folder.ledger.calls().summary(),
        rounds=rounds,
        attempts=attempts.summaries(),
        refusals=[],
        rejected=len(reasons),
        likely_constraints=constraints,
        waiting=waiting,
        declarations=attempts.declarations(),
        stall=stall,
        odd_answers=notes.odd_answers,
        comparisons=[standing_of(folder, found, attempts) for found in comparisons_of(folder)],
        notices=notices,
        next_step=step,
    )


def _next_step(run: Run, rounds: list[Round], state: CertificateState, sampled_cost: int) -> str:
    option = run.option
    if not rounds:
        return "Repeat `gpmigrate fit` to finish the first model."
    if state == "certified":
        return (
            f"Use the model: `gpmigrate predict FILE --out FILE{option}`. Hand it over with `report` and `export`, "
            "and test a new calculator with `compare`."
        )
    if not run.tariff.calculator:
        return f"Check the model on other contracts: `gpmigrate certify --portfolio FILE{option}`."
    unasked = run.tariff.domain.count - run.ledger.evidence_count()
    if not unasked and rounds[-1].answers >= run.tariff.domain.count and state == "failed":
        return "Every policy has been asked. Check the calculator on the worst policies of the certificate."
    is_misled = run.ledger.answered() < rounds[-1].answers
    if rounds[-1].worst <= 1 and state != "failed" and not is_misled:
        cost = unasked if unasked <= LISTED_BY_DEFAULT else sampled_cost
        return f"The model looks ready. `gpmigrate certify{option}` takes about {cost:,} more calls."
    return f"Keep learning: {_refine(run, sampled_cost)} leaves room for a certificate."


def _refine(run: Run, sampled_cost: int, *, afresh: bool = False, option: str = "") -> str:
    spent, unasked = run.ledger.calls().total, run.tariff.domain.count - run.ledger.evidence_count() * (not afresh)
    budget = -(-(spent + min(unasked, sampled_cost + max(spent, 5_000)) + 2 * RECHECKS) // 1_000) * 1_000
    return f"`gpmigrate refine --budget {budget}{option}{run.option}`"
