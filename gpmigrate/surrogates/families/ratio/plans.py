"""Where one output's search may look, and the fresh starts that challenge its result."""

from collections.abc import Iterator
from typing import NamedTuple

from gpmigrate.surrogates.families.base import Task
from gpmigrate.surrogates.families.constants import ROUGH_AXES
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.fitted import Form, Ratio
from gpmigrate.surrogates.families.ratio.frame import Frame, Side
from gpmigrate.surrogates.families.ratio.growth import Space
from gpmigrate.surrogates.families.ratio.starts import wide_start
from gpmigrate.surrogates.families.samples import can_divide
from gpmigrate.tariff.axes import Axis


class Rival(NamedTuple):
    name: str
    form: Form
    rough: list[int]  # the dimensions along which it starts with whole tables
    split: Axis | None = None  # in place of the best model's strongest comparison


class Plans:
    def __init__(self, frame: Frame, task: Task) -> None:
        self._frame, self._axes = frame, frame.axes
        self.sample, self.amount, self._findings, self._links = task.sample, task.amount, task.findings, task.links

    def rivals(self, best: Ratio) -> Iterator[Rival]:
        y = self.sample.y
        inherited = [axis for axes in self._links.values() for axis in axes]
        rough = list(dict.fromkeys(map(self._frame.number, [*best.rough_axes()[:ROUGH_AXES], *inherited])))[
            : c.MAX_TABLES
        ]
        rough = rough if len(y) >= c.ROWS_PER_TABLE * len(rough) else []
        # The strongest comparison may be a mimic, which every other rival would inherit.
        for comparison in best.comparisons()[1:2]:
            yield Rival("split", Form(self.amount, linked=bool(self._links)), [], comparison)
        if rough:
            yield Rival("tables", Form(self.amount, linked=bool(self._links)), rough)
        # Costs for each policy that are spread over its premiums do not grow with the amount, and are no plain fee.
        is_far_off = self.amount is not None and best.left_out_error > c.FAR_OFF
        if len(self._axes.amounts) > 1 or self._findings.kinks or is_far_off:
            yield Rival("amounts", Form(), rough)
        if self._links:
            yield Rival("linked", Form(self.amount, linked=True), [])
        yield Rival("ratio", Form(self.amount), [])
        if y.min() * y.max() > 0 and can_divide(self._axes.tariff.domain, self.amount):
            yield Rival("log", Form(self.amount, log=True), [])

    def start(self, rival: Rival, best: Ratio) -> Ratio:
        comparison = rival.split or next(iter(best.comparisons()), None)
        split = [self._frame.number(comparison), self._frame.number(comparison.opposite)] if comparison else []
        factors = self._factors(rival.form)
        room = min(c.START_PER_ANSWER * len(self.sample.y), c.ROUGH_START if rival.rough else c.SMOOTH_START)
        priors = wide_start(self._frame, self.space(rival.form, best), factors, split, rival.rough, room)
        return Ratio.start(self._frame, rival.form, self.sample, priors)

    def _rates(self) -> list[int]:
        return [self._frame.number(link, self.sample.rows.known[link]) for link in self._links]

    def _factors(self, form: Form) -> list[list[int]]:
        """What the numerator's tables may be multiplied by: earlier rates, or else amounts and their bands."""
        if form.linked:
            return [[rate] for rate in self._rates()]
        if form.amount is not None or form.log:
            return []
        number = self._frame.number
        factors = [[number(Axis(((column, 1),)))] for column in self._axes.amounts]
        for kink in self._findings.kinks:
            factors += [[number(kink)], [number(kink), number(Axis(kink.weights))]]
        return factors

    def _candidates(self) -> list[Axis]:
        axes, findings = self._axes, self._findings
        candidates = [*axes.inputs, *axes.hints]
        for derived in (axes.pairs, axes.comparisons):
            candidates += sorted(derived, key=lambda axis: not findings.allows(axis))[: c.MAX_PAIRS]
        candidates += [*findings.triples(axes), *findings.jumps, *findings.kinks]
        known = [dimension.source for dimension in self._frame.dimensions if dimension.is_comparison]
        return candidates + [axis for axis in known if isinstance(axis, Axis) and axis not in candidates]

    def space(self, form: Form, best: Ratio | None) -> Space:
        frame, findings, candidates = self._frame, self._findings, self._candidates()
        numbers = [frame.number(axis) for axis in candidates]
        dimensions: dict[int, list[int]] = {Side.NUMERATOR: numbers + (self._rates() if form.linked else [])}
        if not form.log:
            dimensions[Side.DENOMINATOR] = numbers
            # Discounts and loadings multiply the whole ratio, and fees add to it.
            steps = [frame.number(axis) for axis in [*findings.jumps, *findings.kinks]]
            contexts = [n for n in numbers[: len(self._axes.inputs)] if frame.dimensions[n].is_context]
            dimensions[Side.LOADING] = sorted({*contexts, *steps, *map(frame.number, self._rating_factors(best))})
            if form.amount is not None:
                capped_costs = [frame.number(Axis(((form.amount, 1),)))] if findings.kinks else []
                dimensions[Side.OFFSET] = contexts + steps + capped_costs
        return Space(dimensions, {frame.number(axis) for axis in candidates if not findings.allows(axis)})

    def _rating_factors(self, best: Ratio | None) -> list[Axis]:
        """Once the tables along sums of inputs are known, the tabled inputs that play no part in those."""
        axes = self._axes
        sums = [axis for axis in best.rough_axes()[:ROUGH_AXES] if axis.column is None] if best else []
        taken = {column for axis in sums for column in axis.columns(axes.tariff)} if sums else set(axes.counts)
        return [axis for axis in axes.inputs if axis.column not in {*taken, *axes.continuous}]
