"""Measures a frozen model against the truth."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget, check_share
from gpmigrate.api.fit import warm_up_calculator
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.records import Certificate
from gpmigrate.certification.standing import about_the_domain, judge_of
from gpmigrate.errors import InputError
from gpmigrate.files.source import chosen
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.workers import open_workers

if TYPE_CHECKING:
    from gpmigrate.files.policies import Batch, Policies
    from gpmigrate.files.reading import Source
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
    check_share(share, portfolio)
    check_budget(budget)
    folder = Run(Path(run))
    stored = folder.require_model()
    if portfolio is None and folder.is_sealed and (shown := _exhaustive(folder)):
        folder.read_model_files(stored)
        return shown

    policies = None if portfolio is None else read_portfolio(chosen(portfolio, sheet, encoding), folder, decimal, out)
    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path):
        if policies is None or policies.missing_outputs:
            warm_up_calculator(pool, folder.tariff)
        from gpmigrate.certification.moved import unmoved
        from gpmigrate.learning.loop import Loop

        loop = Loop(folder, device, None if budget is None else folder.ledger.calls().total + budget, on_progress, pool)
        unmoved(folder, loop.predictor)
        if policies is None:
            issued = loop.certifier(share or SHARE).certify(loop.hunt, budget)
            assert issued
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


def read_portfolio(source: "Source", run: Run, decimal: str | None, out: str | Path | None) -> "Policies":
    from gpmigrate.files.policies import Policies
    from gpmigrate.files.writing import check_table_destination

    if out is not None:
        check_table_destination(Path(out), source)
        check_outside_runs(Path(out))
    return Policies(source, run.tariff, decimal, with_outputs=True)
