"""A certificate about the contracts of one file, or about those of one tariff in it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from gpmigrate.arrays import distinct
from gpmigrate.calculators.choice import runner_for
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.evidence import Evidence, evidence_path, evidence_table, has_evidence
from gpmigrate.certification.records import Attempts, Certificate, Portfolio
from gpmigrate.certification.standing import Judge
from gpmigrate.certification.subject import Subject, new_of
from gpmigrate.certification.tally import Tally
from gpmigrate.certification.wording import Counts, statement_of
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.files.policies import Batch, Policies
from gpmigrate.files.writing import table_writer
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.portfolio.delivery import Accepted
from gpmigrate.portfolio.output import Sink
from gpmigrate.portfolio.reconciliation import accepted_of, reconciled
from gpmigrate.portfolio.roster import Refusals
from gpmigrate.run import Run
from gpmigrate.surrogates.spreading import Predicted
from gpmigrate.tariff import Tariff
from gpmigrate.workers import HERE

_REJECTED = "the calculator rejects this policy"

Predicting = Callable[[Iterable[Batch]], Iterator[tuple[Batch, Predicted]]]


def certify_portfolio(
    run: Run, subject: Subject, runner: Runner, policies: Contracts, predicting: Predicting, reconcile: Sink | None
) -> Certificate:
    """The truth is the file's own output columns; the calculator is asked for those that it lacks."""
    attempts, identity, roster = Attempts(run), policies.identity, policies.roster
    same = [attempt for attempt in attempts.of(subject.sha256, "portfolio") if attempt.portfolio == identity]
    if policies.missing_outputs and run.tariff.calculator:
        runner.follow()
        if run.ledger.rechecks.changed_answer():
            runner.open(runner.left)  # which sees whether it has been restored
    found = Judge.of(run, subject, attempts).judge(same[-1]) if same and same[-1].has_certificate else None
    earlier = found.certificate if found and found.state not in ("stale", "withdrawn") else None
    earlier = earlier if earlier and not earlier.rejected and has_evidence(run, same[-1], earlier) else None
    earlier = earlier if earlier and earlier.portfolio and earlier.portfolio.delivery == roster.delivery else None
    if earlier and not reconcile:
        return earlier
    if not run.tariff.calculator:
        policies.require(list(run.tariff.outputs))
    if policies.missing_outputs and not earlier:
        _buy(runner, policies)

    tally, refusals = Tally(run.tariff, subject.trained, roster.contract), Refusals(roster)
    accepted, rejected = list[Accepted](), 0
    is_open = bool(same) and same[-1] in attempts.open(subject.sha256, "portfolio")
    attempt = same[-1] if earlier or is_open else attempts.begin(subject, "portfolio", portfolio=identity)
    with ExitStack() as stack:
        keep = None if earlier else stack.enter_context(table_writer(evidence_path(run, attempt)))
        for batch, (predicted, _) in predicting(policies):
            if policies.missing_outputs:
                truth = np.where(np.isnan(batch.truth), run.ledger.look_up(batch.levels), batch.truth)
                is_rejected = np.isnan(truth.sum(axis=1))
                rejected += int((is_rejected & policies.is_counted(batch)).sum())
                batch, predicted = (
                    policies.refuse(batch._replace(truth=truth), is_rejected, _REJECTED),
                    predicted[~is_rejected],
                )
            if keep:
                rows, is_counted = policies.rows(batch), policies.is_counted(batch)
                part = Evidence(batch.levels[is_counted], batch.truth[is_counted], rows[batch.reasons == 0][is_counted])
                tally.add(part.levels, predicted[is_counted], part.truth, part.rows)
                keep(evidence_table(run, attempt, part, predicted[is_counted]))
                refusals.add(rows, batch.reasons * ~roster.is_accepted(rows), policies.reasons)
                accepted += accepted_of(run.tariff, policies, batch, predicted)
            if reconcile:
                reconcile(batch, reconciled(run.tariff, policies, batch, predicted))
        if not policies.rows_read:
            raise InputError(f"{policies.table.name} holds no contracts, so there is nothing to certify.")
    if earlier:
        return earlier

    portfolio = _portfolio(run.tariff, policies, identity, tally, refusals.summary, accepted)
    # A tariff of a project may consist of exceptions alone, but no whole file.
    passes = not (tally.failed or portfolio.refused or portfolio.disagreements) and bool(tally.checked or policies.part)
    whole = f"the sheet {portfolio.sheet}" if portfolio.sheet else "this file"
    whole += f" with {policies.part.choice}" if policies.part else ""
    counts = Counts(portfolio.passed, portfolio.failed, portfolio.refused, portfolio.accepted)
    controls = len(roster.delivery.controls_of(portfolio.tariff))
    statement = statement_of(whole, counts, controls, len(portfolio.disagreements), passes=passes)
    attempt.new = new_of(subject)  # which may have read further files since the attempt began
    attempt.accepted = len(accepted) if accepted and "file" in portfolio.truth.values() else None
    attempts.issue(attempt, tally, passed=passes, statement=statement, portfolio=portfolio, rejected=rejected)
    return Judge.of(run, subject, attempts).judge(attempt).certificate


