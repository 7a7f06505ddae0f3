"""A fitted surrogate, frozen. This one object is certified and served."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.run import Run, Setup
from gpmigrate.run.folder import StoredModel
from gpmigrate.surrogates.registry import create
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    from gpmigrate.surrogates.base import Surrogate

_CHUNK = 32_768  # intermediate arrays stay in the processor's cache


class Packed(NamedTuple):
    """A run's model as plain data, for a worker that cannot see the run folder."""

    setup: Setup
    tariff: Tariff
    stored: StoredModel
    weights: bytes
    device: str

    @staticmethod
    def of(run: Run, device: str) -> "Packed":
        stored = run.require_model()
        return Packed(run.setup, run.tariff, stored, run.read_weights(stored), device)


@dataclass(frozen=True)
class Predictor:
    model: "Surrogate"
    sha256: str
    tuned: dict[str, Any] = field(default_factory=dict)  # the settings that `fit --tune` chose

    @staticmethod
    def untrained(run: Run, device: str, tuned: dict[str, Any]) -> "Surrogate":
        setup = run.setup
        return create(setup.model, run.tariff, tuned | setup.hyperparameters, setup.seed, device)

    @staticmethod
    def store(run: Run, model: "Surrogate", tuned: dict[str, Any], notes: dict[str, Any]) -> "Predictor":
        from safetensors.torch import save

        data, tensors = model.save()
        weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
        return Predictor(model, run.store_model(data | {"tuned": tuned}, weights, notes), tuned)

    @staticmethod
    def load(run: Run, device: str) -> "Predictor":
        return Predictor.unpack(Packed.of(run, device))

    @staticmethod
    def unpack(packed: "Packed") -> "Predictor":
        import torch
        from safetensors.numpy import load

        setup, stored = packed.setup, packed.stored
        model = create(setup.model, packed.tariff, stored.tuned | setup.hyperparameters, setup.seed, packed.device)
        model.load(stored.data, {name: torch.from_numpy(array) for name, array in load(packed.weights).items()})
        return Predictor(model, stored.sha256, stored.tuned)

    @contextmanager
    def sharing_cores(self, *, std: bool) -> Iterator[None]:
        """Table reads gain nothing from threads, and idle ones would spin on the cores that read and write files."""
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1 if self.model.is_tabulated and not std else threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _chunks(self, levels: Ints) -> list[Ints]:
        return [levels[start : start + _CHUNK] for start in range(0, len(levels), _CHUNK)]

    def _chunked(self, compute: Callable[[Ints], Floats], levels: Ints) -> Floats:
        return np.vstack([np.zeros((0, len(self.model.tariff.outputs))), *map(compute, self._chunks(levels))])

    def predict(self, levels: Ints) -> Floats:
        """The final outputs, rounded as the tariff rounds them, as [policy, output]."""
        specs = self.model.tariff.outputs.values()
        parts = [
            np.array([spec.finish(values) for spec, values in zip(specs, self.model.predict(chunk).T, strict=True)])
            for chunk in self._chunks(levels)
        ]
        return np.hstack([np.zeros((len(specs), 0)), *parts]).T

    def unrounded(self, levels: Ints) -> Floats:
        return self._chunked(self.model.predict, levels)

    def std(self, levels: Ints) -> Floats:
        return np.sqrt(self._chunked(self.model.variance, levels))
