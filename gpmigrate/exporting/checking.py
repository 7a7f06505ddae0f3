"""Builds the graph, runs it on the evidence, and writes it only if it agrees with `predict`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnxruntime

from gpmigrate.arrays import Floats, Ints
from gpmigrate.certification.evidence import has_evidence, read_evidence
from gpmigrate.certification.exports import Export, record_export
from gpmigrate.certification.moved import unmoved
from gpmigrate.certification.standing import Judge, Judged
from gpmigrate.errors import InputError
from gpmigrate.exporting.graph import Graph
from gpmigrate.exporting.policies import Inputs
from gpmigrate.formula import Formula, Reference
from gpmigrate.learning.progress import Notes
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.storage import replacing
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.tariff import Tariff

_AGREEMENT = 0.01  # tolerances
_SHARE_OF_OWN_ERROR = 0.001  # for a model so far from tolerance that float32 trees or a rough solve cannot matter
_FRESH = 1_000
_CHUNK = 1_000


def _graph(predictor: Predictor) -> Graph:
    inputs = Inputs(graph := Graph(), predictor.tariff)
    if formula := predictor.formula:
        inputs.finish(formula, {})
    else:
        from gpmigrate.exporting.regressors import means_of

        names = map(Reference.unrounded, predictor.tariff.outputs)
        means = dict(zip(names, means_of(predictor.model, inputs.levels), strict=True))
        inputs.finish(Formula.of(predictor.tariff, {}), means)
    return graph


class _Runtime:
    def __init__(self, content: bytes, tariff: Tariff) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._tariff = tariff

    def __call__(self, levels: Ints) -> tuple[Floats, Floats]:
        """The final outputs, and those before rounding."""
        outputs = self._tariff.outputs
        names = [*outputs, *(f"{name}_unrounded" if spec.round else name for name, spec in outputs.items())]
        columns = self._tariff.domain.native(levels)
        feed = {
            name: values if values.dtype == object else values.astype(np.float64) for name, values in columns.items()
        }
        final, unrounded = np.split(np.column_stack(self._session.run(names, feed)), 2, axis=1)
        return final, unrounded


def _policies(run: Run, judged: list[Judged]) -> Iterator[tuple[Ints, Floats | None]]:
    """Each with the truth that a standing certificate holds the file to."""
    rng, domain = np.random.default_rng(0), run.tariff.domain
    yield np.vstack([domain.sample(_FRESH, rng), domain.edges(_FRESH, rng)]), None
    for found in judged:
        is_kept = found.stands or has_evidence(run, found.attempt, found.issued)
        for part in read_evidence(run, found.attempt, found.issued) if is_kept else ():
            yield part.levels, part.truth if found.stands else None


def export_checked(run: Run, out: Path, device: str) -> Export:
    predictor, tariff = unmoved(run, Predictor.load(run, device)), run.tariff
    judged = Judge.of(run, predictor).all()
    passed = [found.attempt.file for found in judged if found.stands]
    metadata = {"model_sha256": predictor.sha256, "tariff_sha256": run.setup.tariff_sha256, "model": run.setup.model}
    content = _graph(predictor).model(tariff.name, metadata).SerializeToString()

    runtime, checked, deviation = _Runtime(content, tariff), 0, 0.0
    for levels, truth in _policies(run, judged):
        parts = [runtime(levels[start : start + _CHUNK]) for start in range(0, len(levels), _CHUNK)]
        (final, unrounded), own = map(np.vstack, zip(*parts, strict=True)), predictor.unrounded(levels)
        deviation = max(deviation, float(np.nan_to_num(np.abs(unrounded - own) / tariff.units(own), nan=np.inf).max()))
        checked += len(levels)
        if truth is not None and (misses := (tariff.excess(final, truth) > 1).any(axis=1)).any():
            raise InputError(
                f"As ONNX, the model would miss {tariff.domain.show(levels[misses][0])}, which it barely passes. "
                "Nothing was written. Use `gpmigrate predict`, or start a run with a tighter tolerance."
            )
    own_error = 0.0 if passed else Notes.model_validate(run.require_model().notes).rounds[-1].worst
    if deviation > max(_AGREEMENT, _SHARE_OF_OWN_ERROR * own_error):
        raise InputError(
            f"As ONNX, this model would differ from `predict` by {deviation:.2g} tolerances, so nothing was written. "
            "Its arithmetic is too sensitive to export: use `gpmigrate predict`, or the model auto."
        )
    with replacing(out) as temporary:
        temporary.write_bytes(content)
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
