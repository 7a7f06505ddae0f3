"""A portfolio's verdict as small tables, which the terminal, the workbook and the report all show."""

from typing import Any

from gpmigrate.certification.verdict import PortfolioVerdict

Block = list[list[Any]]  # a header, and rows of text, counts, amounts or None

LARGEST = 10


def facts(verdict: PortfolioVerdict) -> Block:
    delivery = verdict.delivery
    rows = [
        ["File", verdict.file.name],
        ["SHA-256", verdict.file.sha256],
        ["Valuation date", ", ".join(map(str, verdict.valuation_dates)) or "none given"],
        ["Contract numbers", delivery.contract_column or "none, so duplicates were not looked for"],
    ]
    for title, document in (("Exceptions", delivery.exceptions), ("Control totals", delivery.totals)):
        rows.append([title, f"{document.name} (SHA-256 {document.sha256[:12]})" if document else "none given"])
    return [["Portfolio", ""], *rows]


def counts(verdict: PortfolioVerdict) -> Block:
    rows: Block = []
    for tariff in verdict.tariffs:
        own = tariff.certificate and tariff.certificate.portfolio
        figures = [own.passed, own.failed, own.refused, own.accepted] if own else [None] * 4
        rows.append([tariff.name, tariff.contracts, *figures, tariff.state.replace("none", "uncertified")])
    if routing := verdict.delivery.routing:
        if unclaimed := verdict.read - sum(routing.contracts.values()):
            rows.append(["No tariff", unclaimed, 0, 0, unclaimed - len(routing.accepted), len(routing.accepted), ""])
        rows.append(
            ["All", verdict.read, verdict.passed, verdict.failed, verdict.refused, verdict.accepted, verdict.state]
        )
    return [["Tariff", "Contracts", "Passed", "Failed", "Refused", "Accepted", "Verdict"], *rows]


def sums(verdict: PortfolioVerdict) -> Block:
    """Of the contracts that passed or failed."""
    rows: Block = [
        ["Tariff", "Output", "Checked", "Failed", "Sum, true", "Sum, predicted", "Difference", "Largest error"]
    ]
    for tariff in verdict.tariffs:
        for name, own in tariff.certificate.outputs.items() if tariff.certificate else ():
            predicted = None if own.true_sum is None else own.true_sum + own.error_sum
            figures = [own.checked, own.violations, own.true_sum, predicted, own.error_sum, own.max_abs_error]
            rows.append([tariff.name, name, *figures])
    return rows


def controls(verdict: PortfolioVerdict) -> Block:
    rows: Block = [["Control total", "Of", "Delivered", "In the file", "Difference", "Result"]]
    for own in verdict.delivery.controls:
        figures = [round(n, own.decimals or None) for n in (own.delivered, own.found, own.found - own.delivered)]
        result = (
            "agrees" if own.agrees else f"cells with no number: {own.unreadable:,}" if own.unreadable else "differs"
        )
        rows.append([own.measure, own.rows or "the whole file", *figures, result])
    return rows


def exceptions(verdict: PortfolioVerdict) -> Block:
    rows: Block = [["Accepted contract", "Output", "True", "Error", "Reason"]]
    for own in verdict.exceptions:
        rows += [[own.contract, name, true, own.errors.get(name), own.reason] for name, true in own.truth.items()] or [
            [own.contract, "", None, None, f"{own.reason} ({own.finding})"]
        ]
    return rows


def largest(verdict: PortfolioVerdict) -> Block:
    """In money, or whatever else an output is measured in."""
    outputs = ((t.name, *output) for t in verdict.tariffs if t.certificate for output in t.certificate.outputs.items())
    found = [(tariff, name, own) for tariff, name, errors in outputs for own in errors.largest]
    rows: Block = [["Contract", "Tariff", "Output", "True", "Predicted", "Error", "Result"]]
    for tariff, name, own in sorted(found, key=lambda one: -abs(one[2].error))[:LARGEST]:
        result = "failed" if own.error_in_tolerances > 1 else "within tolerance"
        rows.append([own.contract or f"Row {own.row:,}", tariff, name, own.truth, own.predicted, own.error, result])
    return rows


def sheet(verdict: PortfolioVerdict) -> list[Block]:
    head = [["Certified" if verdict.certified else "Not certified", ""], [f"The {verdict.subject}", verdict.statement]]
    blocks = [head, *(block(verdict) for block in (facts, counts, sums, controls, exceptions))]
    return [block for block in blocks if len(block) > 1]


def cell_text(cell: Any) -> str:
    """An amount has its cents, and a small one as many digits as it takes to be seen."""
    if isinstance(cell, float):
        is_plain = abs(cell) < 1e15 and (abs(cell) >= 10 or abs(cell - round(cell, 2)) < 1e-12)
        return f"{round(cell, 2) + 0.0:,.2f}" if is_plain else f"{cell:.6g}"
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
