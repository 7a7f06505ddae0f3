"""Where a run stands, and what to do next."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from gpmigrate.calculators.batch import how_to_carry, wanted
from gpmigrate.certification.bounds import HUNT, LISTED_BY_DEFAULT, draws_of
from gpmigrate.certification.records import Attempts, Certificate
from gpmigrate.learning.progress import Notes, Round
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.rejections import likely_constraints

CertificateState = Literal["certified", "failed", "stale", "none"]


class Standing(BaseModel):
    """What is certified about a run's present model. `certified` speaks of the whole domain."""

    certified: bool
    certificate_state: CertificateState
    certificate: Certificate | None
    certified_portfolios: list[str]


class Status(Standing):
    run: str
    tariff: str
    model: str
    hyperparameters: dict[str, Any]  # those that were set or tuned
    domain_size: int
    calls: dict[str, int]
    rounds: list[Round]
    attempts: list[dict[str, Any]]
    refusals: list[dict[str, Any]]  # rows of `fit --data` that could not be used
    rejected: int  # policies that the calculator would not price
    likely_constraints: list[str]  # that would rule them out
    waiting: int  # answers that `tell` has yet to bring
    notices: list[str]
    next_step: str


def standing(run: str | Path = DEFAULT_RUN) -> Standing:
    """This needs no ledger, so a model can be served without its answers."""
    folder = Run(Path(run))
    stored, attempts = folder.model(), Attempts(folder)
    certificates = [certificate for _, certificate in attempts.standing(stored.sha256 if stored else "")]
    certificate = next((found for found in reversed(certificates) if found.scope != "portfolio"), None)
    is_stale = any(a.has_certificate and a.model_sha256 != (stored and stored.sha256) for a in attempts.all)
    return Standing(
        certified=bool(certificate and certificate.certified),
        certificate_state=certificate.verdict if certificate else "stale" if is_stale else "none",
        certificate=certificate,
        certified_portfolios=[found.portfolio.name for found in certificates if found.portfolio and found.certified],
    )


def status(run: str | Path = DEFAULT_RUN) -> Status:
    """Report on a run. This reads its files, and loads neither the model nor the calculator."""
    folder, now = Run(Path(run)), standing(run)
    stored, attempts = folder.model(), Attempts(folder)
    rounds = Notes.model_validate(stored.notes if stored else {}).rounds
    source = folder.tariff.path
    is_edited = source.is_file() and file_sha256(source) != folder.setup.tariff_sha256
    edited = f"{source} has changed. This run keeps to its own copy; start a new run to use the changes."
    notices = [edited] * is_edited + list(filter(None, [folder.ledger.changed_answer()]))
    if not folder.is_sealed:
        notices.append("A command is at work on this run, or was interrupted. Until one ends, this may be out of date.")
    rejected, reasons = folder.ledger.rejections()
    constraints = likely_constraints(folder.tariff, rejected, folder.ledger.answers().levels) if reasons else []
    waiting = len(wanted(folder)) if folder.tariff.is_batch else 0
    step = _next_step(folder, rounds, now.certificate_state, draws_of(attempts.next_draw) + HUNT)
    if reasons:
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
        notices=notices,
        next_step=step,
    )


def _next_step(run: Run, rounds: list[Round], state: CertificateState, sampled_cost: int) -> str:
    option = run.option
    if not rounds:
        return "Repeat `gpmigrate fit` to finish the first model."
    if state == "certified":
        return (
            f"Use the model: `gpmigrate predict FILE --out FILE{option}`, or hand it over with `report` and `export`."
        )
    if not run.tariff.calculator:
        return f"Check the model on other contracts: `gpmigrate certify --portfolio FILE{option}`."
    spent, unasked = run.ledger.calls().total, run.tariff.domain.count - run.ledger.answered()
    if not unasked and rounds[-1].answers >= run.tariff.domain.count and state == "failed":
        return "Every policy has been asked. Check the calculator on the worst policies of the certificate."
    if rounds[-1].worst <= 1 and state != "failed":
        cost = unasked if unasked <= LISTED_BY_DEFAULT else sampled_cost
        return f"The model looks ready. `gpmigrate certify{option}` takes about {cost:,} more calls."
    budget = -(-(spent + min(unasked, sampled_cost + max(spent, 5_000)) + 1) // 1_000) * 1_000
    return f"Keep learning: `gpmigrate refine --budget {budget}{option}` leaves room for a certificate."
