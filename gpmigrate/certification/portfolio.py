"""A certificate about the contracts of one file."""

from collections.abc import Callable

import numpy as np

from gpmigrate.arrays import distinct
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.errors import Tally
from gpmigrate.certification.records import Attempts, Certificate, Portfolio
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.files.policies import Policies
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def certify_portfolio(
    run: Run, predictor: Predictor, runner: Runner, policies: Policies, on_rows: Callable[[int], None]
) -> Certificate:
    """The truth is the file's own output columns; the calculator is asked for those that it lacks."""
    attempts, digest = Attempts(run), policies.table.sha256()
    identity = f"{digest} {policies.decimal or ''}".strip()
    same = [attempt for attempt in attempts.of(predictor.sha256, "portfolio") if attempt.portfolio == identity]
    if same and same[-1].has_certificate:
        return attempts.certificate(same[-1])
    if not run.tariff.calculator:
        policies.require(list(run.tariff.outputs))
    if policies.missing_outputs and runner.is_limited:
        _check_budget(runner, policies)

    tally = Tally(run.tariff, predictor.model.trained)
    for batch in policies:
        truth = batch.truth
        if policies.missing_outputs:
            truth = np.where(np.isnan(truth), runner.buy(batch.levels, "verification"), truth)
        tally.add(batch.levels, predictor.predict(batch.levels), truth, batch.row_numbers)
        on_rows(batch.last_row)
    read, refused = policies.rows_read, policies.rows_refused
    if not read:
        raise InputError(f"{policies.table.name} holds no contracts, so there is nothing to certify.")

    passed = not tally.failed and not refused
    statement = f"Of the {read:,} contracts read, {tally.failed:,} are out of tolerance and {refused:,} were refused."
    if passed:
        statement = f"All {read:,} contracts of this file are within tolerance. It says nothing about other policies."
    portfolio = Portfolio(
        name=policies.table.name,
        sha256=digest,
        truth={name: "calculator" if name in policies.missing_outputs else "file" for name in run.tariff.outputs},
        read=read,
        passed=tally.checked - tally.failed,
        failed=tally.failed,
        refused=refused,
        refusals=policies.refusal_summary(),
    )
    attempt = same[-1] if same else attempts.begin(predictor.sha256, "portfolio", portfolio=identity)
    return attempts.issue(attempt, tally, passed=passed, statement=statement, portfolio=portfolio)


def _check_budget(runner: Runner, policies: Policies) -> None:
    """Half a portfolio certifies nothing, so nothing is bought unless all of it can be."""
    wanted = None
    for batch in policies:
        unpaid = runner.unpaid(batch.levels)
        wanted = unpaid if wanted is None else distinct(np.vstack([wanted, unpaid]))
        if len(wanted) > runner.left:
            raise BudgetError(
                f"This portfolio needs at least {len(wanted):,} calls, and the budget is {runner.left:,}. "
                "Raise --budget, or add the true outputs to the file as columns."
            )
