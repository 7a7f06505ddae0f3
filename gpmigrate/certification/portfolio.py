"""A certificate about the contracts of one file, and their reconciliation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, distinct
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.evidence import Evidence, evidence_path, evidence_table, has_evidence
from gpmigrate.certification.records import Attempts, Certificate, Portfolio
from gpmigrate.certification.standing import Judge
from gpmigrate.certification.subject import Subject, new_of
from gpmigrate.certification.tally import Tally
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.files.policies import Batch, Policies
from gpmigrate.files.writing import beside, table_writer, with_gaps
from gpmigrate.run import Run
from gpmigrate.surrogates.spreading import Predicted
from gpmigrate.tariff import Tariff

_REJECTED = "the calculator rejects this policy"

Predicting = Callable[[Iterable[Batch]], Iterator[tuple[Batch, Predicted]]]


def certify_portfolio(
    run: Run, subject: Subject, runner: Runner, policies: Policies, predicting: Predicting, out: Path | None
) -> Certificate:
    """The truth is the file's own output columns; the calculator is asked for those that it lacks."""
    attempts, identity, sheet = Attempts(run), policies.identity, policies.table.sheet
    same = [attempt for attempt in attempts.of(subject.sha256, "portfolio") if attempt.portfolio == identity]
    if policies.missing_outputs and run.tariff.calculator:
        runner.follow()
        if run.ledger.rechecks.changed_answer():
            runner.open(runner.left)  # which sees whether it has been restored
    found = Judge.of(run, subject, attempts).judge(same[-1]) if same and same[-1].has_certificate else None
    earlier = found.certificate if found and found.state not in ("stale", "withdrawn") else None
    earlier = earlier if earlier and not earlier.rejected and has_evidence(run, same[-1], earlier) else None
    if earlier and not out:
        return earlier
    if not run.tariff.calculator:
        policies.require(list(run.tariff.outputs))
    if policies.missing_outputs and not earlier:
        _buy(runner, policies)

    tally, rejected = Tally(run.tariff, subject.trained), 0
    is_open = bool(same) and same[-1] in attempts.open(subject.sha256, "portfolio")
    attempt = same[-1] if earlier or is_open else attempts.begin(subject, "portfolio", portfolio=identity)
    with ExitStack() as stack:
        keep = None if earlier else stack.enter_context(table_writer(evidence_path(run, attempt)))
        reconcile = stack.enter_context(table_writer(out)) if out else None
        for batch, (predicted, _) in predicting(policies):
            if policies.missing_outputs:
                truth = np.where(np.isnan(batch.truth), run.ledger.look_up(batch.levels), batch.truth)
                is_rejected = np.isnan(truth.sum(axis=1))
                batch, predicted = (
                    policies.refuse(batch._replace(truth=truth), is_rejected, _REJECTED),
                    predicted[~is_rejected],
                )
                rejected += int(is_rejected.sum())
            if keep:
                tally.add(batch.levels, predicted, batch.truth, batch.row_numbers)
                keep(evidence_table(run, attempt, Evidence(batch.levels, batch.truth, batch.row_numbers), predicted))
            if reconcile:
                reconcile(_reconciliation(run.tariff, policies, batch, predicted))
        if not policies.rows_read:
            raise InputError(f"{policies.table.name} holds no contracts, so there is nothing to certify.")
    if earlier:
        return earlier

    read, refused = policies.rows_read, policies.rows_refused
    passed = not tally.failed and not refused
    statement = f"Of the {read:,} contracts read, {tally.failed:,} are out of tolerance and {refused:,} were refused."
    if passed:
        whole = f"the sheet {sheet.name}" if sheet else "this file"
        statement = f"All {read:,} contracts of {whole} are within tolerance. It says nothing about other policies."
    portfolio = Portfolio(
        name=policies.table.subject,
        sha256=identity.split()[0],
        columns={name: heading for name in run.tariff.outputs if (heading := policies.heading(name))},
        sheet=sheet.name if sheet else None,
        decimal=policies.decimal,
        account=policies.account(),
        truth={name: "calculator" if name in policies.missing_outputs else "file" for name in run.tariff.outputs},
        read=read,
        passed=tally.checked - tally.failed,
        failed=tally.failed,
        refused=refused,
        refusals=policies.refusal_summary(),
    )
    attempt.new = new_of(subject)  # which may have read further files since the attempt began
    attempts.issue(attempt, tally, passed=passed, statement=statement, portfolio=portfolio, rejected=rejected)
    return Judge.of(run, subject, attempts).judge(attempt).certificate


def _buy(runner: Runner, policies: Policies) -> None:
    """Half a portfolio certifies nothing, so nothing is bought unless all of it can be."""
    runner.identify()
    parts, has_gaps, most = [], False, runner.left - runner.owed
    for batch in policies:
        parts.append(runner.unpaid(batch.levels))
        has_gaps = has_gaps or runner.has_rejected(batch.levels)
        if sum(map(len, parts)) > most and len((parts := [distinct(np.vstack(parts))])[0]) > most:
            raise BudgetError(
                f"This portfolio needs at least {len(parts[0]) + runner.owed:,} calls, and the budget is "
                f"{runner.left:,}. Raise --budget, or add the true outputs to the file as columns."
            )
    wanted = distinct(np.vstack(parts))
    runner.open(runner.left - len(wanted))
    for batch in policies if has_gaps else ():  # opening may have lifted their rejection
        wanted = np.vstack([wanted, runner.unpaid(batch.levels)])
    runner.buy(wanted, "verification")
    runner.close()


def _reconciliation(tariff: Tariff, policies: Policies, batch: Batch, predicted: Floats) -> pa.Table:
    accepted, new = batch.reasons == 0, dict[str, pa.Array]()
    for name, spec, true, own in zip(tariff.outputs, tariff.outputs.values(), batch.truth.T, predicted.T, strict=True):
        columns = {"true": true, "predicted": own, "error": spec.error(own, true), "tolerance": spec.tolerance(true)}
        new |= {f"{name}_{kind}": with_gaps(values, accepted) for kind, values in columns.items()}
    status = np.full(len(accepted), 2)
    status[accepted] = (tariff.excess(predicted, batch.truth) > 1).any(axis=1)
    new["status"] = pa.array(["passed", "failed", "refused"]).take(status)
    new["reason"] = pa.array([None, *policies.reasons[1:]], pa.string()).take(batch.reasons)
    return beside(batch.table, new)
