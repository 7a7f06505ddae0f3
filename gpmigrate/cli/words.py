"""Results as lines of text."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpmigrate.api.state import Standing, Status
    from gpmigrate.certification.records import Certificate
    from gpmigrate.learning.progress import Progress

_REFUSALS = 10


def _tolerances(excess: float) -> str:
    return f"{excess:,.0f} × tolerance" if 100 <= excess < 1e9 else f"{excess:.3g} × tolerance"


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
    for refusal in summary[:_REFUSALS]:
        where = f", first in row {refusal['first_row']:,}" if refusal["first_row"] else ""
        yield f"  {refusal['rows']:,} refused{where}: {refusal['reason']}"


def standing(run: "Standing") -> str:
    if run.certificate and run.certified:
        return f"The model is certified ({run.certificate.scope})."
    if run.certified_portfolios:
        return f"The model is uncertified, except for the contracts of {', '.join(run.certified_portfolios)}."
    why = {"failed": ": its certificate failed", "stale": ": a refit has made its certificate stale"}
    return f"The model is uncertified{why.get(run.certificate_state, '')}."


def certificate(found: "Certificate", run: Path) -> Iterator[str]:
    yield f"{'Certified' if found.certified else 'Not certified'} ({found.scope}). {found.statement}"
    for name, errors in found.outputs.items():
        label = "largest error seen" if found.scope == "sampled" else "max error"
        line = f"  {name}: {label} {errors.max_abs_error:.3g}, at most {_tolerances(errors.max_error_in_tolerances)}"
        yield f"{line}; {errors.unseen.max_abs_error:.3g} on the {errors.unseen.checked:,} policies not trained on"
        if errors.violations:
            worst = errors.worst[0]
            policy = ", ".join(f"{key} {value}" for key, value in worst.policy.items())
            yield f"    {errors.violations:,} out of tolerance{f' ({errors.region})' if errors.violations > 2 else ''}"
            yield f"    worst: {policy}: predicted {worst.predicted:.10g}, true {worst.truth:.10g}"
    if found.portfolio:
        yield from refusals(found.portfolio.refusals)
    yield f"Certificate: {run / found.file}"


def status(run: "Status") -> Iterator[str]:
    yield f"Run {run.run}: tariff {run.tariff}, {run.domain_size:,} policies, model {run.model}."
    if run.hyperparameters:
        yield f"Hyperparameters: {', '.join(f'{key}={value}' for key, value in run.hyperparameters.items())}."
    yield from refusals(run.refusals)
    if run.certificate:
        yield from certificate(run.certificate, Path(run.run))
    else:
        yield standing(run)
        for name, state in run.rounds[-1].outputs.items() if run.rounds else ():
            verdict = f"not within tolerance: {state.region}" if state.region else "no miss seen"
            yield f"  {name}: worst error {_tolerances(state.worst)} on held-out answers; {verdict}"
    yield calls(run.calls)
    yield f"Next: {run.next_step}"


def table(rows: list[list[str]]) -> Iterator[str]:
    """A row with fewer cells than the header runs on."""
    whole = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=False))
        yield "  ".join([first.ljust(max(len(row[0]) for row in rows)), *cells])
