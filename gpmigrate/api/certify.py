"""Measures a frozen model against the truth."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget, check_needs_portfolio, check_share, open_project
from gpmigrate.api.fit import warm_up_calculator
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.records import Certificate
from gpmigrate.certification.standing import Judge, about_the_domain, judge_of
from gpmigrate.files.source import as_date, chosen
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.terms import Terms
from gpmigrate.run import Run
from gpmigrate.workers import Workers, open_workers

if TYPE_CHECKING:
    from gpmigrate.certification.verdict import PortfolioVerdict
    from gpmigrate.files.policies import Batch
    from gpmigrate.files.reading import Source
    from gpmigrate.portfolio.contracts import Contracts
    from gpmigrate.portfolio.output import Sink
    from gpmigrate.portfolio.project import Project
    from gpmigrate.surrogates.spreading import Predicted


@overload
def certify(portfolio: "Source", *, project: str | Path, **options: Any) -> "PortfolioVerdict": ...
@overload
def certify(portfolio: "Source | None" = None, *, project: None = None, **options: Any) -> Certificate: ...
def certify(  # type: ignore[misc]
    portfolio: "Source | None" = None,
    *,
    run: str | Path = DEFAULT_RUN,
    project: str | Path | None = None,
    budget: int | None = None,
    share: float | None = None,
    out: str | Path | None = None,
    valuation_date: str | date | None = None,
    contract_column: str | None = None,
    exceptions: "Source | None" = None,
    totals: "Source | None" = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> "Certificate | PortfolioVerdict":
    """Certify the whole domain, or the contracts of a `portfolio`. `budget` caps the new calls.

    A sampled certificate bounds the `share` of wrong policies. A portfolio's reconciliation is written to `out`.
    With a `project`, each contract goes to the run of its tariff.
    """
    terms = Terms(decimal, as_date(valuation_date), contract_column, exceptions, totals)
    check_needs_portfolio(portfolio, terms, out=out, project=project)
    check_share(share, portfolio)
    check_budget(budget)
    opened = Run(Path(run)) if project is None else open_project(project, run)
    if isinstance(opened, Run):
        stored = opened.require_model()
        if portfolio is None and opened.is_sealed and (shown := _exhaustive(opened)):
            opened.read_model_files(stored)
            return shown
    with open_workers(workers, scheduler, ASKING) as pool:
        work = _Work(device, pool, on_progress)
        if portfolio is None:
            assert isinstance(opened, Run)
            return _domain(opened, share or SHARE, budget, work)
        source = chosen(portfolio, sheet, encoding)
        if not isinstance(opened, Run):
            return _project(opened, source, terms, budget, out, work)
        from gpmigrate.api.portfolio import check_one

        check = partial(_contracts, opened, budget=budget, work=work)
        return check_one(opened, source, terms, out, check, lambda certificate: certificate)


class _Work(NamedTuple):
    device: str
    pool: Workers
    on_progress: Listener


def _domain(run: Run, share: float, budget: int | None, work: _Work) -> Certificate:
    with Run.lock(run.path):
        warm_up_calculator(work.pool, run.tariff)
        from gpmigrate.certification.moved import unmoved
        from gpmigrate.learning.loop import Loop

        loop = Loop(run, work.device, run.ledger.limit_after(budget), work.on_progress, work.pool)
        unmoved(run, loop.predictor)
        issued = loop.certifier(share).certify(loop.hunt, budget)
        assert issued
        judge = loop.certifier().judge()
        judge.uphold()
        return next(found.certificate for found in judge.all() if found.issued.file == issued.file)


def _project(
    project: "Project", source: "Source", terms: Terms, budget: int | None, out: str | Path | None, work: _Work
) -> "PortfolioVerdict":
    from gpmigrate.api.portfolio import check_each, contracts_to_check, route
    from gpmigrate.certification.portfolio import check_affordable

    routed = route(project, source, terms, out)
    parts = contracts_to_check(project, routed, {})
    if budget is not None:
        check_affordable([(project.runs[name], contracts) for name, contracts in parts.items()], budget)

    def check(name: str, contracts: "Contracts", reconcile: "Sink | None", left: int | None) -> None:
        _contracts(project.runs[name], contracts, reconcile, left, work)

    return check_each(project, routed, parts, check, budget, out)


def _contracts(
    run: Run, contracts: "Contracts", reconcile: "Sink | None", budget: int | None, work: _Work
) -> Certificate:
    from gpmigrate.api.portfolio import runner_within
    from gpmigrate.certification.moved import unmoved
    from gpmigrate.certification.portfolio import certify_portfolio
    from gpmigrate.surrogates.predictor import Packed, Predictor
    from gpmigrate.surrogates.spreading import predictions

    def predicting(batches: "Iterable[Batch]") -> "Iterator[tuple[Batch, Predicted]]":
        for batch, predicted in predictions(model, packed, batches, work.pool):
            yield batch, predicted
            work.on_progress(Progress("rows", batch.last_row, contracts.table.rows))

    with Run.lock(run.path):
        if contracts.missing_outputs:
            warm_up_calculator(work.pool, run.tariff)
        packed = Packed.of(run, work.device)
        model = unmoved(run, Predictor.unpack(packed))
        runner = runner_within(run, budget, work.pool, work.on_progress)
        certificate = certify_portfolio(run, model, runner, contracts, predicting, reconcile)
        Judge.of(run, model).uphold()
        return certificate


def _exhaustive(run: Run) -> Certificate | None:
    """Showing a certificate that has seen every answer needs neither torch nor the lock."""
    found = about_the_domain(judge_of(run).all())
    if found and found.stands and found.attempt.scope == "exhaustive" and not found.issued.is_old:
        return found.issued if found.issued.declarations == found.declarations else None
    return None
