"""Optuna's TPE, by ask and tell. A search sees only a job's training rows.

The sampler is seeded and the scores are kept, so a repeated search replays itself up to where it stopped.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState
from sklearn.model_selection import KFold

from gpmigrate.arrays import spread_evenly
from gpmigrate.run import Answers
from gpmigrate.surrogates.registry import model_type
from gpmigrate.tuning.scores import Job, Scorer, Scores

INNER_FOLDS = 4
LARGE = 100_000  # training rows, from which one split and Hyperband replace the inner folds
_RUNGS = (1, 3, 9)  # ninths of the rows


def rows_of(answers: Answers, rows: np.ndarray) -> Answers:
    return Answers(answers.levels[rows], answers.outputs[rows])


class Search:
    """Settings that the job gives stay fixed. The model's defaults compete with the trials."""

    def __init__(self, job: Job) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.job, self.is_large = job, len(job.train.levels) >= LARGE
        self.study = optuna.create_study(
            study_name="search",  # Hyperband assigns its brackets by this name
            sampler=optuna.samplers.TPESampler(seed=job.seed % 2**32),
            pruner=optuna.pruners.HyperbandPruner(_RUNGS[0], _RUNGS[-1]),
        )
        self.default_loss = math.inf
        folds = KFold(min(INNER_FOLDS, len(job.train.levels)), shuffle=True, random_state=job.seed % 2**32)
        self._splits = list(folds.split(job.train.levels))[: 1 if self.is_large else None]

    def ask(self) -> optuna.Trial:
        trial = self.study.ask()
        model_type(self.job.model).settings_type.search(trial)
        return trial

    def jobs(self, settings: dict[str, Any], rung: int) -> list[Job]:
        job = self.job._replace(hyperparameters=settings | self.job.hyperparameters)
        return [
            job._replace(
                train=rows_of(job.train, train[spread_evenly(len(train), len(train) * rung // _RUNGS[-1])]),
                test=rows_of(job.train, test),
                seconds=job.seconds / len(self._splits),
            )
            for train, test in (self._splits if self.is_large or rung == _RUNGS[-1] else ())
        ]

    def loss(self, scores: list[Scores]) -> float:
        """The MSE, as a share of each output's variance. Infinite if a fit failed."""
        if any(one.error for one in scores):
            return math.inf
        errors = np.array([[output.mse for output in one.outputs.values()] for one in scores])
        return float(np.mean(errors / (self.job.train.outputs.var(axis=0) + 1e-300)))

    @property
    def history(self) -> list[float | None]:
        return [trial.value if trial.state == TrialState.COMPLETE else None for trial in self.study.trials]

    @property
    def best(self) -> dict[str, Any]:
        is_better = any(loss is not None and loss < self.default_loss for loss in self.history)
        found = self.study.best_params if is_better else {}
        return {key: value for key, value in found.items() if key not in self.job.hyperparameters}

    def importance(self) -> dict[str, float]:
        if len({loss for loss in self.history if loss is not None}) < 3:
            return {}
        with warnings.catch_warnings(action="ignore"):
            found = optuna.importance.get_param_importances(self.study)
        return {key: float(share) for key, share in found.items() if key not in self.job.hyperparameters}


def _losses(wanted: dict[Search, dict[str, Any]], rung: int, score: Scorer) -> dict[Search, float]:
    jobs = {search: search.jobs(settings, rung) for search, settings in wanted.items()}
    scores = iter(score([job for own in jobs.values() for job in own]))
    return {search: search.loss([next(scores) for _ in own]) for search, own in jobs.items() if own}


def tune(searches: Sequence[Search], trials: int, score: Scorer) -> None:
    """All searches advance together, so that their fits can share the workers."""
    for search, loss in _losses({search: {} for search in searches}, _RUNGS[-1], score).items():
        search.default_loss = loss
    for _ in range(trials):
        running = {search: search.ask() for search in searches}
        for rung in _RUNGS:
            for search, loss in _losses({key: trial.params for key, trial in running.items()}, rung, score).items():
                if not math.isfinite(loss):
                    search.study.tell(running.pop(search), state=TrialState.FAIL)
                    continue
                running[search].report(loss, rung)
                if rung == _RUNGS[-1]:
                    search.study.tell(running.pop(search), loss)
                elif running[search].should_prune():
                    search.study.tell(running.pop(search), state=TrialState.PRUNED)
