"""The verb that measures a frozen model against the truth."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.api import ASKING
from gpmigrate.api.starting import check_budget, warm_up_calculator
from gpmigrate.certification.bounds import LEAST_SHARE, LISTED_BY_DEFAULT, SHARE
from gpmigrate.certification.records import Certificate, Scope
from gpmigrate.certification.standing import about_the_domain, judge_of
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.files.source import chosen
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.workers import open_workers

if TYPE_CHECKING:
    from gpmigrate.files.policies import Batch, Policies
    from gpmigrate.files.reading import Source
    from gpmigrate.learning.loop import Loop
    from gpmigrate.surrogates.spreading import Predicted


def certify(
    portfolio: "Source | None" = None,
    *,
    run: str | Path = DEFAULT_RUN,
    budget: int | None = None,
    share: float | None = None,
    out: str | Path | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Certificate:
    """Certify the whole domain, or the contracts of a `portfolio`. `budget` caps the new calls.

    A sampled certificate bounds the `share` of wrong policies. A portfolio's reconciliation is written to `out`.
    """
    if out is not None and portfolio is None:
        raise InputError("--out is for the reconciliation of a portfolio. Add --portfolio FILE, or leave it out.")
    if share is not None and portfolio is not None:
        raise InputError("--share is for a sample of the domain, and a portfolio is checked whole. Leave one out.")
    if share is not None and not (isinstance(share, float) and LEAST_SHARE <= share <= SHARE):
        raise InputError(f"The share {share} cannot be used. Give one from {LEAST_SHARE:f} to {SHARE}.")
    check_budget(budget)
    folder = Run(Path(run))
    stored = folder.require_model()
    if portfolio is None and folder.is_sealed and (shown := _exhaustive(folder)):
        folder.read_model_files(stored)
        return shown

    policies = None if portfolio is None else _portfolio(chosen(portfolio, sheet, encoding), folder, decimal, out)
    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path):
        if policies is None or policies.missing_outputs:
            warm_up_calculator(pool, folder.tariff)
        from gpmigrate.certification.moved import unmoved
        from gpmigrate.learning.loop import Loop

        loop = Loop(folder, device, None if budget is None else folder.ledger.calls().total + budget, on_progress, pool)
        unmoved(folder, loop.predictor)
        if policies is None:
            issued = _certify_domain(folder, loop, budget, share or SHARE)
            judge = loop.certifier().judge()
            judge.uphold()
            return next(found.certificate for found in judge.all() if found.issued.file == issued.file)

        from gpmigrate.certification.portfolio import certify_portfolio
        from gpmigrate.surrogates.predictor import Packed
        from gpmigrate.surrogates.spreading import predictions

        def predicting(batches: "Iterable[Batch]") -> "Iterator[tuple[Batch, Predicted]]":
            for batch, predicted in predictions(loop.predictor, Packed.of(folder, device), batches, pool):
                yield batch, predicted
                on_progress(Progress("rows", batch.last_row, policies.table.rows))

        certificate = certify_portfolio(
            folder, loop.predictor, loop.runner, policies, predicting, None if out is None else Path(out)
        )
        loop.certifier().judge().uphold()
        return certificate


def _exhaustive(run: Run) -> Certificate | None:
    """Showing a certificate that has seen every answer needs neither torch nor the lock."""
    found = about_the_domain(judge_of(run).all())
    if found and found.stands and found.attempt.scope == "exhaustive" and not found.issued.is_old:
        return found.issued if found.issued.declarations == found.declarations else None
    return None


def _portfolio(source: "Source", run: Run, decimal: str | None, out: str | Path | None) -> "Policies":
    from gpmigrate.files.policies import Policies
    from gpmigrate.files.writing import check_table_destination

    if out is not None:
        check_table_destination(Path(out), source)
        check_outside_runs(Path(out))
    return Policies(source, run.tariff, decimal, with_outputs=True)


def _certify_domain(run: Run, loop: "Loop", budget: int | None, share: float) -> Certificate:
    certifier, runner = loop.certifier(share), loop.runner
    runner.follow()
    if run.ledger.rechecks.changed_answer():
        runner.open(runner.left)  # which sees whether it has been restored

    def scope() -> Scope:
        listed = max(LISTED_BY_DEFAULT, certifier.cost("sampled")) if budget is None else runner.left - runner.owed
        return "exhaustive" if certifier.cost("exhaustive") <= max(listed, 0) else "sampled"

    if (certificate := certifier.existing(scope())) and certificate.rejected:
        runner.open(runner.left)  # which asks again for a few of them
        certificate = certifier.existing(scope())
    if certificate:
        return certificate
    if run.tariff.calculator or certifier.cost(scope()):
        run.tariff.require_calculator()
        runner.identify()
        if (cost := certifier.cost(scope())) + runner.owed > runner.left:
            cheapest = min(certifier.cost("exhaustive"), certifier.cost("sampled")) + runner.owed
            raise BudgetError(
                f"Not certified: a certificate takes up to {cheapest:,} new calls, and the budget is {budget:,}. "
                "Nothing was bought. Raise --budget."
            )
        runner.open(runner.left - cost)
    certificate = certifier.attempt(scope(), loop.hunt, end_early=False)
    assert certificate
    return certificate
