"""The ratio model of one output, in the tariff's units: fitting, predicting, and its posterior."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, among
from gpmigrate.surrogates.auto.basis import Basis, Block, Features, Rows, Side
from gpmigrate.surrogates.auto.growth import Space
from gpmigrate.surrogates.auto.ratio import CONSTANTS, Expansion, System, Targets
from gpmigrate.surrogates.auto.search import Effort, search
from gpmigrate.surrogates.auto.tables import Tables
from gpmigrate.surrogates.base import Estimate, State
from gpmigrate.surrogates.linalg import gram
from gpmigrate.tariff import Output
from gpmigrate.tariff.axes import Axis

_MARGIN = 100  # the fit aims this far inside the tolerance
_CHUNK = 2_000
_ROUGH_BAND = 6


class Sample(NamedTuple):
    """The answers that one output's smooth part is fitted to."""

    rows: Rows
    y: Floats
    spec: Output


@dataclass(frozen=True)
class Form:
    """The choices that a search cannot undo, and that are therefore tried against each other."""

    amount: int | None = None  # the input that the output scales with
    log: bool = False  # a product of tables, which is a sum in the logarithm
    linked: bool = False  # earlier outputs may be factors


def amounts_of(basis: Basis, column: int | None, rows: Rows) -> Floats:
    """The amount of each policy as a share of the largest, or else ones."""
    if column is None:
        return np.ones(len(rows.levels))
    spec = basis.axes.tariff.domain.inputs[column]
    return spec.numbers(rows.levels[:, column]) / float(spec.numbers(np.array([spec.size - 1]))[0])


