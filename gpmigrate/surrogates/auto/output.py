"""The model of one output: its regimes and its smooth part, given the predictions of earlier outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, Ints, spread_evenly
from gpmigrate.surrogates.auto.basis import Basis, Rows
from gpmigrate.surrogates.auto.fitted import Sample
from gpmigrate.surrogates.auto.pieces import Ingredients, find_pieces, fitting
from gpmigrate.surrogates.auto.plans import Links, Plans
from gpmigrate.surrogates.auto.regimes import Regimes
from gpmigrate.surrogates.auto.smooth import AutoSettings, Smooth
from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.findings import Findings, find
from gpmigrate.tariff.axes import Axes

_LEAST_SMOOTH = 20  # fewer answers outside the formulas are taken for formulas not yet found
_MOST_MISPLACED = 0.25


@dataclass
class Known:
    """Policies, and what has been predicted for them so far."""

    levels: Ints
    outputs: dict[int, Floats]
    rates: dict[int, Floats]

    @property
    def rows(self) -> Rows:
        return Rows(self.levels, self.rates)


class OutputModel:
    def __init__(self, axes: Axes, index: int, settings: AutoSettings, device: torch.device) -> None:
        self._axes, self._tariff, self.index, self._settings = axes, axes.tariff, index, settings
        self._spec = list(axes.tariff.outputs.values())[index]
        self._basis = Basis(axes, device)
        self.smooth: Smooth | None = None
        self.regimes = Regimes(np.zeros((0, 1)), [], 0)
        self.findings = Findings([], [])
        self.trained = np.zeros(0, dtype=np.int64)  # the answers that the smooth part is fitted to

    def _ingredients(self, levels: Ints, earlier: Sequence[Floats]) -> Floats:
        amounts = [self._tariff.domain.inputs[c].numbers(levels[:, c]) for c in self._axes.amounts]
        return np.column_stack([np.ones(len(levels)), *amounts, *earlier])

    def fit(self, known: Known, answers: Floats, links: Links, rng: np.random.Generator, final: bool) -> None:
        y, spec, exact = answers[:, self.index], self._spec, 1 + len(self._axes.amounts)
        earlier = list(self._tariff.outputs.values())[: self.index]
        made_of = Ingredients(
            values=self._ingredients(known.levels, list(answers.T[: self.index])),
            rounding=np.array([0.0] * exact + [(other.round or 0.0) / 2 for other in earlier]),
            units=np.hstack([np.zeros((len(y), exact)), self._tariff.units(answers)[:, : self.index]]),
            amounts=exact - 1,
        )
        pieces = find_pieces(made_of, y, (spec.round or 0.0) / 2, spec.unit(y), rng)
        axes = sorted(self._axes.all, key=lambda axis: not self.findings.allows(axis))
        # Common values that no rules can place, such as grades, are no regimes: the smooth part has to learn them.
        for formulas in (pieces, pieces[:0]):
            fits, values = fitting(formulas, made_of, y, (spec.round or 0.0) / 2), made_of.values @ formulas.T
            rest = np.flatnonzero(~fits.any(axis=1))
            if len(rest) >= _LEAST_SMOOTH or not len(formulas):
                smooth = self._fit_smooth(known, answers, rest, links, rng, final)
                values = np.column_stack([values, smooth])
                fits = np.column_stack([fits, ~fits.any(axis=1) | (spec.excess(smooth, y) <= 0.25)])
            else:
                self.smooth, self.trained = None, rest[:0]
            self.regimes = Regimes.learn(self._tariff, axes, known.levels, formulas, values, fits)
            chosen = self.regimes.choose(self._tariff, known.levels, values)
            if fits[np.arange(len(y)), chosen].mean() >= 1 - _MOST_MISPLACED:
                return

    def _fit_smooth(
        self, known: Known, answers: Floats, rows: Ints, links: Links, rng: np.random.Generator, final: bool
    ) -> Floats:
        """Fits the answers in `rows`, and predicts them all."""
        self.trained = rows[spread_evenly(len(rows), self._settings.max_rows)]
        self.smooth = self.smooth or Smooth(self._basis, self._settings)
        self.smooth.fit(Plans(self._basis, self._sample(known, answers), self.findings, links), rng, final)
        if len(answers) >= self._tariff.domain.count:
            self.smooth.tabulate()
        return self.smooth.chosen.predict(known.rows)[0]

    def survey(self, levels: Ints, answers: Floats) -> None:
        self.findings = find(self._axes, levels, answers[:, self.index], self._spec)

    def _sample(self, known: Known, answers: Floats) -> Sample:
        return Sample(known.rows.take(self.trained), answers[self.trained, self.index], self._spec)

    @property
    def parents(self) -> list[int]:
        """The earlier outputs that this one is built on."""
        in_pieces = self.regimes.pieces[:, 1 + len(self._axes.amounts) :].any(axis=0)
        sources = self.smooth.sources if self.smooth else []
        return sorted({*np.flatnonzero(in_pieces).tolist(), *(s for s in sources if isinstance(s, int))})

    def _values(self, known: Known) -> tuple[Floats, Floats | None]:
        """What each regime predicts, and the smooth part's rate."""
        columns, rate = [], None
        if len(self.regimes.pieces):
            earlier = [known.outputs[index] for index in range(self.index)]
            columns = list(self.regimes.pieces @ self._ingredients(known.levels, earlier).T)
        if self.smooth:
            smooth, rate = self.smooth.chosen.predict(known.rows)
            columns.append(smooth)
        return np.array(columns).T, rate

    def predict(self, known: Known) -> None:
        """Add this output to what is known."""
        values, rate = self._values(known)
        chosen = self.regimes.choose(self._tariff, known.levels, values)
        known.outputs[self.index] = values.T.ravel()[chosen * len(values) + np.arange(len(values))]
        if self.smooth and self.smooth.ratio:
            known.rates[self.index] = self.smooth.ratio.predict(known.rows)[1] if rate is None else rate

    def uncertainty(self, known: Known) -> tuple[Ints, Floats]:
        """The policies that the smooth part serves, and the variance from doubt about the regime."""
        values = self._values(known)[0]
        chosen = self.regimes.choose(self._tariff, known.levels, values)
        doubt = self.regimes.doubt(self._tariff, known.levels, values)
        return np.flatnonzero(chosen == len(self.regimes.pieces)), doubt**2 / 4

    def save(self) -> State:
        data: dict[str, Any] = {"regimes": self.regimes.to_json(), "invariant": self.findings.invariant}
        tensors = {"trained": torch.from_numpy(self.trained)}
        if self.smooth:
            data["smooth"], own = self.smooth.save()
            tensors |= own
        return data, tensors

    def load(self, known: Known, answers: Floats, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.regimes, self.trained = Regimes.from_json(data["regimes"]), tensors["trained"].numpy()
        self.findings = Findings([tuple(map(tuple, move)) for move in data["invariant"]], [])
        if "smooth" in data:
            self.smooth = Smooth(self._basis, self._settings)
            self.smooth.load(self._sample(known, answers), data["smooth"], tensors)
