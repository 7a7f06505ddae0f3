"""Where a library behaves otherwise in another version, on another device, or near its limits."""

import ast
import json
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
import torch
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.sampling.get_sampler import get_sampler
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from toys import ANNUITY, SAVINGS, Toy, worst_excess

import gpmigrate
from gpmigrate.surrogates import linalg
from gpmigrate.surrogates.networks.layers import centres

ROOT = Path(__file__).resolve().parents[1]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for name in ("dask", "onnx", "workbook", "xgboost") for line in project["optional-dependencies"][name]
    ]
    required = [Requirement(line) for line in project["dependencies"] + extras]
    declared = {canonicalize_name(name) for one in required for name in (one.name, *one.extras)}
    imported = set()
    for path in (*ROOT.glob("gpmigrate/**/*.py"), *ROOT.glob("tariffs/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    sources = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"gpmigrate", "tariffs"}
    assert {name for name in foreign if declared.isdisjoint(map(canonicalize_name, sources[name]))} == set()


def test_numpy_2_0_0s_shape_of_an_inverse_changes_no_price(monkeypatch):
    usual = np.unique

    def unique(values, **options):
        if options.get("axis") != 0 or not options.get("return_inverse"):
            return usual(values, **options)
        *others, inverse = usual(values, **options)
        return *others, inverse.reshape(-1, 1)

    monkeypatch.setattr(np, "unique", unique)
    body = 'return pd.DataFrame({"premium": p.amount * (p.age + p.amount / 1e4) / 1e3 + 3.0 * p.age})'
    toy = Toy(".", **SAVINGS | {"body": body})
    gpmigrate.fit()
    assert worst_excess(toy.labelled(200)) <= 1


@pytest.mark.parametrize("place", [(0, 0), (2, 0), (2, 2)])
def test_a_factorisation_that_reports_success_on_nan_has_failed(monkeypatch, place):
    def as_on_cuda(matrix):
        factor = torch.zeros_like(matrix)
        for i in range(len(matrix)):
            factor[i:, i] = matrix[i:, i] - factor[i:, :i] @ factor[i, :i]
            factor[i:, i] /= factor[i, i].sqrt()
        return factor, torch.tensor(0)

    matrix = torch.eye(3) + 0.5
    expected = torch.linalg.cholesky(matrix)
    monkeypatch.setattr(torch.linalg, "cholesky_ex", as_on_cuda)
    torch.testing.assert_close(linalg.factor_of(matrix), expected)
    matrix[place] = torch.nan
    with pytest.raises(torch.linalg.LinAlgError):
        linalg.factor_of(matrix)
    with pytest.raises(FloatingPointError):
        linalg.cholesky(matrix, torch.tensor(1e-9))


def test_inducing_points_start_at_the_clusters_means():
    torch.manual_seed(0)
    clusters = torch.randn(3, 50, 2, dtype=torch.float64) + 100 * torch.arange(3)[:, None, None]
    found = centres(clusters.view(-1, 2), 3)
    torch.testing.assert_close(found[found[:, 0].argsort()], clusters.mean(dim=1), atol=5e-3, rtol=0)


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("fail", "code", "message"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), 2, "Memory ran out"),
        (lambda: np.empty(2**60, dtype=np.uint8), 2, "Memory ran out"),
        (raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")), 2, "--device cpu"),
        (raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")), 2, "ran out"),
        (raising(KeyError("x")), 5, "unexpected KeyError"),
    ],
)
def test_no_failure_exits_as_not_certified(cli, monkeypatch, fail, code, message):
    monkeypatch.setattr(gpmigrate, "certify", lambda *_, **__: fail())
    outcome = cli("certify", "--json")
    assert outcome.code == json.loads(outcome.out)["exit_code"] == code
    assert message in outcome.err
    assert ("Traceback" in outcome.err) == (code == 5)


def test_exporting_another_model_does_not_load_xgboost():
    check = "import sys, gpmigrate.exporting.regressors; sys.exit('xgboost' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("outputs", [["worth"], ["worth", "other"]])
def test_botorchs_posterior_keeps_a_tiny_standard_deviation(outputs):
    body = 'return pd.DataFrame({"worth": 1e-6 * np.sin(p.start * p.years), "other": np.cos(p.start * p.years)})'
    Toy(".", **ANNUITY | {"body": body, "outputs": "\n".join(f"{name} = {{ abs = 1e-9 }}" for name in outputs)})
    gpmigrate.fit(model="gp")
    model = gpmigrate.load(device="cpu")
    rows = Toy.at(Path.cwd()).labelled(6).assign(kind="a").iloc[[0, 1, 2, 3, 3, 3]]  # a repeat makes it singular
    std = model.predict(rows, std=True).worth_std.to_numpy()
    assert 0 < std.max() < 1e-5
    points = torch.tensor(rows.assign(kind=0)[["kind", "start", "years"]].to_numpy(float))
    first = ScalarizedPosteriorTransform(torch.eye(len(outputs), dtype=torch.float64)[0])
    torch.manual_seed(0)
    for transform in (None, first):
        posterior = model.botorch().posterior(points, posterior_transform=transform)
        np.testing.assert_allclose(posterior.variance[:, 0].sqrt(), std, rtol=0.01, atol=1e-12)
        for samples in (posterior.rsample(torch.Size([4096])), get_sampler(posterior, torch.Size([4096]))(posterior)):
            np.testing.assert_allclose(samples[..., 0].std(dim=0), std, rtol=0.1, atol=1e-12)
