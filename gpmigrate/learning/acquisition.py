"""Chooses the next batch. Every rule works in units of the tolerance, and never picks a paid policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Ints, among, without
from gpmigrate.learning.candidates import LISTABLE, around, candidates, rare_levels
from gpmigrate.learning.risk import Surprises, closeness, risk
from gpmigrate.surrogates.base import Surrogate
from gpmigrate.tariff.axes import Axes

_CANDIDATES = 5_000
_SHORTLIST = 2_000
_SETTLED = 0.1  # a standard deviation, in tolerances, that no call is worth reducing
_MAY_MISS = 0.25  # one at which a miss is within four of them
_FIRST_HUNTED = 20  # the most doubtful of all
_RISK_SHARE = 0.3


class Situation(NamedTuple):
    model: Surrogate
    axes: Axes
    paid: Ints
    surprises: Surprises
    rng: np.random.Generator
    least: int = 0  # a batch may end here, where nothing uncertain is left


def _variances(model: Surrogate, levels: Ints) -> Tensor:
    """In tolerances, as [output, policy]."""
    scaled = model.variance(levels) / model.tariff.units(model.predict(levels)) ** 2
    return torch.as_tensor(scaled.T.copy(), device=model.device)


def _weights(variances: Tensor) -> Tensor:
    """Every output that may still miss counts as much as the most doubtful, which would otherwise get every call."""
    greatest = variances.amax(dim=1, keepdim=True).nan_to_num()
    return torch.where(greatest > _MAY_MISS**2, greatest.max() / greatest, 1.0)


def most_doubtful(now: Situation, count: int) -> Ints:
    """Unpaid policies by falling variance plus risk. In a large domain the search climbs from the best."""

    def scores(levels: Ints, variances: Tensor) -> Tensor:
        return (variances * weights).sum(dim=0) + risk(now.model, now.surprises, levels) ** 2

    pool = candidates(now.axes, now.paid, now.surprises.levels, max(_CANDIDATES, 2 * count), now.rng)
    if not len(pool):
        return pool
    weights = _weights(variances := _variances(now.model, pool))
    score = scores(pool, variances)
    for _ in range(2 if now.axes.tariff.domain.count > LISTABLE else 0):
        best = pool[_largest(score, 150)]
        if len(fresh := without(around(now.axes, best, 700, now.rng), np.vstack([pool, now.paid]))):
            pool, score = np.vstack([pool, fresh]), torch.cat([score, scores(fresh, _variances(now.model, fresh))])
    return pool[_largest(score, len(pool))]


def _largest(scores: Tensor, count: int) -> Ints:
    return torch.argsort(scores, descending=True, stable=True)[:count].cpu().numpy()


def _conditioned(covariances: Tensor, count: int, noise: float, least: int) -> list[int]:
    """Pivoted Cholesky over [output, policy, policy]: each pick is the most uncertain, given the picks before."""
    remaining = covariances.diagonal(dim1=1, dim2=2).clone()
    floor, weights = noise + 1e-12 * remaining, _weights(remaining)
    factors = covariances.new_zeros(len(covariances), count, covariances.shape[1])
    picks: list[int] = []
    for done in range(min(count, covariances.shape[1])):
        left = remaining.clamp(min=0).index_fill(1, remaining.new_tensor(picks).long(), -1)
        pick = (left * weights).sum(dim=0).argmax()
        if done >= least and left.sum(dim=0).max() < _SETTLED**2:
            break
        row = covariances[:, pick] - (factors[:, :done, pick][:, None] @ factors[:, :done])[:, 0]
        factors[:, done] = row / (row[:, pick].clamp(min=0) + floor[:, pick]).sqrt()[:, None]
        remaining -= factors[:, done] ** 2
        picks.append(int(pick))
    return picks


def _shortlist(ranked: Ints, count: int, rng: np.random.Generator) -> Ints:
    """The best candidates, and as many others: once the best are known, the next best look much like them."""
    size = max(min(_SHORTLIST, 12 * count + 400), count)
    return np.vstack([ranked[: size // 2], rng.permutation(ranked[size // 2 :])[: size - size // 2]])


def _covariances(model: Surrogate, pool: Ints) -> tuple[Tensor, float]:
    """In tolerances, with the variance that an answer leaves behind."""
    units = torch.as_tensor(model.tariff.units(model.predict(pool)).T.copy(), device=model.device)
    covariances = torch.stack(model.covariances(pool)).div_(units[:, :, None]).div_(units[:, None])
    return covariances, 0.02 if any(spec.round for spec in model.tariff.outputs.values()) else 1e-3


def _by_covariance(now: Situation, pool: Ints, count: int) -> Ints:
    covariances, noise = _covariances(now.model, pool)
    return pool[_conditioned(covariances, count, noise, now.least)]


def by_variance(now: Situation, count: int) -> Ints:
    unsurprised = now._replace(surprises=Surprises(now.paid[:0], np.zeros(0)))
    return _by_covariance(now, _shortlist(most_doubtful(unsurprised, count), count, now.rng), count)


def by_variance_and_risk(now: Situation, count: int) -> Ints:
    """Risk gets a bounded share of the batch: one wrong answer must not use up the budget."""
    pool = _shortlist(most_doubtful(now, count), count, now.rng)
    risks = risk(now.model, now.surprises, pool)
    covariance = closeness(now.model, pool, pool) * torch.outer(risks, risks)
    share = min(int(_RISK_SHARE * count), 3 * len(now.surprises.sizes))
    risky = pool[_conditioned(covariance[None], share, noise=1e-3, least=0)]
    rest = pool[~among(pool, risky)]
    return np.vstack([risky, _by_covariance(now, rest, count - len(risky)) if len(rest) else rest])


def at_random(now: Situation, count: int) -> Ints:
    domain = now.axes.tariff.domain
    if domain.count <= max(LISTABLE, 3 * len(now.paid)):
        return now.rng.permutation(without(domain.enumerate(), now.paid))[:count]
    return without(domain.sample(3 * count, now.rng), now.paid)[:count]


def hunt(now: Situation, count: int) -> Ints:
    """Exactly `count` unpaid policies: doubtful ones, edges and rare levels, mixed so that a miss comes early."""
    if not count:
        return now.paid[:0]
    domain, ranked = now.axes.tariff.domain, most_doubtful(now, count)
    edges = domain.edges(4 * count, now.rng)
    rare = rare_levels(now.axes, np.vstack([domain.neighbours(edges, now.rng), ranked]), count // 4, now.rng)
    chosen = without(np.vstack([ranked[: count // 2], rare, edges[: count // 4], ranked]), now.paid)
    while len(chosen) < count:
        chosen = without(np.vstack([chosen, at_random(now, count)]), now.paid)
    return np.vstack([chosen[: min(_FIRST_HUNTED, count)], now.rng.permutation(chosen[_FIRST_HUNTED:count])])


def by_integrated_variance(now: Situation, count: int) -> Ints:
    from gpmigrate.learning.integrated import least_integrated_variance

    pool = _shortlist(most_doubtful(now, count), count, now.rng)
    covariances, noise = _covariances(now.model, pool)
    return pool[least_integrated_variance(covariances, count, noise)]


ACQUISITIONS: dict[str, Callable[[Situation, int], Ints]] = {
    "risk": by_variance_and_risk,
    "variance": by_variance,
    "random": at_random,
    "integrated": by_integrated_variance,
}