@dataclass(frozen=True)
class Ratio:
    basis: Basis
    form: Form
    scale: float
    expansion: Expansion
    sample: Sample
    suspects: tuple[tuple[int, ...], ...] = ()  # policies whose answers contradict all others

    @staticmethod
    def start(basis: Basis, form: Form, sample: Sample, priors: Mapping[Block, float]) -> "Ratio":
        amounts = amounts_of(basis, form.amount, sample.rows)
        scale = float(np.linalg.norm(sample.y) / np.linalg.norm(amounts)) or 1.0
        weights = dict(zip(CONSTANTS, basis.tensor(np.array([[1.0 - form.log], [1.0]])), strict=True))
        weights |= {block: basis.tensor(np.zeros(basis.size(block))) for block in priors.keys() - weights}
        expansion = Expansion(weights, {**priors, **dict.fromkeys(CONSTANTS, 1.0)}, noise=0.01 if priors else 0.3)
        return Ratio(basis, form, -scale if sample.y.max() <= 0 else scale, expansion, sample)

    def interpolating(self) -> "Ratio":
        """The same blocks and priors, passing through every answer."""
        start = replace(self.expansion, noise=self.targets.least_noise)
        system = System(Features(self.basis, self.sample.rows, start.dimensions), self.targets, start)
        system.factorise()
        system.descend(steps=10)
        return replace(self, expansion=replace(system.expansion(), evidence=-1e300))

    def can_continue(self, sample: Sample) -> bool:
        """Not in the logarithm of an output that has changed sign, nor on a rate that is no longer modelled."""
        has_links = all(source in sample.rows.rates for source in self.sources if isinstance(source, int))
        return has_links and not (self.form.log and (sample.y * self.scale).min() <= 0)

    def refit(self, sample: Sample, space: Space, rng: np.random.Generator, passes: int, to_beat: float) -> "Ratio":
        grown = replace(self, sample=sample, suspects=self._suspects(sample))
        numbers = sorted({*self.expansion.dimensions, *space.all})
        features = Features(self.basis, sample.rows, numbers)
        effort = Effort(passes, to_beat + grown._log_stretch)
        return replace(grown, expansion=search(features, grown.targets, self.expansion, space, rng, effort))

    def _suspects(self, sample: Sample) -> tuple[tuple[int, ...], ...]:
        """A few answers far beyond what the model thinks possible are set aside. Many mean that it is wrong."""
        if not self.expansion.is_fitted:
            return ()
        new = ~among(sample.rows.levels, self.sample.rows.levels)
        rows, (mean, variance) = sample.rows.take(new), self.leave_one_out()
        errors = np.concatenate([mean - self.sample.y, self.predict(rows)[0] - sample.y[new]])
        variance = np.concatenate([variance, self.variance(rows)])
        units = sample.spec.unit(np.concatenate([self.sample.y, sample.y[new]]))
        odd = np.vstack([self.sample.rows.levels, rows.levels])[np.abs(errors) > 8 * variance**0.5 + 2 * units]
        missed = np.abs(self.predict(self.sample.rows)[0] - self.sample.y) > units[: len(mean)] / 4
        still = set(self.suspects) & set(map(tuple, self.sample.rows.levels[missed].tolist()))
        suspects = sorted(still | set(map(tuple, odd.tolist())))
        return tuple(suspects) if len(suspects) <= 2 + len(sample.y) // 1000 else ()

    @cached_property
    def targets(self) -> Targets:
        rows, y, spec = self.sample
        amounts = amounts_of(self.basis, self.form.amount, rows)
        slope, size = self._stretch, amounts
        if self.form.log:
            y, amounts = np.log(y / self.scale / amounts), np.ones(len(y))
            size = amounts
        else:
            y = y / self.scale
            size = self._size(y, amounts)
        least = float((spec.unit(self.sample.y) / np.abs(slope) / size).min() / _MARGIN)
        rounding = ((spec.round or 0.0) / slope) ** 2 / 12
        suspect = among(rows.levels, np.array(self.suspects, dtype=np.int64).reshape(-1, rows.levels.shape[1]))
        on_device = self.basis.tensor
        return Targets(
            y=on_device(y),
            amount=on_device(amounts),
            size=on_device(size),
            rounding=on_device(rounding),
            suspect=on_device(suspect),
            least_noise=min(max(least, 2e-9), 1e-3),
        )

    def _size(self, scaled: Floats, amounts: Floats) -> Floats:
        """Tables give relative accuracy, except to an output that passes through zero."""
        floor = 0.003 if (self.sample.y / self.scale).min() > 0 else 0.1
        return np.maximum(np.abs(scaled), floor * np.maximum(amounts, 1e-3))

    def misfit(self, rows: Rows) -> Floats:
        y, amounts = self.predict(rows)[0], amounts_of(self.basis, self.form.amount, rows)
        return (self.expansion.noise * (y if self.form.log else self.scale * self._size(y / self.scale, amounts))) ** 2

    @property
    def sources(self) -> list[Axis | int]:
        """The axes and earlier outputs that the blocks use."""
        return [self.basis.dimensions[number].source for number in self.expansion.dimensions]

    def _strengths(self, least_band: int) -> list[tuple[Axis, float]]:
        """The squared weights from a band upwards along each tabled axis, the strongest first."""
        strengths: dict[Axis, float] = defaultdict(float)
        for block, weights in self.expansion.weights.items():
            for number, band in block.bands:
                dimension = self.basis.dimensions[number]
                if band >= least_band and isinstance(dimension.source, Axis) and dimension.table is not None:
                    strengths[dimension.source] += float(weights @ weights)
        return sorted(strengths.items(), key=lambda item: -item[1])

    def rough_axes(self) -> list[Axis]:
        """The axes along which the output has detail that no smooth curve gives."""
        return [axis for axis, strength in self._strengths(_ROUGH_BAND) if strength > self.expansion.noise**2]

    def comparisons(self) -> list[Axis]:
        """The strongest first, and one for each pair of inputs."""
        found: dict[frozenset[int], Axis] = {}
        for axis, _ in self._strengths(1):
            if axis.is_comparison:
                found.setdefault(frozenset(dict(axis.weights)), axis)
        return list(found.values())

    @property
    def _stretch(self) -> Floats:
        """How far each answer moves when its target moves by 1."""
        return self.sample.y if self.form.log else np.full(len(self.sample.y), self.scale)

    @property
    def _log_stretch(self) -> float:
        return float(np.log(np.abs(self._stretch)).sum())

    @property
    def evidence(self) -> float:
        """The log probability of the answers in the tariff's units, and so comparable between forms."""
        return self.expansion.evidence - self._log_stretch

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.basis, self.expansion.weights)

    def _parts(self, rows: Rows) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rate, exp(M) / Q, Q and O."""
        numerator, denominator, loading, offset = self.tables(rows)
        denominator = denominator.clamp(min=1e-6)
        multiplier = loading.clamp(-30, 30).exp() / denominator
        return numerator * multiplier, multiplier, denominator, offset

    @cached_property
    def limits(self) -> tuple[float, float]:
        """A denominator can near zero far from all answers; the rate is kept near the range seen."""
        least, greatest = (float(end) for end in self._parts(self.sample.rows)[0].aminmax())
        return least - (greatest - least) / 2, greatest + (greatest - least) / 2

    def predict(self, rows: Rows) -> tuple[Floats, Floats]:
        """The output, and its rate: the part that multiplies the amount."""
        rate, _, _, offset = self._parts(rows)
        rate = rate.clamp(*self.limits)
        rates = (rate.exp() if self.form.log else rate).cpu().numpy()
        return offset.cpu().numpy() * self.scale + rates * self.slope_in_rate(rows), rates

    def slope_in_rate(self, rows: Rows) -> Floats:
        return amounts_of(self.basis, self.form.amount, rows) * self.scale

    @cached_property
    def _posterior(self) -> tuple[Tensor, Estimate]:
        """The factor of the weights' precision, and the leave-one-out predictions."""
        features = Features(self.basis, self.sample.rows, self.expansion.dimensions)
        system = System(features, self.targets, self.expansion)
        system.factorise()
        leverage = torch.linalg.solve_triangular(system.factor, system.design, upper=False).square().sum(dim=0)
        rest = (1 - leverage).clamp(min=1e-9)
        errors = (system.residuals(system.w) * system.variance.sqrt() / rest).cpu().numpy()
        variance = (system.variance / rest).cpu().numpy()
        return system.factor, Estimate(self.sample.y + errors * self._stretch, variance * self._stretch**2)

    def leave_one_out(self) -> Estimate:
        return self._posterior[1]

    def _roots(self, rows: Rows) -> Tensor:
        """R with covariance R.T @ R, from the model linearised in its weights."""
        rate, multiplier, denominator, offset = self._parts(rows)
        amounts = self.basis.tensor(amounts_of(self.basis, self.form.amount, rows))
        amounts = amounts * rate.clamp(*self.limits).exp() if self.form.log else amounts
        slopes = [
            amounts * multiplier,
            -amounts * rate / denominator,
            amounts * rate,
            torch.ones_like(offset),
        ]
        features = Features(self.basis, rows, self.expansion.dimensions)
        jacobian = features(sorted(self.expansion.weights), torch.stack(slopes) * self.scale)
        roots: Tensor = torch.linalg.solve_triangular(self._posterior[0], jacobian, upper=False)
        return roots

    def variance(self, rows: Rows) -> Floats:
        parts = [rows.take(slice(start, start + _CHUNK)) for start in range(0, len(rows.levels) or 1, _CHUNK)]
        return torch.cat([self._roots(part).square().sum(dim=0) for part in parts]).cpu().numpy()

    def covariance(self, rows: Rows) -> Tensor:
        return gram(self._roots(rows).T)

    def save(self) -> State:
        expansion, blocks = self.expansion, sorted(self.expansion.weights)
        data = {
            "form": asdict(self.form),
            "scale": self.scale,
            "blocks": [[int(block.side), block.bands, expansion.priors[block]] for block in blocks],
            "progress": {"noise": expansion.noise, "evidence": expansion.evidence},
            "suspects": self.suspects,
        }
        return data, {"weights": torch.cat([expansion.weights[block] for block in blocks])}

    @staticmethod
    def load(basis: Basis, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> "Ratio":
        priors = {Block(Side(side), tuple(map(tuple, bands))): prior for side, bands, prior in data["blocks"]}
        weights = torch.split(tensors["weights"].to(basis.device), [basis.size(block) for block in priors])
        expansion = Expansion(dict(zip(priors, weights, strict=True)), priors, **data["progress"])
        return Ratio(basis, Form(**data["form"]), data["scale"], expansion, sample, tuple(map(tuple, data["suspects"])))
