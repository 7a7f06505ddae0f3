"""Stock BoTorch `SingleTaskGP` and SMT's Kriging, each with its documented defaults, behind one small interface."""

import time

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from common import truth_of
from gpytorch.mlls import ExactMarginalLogLikelihood
from smt.surrogate_models import KRG

from gpmigrate.arrays import without
from gpmigrate.surrogates.encoding import encode

CHUNK = 1_000


class Botorch:
    def __init__(self, x, y):
        self.model = SingleTaskGP(torch.tensor(x), torch.tensor(y))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(self.model.likelihood, self.model))

    @torch.no_grad()
    def mean(self, x):
        return self.model.posterior(torch.tensor(x)).mean.numpy()

    @torch.no_grad()
    def variance(self, x):
        return self.model.posterior(torch.tensor(x)).variance.numpy()


class Smt:
    def __init__(self, x, y):
        self.models = [KRG(print_global=False) for _ in y.T]
        for model, values in zip(self.models, y.T, strict=True):
            model.set_training_values(x, values)
            model.train()

    def mean(self, x):
        return np.hstack([model.predict_values(x) for model in self.models])

    def variance(self, x):
        return np.hstack([model.predict_variances(x) for model in self.models])


PEERS = {"BoTorch": Botorch, "SMT": Smt}


def in_chunks(compute, domain, levels):
    return np.vstack([compute(encode(domain, levels[start : start + CHUNK])) for start in range(0, len(levels), CHUNK)])


def learn(name, tariff, levels, rounds, test):
    """Fits the policies. For each further size in `rounds`, it asks where its variance is largest, and refits.

    Returns the seconds for that, the seconds to predict the test policies, and the worst error in tolerances.
    """
    domain, rng, started = tariff.domain, np.random.default_rng(0), time.perf_counter()
    answers = truth_of(tariff, levels)
    model = PEERS[name](encode(domain, levels), answers)
    for size in rounds:
        pool = without(np.vstack([domain.sample(4_000, rng), domain.edges(1_000, rng)]), levels)
        doubt = (in_chunks(model.variance, domain, pool) / answers.var(axis=0)).sum(axis=1).clip(min=1e-300)
        picks = rng.choice(pool, size - len(levels), replace=False, p=doubt / doubt.sum())
        levels, answers = np.vstack([levels, picks]), np.vstack([answers, truth_of(tariff, picks)])
        model = PEERS[name](encode(domain, levels), answers)
    seconds = time.perf_counter() - started
    started = time.perf_counter()
    predicted = in_chunks(model.mean, domain, test)
    return seconds, time.perf_counter() - started, tariff.excess(predicted, truth_of(tariff, test)).max()
