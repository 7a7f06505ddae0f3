"""A fitted surrogate, frozen. This one object is certified and served."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Formula
from gpmigrate.formula.explanation import Explanation
from gpmigrate.run import Run, Setup
from gpmigrate.run.folder import StoredModel
from gpmigrate.run.upgrade import learner_state
from gpmigrate.surrogates.registry import check_device, create
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    from gpmigrate.surrogates.base import Surrogate

_CHUNK = 32_768  # bounds the memory of a learner's own arithmetic


class Packed(NamedTuple):
    """A run's model as plain data, for a worker that cannot see the run folder."""

    setup: Setup
    tariff: Tariff
    stored: StoredModel
    formula: bytes | None
    weights: bytes
    device: str

    @staticmethod
    def of(run: Run, device: str) -> "Packed":
        stored = run.require_model()
        return Packed(run.setup, run.tariff, stored, *run.read_model_files(stored), device)


def _learner(packed: Packed, arrays: dict[str, np.ndarray]) -> "Surrogate":
    import torch

    setup, stored = packed.setup, packed.stored
    data, arrays = learner_state(stored.format, setup.model, packed.tariff, stored.data, arrays)
    model = create(setup.model, packed.tariff, stored.tuned | setup.hyperparameters, setup.seed, packed.device)
    model.load(data, {name: torch.from_numpy(array) for name, array in arrays.items()})
    return model


@dataclass(frozen=True)
class Predictor:
    """Predictions come from the formula where there is one. The learner, and torch with it, loads only if asked."""

    tariff: Tariff
    trained: Ints
    sha256: str
    _formula: Formula | None
    _load_model: "Callable[[], Surrogate]"
    tuned: dict[str, Any] = field(default_factory=dict)  # the settings that `fit --tune` chose
    _statements: dict[str, list[str]] | None = None  # as the learner made them when it was stored

    @staticmethod
    def of(model: "Surrogate") -> "Predictor":
        """For a model that is in no run."""
        return Predictor(model.tariff, model.trained, "", model.formula, lambda: model)

    @staticmethod
    def untrained(run: Run, device: str, tuned: dict[str, Any]) -> "Surrogate":
        setup = run.setup
        return create(setup.model, run.tariff, tuned | setup.hyperparameters, setup.seed, device)

    @staticmethod
    def store(run: Run, model: "Surrogate", tuned: dict[str, Any], notes: dict[str, Any]) -> "Predictor":
        from safetensors.torch import save

        data, tensors = model.save()
        weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
        formula = model.formula.to_bytes() if model.formula else None
        sha256 = run.store_model(data | {"tuned": tuned, "statements": model.explain()}, formula, weights, notes)
        return replace(Predictor.of(model), sha256=sha256, tuned=tuned)

    @staticmethod
    def load(run: Run, device: str) -> "Predictor":
        return Predictor.unpack(Packed.of(run, device))

    @staticmethod
    def unpack(packed: Packed) -> "Predictor":
        from safetensors.numpy import load

        check_device(packed.device)
        stored, arrays = packed.stored, load(packed.weights)
        formula = Formula.from_bytes(packed.formula) if packed.formula else None
        learner = partial(_learner, packed, arrays)
        statements = stored.data.get("statements")
        return Predictor(packed.tariff, arrays["levels"], stored.sha256, formula, learner, stored.tuned, statements)

    @cached_property
    def model(self) -> "Surrogate":
        return self._load_model()

    @property
    def formula(self) -> Formula | None:
        return self._formula or self.model.formula

    def explain(self) -> Explanation:
        return Explanation(self._statements or self.model.explain(), self.formula)

    def _chunked(self, compute: Callable[[Ints], Floats], levels: Ints) -> Floats:
        chunks = (levels[start : start + _CHUNK] for start in range(0, len(levels), _CHUNK))
        return np.vstack([np.zeros((0, len(self.tariff.outputs))), *map(compute, chunks)])

    def predict(self, levels: Ints) -> Floats:
        """The final outputs, rounded as the tariff rounds them, as [policy, output]."""
        if formula := self.formula:
            return formula.predict(levels)
        outputs = zip(self.tariff.outputs.values(), self.unrounded(levels).T, strict=True)
        return np.array([spec.finish(values) for spec, values in outputs]).T

    def unrounded(self, levels: Ints) -> Floats:
        return self.formula.unrounded(levels) if self.formula else self._chunked(self.model.predict, levels)

    def std(self, levels: Ints) -> Floats:
        return np.sqrt(self._chunked(self.model.variance, levels))
