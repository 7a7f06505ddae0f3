"""Makes an export, runs it on the evidence, and writes it only if it agrees with `predict`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.certification.evidence import has_evidence, read_evidence
from gpmigrate.certification.exports import Export, record_export
from gpmigrate.certification.moved import unmoved
from gpmigrate.certification.standing import Judge, Judged
from gpmigrate.errors import InputError
from gpmigrate.exporting.destination import check_replaceable, write
from gpmigrate.exporting.forms import Form
from gpmigrate.learning.progress import Notes
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.surrogates.predictor import Predictor

_AGREEMENT = 0.01  # tolerances
_SHARE_OF_OWN_ERROR = 0.001  # for a model so far from tolerance that float32 trees or a rough solve cannot matter
_FRESH = 1_000
_CHUNK = 1_000


def _policies(run: Run, judged: list[Judged], most_contracts: int | None) -> Iterator[tuple[Ints, Floats | None]]:
    """Each with the truth that a standing certificate holds the file to."""
    rng, domain = np.random.default_rng(0), run.tariff.domain
    yield np.vstack([domain.sample(_FRESH, rng), domain.edges(_FRESH, rng)]), None
    for found in judged:
        is_kept = found.stands or has_evidence(run, found.attempt, found.issued)
        left = most_contracts if found.attempt.scope == "portfolio" else None
        for part in read_evidence(run, found.attempt, found.issued) if is_kept else ():
            if len(levels := part.levels[:left]):
                yield levels, part.truth[:left] if found.stands else None
            left = left and left - len(levels)


def export_checked(run: Run, form: Form, out: Path, device: str) -> Export:
    check_replaceable(run, out)
    predictor, tariff = unmoved(run, Predictor.load(run, device)), run.tariff
    judged = Judge.of(run, predictor).all()
    passed = [found.attempt.file for found in judged if found.stands]
    content, runtime, beside = form.make(run, predictor)

    checked, deviation = 0, 0.0
    for levels, truth in _policies(run, judged, form.most_contracts):
        parts = [runtime(levels[start : start + _CHUNK]) for start in range(0, len(levels), _CHUNK)]
        (final, unrounded), own = map(np.vstack, zip(*parts, strict=True)), predictor.unrounded(levels)
        half_steps = [(spec.round or 0) / 2 for spec in tariff.outputs.values()]
        gaps = np.maximum(np.abs(unrounded - own), np.abs(final - own) - half_steps)
        deviation = max(deviation, float(np.nan_to_num(gaps / tariff.units(own), nan=np.inf).max()))
        checked += len(levels)
        if truth is not None and (misses := (tariff.excess(final, truth) > 1).any(axis=1)).any():
            raise InputError(
                f"As {form.name}, the model would miss {tariff.domain.show(levels[misses][0])}, which it barely "
                f"passes. Nothing was written. Use {form.instead}, or start a run with a tighter tolerance."
            )
    own_error = 0.0 if passed else Notes.model_validate(run.require_model().notes).rounds[-1].worst
    if deviation > max(_AGREEMENT, _SHARE_OF_OWN_ERROR * own_error):
        raise InputError(
            f"As {form.name}, this model would differ from `predict` by {deviation:.2g} tolerances, so nothing was "
            f"written. Its arithmetic is too sensitive for that form: use {form.instead}."
        )
    write(out, content, beside)
    made = Export(
        file=out.name,
        sha256=sha256(content),
        model_sha256=predictor.sha256,
        certificates=passed,
        checked=checked,
        max_deviation_in_tolerances=deviation,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    try:
        record_export(run, made)
    except InputError:
        made.recorded = False
    return made
