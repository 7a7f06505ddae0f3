"""The ratio model of one output, in the tariff's units: fitting, predicting, and its posterior."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.formula import Constant, Node, Program, Reference, as_node
from gpmigrate.surrogates.base import Estimate, State
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.constants import MANY_ANSWERS
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block, Features, Frame, Side
from gpmigrate.surrogates.families.ratio.growth import Space
from gpmigrate.surrogates.families.ratio.search import Effort, search
from gpmigrate.surrogates.families.ratio.system import CONSTANTS, Expansion, System, Targets
from gpmigrate.surrogates.families.ratio.tables import side_sums
from gpmigrate.surrogates.families.samples import Rows, Sample, Source, amount_share
from gpmigrate.surrogates.linalg import gram
from gpmigrate.surrogates.wording import listed
from gpmigrate.tariff.axes import Axis

_CHUNK = 2_000


@dataclass(frozen=True)
class Form:
    """The choices that a search cannot undo, and that are therefore tried against each other."""

    amount: int | None = None  # the input that the output scales with
    log: bool = False  # a product of tables, which is a sum in the logarithm
    linked: bool = False  # earlier outputs may be factors


class _Parts(NamedTuple):
    rate: Node  # exp(M) · P / Q, before it is kept within its limits
    multiplier: Node  # exp(M) / Q
    denominator: Node
    offset: Node


@dataclass(frozen=True)
class Ratio(Fit):
    frame: Frame
    form: Form
    scale: float
    expansion: Expansion
    sample: Sample

    @staticmethod
    def start(frame: Frame, form: Form, sample: Sample, priors: Mapping[Block, float]) -> "Ratio":
        amounts = sample.rows.evaluate(amount_share(frame.axes.tariff.domain, form.amount))
        scale = float(np.linalg.norm(sample.y) / np.linalg.norm(amounts)) or 1.0
        weights = dict(zip(CONSTANTS, frame.tensor(np.array([[1.0 - form.log], [1.0]])), strict=True))
        weights |= {block: frame.tensor(np.zeros(frame.size(block))) for block in priors.keys() - weights}
        noise = c.BROAD_NOISE if priors else c.BARE_NOISE
        expansion = Expansion(weights, {**priors, **dict.fromkeys(CONSTANTS, 1.0)}, noise)
        return Ratio(frame, form, -scale if sample.y.max() <= 0 else scale, expansion, sample)

    def can_continue(self, sample: Sample) -> bool:
        """Not in the logarithm of an output that has changed sign, nor on a rate that is no longer modelled."""
        has_links = all(source in sample.rows.known for source in self.sources if isinstance(source, Reference))
        return has_links and not (self.form.log and (sample.y * self.scale).min() <= 0)

    def refit(self, space: Space, rng: np.random.Generator, passes: int, to_beat: float) -> "Ratio":
        features = Features(self.frame, self.sample.rows, sorted({*self.expansion.dimensions, *space.all}))
        effort = Effort(passes, to_beat + self._log_stretch)
        return replace(self, expansion=search(features, self.targets, self.expansion, space, rng, effort))

    @cached_property
    def targets(self) -> Targets:
        rows, y, units, _ = self.sample
        amounts = rows.evaluate(self._share)
        slope, size = self._stretch, amounts
        if self.form.log:
            y, amounts = np.log(y / self.scale / amounts), np.ones(len(y))
            size = amounts
        else:
            y = y / self.scale
            size = self._size(y, amounts)
        least = float((units / np.abs(slope) / size).min() / c.MARGIN)
        rounding = (self.sample.rounding / slope) ** 2 / 12
        on_device = self.frame.tensor
        return Targets(
            y=on_device(y),
            amount=on_device(amounts),
            size=on_device(size),
            rounding=on_device(rounding),
            least_noise=float(np.clip(least, *c.LEAST_NOISE)),
        )

    def _size(self, scaled: Floats, amounts: Floats) -> Floats:
        """Tables give relative accuracy, except to an output that passes through zero."""
        floor = c.POSITIVE_FLOOR if (self.sample.y / self.scale).min() > 0 else c.SIGNED_FLOOR
        return np.maximum(np.abs(scaled), floor * np.maximum(amounts, c.LEAST_AMOUNT))

    def misfit(self, rows: Rows) -> Floats:
        y, amounts = self.predict(rows), rows.evaluate(self._share)
        return (self.expansion.noise * (y if self.form.log else self.scale * self._size(y / self.scale, amounts))) ** 2

    @property
    def _expanded(self) -> list[Source]:
        """The axes and earlier rates that the blocks use."""
        return [self.frame.dimensions[number].source for number in self.expansion.dimensions]

    @property
    def sources(self) -> list[Source]:
        return self._expanded + ([] if self.form.amount is None else [Axis(((self.form.amount, 1),))])

    @property
    def handicap(self) -> float:
        return c.FLATTERY if len(self.sample.y) < MANY_ANSWERS else 1.0

    def _strengths(self, least_band: int) -> list[tuple[Axis, float]]:
        """The squared weights from a band upwards along each tabled axis, the strongest first."""
        strengths: dict[Axis, float] = defaultdict(float)
        for block, weights in self.expansion.weights.items():
            for number, band in block.bands:
                dimension = self.frame.dimensions[number]
                if band >= least_band and isinstance(dimension.source, Axis) and dimension.table is not None:
                    strengths[dimension.source] += float(weights @ weights)
        return sorted(strengths.items(), key=lambda item: -item[1])

    def rough_axes(self) -> list[Axis]:
        return [axis for axis, strength in self._strengths(c.ROUGH_BAND) if strength > self.expansion.noise**2]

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
    def _share(self) -> Node:
        return amount_share(self.frame.axes.tariff.domain, self.form.amount)

    @cached_property
    def _parts(self) -> _Parts:
        numerator, denominator, loading, offset = side_sums(self.frame, self.expansion.weights)
        denominator = as_node(np.maximum(denominator, c.LEAST_DENOMINATOR))
        loaded = as_node(np.exp(np.clip(loading, -c.LARGEST_LOADING, c.LARGEST_LOADING)))
        return _Parts(numerator * loaded / denominator, loaded / denominator, denominator, offset)

    @cached_property
    def rate(self) -> Rate:
        """A denominator can near zero far from all answers, so the rate is kept near the range seen."""
        seen = self.sample.rows.evaluate(self._parts.rate)
        room = c.RATE_ROOM * np.ptp(seen)
        rate = np.clip(self._parts.rate, seen.min() - room, seen.max() + room)
        return Rate(as_node(np.exp(rate) if self.form.log else rate), self._share * self.scale)

    @cached_property
    def node(self) -> Node:
        node: Node = self._parts.offset * self.scale + self.rate.node * self.rate.slope
        return node

    @cached_property
    def _slopes(self) -> Program:
        """Of the output in P, Q, M and O."""
        rate, multiplier, denominator, _ = self._parts
        outer = self.rate.slope * self.rate.node if self.form.log else self.rate.slope
        return Program([outer * multiplier, -outer * rate / denominator, outer * rate, Constant(self.scale)])

    @cached_property
    def _posterior(self) -> tuple[Tensor, Estimate]:
        """The factor of the weights' precision, and the leave-one-out predictions."""
        features = Features(self.frame, self.sample.rows, self.expansion.dimensions)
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
        features = Features(self.frame, rows, self.expansion.dimensions)
        jacobian = features(sorted(self.expansion.weights), self.frame.tensor(self._slopes(*rows)))
        roots: Tensor = torch.linalg.solve_triangular(self._posterior[0], jacobian, upper=False)
        return roots

    def variance(self, rows: Rows) -> Floats:
        parts = [rows.take(slice(start, start + _CHUNK)) for start in range(0, len(rows.levels) or 1, _CHUNK)]
        return torch.cat([self._roots(part).square().sum(dim=0) for part in parts]).cpu().numpy()

    def covariance(self, rows: Rows) -> Tensor:
        return gram(self._roots(rows).T)

    def statements(self) -> Iterator[str]:
        domain, amount = self.frame.axes.tariff.domain, self.form.amount
        if amount is not None and Axis(((amount, 1),)) in self._expanded:
            yield f"grows with {domain.names[amount]}, but not in proportion"
        elif amount is not None:
            yield f"is proportional to {domain.names[amount]}{self._fee()}"
        if links := [source.name for source in self._expanded if isinstance(source, Reference)]:
            yield f"builds on {listed(links)}"
        if tables := [axis.show(domain) for axis in self.rough_axes()]:
            yield f"follows tables by {listed(tables)}"
        steps = [axis for axis in self._expanded if isinstance(axis, Axis) and axis.is_condition]
        if jumps := [axis.show(domain) for axis in sorted(steps) if not axis.is_comparison]:
            yield f"jumps or bends at {listed(jumps)}"
        conditions = [axis for axis in steps if axis.is_comparison]
        for axis in [axis for i, axis in enumerate(conditions) if axis.opposite not in conditions[:i]]:
            yield f"is modelled with further tables where {axis.show(domain)}, which need not be a rule of the tariff"

    def _fee(self) -> str:
        if not isinstance(offset := self._parts.offset, Constant):
            return ", plus a fee that varies"
        fee = offset.value * self.scale
        return f", plus a fixed {fee:.4g}" if abs(fee) > np.median(self.sample.units) else ""

    def save(self) -> State:
        expansion, blocks = self.expansion, sorted(self.expansion.weights)
        data = {
            "form": asdict(self.form),
            "scale": self.scale,
            "blocks": [[int(block.side), block.bands, expansion.priors[block]] for block in blocks],
            "progress": {"noise": expansion.noise, "evidence": expansion.evidence},
        }
        return data, {"weights": torch.cat([expansion.weights[block] for block in blocks])}

    @staticmethod
    def load(frame: Frame, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> "Ratio":
        priors = {Block(Side(side), tuple(map(tuple, bands))): prior for side, bands, prior in data["blocks"]}
        weights = torch.split(tensors["weights"].to(frame.device), [frame.size(block) for block in priors])
        expansion = Expansion(dict(zip(priors, weights, strict=True)), priors, **data["progress"])
        return Ratio(frame, Form(**data["form"]), data["scale"], expansion, sample)
