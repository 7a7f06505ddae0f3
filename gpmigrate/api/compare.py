"""Tests a new calculator against the old one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget, check_count, check_needs_portfolio, check_share, open_project
from gpmigrate.calculators.new import NewCalculator
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.comparisons import ComparisonStanding, standing_of
from gpmigrate.certification.records import Attempts
from gpmigrate.certification.standing import Judge
from gpmigrate.comparison.naming import named
from gpmigrate.errors import InputError
from gpmigrate.files.source import as_date, chosen
from gpmigrate.learning.progress import Listener, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.terms import Terms
from gpmigrate.run import Run
from gpmigrate.workers import Workers, open_workers

if TYPE_CHECKING:
    from gpmigrate.calculators.python import Process
    from gpmigrate.certification.verdict import PortfolioVerdict
    from gpmigrate.comparison.comparer import Comparer
    from gpmigrate.files.reading import Source
    from gpmigrate.portfolio.contracts import Contracts
    from gpmigrate.portfolio.output import Sink
    from gpmigrate.portfolio.project import Project


New = str | Path | Sequence[str]


@overload
def compare(new: New | None = None, *, project: str | Path, **options: Any) -> "PortfolioVerdict": ...
@overload
def compare(new: New, *, project: None = None, **options: Any) -> ComparisonStanding: ...
def compare(  # type: ignore[misc]
    new: New | None = None,
    *,
    run: str | Path = DEFAULT_RUN,
    project: str | Path | None = None,
    portfolio: "Source | None" = None,
    out: str | Path | None = None,
    budget: int | None = None,
    policies: int | None = None,
    share: float | None = None,
    parameters: Mapping[str, Any] | None = None,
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
) -> "ComparisonStanding | PortfolioVerdict":
    """Find and describe where `new` differs from the old calculator, and certify it where it does not.

    `new` is "FILE.py:FUNCTION", a program (as a list, with its arguments), a workbook, a file of results, or a TOML
    file with a `[calculator]`. `budget` caps the new calls to the old calculator. A `project` may name a new
    calculator for each of its tariffs.
    """
    opened = Run(Path(run)) if project is None else open_project(project, run)
    if isinstance(opened, Run):
        opened.require_model()
        calculators = {"": named(new or [], opened, parameters or {})}
    else:
        calculators = _calculators(opened, new, parameters or {})
    if results := next(filter(None, map(_results, calculators.values())), None):
        if portfolio is not None:
            raise InputError("A file of results is compared on its own contracts. Leave out --portfolio.")
        portfolio = results
    check_budget(budget)
    check_share(share, portfolio)
    if policies is not None:
        check_count("number of policies", policies, 1)
        if portfolio is not None:
            raise InputError("--policies is for a sample of the domain, and a file is compared whole. Leave it out.")
    terms = Terms(decimal, as_date(valuation_date), contract_column, exceptions, totals)
    check_needs_portfolio(portfolio, terms, out=out, project=project)

    from gpmigrate.api.portfolio import check_each, check_one, contracts_to_check, route
    from gpmigrate.calculators.kinds import processes_ahead

    def check(
        name: str, contracts: "Contracts | None", reconcile: "Sink | None", left: int | None
    ) -> ComparisonStanding:
        folder = opened if isinstance(opened, Run) else opened.runs[name]
        with _comparing(folder, calculators[name], spares, contracts, left, device, pool, on_progress) as comparer:
            if contracts:
                found = comparer.on_contracts(contracts.without_outputs() if results else contracts, reconcile)
            else:
                found = comparer.on_the_domain(policies, share or SHARE)
        return standing_of(folder, found, Attempts(folder))

    with open_workers(workers, scheduler, ASKING) as pool, closing(processes_ahead(len(calculators))) as spares:
        if portfolio is None:
            return check("", None, None, budget)
        source = chosen(portfolio, sheet, encoding)
        if isinstance(opened, Run):
            return check_one(opened, source, terms, out, partial(check, "", left=budget), lambda it: it.certificate)
        routed = route(opened, source, terms, out)
        for name in set(routed.tariffs).difference(calculators):
            raise InputError(f'{opened.path} names no new calculator for {name}. Add new = "FILE.py:FUNCTION" there.')
        parts = contracts_to_check(opened, routed, {name: calculators[name].call for name in routed.tariffs})
        return check_each(opened, routed, parts, check, budget, out)


def _results(calculator: NewCalculator) -> Path | None:
    return Path(calculator.folders[-1], *calculator.section["files"]) if calculator.section.get("batch") else None


def _calculators(project: "Project", new: New | None, parameters: Mapping[str, Any]) -> dict[str, NewCalculator]:
    """One that is given serves every tariff, and a file of results gets no parameters."""
    found = {}
    for name, entry in project.entries.items():
        if word := new or entry.new:
            run, base = project.runs[name], Path() if new else project.folder
            if not _results(calculator := named(word, run, parameters, base)):
                calculator = named(word, run, entry.parameters | dict(parameters), base)
            elif not new:
                raise InputError(f"{project.path}: new names a file of results. Give one for all tariffs as NEW.")
            found[name] = calculator
    return found


@contextmanager
def _comparing(
    run: Run,
    calculator: NewCalculator,
    spares: "Iterator[Process]",
    contracts: "Contracts | None",
    budget: int | None,
    device: str,
    pool: Workers,
    on_progress: Listener,
) -> "Iterator[Comparer]":
    from gpmigrate.api.portfolio import runner_within
    from gpmigrate.certification.moved import unmoved
    from gpmigrate.comparison.asking import read_results, running
    from gpmigrate.comparison.comparer import Comparer
    from gpmigrate.surrogates.predictor import Predictor

    with Run.lock(run.path), ExitStack() as stack:
        model = unmoved(run, Predictor.load(run, device))
        if _results(calculator) and contracts:
            subject = read_results(run, calculator, contracts)
        else:
            subject = stack.enter_context(running(run, calculator, spares))
        yield Comparer(run, model, subject, runner_within(run, budget, pool, on_progress), budget, on_progress)
        Judge.of(run, model).uphold()
