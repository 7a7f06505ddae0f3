"""Where one output's search may look, and the fresh starts that challenge its result."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpmigrate.surrogates.auto.basis import Basis, Side
from gpmigrate.surrogates.auto.fitted import Form, Ratio, Sample
from gpmigrate.surrogates.auto.growth import Space
from gpmigrate.surrogates.auto.starts import wide_start
from gpmigrate.surrogates.findings import Findings
from gpmigrate.tariff.axes import Axis

_MAX_PAIRS = 60
_SMOOTH_START = 1_500  # weights
_ROUGH_START = 2_600
_ROWS_PER_TABLE = 250  # before whole tables along all rough axes can be told apart

Links = Mapping[int, list[Axis]]  # the earlier outputs that may be built on, each with its rough axes


class Rival(NamedTuple):
    name: str
    form: Form
    rough: list[int]  # the dimensions along which it starts with whole tables
    split: Axis | None = None  # in place of the best model's strongest comparison


class Plans:
    def __init__(self, basis: Basis, sample: Sample, findings: Findings, links: Links) -> None:
        self._basis, self._axes = basis, basis.axes
        self.sample, self._findings, self._links = sample, findings, links
        self.amount = self._amount()
        self.can_divide = self.amount is None or self._axes.tariff.domain.span({self.amount: 1})[0] > 0

    def _amount(self) -> int | None:
        """The amount that the output is roughly proportional to, if any."""
        domain, columns, (rows, y, _) = self._axes.tariff.domain, self._axes.amounts, self.sample
        # The smallest amounts say little: fees outweigh them, and 0 has no logarithm.
        telling = (y != 0) & (rows.levels[:, columns] > domain.sizes[columns] // 50).all(axis=1)
        if not columns or telling.sum() < 10:
            return None
        levels = rows.levels[telling]
        logs = [np.log(domain.inputs[column].numbers(levels[:, column])) for column in columns]
        design = np.column_stack([*logs, np.delete(levels, columns, axis=1), np.ones(len(levels))])
        powers = np.linalg.lstsq(design, np.log(np.abs(y[telling])))[0][: len(columns)]
        return columns[int(powers.argmax())] if 0.55 < powers.max() < 1.45 else None

    def rivals(self, best: Ratio) -> Iterator[Rival]:
        y = self.sample.y
        inherited = [axis for axes in self._links.values() for axis in axes]
        rough = list(dict.fromkeys(map(self._basis.number, [*best.rough_axes()[:3], *inherited])))[:6]
        rough = rough if len(y) >= _ROWS_PER_TABLE * len(rough) else []
        # The strongest comparison may be a mimic, which every other rival would inherit.
        for comparison in best.comparisons()[1:2]:
            yield Rival("split", Form(self.amount, linked=bool(self._links)), [], comparison)
        if rough:
            yield Rival("tables", Form(self.amount, linked=bool(self._links)), rough)
        if len(self._axes.amounts) > 1 or self._findings.kinks:
            yield Rival("amounts", Form(), rough)
        if self._links:
            yield Rival("linked", Form(self.amount, linked=True), [])
        yield Rival("ratio", Form(self.amount), [])
        if y.min() * y.max() > 0 and self.can_divide:
            yield Rival("log", Form(self.amount, log=True), [])

    def start(self, rival: Rival, best: Ratio) -> Ratio:
        comparison = rival.split or next(iter(best.comparisons()), None)
        split = [self._basis.number(comparison), self._basis.number(comparison.opposite)] if comparison else []
        factors = self._factors(rival.form)
        room = min(2 * len(self.sample.y), _ROUGH_START if rival.rough else _SMOOTH_START)
        priors = wide_start(self._basis, self.space(rival.form, best), factors, split, rival.rough, room)
        return Ratio.start(self._basis, rival.form, self.sample, priors)

    def _rates(self) -> list[int]:
        return [self._basis.number(link, self.sample.rows.rates[link]) for link in self._links]

    def _factors(self, form: Form) -> list[list[int]]:
        """What the numerator's tables may be multiplied by: earlier rates, or else amounts and their bands."""
        if form.linked:
            return [[rate] for rate in self._rates()]
        if form.amount is not None or form.log:
            return []
        number = self._basis.number
        factors = [[number(Axis(((column, 1),)))] for column in self._axes.amounts]
        for kink in self._findings.kinks:
            factors += [[number(kink)], [number(kink), number(Axis(kink.weights))]]
        return factors

    def _candidates(self) -> list[Axis]:
        axes, findings = self._axes, self._findings
        candidates = [*axes.inputs, *axes.hints]
        for derived in (axes.pairs, axes.comparisons):
            candidates += sorted(derived, key=lambda axis: not findings.allows(axis))[:_MAX_PAIRS]
        candidates += [*findings.triples(axes), *findings.jumps, *findings.kinks]
        known = [dimension.source for dimension in self._basis.dimensions if dimension.is_comparison]
        return candidates + [axis for axis in known if isinstance(axis, Axis) and axis not in candidates]

    def space(self, form: Form, best: Ratio | None) -> Space:
        basis, findings, candidates = self._basis, self._findings, self._candidates()
        numbers = [basis.number(axis) for axis in candidates]
        dimensions: dict[int, list[int]] = {Side.NUMERATOR: numbers + (self._rates() if form.linked else [])}
        if not form.log:
            dimensions[Side.DENOMINATOR] = numbers
            # Discounts and loadings multiply the whole ratio, and fees add to it.
            steps = [basis.number(axis) for axis in [*findings.jumps, *findings.kinks]]
            contexts = [n for n in numbers[: len(self._axes.inputs)] if basis.dimensions[n].is_context]
            dimensions[Side.LOADING] = sorted({*contexts, *steps, *map(basis.number, self._rating_factors(best))})
            if form.amount is not None:
                capped_costs = [basis.number(Axis(((form.amount, 1),)))] if findings.kinks else []
                dimensions[Side.OFFSET] = contexts + steps + capped_costs
        return Space(dimensions, {basis.number(axis) for axis in candidates if not findings.allows(axis)})

    def _rating_factors(self, best: Ratio | None) -> list[Axis]:
        """Once the tables along sums of inputs are known, the tabled inputs that play no part in those."""
        axes = self._axes
        sums = [axis for axis in best.rough_axes()[:3] if axis.column is None] if best else []
        taken = {column for axis in sums for column in axis.columns(axes.tariff)} if sums else set(axes.counts)
        return [axis for axis in axes.inputs if axis.column not in {*taken, *axes.continuous}]
