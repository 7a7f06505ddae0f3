"""The ONNX file against `predict`, and every form of the built-in tariffs."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from test_surrogates import TWO_OUTPUTS, brief
from toys import ANNUITY, EXAMPLES, Toy, fresh_policies

import gpmigrate
from gpmigrate.exporting.graph import _OPERATORS
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.registry import MODELS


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


@pytest.mark.parametrize(("tariff", "model"), [("k2204", "auto"), ("r1_08", "auto"), ("klv", "auto"), ("k2204", "gp")])
def test_the_built_in_tariffs_agree_within_a_hundredth_of_the_tolerance(tariff, model):
    gpmigrate.migrate(tariff, model=model, budget=600)
    assert deviation()[0] <= 0.01
    if model == "auto":
        assert Path("model.onnx").stat().st_size < 1_000_000
        assert all(gpmigrate.export(name).max_deviation_in_tolerances < 1e-3 for name in ("m.py", "m.xlsx", "tables"))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_can_be_exported(name):
    Toy(".", **TWO_OUTPUTS)
    gpmigrate.fit(model=name, hp=brief(name))
    assert deviation()[1] <= 1e-6


def test_hints_categories_and_the_fallback_are_exported():
    inputs = ANNUITY["inputs"].replace('"b"]', '"b", "c"]')
    body = 'return pd.DataFrame({"worth": TABLE[2 * p.start + p.years] + (p.kind == "b")})'
    Toy(".", **ANNUITY | {"inputs": inputs, "body": body}, extra='[axes]\nboth = "2 * start + years"')
    gpmigrate.migrate(budget=400)
    assert "both" in str(gpmigrate.explain())
    assert deviation()[0] <= 0.01
    shutil.rmtree("gpmigrate-run")
    shutil.copytree(Path(__file__).with_name("runs") / "format-1/gpmigrate-run", "gpmigrate-run")
    assert deviation()[0] <= 0.01


def test_the_graph_knows_the_domain_as_predict_does():
    toy = Toy(".", **TWO_OUTPUTS | {"constraints": ["age + term <= 55", "sex == 'male' or amount // 1000 % 7 != 3"]})
    gpmigrate.fit()
    gpmigrate.export("model.onnx")
    rng, policies = np.random.default_rng(0), fresh_policies(toy.tariff, 900).astype({"age": float})
    policies["sex"] = rng.choice(["male", "MALE", "w", "Female", "x", ""], 900)
    policies["age"] += rng.choice([0, 0, 0, 0.5, 9, -30, np.nan, np.inf], 900)
    policies["amount"] += rng.choice([0, 0, 1000, 0.004, 1e300], 900)
    graph, own = scored(policies), gpmigrate.predict(policies)
    assert 50 < graph.in_domain.sum() < 500
    assert (graph.in_domain == (own.status == "ok")).all()
    np.testing.assert_array_equal(graph.premium, own.premium_predicted)
    assert scored(policies[:0]).empty


def test_its_hash_is_recorded_and_it_runs_with_onnxruntime_alone(cli, savings):
    gpmigrate.certify(savings.labelled(40))
    made = json.loads(cli("export", "--out", "model.onnx", "--json").out)
    assert (made["checked"], made["certificates"]) == (2_040, ["certificates/001.json"])
    assert hashlib.sha256(Path("model.onnx").read_bytes()).hexdigest() in Path("gpmigrate-run/exports.json").read_text()
    alone = "import sys, runpy; sys.modules.update(dict.fromkeys(['gpmigrate', 'torch', 'onnx', 'pandas']))\n"
    alone += "runpy.run_path(sys.argv.pop(1))"
    policy = {"sex": "male", "age": 30, "term": 10, "amount": 9000}
    command = [
        sys.executable,
        "-c",
        alone,
        EXAMPLES / "onnx/score.py",
        "model.onnx",
        *(f"{k}={v}" for k, v in policy.items()),
    ]
    expected = gpmigrate.predict(pd.DataFrame([policy])).premium_predicted[0]
    assert f"premium {expected}\n" in subprocess.check_output(command, text=True)


def test_a_graph_that_disagrees_is_not_written(cli, savings, monkeypatch):
    monkeypatch.setitem(_OPERATORS, np.divide, "Mul")
    outcome = cli("export", "--out", "model.onnx")
    assert (outcome.code, Path("model.onnx").exists()) == (2, False)
    assert "would differ from `predict`" in outcome.err
