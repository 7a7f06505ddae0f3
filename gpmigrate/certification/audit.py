"""Recomputes a run's certificates from its files. It asks no calculator, and writes nothing."""

from collections.abc import Iterator

import numpy as np

from gpmigrate.arrays import among, distinct
from gpmigrate.calculators.base import agree
from gpmigrate.certification.bounds import HUNT, draws_of
from gpmigrate.certification.domain import draw_of
from gpmigrate.certification.evidence import read_evidence
from gpmigrate.certification.records import Attempt, Attempts, Certificate
from gpmigrate.certification.standing import Judged
from gpmigrate.certification.subject import Subject
from gpmigrate.certification.tally import Tally
from gpmigrate.run import Run


def faults_of(run: Run, subject: Subject, judged: Judged) -> Iterator[str]:
    """Each way in which the certificate says something else than its evidence does."""
    setup, tariff, attempt, certificate = run.setup, run.tariff, judged.attempt, judged.issued
    is_current = judged.state not in ("stale", "withdrawn")
    bound = {"tariff": setup.tariff_sha256, "parameters": setup.parameters_sha256, "model": subject.sha256}
    yield from (
        f"was issued for another {name}" for name, digest in bound.items() if certificate.hashes.get(name) != digest
    )
    if (certificate.scope, certificate.verdict) != (attempt.scope, attempt.outcome):
        yield "differs from the list of attempts"

    fingerprints = [None, *(source.sha256 for source in run.ledger.sources.of_present_lineage())]
    if is_current and certificate.hashes.get("calculator") not in fingerprints:
        yield "names another calculator than its answers came from"

    tally = Tally(tariff, subject.trained)
    asked = (
        list(tariff.outputs)
        if not certificate.portfolio
        else [n for n, s in certificate.portfolio.truth.items() if s == "calculator"]
    )
    from_ledger, kept, is_sound = np.isin(list(tariff.outputs), asked), [subject.trained[:0]], True
    for levels, truth, rows in read_evidence(run, attempt, certificate):
        if not tariff.domain.contains(levels).all():
            yield "rests on policies outside the domain"
            return
        tally.add(levels, subject.predict(levels), truth, rows)
        if asked and is_current:
            is_sound &= bool(agree(tariff, np.where(from_ledger, run.ledger.look_up(levels), truth), truth).all())
        kept += [] if certificate.portfolio else [levels]
    if not is_sound:
        yield "rests on answers that the ledger does not hold"
    yield from _figures(run, certificate, tally)
    if not (certificate.certified and is_current):
        return
    if portfolio := certificate.portfolio:
        if portfolio.refused or portfolio.read != tally.checked + len(portfolio.exceptions):
            yield "passes a portfolio that was not checked whole"
        if (portfolio.passed, portfolio.accepted) != (tally.checked, len(portfolio.exceptions)):
            yield "misstates how many contracts have passed, or were accepted"
        if portfolio.disagreements:
            yield "passes a portfolio that differs from its control totals"
    else:
        yield from _scope(run, attempt, certificate, distinct(np.vstack(kept)))


def _figures(run: Run, certificate: Certificate, tally: Tally) -> Iterator[str]:
    if (certificate.checked, certificate.failed) != (tally.checked, tally.failed):
        yield f"misstates its counts: there are {tally.failed:,} misses among {tally.checked:,} policies"
    if certificate.certified and (tally.failed or certificate.rejected):
        yield "passes in spite of misses or rejections"
    for name, found in tally.outputs.items():
        stated, spec = certificate.outputs.get(name), run.tariff.outputs[name]
        # Another machine's arithmetic may differ in the last bits, and so round the other way.
        slack = (spec.round or 0) + 0.01 * spec.unit(np.array([policy.truth for policy in found.worst] or [0.0])).max()
        if (
            not stated
            or stated.violations != found.violations
            or not np.isclose(stated.max_abs_error, found.max_abs_error, 1e-3, 1.001 * slack)
        ):
            yield f"misstates the errors of {name}: the largest is {found.max_abs_error:.3g}"


def _scope(run: Run, attempt: Attempt, certificate: Certificate, levels: np.ndarray) -> Iterator[str]:
    if attempt.scope == "exhaustive" and len(levels) != run.tariff.domain.count:
        yield f"is exhaustive, but covers {len(levels):,} of {run.tariff.domain.count:,} policies"
    if attempt.scope == "sampled":
        # A certificate that is issued anew for the same model keeps its draw.
        before = Attempts(run).all[: attempt.number - 1]
        is_spent = any(other.draw == attempt.draw and other.model_sha256 != attempt.model_sha256 for other in before)
        share = certificate.sample.share if certificate.sample else attempt.share
        if not attempt.draw or attempt.draws != draws_of(attempt.draw, share) or is_spent:
            yield "has a draw that is too small for its place among the attempts"
        elif len(attempt.hunt) < HUNT or not among(np.vstack([draw_of(run, attempt), attempt.hunt]), levels).all():
            yield "lacks answers for its draw or its hunt"
