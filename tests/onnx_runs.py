"""Runs the ONNX export of the run in the working folder."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def scored(policies):
    session = onnxruntime.InferenceSession("model.onnx")
    feed = {i.name: policies[i.name].to_numpy(object if "string" in i.type else float) for i in session.get_inputs()}
    return pd.DataFrame(dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True)))


def deviation():
    """Before rounding, in tolerances, on policies that the export's own check has not seen."""
    gpmigrate.export("model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    predictor = Predictor.load(Run(Path("gpmigrate-run")), "cpu")
    tariff = predictor.model.tariff
    levels = tariff.domain.edges(500, rng := np.random.default_rng(4))
    levels = np.vstack([levels, tariff.domain.sample(1_500, rng)])
    graph, own = scored(pd.DataFrame(tariff.domain.native(levels))), predictor.unrounded(levels)
    unrounded = graph[[f"{name}_unrounded" if spec.round else name for name, spec in tariff.outputs.items()]].to_numpy()
    assert graph.in_domain.all()
    for name, spec, values in zip(tariff.outputs, tariff.outputs.values(), unrounded.T, strict=True):
        assert (graph[name] == spec.finish(values)).all()
    return (np.abs(unrounded - own) / tariff.units(own)).max(), (np.abs(unrounded - own) / own.std(axis=0)).max()
