"""What `certify` and `compare` share when they check a file of contracts, for one run or for a project."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from gpmigrate.calculators.choice import runner_for
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.records import Certificate
from gpmigrate.certification.verdict import PortfolioVerdict, latest_delivery, verdict_of, verdict_of_one
from gpmigrate.errors import GpmigrateError, WaitingError
from gpmigrate.files.reading import Source
from gpmigrate.files.writing import check_table_destination
from gpmigrate.learning.progress import Listener, Progress
from gpmigrate.portfolio.contracts import Contracts, read_contracts
from gpmigrate.portfolio.output import Output, Sink
from gpmigrate.portfolio.project import Project
from gpmigrate.portfolio.reconciliation import unclaimed
from gpmigrate.portfolio.routing import Routed
from gpmigrate.portfolio.terms import Terms
from gpmigrate.reporting.totals import sheet
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.workers import Workers

Check = Callable[[str, Contracts, Sink | None, int | None], object]  # of a tariff, within so many new calls
Result = TypeVar("Result")


def runner_within(run: Run, budget: int | None, pool: Workers, on_progress: Listener) -> Runner:
    limit = run.ledger.limit_after(budget)
    return runner_for(run, limit, lambda done: on_progress(Progress("asking the calculator", done, limit)), pool)


def _check_out(out: str | Path | None, source: Source, terms: Terms) -> None:
    if out is not None:
        for read in (source, terms.exceptions, terms.totals):
            check_table_destination(Path(out), read)
        check_outside_runs(Path(out))


def check_one(
    run: Run,
    source: Source,
    terms: Terms,
    out: str | Path | None,
    check: Callable[[Contracts, Sink | None], Result],
    certificate_of: Callable[[Result], Certificate | None],
) -> Result:
    _check_out(out, source, terms)
    contracts = read_contracts(source, run.tariff, terms, to_check=True)
    with nullcontext() if out is None else Output(Path(out), contracts.table) as output:
        result = check(contracts, output)
        if output and (certificate := certificate_of(result)):
            output.add_totals(sheet(verdict_of_one(run, certificate)))
    return result


def route(project: Project, source: Source, terms: Terms, out: str | Path | None) -> Routed:
    terms = project.terms(terms)
    _check_out(out, source, terms)
    return Routed(source, project, terms, to_check=True)


def contracts_to_check(project: Project, routed: Routed, new: Mapping[str, str]) -> dict[str, Contracts]:
    """Checking the last file again, on the same terms, keeps its number and so its certificates."""
    routing, last = routed.routing(dict(new)), latest_delivery(project, of_new=bool(new))
    routing.number = last.routing.number if last and last.routing else 0
    routing.number += routed.roster.noting(routing=routing).delivery != last
    routed.roster = routed.roster.noting(routing=routing)
    found = routed.contracts()
    for name, contracts in found.items():
        (run := project.runs[name]).require_model()
        if not run.tariff.calculator:
            contracts.require(list(run.tariff.outputs))
    return found


def check_each(
    project: Project,
    routed: Routed,
    parts: dict[str, Contracts],
    check: Check,
    budget: int | None,
    out: str | Path | None,
) -> PortfolioVerdict:
    """Every batch calculator gets its policies before the command stops to wait, so that they share one night."""
    waiting = []
    for name, contracts in parts.items():
        ledger = project.runs[name].ledger
        spent = ledger.calls().total
        try:
            check(name, contracts, None if out is None else routed.keeping(contracts), budget)
        except WaitingError as error:
            waiting.append(f"{name}: {error}")
            spent -= len(ledger.outstanding())  # which are counted when their answers arrive
        except GpmigrateError as error:
            raise type(error)(f"{name}: {error}") from None
        budget = None if budget is None else max(budget - (ledger.calls().total - spent), 0)
    if waiting:
        raise WaitingError(" ".join(waiting))
    routing = routed.roster.delivery.routing
    verdict = verdict_of(project, of_new=bool(routing and routing.new))
    assert verdict
    if out is not None and not verdict.unchecked:
        with Output(Path(out), routed.table) as output:
            output.write_all(
                routed.merged(unclaimed(routed.roster, routed.unclaimed, routed.reason_codes, routed.reasons))
            )
            output.add_totals(sheet(verdict))
    return verdict
