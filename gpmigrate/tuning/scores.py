"""One fit, scored on held-out rows. Scores are kept on disk, so that repeating a command resumes it."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from gpmigrate.arrays import spread_evenly
from gpmigrate.run import Answers
from gpmigrate.storage import file_sha256, replacing
from gpmigrate.surrogates.base import Surrogate
from gpmigrate.surrogates.clock import time_limit
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.registry import create
from gpmigrate.tariff import Tariff
from gpmigrate.workers import Workers

_KEPT_RESIDUALS = 300
_PACKAGE = Path(__file__).parents[1]
_NUMERIC_LIBRARIES = (
    "botorch",
    "gpytorch",
    "linear_operator",
    "numpy",
    "scikit-learn",
    "torch",
    "xgboost",
    "xgboost-cpu",
)


@cache
def code_sha256() -> str:
    """Of what a fit runs. The version number would not do: the source can change under it."""
    sources = {path.relative_to(_PACKAGE).as_posix(): file_sha256(path) for path in _PACKAGE.rglob("*.py")}
    versions = {name: [found.version for found in distributions(name=name)] for name in _NUMERIC_LIBRARIES}
    return hashlib.sha256(json.dumps([sources, versions], sort_keys=True).encode()).hexdigest()


def tables_sha256(tariff: Tariff) -> list[str]:
    return [file_sha256(path) for name in tariff.tables if (path := tariff.folder / name).is_file()]


class Job(NamedTuple):
    model: str
    hyperparameters: dict[str, Any]
    seed: int
    device: str
    tariff: Tariff
    train: Answers
    test: Answers
    seconds: float = 600.0  # the time limit of the fit

    @property
    def key(self) -> str:
        setup = [
            code_sha256(),
            *self[:4],
            self.tariff.text,
            tables_sha256(self.tariff),
            list(self.tariff.outputs),
            self.seconds,
        ]
        digest = hashlib.sha256(json.dumps(setup, sort_keys=True).encode())
        for array in (*self.train, *self.test):
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()[:32]


class Errors(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    mse: float
    mae: float
    max_abs_error: float
    nll: float  # Gaussian, with its constant
    coverage: float  # of the 95% intervals
    residuals: list[tuple[float, float]]  # some true values, each with its error; the worst is among them


class Scores(BaseModel):
    outputs: dict[str, Errors] = {}
    fit_seconds: float | None = None
    rows_per_second: float | None = None
    error: str | None = None


def measure(model: Surrogate, test: Answers, fit_seconds: float) -> Scores:
    predictor, started = Predictor.of(model), time.perf_counter()
    errors = predictor.unrounded(test.levels) - test.outputs
    speed = len(errors) / (time.perf_counter() - started)
    if not np.isfinite(errors).all():
        raise FloatingPointError("some predictions are not finite")
    rounding = np.array([spec.round or 0.0 for spec in model.tariff.outputs.values()]) ** 2 / 12
    variances = predictor.std(test.levels) ** 2 + model.misfit(test.levels) + rounding
    # A regime that is exact claims no variance at all, and the likelihood needs some.
    variances = np.maximum(variances, (1e-4 * model.tariff.units(test.outputs)) ** 2)
    outputs = {}
    for name, truth, error, variance in zip(model.tariff.outputs, test.outputs.T, errors.T, variances.T, strict=True):
        shown = np.union1d(spread_evenly(len(error), _KEPT_RESIDUALS), np.abs(error).argmax())
        outputs[name] = Errors(
            mse=np.mean(error**2),
            mae=np.abs(error).mean(),
            max_abs_error=np.abs(error).max(),
            nll=np.mean(error**2 / variance + np.log(2 * math.pi * variance)) / 2,
            coverage=np.mean(error**2 <= 1.96**2 * variance),
            residuals=list(zip(truth[shown].tolist(), error[shown].tolist(), strict=True)),
        )
    return Scores(outputs=outputs, fit_seconds=fit_seconds, rows_per_second=speed)


def fit_and_measure(job: Job) -> Scores:
    model = create(job.model, job.tariff, job.hyperparameters, job.seed, job.device)
    started = time.perf_counter()
    with time_limit(job.seconds):
        model.fit(*job.train, final=True)
    return measure(model, job.test, time.perf_counter() - started)


def failure(error: BaseException) -> Scores:
    return Scores(error=" ".join(f"{type(error).__name__}: {error}".split())[:300])


class Scorer:
    """A failed fit is a result too. It is not kept, so that the next run tries again."""

    def __init__(self, workers: Workers, folder: Path, on_fit: Callable[[], None] = lambda: None) -> None:
        self._workers, self._folder, self._on_fit = workers, folder, on_fit

    def __call__(self, jobs: Sequence[Job]) -> list[Scores]:
        self._folder.mkdir(parents=True, exist_ok=True)
        paths = [self._folder / f"{job.key}.json" for job in jobs]
        places = {id(job): path for job, path in zip(jobs, paths, strict=True)}
        known = {path: Scores.model_validate_json(path.read_bytes()) for path in paths if path.exists()}
        for _ in known:
            self._on_fit()
        missing = (job for job in jobs if places[id(job)] not in known)
        for job, future in self._workers.completed(fit_and_measure, missing):
            path, error = places[id(job)], future.exception()
            known[path] = failure(error) if error else future.result()
            if not error:
                with replacing(path) as temporary:
                    temporary.write_text(known[path].model_dump_json(), encoding="utf-8")
            self._on_fit()
        return [known[path] for path in paths]
