"""A Gaussian process in weight space for  y = O + S · exp(M) · P / Q.

S is an amount such as the sum insured, or 1. P, Q, M and O are sums of blocks, whose weights w have
independent Gaussian priors with one variance λ for each block.

Formulas in commutation numbers are ratios of sums of tables, so they have this form exactly. Multiplied
out, S·exp(M)·P − (y − O)·Q = 0 is *linear* in P and Q. The likelihood of y adds Σ log Q, the Jacobian of
that change of variable, which rules out Q = 0 and leaves a convex problem. M and O are linearised anew
in each pass.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block, Features, Side
from gpmigrate.surrogates.linalg import cholesky, gram

CONSTANTS = (Block(Side.NUMERATOR), Block(Side.DENOMINATOR))


@dataclass(frozen=True)
class Expansion:
    """What a fit learns, and the next fit starts from."""

    weights: dict[Block, Tensor]
    priors: dict[Block, float]
    noise: float  # the model's own misfit, relative to `Targets.size`
    evidence: float = -np.inf

    @property
    def is_fitted(self) -> bool:
        return self.evidence > -np.inf

    @property
    def dimensions(self) -> list[int]:
        return sorted({number for block in self.weights for number, _ in block.bands})


class Targets(NamedTuple):
    """One output's answers, scaled so that y / S is near 1."""

    y: Tensor
    amount: Tensor
    size: Tensor  # what a misfit is relative to
    rounding: Tensor  # the variance that rounding adds
    least_noise: float  # a closer fit would gain nothing against the tolerance

    def variance(self, noise: float) -> Tensor:
        return (noise * self.size) ** 2 + self.rounding


