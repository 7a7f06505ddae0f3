"""Nested resampling, as in Becker's thesis. Only the final fit of a fold is shown that fold's test rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from gpmigrate.benchmarking.datasets import Priced, Tabled
from gpmigrate.benchmarking.results import Result
from gpmigrate.errors import InputError
from gpmigrate.tuning.scores import Job, Scorer
from gpmigrate.tuning.search import Search, tune

_THESIS_SPLIT = 73
_LEAST_ROWS = 20


@dataclass(frozen=True)
class Protocol:
    models: Mapping[str, dict[str, Any]]  # each with its fixed hyperparameters
    folds: int
    first: int  # only this many of the folds are run
    trials: int
    seconds: float
    seed: int
    device: str


def resample(dataset: Priced | Tabled, targets: list[str], protocol: Protocol, score: Scorer) -> list[Result]:
    if len(dataset) < (least := max(_LEAST_ROWS, protocol.folds)):
        raise InputError(f"{dataset.name} has {len(dataset)} usable rows, and a benchmark needs {least}. Give more.")
    splits = KFold(protocol.folds, shuffle=True, random_state=_THESIS_SPLIT).split(np.arange(len(dataset)))
    # The thesis tunes for each target apart. Untuned, one fit serves all, and `auto` can build one on another.
    groups = [[target] for target in targets] if protocol.trials else [targets]
    numbers, jobs = [], []
    for number, (train, test) in enumerate(islice(splits, protocol.first), start=1):
        for group in groups:
            fold = dataset.fold(train, test, group)
            for model, fixed in protocol.models.items():
                numbers.append(number)
                jobs.append(Job(model, fixed, protocol.seed, protocol.device, *fold, protocol.seconds))
    details: list[dict[str, Any]] = [{} for _ in jobs]
    if protocol.trials:
        searches = [Search(job._replace(test=job.train)) for job in jobs]
        tune(searches, protocol.trials, score)
        details = [{"history": search.history, "importance": search.importance()} for search in searches]
        jobs = [
            job._replace(hyperparameters=s.best | job.hyperparameters) for job, s in zip(jobs, searches, strict=True)
        ]
    return [
        Result.of(
            scores,
            target,
            dataset=dataset.name,
            model=job.model,
            fold=number,
            hyperparameters=job.hyperparameters,
            **own,
        )
        for job, number, own, scores in zip(jobs, numbers, details, score(jobs), strict=True)
        for target in job.tariff.outputs
    ]
