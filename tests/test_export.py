"""The ONNX file against `predict`, and every form of the built-in tariffs."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx_runs import deviation, scored
from test_surrogates import TWO_OUTPUTS
from toys import ANNUITY, EXAMPLES, Toy, fresh_policies

import gpmigrate
from gpmigrate.exporting.graph import _OPERATORS


@pytest.mark.parametrize(("tariff", "model"), [("k2204", "auto"), ("klv", "auto"), ("k2204", "gp")])
def test_the_built_in_tariffs_agree_within_a_hundredth_of_the_tolerance(tariff, model):
    gpmigrate.migrate(tariff, model=model, budget=600)
    assert deviation()[0] <= 0.01
    if model == "auto":
        assert Path("model.onnx").stat().st_size < 1_000_000
        assert all(gpmigrate.export(name).max_deviation_in_tolerances < 1e-3 for name in ("m.py", "m.xlsx", "tables"))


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