class System:
    """One pass of the fit: the problem linearised at an expansion, and then solved."""

    def __init__(self, features: Features, targets: Targets, start: Expansion) -> None:
        self.frame, self.features, self.targets = features.frame, features, targets
        self.blocks = sorted(start.weights)
        self.parts, self.sides = self.frame.parts(self.blocks), self.frame.sides(self.blocks)
        self.w = torch.cat([start.weights[block] for block in self.blocks])
        self.priors = np.array([start.priors[block] for block in self.blocks])
        self.design = features(self.blocks)
        self.w[: self.below.stop] /= (self.w[self.below] @ self.design[self.below]).abs().mean()
        numerator, denominator, loading, offset = (self.w[side] @ self.design[side] for side in self.sides)
        # New answers may lie where the last denominator was never checked, and is not positive.
        lift = c.LIFTED_DENOMINATOR - denominator.min().item() if denominator.min() <= c.LEAST_DENOMINATOR else 0.0
        self.w[self.below.start] += lift
        self.denominator = denominator + lift
        amount = targets.amount * loading.clamp(-c.LARGEST_LOADING, c.LARGEST_LOADING).exp()
        self.variance = targets.variance(start.noise)
        factors = torch.stack([amount, offset - targets.y, amount * numerator, self.denominator])
        self.factors = factors / (self.denominator * self.variance.sqrt())
        self.barrier = self.design[self.below] / self.denominator
        for side, factor in zip(self.sides, self.factors, strict=True):
            self.design[side] *= factor
        self._anchor = torch.cat([0 * self.w[: self.below.stop], self.w[self.below.stop :]])
        self.gram = gram(self.design)
        self.barrier_gram = self.barrier_curvature(self.barrier, self.barrier)
        self.level = self.best_level = 1.0  # the noise variance in use, as a multiple of `variance`
        self.evidence = start.evidence

    @property
    def below(self) -> slice:
        return self.sides[Side.DENOMINATOR]

    @property
    def rows(self) -> int:
        return len(self.variance)

    def barrier_curvature(self, one: Tensor, other: Tensor) -> Tensor:
        """The Hessian of −Σ log Q, and a stiff spring on Q's mean: scaling P and Q alike changes nothing."""
        spring = torch.outer(one.sum(dim=1), other.sum(dim=1)) * (c.SPRING / self.rows)
        return (gram(one) if one is other else one @ other.T) + spring

    def residuals(self, w: Tensor) -> Tensor:
        return (w - self._anchor) @ self.design

    def relative_denominator(self, w: Tensor) -> Tensor:
        return w[self.below] @ self.barrier

    def factorise(self) -> None:
        self.level = self.best_level
        self.precision = self.frame.tensor(np.repeat(1 / self.priors, list(map(self.frame.size, self.blocks))))
        hessian = self.gram / self.level
        hessian[self.below, self.below] += self.barrier_gram
        jitter = c.JITTER * hessian.diagonal()
        # Where P and Q can undo a change of M or O, nothing would keep a step within the linearisation's reach.
        outer = slice(self.below.stop, None)
        jitter[outer] += c.DAMPING * (hessian.diagonal()[outer] * self.rows).sqrt()
        hessian.diagonal().add_(self.precision)
        self.factor, added = cholesky(hessian, jitter)
        self.ridge = self.precision + added

    def _objective(self, w: Tensor) -> float:
        fit = self.residuals(w).square().sum() / self.level + (w.square() * self.precision).sum()
        return float((fit / 2 - self.relative_denominator(w).log().sum()).nan_to_num(nan=np.inf))

    def newton_step(self) -> Tensor:
        gradient = self.design @ self.residuals(self.w) / self.level + self.precision * self.w
        gradient[self.below] -= self.barrier @ (1 / self.relative_denominator(self.w))
        return torch.cholesky_solve(gradient[:, None], self.factor)[:, 0]

    def descend(self) -> None:
        """Newton steps. Gradients come from the residuals, so repeating them undoes the jitter's bias."""
        value = self._objective(self.w)
        for _ in range(c.NEWTON_STEPS):
            step = self.newton_step()
            shrink = (self.relative_denominator(step) / self.relative_denominator(self.w)).max().item()
            length = min(1.0, c.LARGEST_SHRINK / max(shrink, 1e-9))
            while length > c.SHORTEST_STEP and not (trial := self._objective(self.w - length * step)) < value:
                length /= c.BACKTRACK
            if length <= c.SHORTEST_STEP:
                break
            self.w, gain, value = self.w - length * step, value - trial, trial
            if gain < c.LEAST_DESCENT:
                break

    def reestimate(self) -> Tensor:
        """MacKay's updates of the priors and the noise. Returns the weights' posterior covariance."""
        covariance = torch.cholesky_inverse(self.factor)
        determined = (1 - covariance.diagonal() * self.ridge).clamp(min=1e-6)
        by_barrier = (covariance[self.below, self.below] * self.barrier_gram).sum()
        free = max(self.rows - (determined.sum() - by_barrier).item(), 1.0)
        occam = self.factor.diagonal().log().sum() - self.precision.log().sum() / 2
        self.evidence = -self._objective(self.w) - float(occam + (self.variance * self.level).log().sum() / 2)
        squares, counts = (totals(values, self.parts) for values in (self.w**2, determined))
        self.priors = self._floored(np.clip(squares / counts, self.priors / c.PRIOR_FALL, c.LARGEST_PRIOR))
        least = self._share(self.targets.least_noise)
        self.best_level = max(self.residuals(self.w).square().sum().item() / free, least, self.level / c.NOISE_FALL)
        return covariance

    def _share(self, noise: float) -> float:
        return (self.targets.variance(noise) / self.variance).mean().item()

    def _floored(self, priors: np.ndarray) -> np.ndarray:
        """A smoother block stays alive for as long as a rougher one builds on it."""
        place = {block: i for i, block in enumerate(self.blocks)}
        for block in sorted(self.blocks, key=lambda block: -sum(band for _, band in block.bands)):
            for lower in self.frame.lower(block):
                priors[place[lower]] = max(priors[place[lower]], c.LOWER_PRIOR * priors[place[block]], c.LEAST_PRIOR)
        priors[[place[block] for block in CONSTANTS]] = np.maximum(priors[[place[b] for b in CONSTANTS]], 1.0)
        return priors.clip(min=c.LEAST_PRIOR)

    def expansion(self) -> Expansion:
        own = (self.targets.size**2 / self.variance).mean().item()
        noise = max((max(self.best_level - self._share(0.0), 0.0) / own) ** 0.5, self.targets.least_noise)
        weights = {block: self.w[part] for block, part in self.parts.items()}
        return Expansion(weights, dict(zip(self.blocks, self.priors.tolist(), strict=True)), noise, self.evidence)


def totals(values: Tensor, parts: dict[Block, slice]) -> np.ndarray:
    """The sum over each block's functions."""
    return np.asarray(np.add.reduceat(values.cpu().numpy(), [part.start for part in parts.values()]))