def _portfolio(
    tariff: Tariff,
    policies: Contracts,
    identity: str,
    tally: Tally,
    refusals: list[dict[str, Any]],
    accepted: list[Accepted],
) -> Portfolio:
    return Portfolio(
        name=policies.table.subject,
        sha256=identity.split()[0],
        columns={name: heading for name in tariff.outputs if (heading := policies.heading(name))},
        sheet=policies.table.sheet.name if policies.table.sheet else None,
        decimal=policies.decimal,
        account=policies.account(),
        truth={name: "calculator" if name in policies.missing_outputs else "file" for name in tariff.outputs},
        read=policies.rows_read,
        passed=tally.checked - tally.failed,
        failed=tally.failed,
        refused=sum(refusal["rows"] for refusal in refusals),
        accepted=len(accepted),
        refusals=refusals,
        exceptions=accepted,
        valuation_date=policies.valuation_date,
        tariff=policies.part.tariff if policies.part else None,
        delivery=policies.roster.delivery,
    )


def check_affordable(parts: Iterable[tuple[Run, Contracts]], budget: int) -> None:
    """As for one tariff, nothing is bought for a project's file unless all of it can be."""
    needed = 0
    for run, contracts in parts:
        if contracts.missing_outputs:
            runner = runner_for(run, None, lambda _: None, HERE)
            needed += len(runner.unpaid(np.vstack([batch.levels for batch in contracts])))
    if needed > budget:
        raise _too_dear(needed, budget)


def _too_dear(needed: int, budget: int) -> BudgetError:
    return BudgetError(
        f"This portfolio needs at least {needed:,} calls, and the budget is {budget:,}. "
        "Raise --budget, or add the true outputs to the file as columns."
    )


def _buy(runner: Runner, policies: Policies) -> None:
    """Half a portfolio certifies nothing, so nothing is bought unless all of it can be."""
    runner.identify()
    parts, has_gaps, most = [], False, runner.left - runner.owed
    for batch in policies:
        parts.append(runner.unpaid(batch.levels))
        has_gaps = has_gaps or runner.has_rejected(batch.levels)
        if sum(map(len, parts)) > most and len((parts := [distinct(np.vstack(parts))])[0]) > most:
            raise _too_dear(len(parts[0]) + runner.owed, runner.left)
    wanted = distinct(np.vstack(parts))
    runner.open(runner.left - len(wanted))
    for batch in policies if has_gaps else ():  # opening may have lifted their rejection
        wanted = np.vstack([wanted, runner.unpaid(batch.levels)])
    runner.buy(wanted, "verification")
    runner.close()
