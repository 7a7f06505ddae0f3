"""Gathers what the report shows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpmigrate.certification.evidence import Evidence, read_evidence
from gpmigrate.certification.exports import exports_of
from gpmigrate.certification.moved import unmoved
from gpmigrate.certification.records import Certificate
from gpmigrate.certification.standing import Judge
from gpmigrate.certification.tally import Tally
from gpmigrate.certification.verdict import verdict_of_one
from gpmigrate.certification.wording import refusal_text
from gpmigrate.errors import InputError
from gpmigrate.pages import write_page
from gpmigrate.reporting import totals
from gpmigrate.reporting.charts import ErrorCharts, Map, learning_curve, map_axes, mortality_charts
from gpmigrate.reporting.identity import calculator_of
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def _section(
    predictor: Predictor, evidence: Iterable[Evidence], axes: list[int], certificate: Certificate | None
) -> dict[str, Any]:
    """Its figures are worked out anew, and not copied from the certificate."""
    tariff = predictor.tariff
    stated = [own for errors in certificate.outputs.values() for own in errors.worst] if certificate else []
    tally = Tally(tariff, predictor.trained, {own.row: own.contract for own in stated}.get)
    charts = {name: ErrorCharts(tariff, axes) for name in tariff.outputs}
    for levels, truth, rows in evidence:
        tally.add(levels, predicted := predictor.predict(levels), truth, rows)
        for name, excess in zip(tariff.outputs, tariff.excess(predicted, truth).T, strict=True):
            charts[name].add(levels, excess)
    return {"certificate": certificate, "outputs": tally.outputs, "charts": charts}


def write_report(run: Run, out: Path, status: dict[str, Any], faults: list[str], names: list[str], device: str) -> None:
    axes, predictor = map_axes(run.tariff, names), unmoved(run, Predictor.load(run, device))
    standing = sorted(Judge.of(run, predictor).all(), key=lambda found: found.attempt.scope == "portfolio")
    sections = []
    for found in standing:
        try:
            evidence = read_evidence(run, found.attempt, found.issued)
            sections.append(_section(predictor, evidence, axes, found.certificate))
        except InputError as error:
            faults = list(dict.fromkeys([*faults, str(error)]))
    if not standing:
        faults = faults if any(found["certificate"] for found in status["comparisons"]) else []
        sections = [_section(predictor, [Evidence(*run.ledger.answers(), None)], axes, None)]
    calls = Map(run.tariff, axes)
    calls.count(run.ledger.learned().levels)
    write_page(
        out,
        "report.html",
        status=status,
        faults=faults,
        certificates=[found.certificate for found in standing],
        sections=sections,
        tariff=run.tariff,
        setup=run.setup,
        model_sha256=predictor.sha256,
        calls_map=calls.chart("answers", colorscale=[(0, "#a9c8e6"), (1, "#1f4e82")]),
        learning_curve=learning_curve(status["rounds"]),
        explained=predictor.explain(),
        mortality_charts=list(mortality_charts(run.tariff.domain, predictor.formula)) if predictor.formula else [],
        exports=[export for export in exports_of(run) if export.model_sha256 == predictor.sha256],
        calculator=calculator_of(run),
        verdict_of=lambda certificate: verdict_of_one(run, Certificate.model_validate(certificate)),
        tables=totals,
        refusal_text=refusal_text,
    )
