"""The parts of a benchmark that ask a calculator. Each keeps its answers in a run folder of its own."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from gpmigrate.benchmarking.datasets import Priced, some_policies
from gpmigrate.benchmarking.resampling import Protocol
from gpmigrate.benchmarking.results import Result
from gpmigrate.calculators.choice import runner_for
from gpmigrate.errors import GpmigrateError, InputError
from gpmigrate.learning.loop import Loop
from gpmigrate.learning.progress import Listener, Progress
from gpmigrate.run import Answers, Run, Setup
from gpmigrate.run.folder import sha256
from gpmigrate.tariff import Tariff
from gpmigrate.tuning.scores import Scores, code_sha256, failure, measure, tables_sha256
from gpmigrate.workers import Workers

_CURVE = "curve.json"


class _Curve(BaseModel):
    by_calls: dict[int, Scores] = {}


@contextmanager
def _run(folder: Path, tariff: Tariff, model: str, fixed: dict[str, Any], seed: int, *purpose: Any) -> Iterator[Run]:
    choices = {"model": model, "hyperparameters": fixed, "seed": seed, "data_sha256": None}
    identity = json.dumps([Setup.of(tariff, folder, **choices).identity, *purpose], sort_keys=True)
    path = folder / f"{model}-{sha256(identity.encode())[:12]}"
    with Run.lock(path, create=True):
        yield Run.begin(path, Setup.of(tariff, path, **choices), tariff)


def price(tariff: Tariff, size: int, seed: int, folder: Path, workers: Workers, on_progress: Listener) -> Priced:
    if not tariff.calculator or tariff.is_batch:
        raise InputError(
            "This tariff has no calculator that answers at once. Benchmark a labelled file, with --target."
        )
    levels = some_policies(tariff.domain, size, seed)
    with _run(folder, tariff, "answers", {}, 0) as run:
        runner = runner_for(
            run, None, lambda calls: on_progress(Progress("asking the calculator", calls, None)), workers
        )
        outputs = runner.buy(levels, "verification")
    priced = np.isfinite(outputs).all(axis=1)
    return Priced(tariff.name, tariff, Answers(levels[priced], outputs[priced]))


def in_the_loop(
    test: Priced, model: str, budget: int, protocol: Protocol, folder: Path, workers: Workers, on_progress: Listener
) -> list[Result]:
    """The model chooses its own policies. After each round it is scored on the test policies."""
    fixed = protocol.models[model]
    purpose = budget, sha256(test.answers.outputs.tobytes()), code_sha256(), tables_sha256(test.tariff)
    with _run(folder, test.tariff, model, fixed, protocol.seed, *purpose) as run:
        curve = run.read(_CURVE, _Curve) if (run.path / _CURVE).exists() else _Curve()
        since = time.perf_counter()

        def listen(progress: Progress) -> None:
            nonlocal since
            if progress.round:
                before = max((scores.fit_seconds or 0.0 for scores in curve.by_calls.values()), default=0.0)
                seconds = before + time.perf_counter() - since
                curve.by_calls[progress.round.calls] = measure(loop.predictor.model, test.answers, seconds)
                run.write(_CURVE, curve, indent=None)
                since = time.perf_counter()
            on_progress(progress._replace(activity=f"{model}: {progress.activity}", round=None))

        try:
            loop = Loop(run, protocol.device, budget, listen, workers)
            loop.refine("risk", keep_going=True)
            if (last := loop.rounds[-1]).calls not in curve.by_calls:  # interrupted between fitting and scoring
                listen(Progress("fitted", last.calls, budget, last))
        except GpmigrateError:
            raise
        except Exception as error:
            curve.by_calls[budget] = failure(error)
    labels = {"dataset": test.name, "model": model, "fold": 1, "hyperparameters": fixed}
    return [Result.of(s, name, calls=calls, **labels) for calls, s in curve.by_calls.items() for name in test.targets]
