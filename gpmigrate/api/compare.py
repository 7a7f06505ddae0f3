"""Tests a new calculator against the old one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget, check_count, check_share
from gpmigrate.api.certify import read_portfolio
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.comparisons import ComparisonStanding, standing_of
from gpmigrate.certification.records import Attempts
from gpmigrate.certification.standing import Judge
from gpmigrate.comparison.naming import named
from gpmigrate.errors import InputError
from gpmigrate.files.source import chosen
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.workers import open_workers

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source


def compare(
    new: str | Path | Sequence[str],
    *,
    run: str | Path = DEFAULT_RUN,
    portfolio: "Source | None" = None,
    out: str | Path | None = None,
    budget: int | None = None,
    policies: int | None = None,
    share: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> ComparisonStanding:
    """Find and describe where `new` differs from the old calculator, and certify it where it does not.

    `new` is "FILE.py:FUNCTION", a program (as a list, with its arguments), a workbook, a file of results, or a TOML
    file with a `[calculator]`. `budget` caps the new calls to the old calculator.
    """
    folder = Run(Path(run))
    folder.require_model()
    calculator = named(new, folder, parameters or {})
    results = None
    if calculator.section.get("batch"):
        if portfolio is not None:
            raise InputError("A file of results is compared on its own contracts. Leave out --portfolio.")
        portfolio = results = Path(calculator.folders[-1], *calculator.section["files"])
    check_budget(budget)
    check_share(share, portfolio)
    if policies is not None:
        check_count("number of policies", policies, 1)
        if portfolio is not None:
            raise InputError("--policies is for a sample of the domain, and a file is compared whole. Leave it out.")
    if out is not None and portfolio is None:
        raise InputError("--out is for the reconciliation of a portfolio. Add --portfolio FILE, or leave it out.")

    from gpmigrate.calculators.choice import runner_for
    from gpmigrate.certification.moved import unmoved
    from gpmigrate.comparison.asking import read_results, running
    from gpmigrate.comparison.comparer import Comparer
    from gpmigrate.files.policies import Policies
    from gpmigrate.surrogates.predictor import Predictor

    contracts = None if portfolio is None else read_portfolio(chosen(portfolio, sheet, encoding), folder, decimal, out)
    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path), ExitStack() as stack:
        model = unmoved(folder, Predictor.load(folder, device))
        if results and contracts:
            subject = read_results(folder, calculator, contracts)
            contracts = Policies(chosen(results, sheet, encoding), folder.tariff, decimal, with_outputs=False)
        else:
            subject = stack.enter_context(running(folder, calculator))
        limit = None if budget is None else folder.ledger.calls().total + budget
        runner = runner_for(
            folder, limit, lambda done: on_progress(Progress("asking the calculator", done, limit)), pool
        )
        comparer = Comparer(folder, model, subject, runner, budget, on_progress)
        if contracts:
            found = comparer.on_contracts(contracts, None if out is None else Path(out))
        else:
            found = comparer.on_the_domain(policies, share or SHARE)
        Judge.of(folder, model).uphold()
        return standing_of(folder, found, Attempts(folder))
