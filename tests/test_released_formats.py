"""A run folder of every released format opens whole. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpmigrate
from gpmigrate.run.folder import FORMAT, Run

RUNS = sorted(Path(__file__).with_name("runs").glob("format-?"))
CERTIFIED = Path(__file__).with_name("runs") / "format-2-certified"


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_released_run_predicts_as_it_did_and_can_go_on(folder):
    shutil.copy(RUNS[1] / "legacy.py", ".")  # the later formats share this calculator
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    expected = pd.read_csv("predictions.csv")
    predicted = gpmigrate.predict(expected[["sex", "age", "term", "amount"]], device="cpu")
    pd.testing.assert_frame_equal(predicted, expected, rtol=1e-7, check_dtype=False)
    assert [attempt["outcome"] for attempt in gpmigrate.status().attempts] == ["failed"]
    assert gpmigrate.explain()["premium"]
    assert gpmigrate.verify().verified == (folder.name != "format-1")  # which kept no evidence of a portfolio
    gpmigrate.report("report.html")
    calls = gpmigrate.refine(290).calls
    assert calls["learning"] + calls["rechecks"] == 290
    assert Run(Path("gpmigrate-run")).setup.format == FORMAT


@pytest.mark.parametrize("run", sorted(RUNS[1].glob("models/*")), ids=lambda run: run.name)
def test_a_released_run_of_each_model_predicts_as_it_did(run):
    expected = pd.read_csv(RUNS[1] / "models.csv")
    predicted = gpmigrate.predict(expected, run=run, device="cpu").worth_predicted
    pd.testing.assert_series_equal(predicted, expected[run.name], rtol=1e-6, check_names=False)


@pytest.mark.parametrize("name", ["sampled", "fallback"])
def test_every_part_of_a_released_model_predicts_and_explains_as_it_did(name, edit_heuristics):
    """Between them: a frequency, a jump, a logarithm, regimes, a hint, a linked output and a GP."""
    edit_heuristics()
    run, expected = CERTIFIED / name / "run", pd.read_csv(CERTIFIED / name / "predictions.csv")
    model = gpmigrate.load(run, device="cpu")
    predicted = model.predict(expected[model.tariff.domain.names], std=True)
    pd.testing.assert_frame_equal(predicted.filter(like="_predicted"), expected.filter(like="_predicted"), rtol=1e-9)
    pd.testing.assert_frame_equal(predicted.filter(like="_std"), expected.filter(like="_std"), rtol=1e-2, atol=1e-12)
    assert model.explain() == json.loads((CERTIFIED / name / "explained.json").read_text())


def test_a_released_sampled_certificate_verifies():
    """This pins the domain's sampler too, since the draw is made again from its seed."""
    found = gpmigrate.verify(CERTIFIED / "sampled/run")
    assert (found.certified, [certificate["scope"] for certificate in found.certificates]) == (True, ["sampled"])


def test_the_present_format_has_its_folder():
    assert RUNS[-1].name == f"format-{FORMAT}"


def test_a_newer_format_is_refused():
    shutil.copytree(RUNS[-1], ".", dirs_exist_ok=True)
    setup = Path("gpmigrate-run/run.json")
    setup.write_text(setup.read_text().replace(f'"format": {FORMAT}', '"format": 99'))
    with pytest.raises(gpmigrate.InputError, match="newer gpmigrate"):
        gpmigrate.status()
