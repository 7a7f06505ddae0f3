"""A model as an ONNX file."""

import numpy as np
import onnxruntime

from gpmigrate.arrays import Floats, Ints
from gpmigrate.exporting.graph import Graph
from gpmigrate.exporting.policies import Inputs
from gpmigrate.formula import Formula, Reference
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.tariff import Tariff


def graph_of(predictor: Predictor) -> Graph:
    inputs = Inputs(graph := Graph(), predictor.tariff)
    if formula := predictor.formula:
        inputs.finish(formula, {})
    else:
        from gpmigrate.exporting.regressors import means_of

        names = map(Reference.unrounded, predictor.tariff.outputs)
        means = dict(zip(names, means_of(predictor.model, inputs.levels), strict=True))
        inputs.finish(Formula.of(predictor.tariff, {}), means)
    return graph


class GraphRuntime:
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
