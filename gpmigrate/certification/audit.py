"""Recomputes a run's certificates from its files. It asks no calculator, and writes nothing."""

from collections.abc import Iterator

import numpy as np

from gpmigrate.arrays import among, distinct
from gpmigrate.certification.bounds import HUNT, draws_of
from gpmigrate.certification.domain import draw_of
from gpmigrate.certification.errors import Tally
from gpmigrate.certification.evidence import read_evidence
from gpmigrate.certification.records import Attempt, Attempts, Certificate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def faults_of(run: Run, predictor: Predictor, attempt: Attempt, certificate: Certificate) -> Iterator[str]:
    """Each way in which the certificate says something else than its evidence does."""
    setup, tariff = run.setup, run.tariff
    bound = {"tariff": setup.tariff_sha256, "parameters": setup.parameters_sha256, "model": predictor.sha256}
    yield from (
        f"was issued for another {name}" for name, digest in bound.items() if certificate.hashes.get(name) != digest
    )
    if (certificate.scope, certificate.verdict) != (attempt.scope, attempt.outcome):
        yield "differs from the list of attempts"

    tally = Tally(tariff, predictor.trained)
    asked = (
        list(tariff.outputs)
        if not certificate.portfolio
        else [n for n, s in certificate.portfolio.truth.items() if s == "calculator"]
    )
    from_ledger, kept, is_sound = np.isin(list(tariff.outputs), asked), [predictor.trained[:0]], True
    for levels, truth, rows in read_evidence(run, attempt, certificate):
        if not tariff.domain.contains(levels).all():
            yield "rests on policies outside the domain"
            return
        tally.add(levels, predictor.predict(levels), truth, rows)
        is_sound = is_sound and (not asked or bool((run.ledger.look_up(levels) == truth)[:, from_ledger].all()))
        kept += [] if certificate.portfolio else [levels]
    if not is_sound:
        yield "rests on answers that the ledger does not hold"
    yield from _figures(run, certificate, tally)
    if not certificate.certified:
        return
    if portfolio := certificate.portfolio:
        if portfolio.refused or portfolio.read != tally.checked:
            yield "passes a portfolio that was not checked whole"
    else:
        yield from _scope(run, predictor, attempt, distinct(np.vstack(kept)))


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


def _scope(run: Run, predictor: Predictor, attempt: Attempt, levels: np.ndarray) -> Iterator[str]:
    if attempt.scope == "exhaustive" and len(levels) != run.tariff.domain.count:
        yield f"is exhaustive, but covers {len(levels):,} of {run.tariff.domain.count:,} policies"
    if attempt.scope == "sampled":
        earlier = [other.draw for other in Attempts(run).all[: attempt.number - 1] if other.draw]
        if not attempt.draw or attempt.draws != draws_of(attempt.draw) or attempt.draw in earlier:
            yield "has a draw that is too small for its place among the attempts"
        elif len(attempt.hunt) < HUNT or not among(np.vstack([draw_of(run, attempt), attempt.hunt]), levels).all():
            yield "lacks answers for its draw or its hunt"
    policies, truth = run.ledger.answers()
    if (run.tariff.excess(predictor.predict(policies), truth) > 1).any() or len(run.ledger.rejections().levels):
        yield "is refuted by a later answer in the ledger"
