"""The verb that measures a frozen model against the truth."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.api import ASKING
from gpmigrate.api.starting import check_budget
from gpmigrate.certification.bounds import LISTED_BY_DEFAULT
from gpmigrate.certification.records import Attempts, Certificate, Scope
from gpmigrate.errors import BudgetError, InputError
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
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
    out: str | Path | None = None,
    decimal: str | None = None,
    device: str = "auto",
    workers: int = 1,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Certificate:
    """Certify the whole domain, or the contracts of a `portfolio`. `budget` caps the new calls.

    A portfolio's reconciliation is written to `out`.
    """
    if out is not None and portfolio is None:
        raise InputError("--out is for the reconciliation of a portfolio. Add --portfolio FILE, or leave it out.")
    check_budget(budget)
    folder = Run(Path(run))
    stored = folder.require_model()
    attempts = Attempts(folder)
    # Showing a certificate needs no torch: an exhaustive one has seen every answer that there can be.
    for attempt in attempts.of(stored.sha256, "exhaustive") if portfolio is None else ():
        shown = attempts.certificate(attempt) if attempt.has_certificate and folder.is_sealed else None
        if shown and not shown.rejected and shown.hashes["answers"] == folder.ledger.sha256():
            folder.read_model_files(stored)
            return shown

    policies = None if portfolio is None else _portfolio(portfolio, folder, decimal, out)
    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path):
        from gpmigrate.learning.loop import Loop

        loop = Loop(folder, device, None if budget is None else folder.ledger.calls().total + budget, on_progress, pool)
        if policies is None:
            return _certify_domain(folder, loop, budget)

        from gpmigrate.certification.portfolio import certify_portfolio
        from gpmigrate.surrogates.predictor import Packed
        from gpmigrate.surrogates.spreading import predictions

        def predicting(batches: "Iterable[Batch]") -> "Iterator[tuple[Batch, Predicted]]":
            for batch, predicted in predictions(loop.predictor, Packed.of(folder, device), batches, pool):
                yield batch, predicted
                on_progress(Progress("rows", batch.last_row, policies.table.rows))

        try:
            return certify_portfolio(
                folder, loop.predictor, loop.runner, policies, predicting, None if out is None else Path(out)
            )
        finally:
            loop.certifier().existing("exhaustive", "sampled")  # the answers just bought may refute it


def _portfolio(source: "Source", run: Run, decimal: str | None, out: str | Path | None) -> "Policies":
    from gpmigrate.files.policies import Policies
    from gpmigrate.files.writing import check_table_destination

    if out is not None:
        check_table_destination(Path(out), source)
    return Policies(source, run.tariff, decimal, with_outputs=True)


def _certify_domain(run: Run, loop: "Loop", budget: int | None) -> Certificate:
    certifier = loop.certifier()
    can_list = certifier.cost("exhaustive") <= (LISTED_BY_DEFAULT if budget is None else budget)
    scope: Scope = "exhaustive" if can_list else "sampled"
    if (certificate := certifier.existing(scope)) and certificate.rejected:
        loop.runner.open(loop.runner.left)  # which asks again for a few of them
        certificate = certifier.existing(scope)
    if certificate:
        return certificate
    if certifier.cost(scope):
        run.tariff.require_calculator()
    if budget is not None and certifier.cost(scope) > budget:
        cheapest = min(certifier.cost("exhaustive"), certifier.cost("sampled"))
        raise BudgetError(
            f"Not certified: a certificate takes up to {cheapest:,} new calls, and the budget is {budget:,}. "
            "Nothing was bought. Raise --budget."
        )
    if cost := certifier.cost(scope):
        loop.runner.open(loop.runner.left - cost)
    certificate = certifier.attempt(scope, loop.hunt, end_early=False)
    assert certificate
    return certificate
