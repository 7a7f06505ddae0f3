"""The shared layers and training loop, against GPyTorch and against slow, obvious computations."""

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch

import gpmigrate
from gpmigrate.surrogates.clock import time_limit
from gpmigrate.surrogates.models.dkl import DKLSettings, Grid
from gpmigrate.surrogates.models.dnsgp import Gibbs
from gpmigrate.surrogates.models.tdgp import TDGPSettings, ThinAndDeep
from gpmigrate.surrogates.networks.layers import SparseLayer, stationary
from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.networks.training import Schedule, train


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def drawn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@torch.no_grad()
def test_a_sparse_layer_is_gpytorchs_variational_strategy():
    layer = SparseLayer(stationary("matern1.5", 2), 2, 7).double()
    for parameter in (layer.points, layer.mean, layer.root):
        parameter.copy_(drawn(*parameter.shape))

    class Textbook(gpytorch.models.ApproximateGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), layer.kernel(x))

    posterior = gpytorch.variational.CholeskyVariationalDistribution(7).double()
    posterior.variational_mean.copy_(layer.mean[0])
    posterior.chol_variational_covar.copy_(torch.linalg.cholesky(layer.root[0].triu() @ layer.root[0].triu().T))
    textbook = Textbook(None)
    strategy = gpytorch.variational.VariationalStrategy(textbook, layer.points, posterior, jitter_val=layer.jitter)
    strategy.variational_params_initialized.fill_(1)
    x, strategy = drawn(20, 2), strategy.eval()
    mean, variance = layer.eval().moments(layer.basis(x))
    torch.testing.assert_close(mean[0], strategy(x).mean)
    torch.testing.assert_close(layer.predict(x), strategy(x).mean)
    torch.testing.assert_close(variance[0], strategy(x).variance)
    torch.testing.assert_close(layer.covariance(x), strategy(x).covariance_matrix)
    torch.testing.assert_close(layer.divergence(), strategy.kl_divergence())


@torch.no_grad()
def test_with_an_inducing_point_on_every_row_the_solved_head_is_the_exact_gp():
    x, y, elsewhere = drawn(15, 2), drawn(15), drawn(9, 2)
    model = VariationalGP(SparseSettings(kernel="matern0.5"), 2, 15).double()
    model.head.points.copy_(x)
    model.eval().condition(x, y)
    kernel = model.head.correlation
    exact = kernel(elsewhere, x) @ torch.linalg.solve(kernel(x, x) + model.noise * torch.eye(15), y)
    torch.testing.assert_close(model.predict(elsewhere), exact, atol=1e-5, rtol=0)


@torch.no_grad()
def test_the_grid_is_gpytorchs_interpolation_and_its_basis_spans_the_kernel():
    grid, x = Grid(DKLSettings(features=2, grid_size=12)).double().eval(), drawn(30, 2).clamp(-3, 3)
    places, weights = gpytorch.utils.interpolation.Interpolation().interpolate([grid.nodes], x[:, :1])
    torch.testing.assert_close(grid.weights(x)[0].gather(1, places), weights, atol=1e-6, rtol=0)
    torch.testing.assert_close(grid.basis(x) @ grid.basis(x).T, grid.correlation(x, x))
    torch.testing.assert_close(
        grid.correlation(x, x), stationary("rbf", 2, 2.0).double().forward(x, x), atol=0.01, rtol=0
    )


@torch.no_grad()
def test_gibbs_kernel_has_unit_variance_and_is_rbf_where_the_lengthscales_are_constant():
    kernel, x = Gibbs(3).double(), drawn(10, 6)
    torch.testing.assert_close(kernel(x, x).diagonal(), x.new_ones(10))
    x[:, 3:] = 0
    torch.testing.assert_close(kernel(x, x), stationary("rbf", 3).double().forward(x[:, :3], x[:, :3]))


@torch.no_grad()
def test_the_thin_and_deep_gps_closed_forms_agree_with_sampling():
    model, x = ThinAndDeep(TDGPSettings(inducing=6, hidden_inducing=5), 2, 50).double(), drawn(4, 2)
    for layer in (model.head, *model.field):
        layer.points.copy_(drawn(*layer.points.shape))
        layer.mean.copy_(drawn(*layer.mean.shape))
    model.head.root.mul_(0.5)
    mean, variance = model.eval().embedding(x)
    basis = model.head.basis((mean + variance.sqrt() * drawn(100_000, 4, 2)).flatten(0, 1))
    means, variances = (part.reshape(-1, 4) for part in model.head.moments(basis))
    close = {"atol": 0.02, "rtol": 0}
    torch.testing.assert_close(model.moments(x).mean, means.mean(0), **close)
    torch.testing.assert_close(model.moments(x).variance, variances.mean(0) + means.var(0) + model.noise, **close)
    torch.testing.assert_close(model.statistics(x, drawn(4))[0][:-1, :-1], basis.T @ basis / 100_000, **close)


def fit_a_slope(loss, score=None, steps=300):
    line, x = torch.nn.Linear(1, 1).double(), drawn(64, 1)
    taken = train(
        line,
        lambda x, y: loss((line(x) - y).square().mean()),
        x,
        3 * x,
        Schedule(steps, 0.3, 16),
        score and (lambda: score(line)),
    )
    return line.weight.item(), taken


@pytest.mark.parametrize("fault", [lambda loss: loss * torch.nan, lambda loss: torch.linalg.cholesky(-torch.eye(2))])
def test_training_recovers_from_nan_and_from_a_failed_factorisation(fault):
    calls = iter(range(10_000))
    assert fit_a_slope(lambda loss: fault(loss) if next(calls) in (5, 90) else loss)[0] == pytest.approx(3, abs=0.01)
    assert np.isfinite(fit_a_slope(fault)[0])


def test_training_stops_early_and_keeps_the_best_state():
    calls = []
    slope, taken = fit_a_slope(lambda loss: calls.append(1) or loss, lambda line: torch.tensor(len(calls) + 0.0), 2_000)
    assert taken == 80
    assert len(calls) < 1_100
    assert np.isfinite(slope)


def test_training_ends_when_its_time_is_up():
    with time_limit(0):
        assert fit_a_slope(lambda loss: loss, steps=10**9)[1] == 1


def test_on_the_posters_task_tdgp_keeps_one_dimension_and_has_the_best_nll():
    a, b = (2 * np.random.default_rng(19960111).uniform(size=(350, 2)) - 1).T
    latent = 2 * a**2 * np.sin(3.1414 * a) + 2 * b * np.cos(3.1414 * a)
    rows = pd.DataFrame({"a": a, "b": b, "y": np.sinc(latent) - latent**2})
    assert rows.y[0] == pytest.approx(0.7565938)
    found = gpmigrate.benchmark(rows, target="y", models=["tdgp", "svgp", "dkl"], folds=2, first=1, device="cpu")
    nll = {result.model: result.nll for result in found.results}
    assert nll["tdgp"] < min(nll["svgp"], nll["dkl"])

    rows = rows.round(6)
    gpmigrate.init(data=rows, outputs=["y"])
    gpmigrate.fit(data=rows[:175], model="tdgp", device="cpu")
    kept, *lengthscales = gpmigrate.explain()["y"]
    assert kept.startswith("keeps 1 of 2 latent dimensions")
    assert ["along a" in lengthscales[0], "along b" in lengthscales[1]] == [True, True]
