"""What `certify` and `compare` share when they check a file of contracts, for one run or for a project."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gpmigrate.certification.verdict import PortfolioVerdict, latest_delivery, verdict_of
from gpmigrate.errors import GpmigrateError, WaitingError
from gpmigrate.files.reading import Source, Table
from gpmigrate.files.writing import check_table_destination
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.portfolio.output import Output, Sink
from gpmigrate.portfolio.project import Project
from gpmigrate.portfolio.reconciliation import unclaimed
from gpmigrate.portfolio.routing import Routed
from gpmigrate.portfolio.terms import Terms
from gpmigrate.reporting.totals import sheet
from gpmigrate.run.folder import check_outside_runs

Check = Callable[[str, Contracts, Sink | None, int | None], object]  # of a tariff, within so many new calls


def check_out(out: str | Path | None, source: Source, terms: Terms) -> None:
    if out is not None:
        for read in (source, terms.exceptions, terms.totals):
            check_table_destination(Path(out), read)
        check_outside_runs(Path(out))


@contextmanager
def output_to(out: str | Path | None, table: Table) -> Iterator[Output | None]:
    if out is None:
        yield None
    else:
        with Output(Path(out), table) as output:
            yield output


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
    with output_to(None if verdict.unchecked else out, routed.table) as output:
        if output:
            output.write_all(
                routed.merged(unclaimed(routed.roster, routed.unclaimed, routed.reason_codes, routed.reasons))
            )
            output.add_totals(sheet(verdict))
    return verdict
