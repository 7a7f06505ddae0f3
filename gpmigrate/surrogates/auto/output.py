"""The model of one output: its regimes and its smooth part, given the predictions of earlier outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, spread_evenly
from gpmigrate.errors import InputError
from gpmigrate.formula import Node, Program, Reference
from gpmigrate.surrogates.auto import constants as c
from gpmigrate.surrogates.auto.pieces import Ingredients, find_pieces, fitting
from gpmigrate.surrogates.auto.regimes import Regimes
from gpmigrate.surrogates.auto.smooth import SmoothPart
from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.families.base import Family, Fit, Task
from gpmigrate.surrogates.families.samples import Rows, Sample, Source, proportional_amount
from gpmigrate.surrogates.shell.form import Round
from gpmigrate.surrogates.shell.quotes import coarse_step, rounding_of
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff.axes import Axes, Axis


class Plan(NamedTuple):
    """What the answers alone say about an output, before any other is fitted."""

    earlier: Sequence[int]
    findings: Findings
    pieces: Floats
    sample: Sample | None  # what the families are to learn
    rng: np.random.Generator


class OutputModel:
    regimes: Regimes
    findings: Findings
    trained: Ints  # the answers that the smooth part is fitted to
    rounding: float  # the step to which its lines have to be rounded, or 0
    parts: dict[Reference, Node]  # its share of the formula

    def __init__(self, axes: Axes, index: int, families: Mapping[str, Family], max_rows: int) -> None:
        self._axes, self._tariff, self.index = axes, axes.tariff, index
        self._families, self._max_rows = families, max_rows
        self.name, self._spec = list(axes.tariff.outputs.items())[index]
        self.value, self.rate = Reference.unrounded(self.name), Reference(self.name, "rate")
        self._part = SmoothPart(axes, index, families, max_rows)

    @property
    def smooth(self) -> Fit | None:
        return self._part.fit

    @property
    def leaders(self) -> Sequence[str]:
        """The families that the smooth part comes from."""
        return self._part.contest.leaders

    @property
    def rated(self) -> Fit | None:
        """The best fit that has a rate for later outputs to build on."""
        return next((fit for fit in self._part.ranked if fit.rate), None)

    @property
    def sources(self) -> list[Source]:
        return [*self.regimes.sources, *(self.smooth.sources if self.smooth else ())]

    @property
    def parents(self) -> list[str]:
        """The earlier outputs that this one is built on."""
        return list(dict.fromkeys(source.name for source in self.sources if isinstance(source, Reference)))

    def plan(
        self, levels: Ints, answers: Floats, earlier: Sequence[int], findings: Findings, rng: np.random.Generator
    ) -> Plan:
        y, self.findings = answers[:, self.index], findings
        half_step = rounding_of(self._spec, y) / 2
        made_of = Ingredients.of(self._axes, levels, answers, earlier)
        pieces = find_pieces(made_of, y, half_step, self._spec.unit(y), rng)
        rows = self._smooth_rows(fitting(pieces, made_of, y, half_step))
        known, constants = Rows(levels, {}), pieces[~pieces[:, 1:].any(axis=1), 0].tolist()
        sample = self._part.plan(known, y, constants, self._sample(known, y, rows)) if len(rows) else None
        return Plan(earlier, self._part.informed(findings), pieces, sample, rng)

    def _smooth_rows(self, fits: np.ndarray) -> Ints:
        rest = np.flatnonzero(~fits.any(axis=1))
        is_needed = len(rest) >= c.LEAST_SMOOTH or not fits.shape[1]
        return rest[spread_evenly(len(rest), self._max_rows)] if is_needed else rest[:0]

    def _sample(self, known: Rows, y: Floats, rows: Ints) -> Sample:
        return Sample(known.take(rows), y[rows], self._spec.unit(y[rows]), self._spec)

    def fit(self, plan: Plan, known: Rows, answers: Floats, links: Mapping[Reference, list[Axis]], final: bool) -> None:
        y = answers[:, self.index]
        made_of = Ingredients.of(self._axes, known.levels, answers, plan.earlier)
        axes = sorted(self._axes.all, key=lambda axis: not self.findings.allows(axis))
        # Common values that no rules can place, such as grades, are no regimes: the smooth part has to learn them.
        for pieces in (plan.pieces, plan.pieces[:0]):
            fits, values = fitting(pieces, made_of, y, rounding_of(self._spec, y) / 2), made_of.values @ pieces.T
            self.trained = self._smooth_rows(fits)
            if len(self.trained):
                smooth = self._fit_smooth(plan, known, y, links, final).predict(known)
                values = np.column_stack([values, smooth])
                fits = np.column_stack([fits, ~fits.any(axis=1) | (self._spec.excess(smooth, y) <= c.SMOOTH_FITS)])
            else:
                self._part = SmoothPart(self._axes, self.index, self._families, self._max_rows)
            self.regimes = Regimes.learn(self._tariff, axes, known.levels, made_of.sources, pieces, values, fits)
            chosen = self.regimes.choose(self._tariff, known.levels, values)
            if fits[np.arange(len(y)), chosen].mean() >= 1 - c.MOST_MISPLACED:
                break
        self._write_formula(y)

    def _fit_smooth(
        self, plan: Plan, known: Rows, y: Floats, links: Mapping[Reference, list[Axis]], final: bool
    ) -> Fit:
        sample = self._sample(known, y, self.trained)
        amount = proportional_amount(self._axes, sample)
        self._part.learn(known, y, Task(sample, plan.findings, links, amount, plan.rng, final))
        if not self.smooth:
            raise InputError(
                f"None of the families {', '.join(self._families)} has a formula for {self.name}. "
                "Start a new run without `--hp families`; `--data` takes this run's answers."
            )
        return self.smooth

    def _write_formula(self, y: Floats) -> None:
        values = [*self.regimes.formulas(self._tariff), *([self.smooth.node] if self.smooth else [])]
        self.parts = {self.rate: self.rated.rate.node} if self.rated and self.rated.rate else {}
        self.rounding = coarse_step(self._spec, y) if self.regimes.pieces[:, 1:].any() else 0.0
        self.parts[self.value] = Round(self.rounding)(self.regimes.node(self._tariff, values))
        self._predicting, self._regime_values = Program(list(self.parts.values())), Program(values)

    def predict(self, known: Rows) -> None:
        """Add this output to what is known."""
        known.known.update(zip(self.parts, self._predicting(*known), strict=True))

    def uncertainty(self, known: Rows) -> tuple[Ints, Floats]:
        """The policies that the smooth part serves, and the variance from doubt about the regime."""
        values = self._regime_values(*known).T
        chosen = self.regimes.choose(self._tariff, known.levels, values)
        doubt = self.regimes.doubt(self._tariff, known.levels, values)
        return np.flatnonzero(chosen == len(self.regimes.pieces)), c.DOUBT_VARIANCE * doubt**2

    def wanted(
        self, levels: Ints, answers: Floats, room: int, at_once: bool, is_stalled: bool, known: Callable[[Ints], Rows]
    ) -> Ints:
        """Policies to ask for before the next fit. `known` predicts the earlier outputs."""
        return self._part.wanted(levels, answers[:, self.index], room, at_once, is_stalled, known)

    def save(self) -> State:
        part, tensors = self._part.save()
        data = {"regimes": self.regimes.to_json(), "invariant": self.findings.invariant, **part}
        return data, tensors | {"trained": torch.from_numpy(self.trained)}

    def load(self, known: Rows, answers: Floats, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.regimes, self.trained = Regimes.from_json(data["regimes"]), tensors["trained"].numpy()
        self.findings = Findings([tuple(map(tuple, move)) for move in data["invariant"]], [])
        y = answers[:, self.index]
        self._part.load(known, y, self._sample(known, y, self.trained), data, tensors)
        self._write_formula(y)
