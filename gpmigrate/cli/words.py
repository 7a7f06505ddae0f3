"""Results as lines of text."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpmigrate.api.status import ProjectStatus, Standing, Status
    from gpmigrate.certification.comparisons import ComparisonStanding, Difference
    from gpmigrate.certification.records import Certificate, Portfolio
    from gpmigrate.certification.tally import WorstPolicy
    from gpmigrate.certification.verdict import PortfolioVerdict
    from gpmigrate.learning.progress import Progress
    from gpmigrate.portfolio.delivery import Accepted, Control

_REFUSALS, _EXAMPLES = 10, 2


def _tolerances(excess: float) -> str:
    return f"{excess:,.0f} × tolerance" if 100 <= excess < 1e9 else f"{excess:.3g} × tolerance"


def _policy(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items())


def _miss(worst: "WorstPolicy") -> str:
    return f"predicted {worst.predicted:.10g}, true {worst.truth:.10g}"


def progress(now: "Progress") -> str:
    count = f"{now.done:,}" + (f" of {now.total:,}" if now.total is not None else "")
    if now.activity in ("rows", "fits"):
        return f"{count} {now.activity}"
    if not now.round:
        return f"{now.activity} ({count} calls)"
    name, state = max(now.round.outputs.items(), key=lambda item: item[1].worst)
    where = f" ({name}: {state.region})" if state.region else ""
    return f"round {now.round.number}: {count} calls, worst error {_tolerances(state.worst)}{where}"


def calls(counts: dict[str, int]) -> str:
    line = f"Calls: {counts['total']:,} ({counts['learning']:,} learning, {counts['verification']:,} verification"
    line += f", {counts['unanswered']:,} unanswered)" if counts["unanswered"] else ")"
    return line + (f", and {counts['labelled_rows']:,} labelled rows." if counts["labelled_rows"] else ".")


def refusals(summary: list[dict[str, Any]]) -> Iterator[str]:
    from gpmigrate.certification.wording import refusal_text

    return (f"  {refusal_text(refusal)}" for refusal in summary[:_REFUSALS])


def standing(run: "Standing") -> str:
    if run.certificate and run.certified:
        return f"The model is certified ({run.certificate.scope})."
    return f"The model is uncertified. {run.reason or 'Its certificate failed.' * bool(run.certificate)}".strip()


def portfolios(run: "Standing", *, but: str = "") -> Iterator[str]:
    for found in run.portfolios:
        if found.file != but:
            subject = f"Portfolio {found.name} (SHA-256 {found.sha256[:12]}, certificate {found.number})"
            yield f"{subject}: {found.state}." + f" {found.statement}" * (
                found.state != "certified" or found.accepted > 0
            )


def certificate(found: "Certificate", run: Path) -> Iterator[str]:
    yield f"{'Certified' if found.certified else 'Not certified'} ({found.scope}). {found.statement}"
    if portfolio := found.portfolio:
        yield from [f"  {portfolio.account}"] * bool(portfolio.account)
        yield from [f"  Valuation date: {portfolio.valuation_date}"] * bool(portfolio.valuation_date)
        for name, truth in portfolio.truth.items():
            column = f"the file's column '{portfolio.columns.get(name, name)}'"
            yield f"  {name}: true values from {column if truth == 'file' else 'the calculator'}"
    for name, errors in found.outputs.items():
        label = "largest error seen" if found.scope == "sampled" else "max error"
        line = f"  {name}: {label} {errors.max_abs_error:.3g}, at most {_tolerances(errors.max_error_in_tolerances)}"
        unseen = f"; {errors.unseen.max_abs_error:.3g} on the {errors.unseen.checked:,} policies not trained on"
        yield line if found.new else line + unseen
        if errors.violations:
            worst = errors.worst[0]
            yield f"    {errors.violations:,} out of tolerance{f' ({errors.region})' if errors.violations > 2 else ''}"
            named = f"contract {worst.contract}, " * bool(worst.contract)
            yield f"    worst: {named}{_policy(worst.policy)}: {_miss(worst)}"
            if errors.unrounded:
                step = f"round = {errors.tolerance['round']:g}"
                yield f"    {errors.unrounded:,} true values are no multiple of {step}. Correct it in the tariff file."
    if found.portfolio:
        yield from _portfolio(found.portfolio)
    yield from (f"  {declaration}" for declaration in found.declarations)
    yield f"Certificate: {run / found.file}"


def _portfolio(found: "Portfolio") -> Iterator[str]:
    return _findings(found.refusals, found.exceptions, found.disagreements, found.delivery.unused_exceptions)


def _findings(
    refused: list[dict[str, Any]], accepted: "list[Accepted]", controls: "list[Control]", unused: list[str]
) -> Iterator[str]:
    yield from refusals(refused)
    yield from (f"  Control total differs: {control.statement}" for control in controls[:_REFUSALS])
    yield from (f"  Accepted: contract {own.contract}, {own.reason} ({own.finding})" for own in accepted[:_REFUSALS])
    if unused:
        more = ", …" * (len(unused) > _REFUSALS)
        yield f"  Listed as exceptions, but not in the file: {', '.join(unused[:_REFUSALS])}{more}"


def headline(found: "PortfolioVerdict") -> str:
    verdict = "Certified" if found.certified else "Not certified"
    return f"{verdict}: the {found.subject}s, on {found.file.name}. {found.statement}"


def verdict(found: "PortfolioVerdict") -> Iterator[str]:
    from gpmigrate.reporting import totals

    yield headline(found)
    yield f"  {found.account}"
    yield from (f"  Valuation date: {day}" for day in found.valuation_dates)
    for block in (totals.counts(found), totals.sums(found)):
        if len(block) > 1:
            yield ""
            yield from (f"  {line}".rstrip() for line in table([list(map(totals.cell_text, row)) for row in block]))
    yield ""
    for tariff in found.tariffs:
        for name, errors in tariff.certificate.outputs.items() if tariff.certificate else ():
            for worst in errors.worst[: bool(errors.violations)]:
                where = f"contract {worst.contract}" if worst.contract else f"row {worst.row:,}"
                yield f"  {tariff.name}, {name}: worst is {where}: {_miss(worst)}"
        for difference in tariff.comparison.differences if tariff.comparison else ():
            yield f"  {tariff.name}, {difference.output}: {difference.statement}"
    controls = [control for control in found.delivery.controls if not control.agrees]
    yield from _findings(found.refusals, found.exceptions, controls, found.delivery.unused_exceptions)


def project(found: "ProjectStatus") -> Iterator[str]:
    yield f"Project {found.project}: {'certified' if found.certified else 'not certified'}."
    for own in found.verdicts:
        yield from verdict(own)
    yield "On each tariff's whole domain:"
    yield from (f"  {name}: {standing(own)}" for name, own in found.tariffs.items())
    yield f"Next: {found.next_step}"


def verified(found: dict[str, Any]) -> str:
    subject = f", of the new calculator {found['new']}" if found["new"] else ""
    subject += f", for {found['tariff']}" if "tariff" in found else ""
    return f"  {found['file']}{subject}: {found['state']} ({found['scope']}). {found['statement']}"


def _new(found: "ComparisonStanding") -> str:
    return f"{found.new.name} (fingerprint {found.sha256[:12]})"


def _difference(found: "Difference") -> Iterator[str]:
    yield f"  {found.output}: {found.statement}"
    counts = f"    {found.differing:,} of {found.among:,} {'such ' * bool(found.conditions)}policies differ from the"
    yield f"{counts} model; confirmed: {found.confirmed:,}" if found.against == "model" else f"{counts} true values"
    for example in found.examples[:_EXAMPLES]:
        new = "no result" if example.new is None else f"{example.new:.10g}"
        yield f"    {_policy(example.policy)}: old {example.old:.10g}, new {new}"


def comparison(found: "ComparisonStanding", run: Path) -> Iterator[str]:
    policies = f"policies of {found.portfolio}" if found.portfolio else "policies"
    slow = f" It is too slow for all {found.wanted:,}; --policies N insists." * (found.compared < found.wanted)
    yield f"Compared {_new(found)} with the model on {found.compared:,} {policies}.{slow}"
    if found.certificate and not found.differences:
        yield from certificate(found.certificate, run)
    else:
        yield f"Not certified. {'' if found.differences else 'No difference was confirmed. '}{found.statement}"
        yield from ["Among the policies compared, it differs as follows."] * bool(found.differences)
        for difference in found.differences:
            yield from _difference(difference)
        if found.certificate:
            yield from _portfolio(found.certificate.portfolio) if found.certificate.portfolio else ()
            yield f"Certificate: {run / found.certificate.file}"
    if found.unconfirmed:
        yield (
            f"For {found.unconfirmed:,} {'more ' * bool(found.differences)}policies it differs from the model, "
            "which may be the model's fault: the old calculator was not asked for them."
        )
    yield f"New calls to the old calculator: {found.calls:,}."


def status(run: "Status") -> Iterator[str]:
    yield f"Run {run.run}: tariff {run.tariff}, {run.domain_size:,} policies, model {run.model}."
    if run.hyperparameters:
        yield f"Hyperparameters: {', '.join(f'{key}={value}' for key, value in run.hyperparameters.items())}."
    yield from [run.account] * bool(run.account)
    yield from refusals(run.refusals)
    if run.certificate:
        yield from certificate(run.certificate, Path(run.run))
    else:
        yield standing(run)
        for name, state in run.rounds[-1].outputs.items() if run.rounds else ():
            verdict = f"not within tolerance: {state.region}" if state.region else "no miss seen"
            yield f"  {name}: worst error {_tolerances(state.worst)} on held-out answers; {verdict}"
    yield from run.stall.statements if run.stall else ()
    yield from portfolios(run)
    for found in run.comparisons:
        subject = f"New calculator {_new(found)}" + f" on {found.portfolio}" * bool(found.portfolio)
        yield f"{subject}: {found.state.replace('none', 'uncertified')}." + f" {found.statement}" * (
            not found.certified
        )
    yield calls(run.calls)
    yield f"Next: {run.next_step}"


def table(rows: list[list[str]]) -> Iterator[str]:
    """A row with fewer cells than the header runs on."""
    whole = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=False))
        yield "  ".join([first.ljust(max(len(row[0]) for row in rows)), *cells])
