"""Prediction for a stream of batches, spread over workers."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from gpmigrate.arrays import Floats, Ints
from gpmigrate.surrogates.predictor import Packed, Predictor
from gpmigrate.workers import HERE, Workers

_unpacked: dict[tuple[str, str], Predictor] = {}


class _HasLevels(Protocol):
    @property
    def levels(self) -> Ints: ...


Batch = TypeVar("Batch", bound=_HasLevels)


class Predicted(NamedTuple):
    outputs: Floats
    std: Floats | None


def _predict(predictor: Predictor, levels: Ints, std: bool) -> Predicted:
    return Predicted(predictor.predict(levels), predictor.std(levels) if std else None)


def _on_a_worker(task: tuple[Packed, Ints, bool]) -> Predicted:
    packed, levels, std = task
    if (
        key := (packed.stored.sha256 + packed.stored.weights_sha256, packed.setup.model_dump_json() + packed.device)
    ) not in _unpacked:
        _unpacked.clear()
        _unpacked[key] = Predictor.unpack(packed)
    return _predict(_unpacked[key], levels, std)


def predictions(
    predictor: Predictor, packed: Packed, batches: Iterable[Batch], workers: Workers, *, std: bool = False
) -> Iterator[tuple[Batch, Predicted]]:
    if workers is HERE:
        return ((batch, _predict(predictor, batch.levels, std)) for batch in batches)
    sent: deque[Batch] = deque()

    def tasks() -> Iterator[tuple[Packed, Ints, bool]]:
        for batch in batches:
            sent.append(batch)
            yield packed, batch.levels, std

    return ((sent.popleft(), predicted) for predicted in workers.in_order(_on_a_worker, tasks()))
