"""The smooth part of one output: a ratio model, its rivals, and the GP that takes over where none fits."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.auto.basis import Basis, Side
from gpmigrate.surrogates.auto.fitted import Form, Ratio, Sample
from gpmigrate.surrogates.auto.growth import Space
from gpmigrate.surrogates.auto.starts import whole_table, wide_start
from gpmigrate.surrogates.auto.structured import Structured
from gpmigrate.surrogates.base import Settings, State, nest, unnest
from gpmigrate.surrogates.findings import Findings
from gpmigrate.tariff.axes import Axis

_MAX_PAIRS = 60
_ROUGH_BAND = 6
_BROAD_WEIGHTS = 1_500
_DEEP_WEIGHTS = 2_600
_DEEP_ROWS = 250  # for each rough axis, before whole tables along all of them can be told apart
_NO_STRUCTURE = 0.02  # a relative misfit that even a first rough ratio of tables stays below
_DEFEATS = 2  # a rival that has lost clearly this often in a row is not tried again

_log = logging.getLogger(__name__)

Links = Mapping[int, list[Axis]]  # the earlier outputs that may be built on, each with its rough axes


class AutoSettings(Settings):
    passes: int = Field(default=8, ge=1)
    max_rows: int = Field(default=16_000, ge=100)
    fallback_rows: int = Field(default=10_000, ge=0)


class Smooth:
    def __init__(self, basis: Basis, settings: AutoSettings) -> None:
        self.basis, self._settings = basis, settings
        self.ratio: Ratio | None = None
        self.fallback: Structured | None = None
        self._last_contest = (0, 1e300)  # the number of answers and the misfit then
        self._defeats: Counter[str] = Counter()

    @property
    def chosen(self) -> Ratio | Structured:
        assert self.ratio
        return self.fallback or self.ratio

    @property
    def sources(self) -> list[Axis | int]:
        """The axes and earlier outputs that the ratio uses."""
        assert self.ratio
        amount = self.ratio.form.amount
        return self.ratio.sources + ([] if amount is None else [Axis(((amount, 1),))])

    def fit(self, sample: Sample, findings: Findings, links: Links, rng: np.random.Generator, final: bool) -> None:
        """Continue the search. Whenever the answers have grown by half, fresh starts challenge its result."""
        amount, passes = self._amount(sample), self._settings.passes * (3 if final else 1)

        def grown(start: Ratio, passes: int, to_beat: float = -np.inf) -> Ratio:
            ratio = start.refit(sample, self._space(start.form, sample, findings, links), rng, passes, to_beat)
            weights = sum(map(len, ratio.expansion.weights.values()))
            _log.debug(
                "%s, %d answers: %d weights, evidence %.0f",
                ratio.form,
                len(sample.y),
                weights,
                ratio.evidence,
            )
            return ratio

        if self.ratio and not self.ratio.can_continue(sample):
            self.ratio = None
        self.ratio = grown(self.ratio or Ratio.start(self.basis, Form(amount), sample, {}), passes)
        rows, misfit = self._last_contest
        is_due = (final or len(sample.y) >= 1.5 * rows) and not self._suffices(self.ratio, final)
        for name, form, rough in self._rivals(amount, links, sample, findings) if is_due else ():
            if self._defeats[name] >= _DEFEATS or self._suffices(self.ratio, final):
                continue
            split, room = self._split(), min(2 * len(sample.y), _DEEP_WEIGHTS if rough else _BROAD_WEIGHTS)
            factors = self._factors(form, findings, links, sample)
            priors = wide_start(self.basis, self._space(form, sample, findings, links), factors, split, rough, room)
            start = Ratio.start(self.basis, form, sample, priors)
            rival = grown(start, max(passes, 3 * self._settings.passes // 2), self.ratio.evidence)
            is_defeat = rival.evidence < self.ratio.evidence - 0.5 * len(sample.y)
            self._defeats[name] = self._defeats[name] + 1 if is_defeat else 0
            self.ratio = max(self.ratio, rival, key=lambda ratio: ratio.evidence)
        if is_due:
            self._last_contest = (len(sample.y), _misfit(self.ratio))
        is_stuck = is_due and (_misfit(self.ratio) > misfit / 3 or self.ratio.expansion.noise > _NO_STRUCTURE)
        self._fit_fallback(sample, challenge=is_stuck or (is_due and final))

    @staticmethod
    def _suffices(ratio: Ratio, final: bool) -> bool:
        return _misfit(ratio, 1.0 if final else 0.95) <= 1

    def _rivals(
        self, amount: int | None, links: Links, sample: Sample, findings: Findings
    ) -> Iterator[tuple[str, Form, list[int]]]:
        """Each with its name, and the dimensions along which it starts with whole tables."""
        inherited = [axis for axes in links.values() for axis in axes]
        rough = list(dict.fromkeys(map(self.basis.number, [*self.rough_axes()[:3], *inherited])))[:6]
        if rough and len(sample.y) >= _DEEP_ROWS * len(rough):
            yield "tables", Form(amount, linked=bool(links)), rough
        if len(self.basis.axes.amounts) > 1 or findings.kinks:
            yield "amounts", Form(), rough if len(sample.y) >= _DEEP_ROWS * len(rough) else []
        if links:
            yield "linked", Form(amount, linked=True), []
        yield "ratio", Form(amount), []
        if sample.y.min() * sample.y.max() > 0 and self._can_divide(amount):
            yield "log", Form(amount, log=True), []

    def _fit_fallback(self, sample: Sample, *, challenge: bool) -> None:
        """The GP serves while it predicts left-out answers better than the ratio does."""
        ratio, holder = self.ratio, self.fallback
        assert ratio
        self.fallback = None
        if not (holder or challenge) or not 2 < len(sample.y) <= self._settings.fallback_rows or _misfit(ratio) <= 1:
            return
        candidates = []
        if holder and not (holder.log and sample.y.min() <= 0):
            holder.fit(sample, steps=15)
            candidates.append(holder)
        if (challenge or not candidates) and self._defeats["gp"] < _DEFEATS:
            amount = self._amount(sample)
            amount = amount if self._can_divide(amount) else None
            structured = Structured(self.basis, sample, amount, bool(sample.y.min() > 0), self.rough_axes()[:3])
            for model in (structured, Structured(self.basis, sample, None, False, [])):
                model.fit(sample, steps=40)
                candidates.append(model)
        if candidates:
            best = min(candidates, key=_misfit)
            _log.debug("left-out error of the GP %.2g, of the ratio %.2g", _misfit(best), _misfit(ratio))
            self._defeats["gp"] = self._defeats["gp"] + 1 if _misfit(best) > 10 * _misfit(ratio) else 0
            # The ratio chose its blocks on these same answers, which flatters its left-out errors.
            self.fallback = best if _misfit(best) < 1.5 * _misfit(ratio) else None

    def tabulate(self) -> None:
        """For a small domain that is known whole and shows no structure, the model is its table of answers."""
        assert self.ratio
        sample, axes = self.ratio.sample, self.basis.axes
        misses = (sample.spec.excess(self.chosen.predict(sample.rows)[0], sample.y) > 1).sum()
        # A miss or two stay misses: they are likelier a fault of the calculator than part of the tariff.
        if misses > min(2, len(sample.y) // 100) and axes.tariff.domain.sizes.prod(dtype=float) <= _DEEP_WEIGHTS:
            priors = whole_table(self.basis, [self.basis.number(axis) for axis in axes.inputs])
            self.ratio, self.fallback = Ratio.start(self.basis, Form(), sample, priors).interpolating(), None

    def _can_divide(self, amount: int | None) -> bool:
        return amount is None or self.basis.axes.tariff.domain.span({amount: 1})[0] > 0

    def _amount(self, sample: Sample) -> int | None:
        """The amount that the output is roughly proportional to, if any."""
        axes, columns = self.basis.axes, self.basis.axes.amounts
        # The smallest amounts say little: fees outweigh them, and 0 has no logarithm.
        rows = (sample.y != 0) & (sample.rows.levels[:, columns] > axes.tariff.domain.sizes[columns] // 50).all(axis=1)
        if not columns or rows.sum() < 10:
            return None
        levels = sample.rows.levels[rows]
        logs = [np.log(axes.tariff.domain.inputs[column].numbers(levels[:, column])) for column in columns]
        others = np.delete(levels, columns, axis=1)
        design = np.column_stack([*logs, others, np.ones(len(levels))])
        powers = np.linalg.lstsq(design, np.log(np.abs(sample.y[rows])))[0][: len(columns)]
        return columns[int(powers.argmax())] if 0.55 < powers.max() < 1.45 else None

    def _space(self, form: Form, sample: Sample, findings: Findings, links: Links) -> Space:
        basis, axes = self.basis, self.basis.axes
        derived = [
            sorted(kind, key=lambda a: not findings.allows(a))[:_MAX_PAIRS] for kind in (axes.pairs, axes.comparisons)
        ]
        candidates = [*axes.inputs, *axes.hints, *derived[0], *derived[1], *findings.triples(axes)]
        candidates += [*findings.jumps, *findings.kinks]
        known = [dimension.source for dimension in basis.dimensions if dimension.is_comparison]
        candidates += [axis for axis in known if isinstance(axis, Axis) and axis not in candidates]
        numbers = [basis.number(axis) for axis in candidates]
        doubted = {basis.number(axis) for axis in candidates if not findings.allows(axis)}
        dimensions: dict[int, list[int]] = {
            Side.NUMERATOR: numbers + [basis.number(i, sample.rows.rates[i]) for i in links if form.linked]
        }
        if not form.log:
            dimensions[Side.DENOMINATOR] = numbers
            # Discounts and loadings multiply the whole ratio, and fees add to it.
            steps = [basis.number(axis) for axis in [*findings.jumps, *findings.kinks]]
            contexts = [n for n in numbers[: len(axes.inputs)] if basis.dimensions[n].is_context]
            dimensions[Side.LOADING] = sorted({*contexts, *steps, *map(basis.number, self._rating_factors())})
            if form.amount is not None:
                dimensions[Side.OFFSET] = (
                    contexts + steps + [basis.number(Axis(((form.amount, 1),)))] * bool(findings.kinks)
                )
        return Space(dimensions, doubted)

    def _rating_factors(self) -> list[Axis]:
        """Once the tables along sums of inputs are known, the tabled inputs that play no part in those."""
        axes = self.basis.axes
        sums = [axis for axis in self.rough_axes()[:3] if axis.column is None] if self.ratio else []
        taken = {column for axis in sums for column in axis.columns(axes.tariff)} if sums else set(axes.counts)
        return [axis for axis in axes.inputs if axis.column not in {*taken, *axes.continuous}]

    def _strengths(self, *sides: Side, band: int) -> dict[int, float]:
        """The squared weights from `band` upwards on each dimension, the strongest first."""
        assert self.ratio
        strengths: dict[int, float] = defaultdict(float)
        for block, weights in self.ratio.expansion.weights.items():
            for number, own in block.bands:
                if own >= band and block.side in sides:
                    strengths[number] += float(weights @ weights)
        return dict(sorted(strengths.items(), key=lambda item: -item[1]))

    def _factors(self, form: Form, findings: Findings, links: Links, sample: Sample) -> list[list[int]]:
        """What the numerator's tables may be multiplied by: earlier rates, or else amounts and their bands."""
        number = self.basis.number
        if form.linked:
            return [[number(link, sample.rows.rates[link])] for link in links]
        if form.amount is not None or form.log:
            return []
        amounts = [[number(Axis(((column, 1),)))] for column in self.basis.axes.amounts]
        return amounts + [
            [number(kink), *extra] for kink in findings.kinks for extra in ([], [number(Axis(kink.weights))])
        ]

    def _split(self) -> list[int]:
        """The condition that matters most so far and its opposite, if there is one."""
        for number in self._strengths(*Side, band=1):
            if isinstance(axis := self.basis.dimensions[number].source, Axis) and axis.is_comparison:
                return [number, self.basis.number(axis.opposite)]
        return []

    def rough_axes(self) -> list[Axis]:
        """The axes along which the ratio needs detail that no smooth curve gives."""
        assert self.ratio
        strengths = self._strengths(*Side, band=_ROUGH_BAND)
        rough = [
            self.basis.dimensions[n] for n, strength in strengths.items() if strength > self.ratio.expansion.noise**2
        ]
        return [
            dimension.source
            for dimension in rough
            if isinstance(dimension.source, Axis) and dimension.table is not None
        ]

    def save(self) -> State:
        assert self.ratio
        dimensions = [
            {"axis": d.source.to_json()} if isinstance(d.source, Axis) else {"output": d.source, "span": list(d.grid)}
            for d in self.basis.dimensions
        ]
        data: dict[str, Any] = {
            "dimensions": dimensions,
            "last_contest": self._last_contest,
            "defeats": dict(self._defeats),
        }
        tensors: dict[str, Tensor] = {}
        for name, model in (("ratio", self.ratio), ("fallback", self.fallback)):
            if model:
                data[name], own = model.save()
                tensors |= nest(name, own)
        return data, tensors

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        for entry in data["dimensions"]:
            self.basis.number(
                Axis.from_json(entry["axis"]) if "axis" in entry else entry["output"], entry.get("span", ())
            )
        self._last_contest = tuple(data["last_contest"])
        self._defeats = Counter(data["defeats"])
        self.ratio = Ratio.load(self.basis, sample, data["ratio"], unnest("ratio", tensors))
        if "fallback" in data:
            self.fallback = Structured.load(self.basis, sample, data["fallback"], unnest("fallback", tensors))


def _misfit(model: Ratio | Structured, share: float = 0.95) -> float:
    """The left-out error, in tolerances, that this share of the answers stays within."""
    _, y, spec = model.sample
    return float(np.quantile(np.abs(model.leave_one_out().mean - y) / spec.unit(y), share))
