"""The verb that measures a frozen model against the truth."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.api import DEFAULT_RUN
from gpmigrate.api.starting import check_budget
from gpmigrate.certification.bounds import LISTED_BY_DEFAULT
from gpmigrate.certification.records import Attempts, Certificate, Scope
from gpmigrate.errors import BudgetError
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.run import Run
from gpmigrate.workers import open_workers

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source
    from gpmigrate.learning.loop import Loop


def certify(
    portfolio: "Source | None" = None,
    *,
    run: str | Path = DEFAULT_RUN,
    budget: int | None = None,
    decimal: str | None = None,
    device: str = "auto",
    workers: int = 1,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Certificate:
    """Certify the whole domain, or the contracts of a `portfolio`. `budget` caps the new calls."""
    check_budget(budget)
    folder = Run(Path(run))
    stored = folder.require_model()
    attempts = Attempts(folder)
    # Showing a certificate needs no torch: an exhaustive one has seen every answer that there can be.
    for attempt in attempts.of(stored.sha256, "exhaustive") if portfolio is None else ():
        if attempt.has_certificate and attempts.certificate(attempt).hashes["answers"] == folder.ledger.sha256():
            folder.read_weights(stored)
            return attempts.certificate(attempt)

    from gpmigrate.certification.portfolio import certify_portfolio
    from gpmigrate.files.policies import Policies
    from gpmigrate.learning.loop import Loop

    policies = None if portfolio is None else Policies(portfolio, folder.tariff, decimal, with_outputs=True)
    with open_workers(workers, scheduler) as pool, Run.lock(folder.path):
        loop = Loop(folder, device, None if budget is None else folder.ledger.calls().total + budget, on_progress, pool)
        if policies is None:
            return _certify_domain(folder, loop, budget)
        total = policies.table.rows
        try:
            return certify_portfolio(
                folder,
                loop.predictor,
                loop.runner,
                policies,
                lambda rows: on_progress(Progress("rows", rows, total)),
            )
        finally:
            loop.certifier().existing("exhaustive", "sampled")  # the answers just bought may refute it


def _certify_domain(run: Run, loop: "Loop", budget: int | None) -> Certificate:
    certifier = loop.certifier()
    can_list = certifier.cost("exhaustive") <= (LISTED_BY_DEFAULT if budget is None else budget)
    scope: Scope = "exhaustive" if can_list else "sampled"
    if certificate := certifier.existing(scope):
        return certificate
    if certifier.cost(scope):
        run.tariff.require_calculator()
    if budget is not None and certifier.cost(scope) > budget:
        cheapest = min(certifier.cost("exhaustive"), certifier.cost("sampled"))
        raise BudgetError(
            f"Not certified: a certificate takes up to {cheapest:,} new calls, and the budget is {budget:,}. "
            "Nothing was bought. Raise --budget."
        )
    certificate = certifier.attempt(scope, loop.hunt, end_early=False)
    assert certificate
    return certificate
