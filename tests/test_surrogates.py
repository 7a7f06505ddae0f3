"""One contract for every surrogate."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import UpperConfidenceBound
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.api.starting import ACQUISITIONS
from gpmigrate.run import Run
from gpmigrate.surrogates.encoding import spread_evenly
from gpmigrate.surrogates.exact import ExactGP
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.registry import MODELS, create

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


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("fitted"), **TWO_OUTPUTS)
    run = toy.folder / "run"
    gpmigrate.migrate(toy.path, run=run, model=request.param, budget=260, device="cpu")
    model = Predictor.load(Run(run), "cpu").model
    return toy, run, model, toy.tariff.domain.sample(150, np.random.default_rng(8))


def test_it_beats_a_straight_line_by_far(fitted):
    toy, _, model, levels = fitted
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()
    design = np.column_stack([np.ones(len(levels)), levels / levels.max(axis=0)])
    line = design @ np.linalg.lstsq(design, truth)[0]
    assert (np.abs(model.predict(levels) - truth).mean(axis=0) < np.abs(line - truth).mean(axis=0) / 10).all()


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
    assert left_out.mean.shape == left_out.variance.shape == (260, 3)


def test_a_new_process_predicts_the_same(fitted):
    toy, run, *_ = fitted
    toy.labelled(50).to_parquet("in.parquet")
    command = [
        sys.executable,
        "-m",
        "gpmigrate",
        "predict",
        "in.parquet",
        "--out",
        "out.parquet",
        "--std",
        "--run",
        run,
    ]
    subprocess.run([*command, "--device", "cpu"], check=True, capture_output=True)
    here = gpmigrate.predict("in.parquet", run=run, std=True, device="cpu")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), here, rtol=1e-9)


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
    gpmigrate.fit(model=name)
    rows = toy.labelled(50)
    np.testing.assert_allclose(gpmigrate.predict(rows).worth_predicted, rows.worth, rtol=1e-3, atol=1e-8)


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
    toy = Toy(".", **TWO_OUTPUTS)
    with torch.device("meta"):
        gpmigrate.fit(model=name, device=device)
        for acquisition in ACQUISITIONS:
            status = gpmigrate.refine(len(toy.asked()) + 30, acquisition=acquisition, device=device)
        predicted = gpmigrate.predict(toy.labelled(20), std=True, device=device)
        covariances = Predictor.load(Run(Path("gpmigrate-run")), device).model.covariances(np.zeros((2, 4), dtype=int))
    assert len(status.rounds) > len(ACQUISITIONS)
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
