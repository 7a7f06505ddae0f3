"""One contract for every surrogate."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from botorch.acquisition import UpperConfidenceBound
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from onnx_runs import deviation
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.api.refine import ACQUISITIONS
from gpmigrate.arrays import spread_evenly
from gpmigrate.run import Run
from gpmigrate.surrogates.exact import ExactGP
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.registry import MODELS, create, model_type
from gpmigrate.survey.probes import first_design
from gpmigrate.tariff.axes import Axes

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
TWO_OUTPUTS = SAVINGS | {
    "outputs": SAVINGS["outputs"] + "\nrefund = { abs = 0.02, round = 0.01 }\nscore = { abs = 1e-6 }",
    "body": """
        premium = (p.amount * TABLE[p.age + p.term] / (SUMS[p.age] - SUMS[p.age + p.term]) + 12).round(2)
        score = np.sin(p.age * p.term / 90 + p.amount / 5e4)
        return pd.DataFrame({"premium": premium, "refund": np.maximum(premium - 2000, 0).round(2), "score": score})
    """,
}


EXACT = ("auto", "gp")


def brief(name):
    """Settings that only shorten the fit, for promises that hold however good it is."""
    short = {"steps": 12, "inducing": 20, "hidden_inducing": 8, "rank": 30, "trees": 20, "rounds": 20}
    known = model_type(name).settings_type.model_fields
    return {key: value for key, value in short.items() if key in known and name not in EXACT}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("fitted"), **TWO_OUTPUTS)

    @functools.cache
    def fit(name):
        gpmigrate.migrate(toy.path, run=toy.folder / name, model=name, hp=brief(name), budget=260, device="cpu")
        return toy.folder / name

    return toy, fit


@pytest.fixture(params=MODELS)
def fitted(request, runs):
    toy, fit = runs
    model = Predictor.load(Run(fit(request.param)), "cpu").model
    return toy, fit(request.param), model, toy.tariff.domain.sample(150, np.random.default_rng(8))


def fitted_once(toy, name, hp):
    """On the first design of a run, without the cost of one."""
    levels = first_design(Axes(toy.tariff), np.random.default_rng(0))
    model = create(name, toy.tariff, hp, 0, "cpu")
    model.fit(levels, toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy())
    return model


def errors_against_a_line(toy, model, levels):
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()
    design = np.column_stack([np.ones(len(levels)), levels / levels.max(axis=0)])
    line = design @ np.linalg.lstsq(design, truth)[0]
    return np.abs(model.predict(levels) - truth).mean(axis=0) / np.abs(line - truth).mean(axis=0)


@pytest.mark.parametrize("fitted", EXACT, indirect=True)
def test_an_exact_model_beats_a_straight_line_tenfold(fitted):
    toy, _, model, levels = fitted
    assert (errors_against_a_line(toy, model, levels) < 1 / 10).all()


@pytest.mark.parametrize("name", MODELS)
def test_with_its_defaults_it_is_far_better_than_a_straight_line(name):
    toy = Toy(".", **ANNUITY | {"body": 'return pd.DataFrame({"worth": 1.04**p.start * (1 - 0.9**p.years)})'})
    assert errors_against_a_line(toy, fitted_once(toy, name, {}), toy.tariff.domain.enumerate()) < 1 / 3


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_predicts_and_learns_on_as_the_one_in_memory(name):
    toy = Toy(".", **ANNUITY)
    levels = np.random.default_rng(0).permutation(toy.tariff.domain.enumerate())[:120]
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()
    kept, loaded = (create(name, toy.tariff, brief(name), 0, "cpu") for _ in range(2))
    kept.fit(levels[:80], truth[:80])
    data, tensors = kept.save()
    loaded.load(json.loads(json.dumps(data)), {key: tensor.detach().clone() for key, tensor in tensors.items()})
    np.testing.assert_allclose(loaded.variance(levels), kept.variance(levels), rtol=1e-9)
    for model in (kept, loaded):
        model.fit(levels[:100], truth[:100])
    np.testing.assert_allclose(loaded.predict(levels), kept.predict(levels), rtol=1e-9)


def test_predictions_do_not_depend_on_batch_or_order(fitted):
    *_, model, levels = fitted
    whole, scale = model.predict(levels), model.predict(levels).std(axis=0)
    assert (np.abs(model.predict(levels[::-1])[::-1] - whole) <= 1e-8 * scale).all()
    assert (np.abs(np.vstack([model.predict(row[None]) for row in levels[:9]]) - whole[:9]) <= 1e-8 * scale).all()


def test_variances_are_finite_and_agree_with_the_covariances(fitted):
    *_, model, levels = fitted
    variance = model.variance(levels)
    assert np.isfinite(variance).all()
    assert (variance >= 0).all()
    assert variance.any(axis=0).all()
    for output, covariance in enumerate(model.covariances(levels)):
        np.testing.assert_allclose(
            covariance.diagonal(), variance[:, output], rtol=1e-3, atol=1e-3 * variance[:, output].max()
        )
    left_out = model.leave_one_out()
    assert left_out.mean.shape == left_out.variance.shape == (len(model.trained), 3)


def test_a_new_process_predicts_the_same_without_unpickling(runs):
    toy, fit = runs
    toy.labelled(50).to_parquet("in.parquet")
    script = """if True:
        import sys, pathlib, gpmigrate, gpytorch, sklearn.ensemble
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit("unpickled"))
        for run in map(pathlib.Path, sys.argv[1:]):
            gpmigrate.predict_file("in.parquet", f"{run.name}.parquet", run=run, std=True, device="cpu")
    """
    subprocess.run([sys.executable, "-c", script, *map(fit, MODELS)], check=True)
    for name in MODELS:
        here = gpmigrate.predict("in.parquet", run=fit(name), std=True, device="cpu")
        pd.testing.assert_frame_equal(pd.read_parquet(f"{name}.parquet"), here, rtol=1e-9)


def test_it_explains_every_output_and_a_certificate_measures_its_errors(fitted):
    toy, run, *_ = fitted
    explained, rows = gpmigrate.explain(run), toy.labelled(30)
    certificate, predicted = gpmigrate.certify(rows, run=run), gpmigrate.predict(rows, run=run)
    assert certificate.checked == 30
    for name in toy.tariff.outputs:
        assert explained[name]
        largest = (predicted[f"{name}_predicted"] - rows[name]).abs().max()
        assert certificate.outputs[name].max_abs_error == pytest.approx(largest, abs=1e-9)


def test_it_can_be_exported(fitted):
    shutil.copytree(fitted[1], "gpmigrate-run")
    assert deviation()[1] <= 1e-6


def test_it_is_a_botorch_model(fitted):
    toy, run, model, levels = fitted
    inputs = zip(toy.tariff.domain.inputs, levels[:12].T, strict=True)
    points = torch.tensor(np.column_stack([spec.numbers(column) for spec, column in inputs]))
    botorch_model = gpmigrate.load(run, device="cpu").botorch()
    for shape in ((12, 4), (3, 4, 4)):
        posterior = botorch_model.posterior(points.view(shape))
        np.testing.assert_allclose(posterior.mean.reshape(12, 3), model.predict(levels[:12]))
        np.testing.assert_allclose(posterior.variance.reshape(12, 3), model.variance(levels[:12]), rtol=0.01, atol=1e-9)
    first = ScalarizedPosteriorTransform(torch.tensor([1.0, 0, 0], dtype=torch.float64))
    scores = UpperConfidenceBound(botorch_model, beta=0.0, posterior_transform=first)(points[:, None])
    np.testing.assert_allclose(scores, model.predict(levels[:12])[:, 0])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("formula", ["0.0 * p.start", "7.5 + 0 * p.start", "-1e9 * (1.0 + p.start)", "1e-9 * p.years"])
def test_constant_huge_and_tiny_outputs_are_learned(name, formula):
    toy = Toy(".", **ANNUITY | {"body": f'return pd.DataFrame({{"worth": {formula}}})'})
    model = fitted_once(toy, name, brief(name) | ({} if name in EXACT else {"mean": "linear"}))
    levels = toy.tariff.domain.sample(50, np.random.default_rng(1))
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels)))
    np.testing.assert_allclose(Predictor.of(model).unrounded(levels), truth, rtol=1e-3, atol=1e-8)


def test_the_plain_gp_has_no_noise_floor_and_no_cliff_above_800_points():
    toy = Toy(".", **ANNUITY | {"body": 'return pd.DataFrame({"worth": np.sin(p.start / 9) * np.exp(p.years / 20)})'})
    levels = np.random.default_rng(0).permutation(toy.tariff.domain.enumerate())
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()
    model = create("gp", toy.tariff, {"tuning_rows": 300}, 0, "cpu")
    model.fit(levels[:900], truth[:900])
    assert np.abs(model.predict(levels[900:]) - truth[900:]).max() < 1e-5


@pytest.mark.parametrize("max_rows", [30, 20])
def test_the_plain_gps_left_out_predictions_equal_refits_without_each_row(max_rows):
    rng = np.random.default_rng(0)
    x, y = rng.random((30, 2)), rng.normal(size=30)
    model = ExactGP(2, (), torch.device("cpu"), max_rows)
    model.fit(x, y, steps=5, rows=30)
    kernel = model.kernel(torch.tensor(x)).to_dense().detach().numpy()
    kernel += np.diag(kernel.diagonal()) * model.log_noise.exp().item()
    for row, mean in enumerate(model.leave_one_out()[0]):
        others = np.setdiff1d(spread_evenly(30, max_rows), row)
        slow = kernel[row, others] @ np.linalg.solve(kernel[np.ix_(others, others)], y[others] - y.mean()) + y.mean()
        assert mean == pytest.approx(slow)


@each_device
@pytest.mark.parametrize("name", MODELS)
def test_no_tensor_strays_to_the_default_device(name, device):
    """A tensor made without the chosen device lands on `meta`, which holds no data, and so fails."""
    toy, acquisitions = Toy(".", **TWO_OUTPUTS), ACQUISITIONS if name == "gp" else ["risk"]  # which share the rest
    with torch.device("meta"):
        gpmigrate.fit(model=name, hp=brief(name), device=device)
        for acquisition in acquisitions:
            status = gpmigrate.refine(len(toy.asked()) + 30, acquisition=acquisition, device=device)
        predicted = gpmigrate.predict(toy.labelled(20), std=True, device=device)
        covariances = Predictor.load(Run(Path("gpmigrate-run")), device).model.covariances(np.zeros((2, 4), dtype=int))
    assert len(status.rounds) > len(acquisitions)
    assert predicted.notna().all(axis=None)
    assert {(covariance.device.type, covariance.dtype) for covariance in covariances} == {(device, torch.float64)}


@needs_cuda
def test_a_model_fitted_on_the_cpu_predicts_the_same_on_cuda(fitted):
    toy, run, model, levels = fitted
    expected = model.predict(levels)
    moved = Predictor.load(Run(run), "cuda").model.predict(levels)
    assert (np.abs(moved - expected) <= 0.01 * toy.tariff.units(expected)).all()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_cuda_without_one_is_a_clear_error(cli):
    outcome = cli("fit", "--device", "cuda")
    assert outcome.code == 2
    assert "no CUDA device" in outcome.err


def test_a_missing_extra_names_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    outcome = cli("fit", "--model", "xgb")
    assert outcome.code == 2
    assert 'pip install ".[xgboost]"' in outcome.err
    assert 'pip install ".[xgboost]"' in cli("models").out
    assert not Path("gpmigrate-run").exists()


@pytest.mark.parametrize("name", MODELS)
def test_every_setting_that_a_search_suggests_is_valid(name):
    kind, study = model_type(name).settings_type, optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(20):
        kind.search(trial := study.ask())
        assert trial.params
        assert kind.model_validate(trial.params).model_dump().items() >= trial.params.items()


@pytest.mark.parametrize(
    ("name", "hp"),
    [
        ("dkl", {"kernel": "spectral", "features": 3, "grid_size": 10}),
        ("dkl", {"kernel": "matern0.5", "pretrain": False, "mean": "linear"}),
        ("vdkl", {"kernel": "matern1.5", "inducing_start": "random", "layers": 1}),
        ("dgp", {"gp_layers": 1, "kernel": "matern0.5"}),
        ("nndgp", {"gp_layers": 3, "gp_width": 1}),
        ("dspp", {"gp_layers": 1}),
        ("dspp", {"gp_layers": 4, "gp_width": 5}),
        ("rf", {"max_features": "sqrt", "mean": "constant"}),
    ],
)
def test_other_architectures_learn_too(name, hp):
    toy = Toy(".", **ANNUITY)
    gpmigrate.fit(model=name, hp=brief(name) | hp)
    rows = toy.labelled(100)
    assert (gpmigrate.predict(rows).worth_predicted - rows.worth).std() < rows.worth.std() / 2


@pytest.mark.parametrize("name", MODELS)
def test_five_answers_are_enough_to_fit(name):
    toy = Toy(".", **ANNUITY)
    gpmigrate.fit(model=name, hp=brief(name), budget=5)
    assert np.isfinite(gpmigrate.predict(toy.labelled(20), std=True)[["worth_predicted", "worth_std"]]).all(axis=None)
