"""The smooth part of one output: a ratio model, its rivals, and the GP that takes over where none fits."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.auto.basis import Basis
from gpmigrate.surrogates.auto.fitted import Form, Ratio, Sample
from gpmigrate.surrogates.auto.plans import Plans
from gpmigrate.surrogates.auto.starts import whole_table
from gpmigrate.surrogates.auto.structured import Structured
from gpmigrate.surrogates.base import Settings, State, nest, unnest
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.tariff.axes import Axis

if TYPE_CHECKING:
    from optuna import Trial

_NO_STRUCTURE = 0.02  # a relative misfit that even a first rough ratio of tables stays below
_DEFEATS = 2  # a rival that has lost clearly this often in a row is not tried again
_MANY_FOR_A_GP = 3_000
_MAX_WHOLE_TABLE = 2_600

_log = logging.getLogger(__name__)


class AutoSettings(Settings):
    passes: int = Field(default=8, ge=1)
    max_rows: int = Field(default=16_000, ge=100)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        trial.suggest_int("passes", 3, 24, log=True)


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

    def rough_axes(self) -> list[Axis]:
        return self.ratio.rough_axes() if self.ratio else []

    def fit(self, plans: Plans, rng: np.random.Generator, final: bool) -> None:
        misfit = self._last_contest[1]
        with time_limit(seconds_left() / 2):
            is_due = self._fit_ratio(plans, rng, final)
        assert self.ratio
        is_stuck = is_due and (_misfit(self.ratio) > misfit / 3 or self.ratio.expansion.noise > _NO_STRUCTURE)
        self._fit_fallback(plans, challenge=is_stuck or (is_due and final))

    def _fit_ratio(self, plans: Plans, rng: np.random.Generator, final: bool) -> bool:
        """Continue the search. When the answers have grown by half, fresh starts challenge it. Says if they did."""
        sample, passes = plans.sample, self._settings.passes * (3 if final else 1)

        def grown(start: Ratio, passes: int, to_beat: float = -np.inf) -> Ratio:
            with time_limit(seconds_left() / 2):
                ratio = start.refit(sample, plans.space(start.form, self.ratio), rng, passes, to_beat)
            _log.debug("%s, %d answers: evidence %.0f", ratio.form, len(sample.y), ratio.evidence)
            return ratio

        def suffices(ratio: Ratio) -> bool:
            return _misfit(ratio) <= 1 and not (final and _has_surprises(ratio))

        if self.ratio and not self.ratio.can_continue(sample):
            self.ratio = None
        self.ratio = grown(self.ratio or Ratio.start(self.basis, Form(plans.amount), sample, {}), passes)
        is_due = (final or len(sample.y) >= 1.5 * self._last_contest[0]) and not suffices(self.ratio)
        for rival in plans.rivals(self.ratio) if is_due else ():
            if self._defeats[rival.name] < _DEFEATS and not suffices(self.ratio) and seconds_left() > 0:
                start, to_beat = plans.start(rival, self.ratio), self.ratio.evidence
                result = grown(start, max(passes, 3 * self._settings.passes // 2), to_beat)
                self._score(rival.name, is_defeat=result.evidence < to_beat - 0.5 * len(sample.y))
                self.ratio = result if result.evidence > to_beat else self.ratio
        if is_due:
            self._last_contest = (len(sample.y), _misfit(self.ratio))
        return is_due

    def _score(self, rival: str, *, is_defeat: bool) -> None:
        self._defeats[rival] = self._defeats[rival] + 1 if is_defeat else 0

    def _fit_fallback(self, plans: Plans, *, challenge: bool) -> None:
        """The GP serves while it predicts left-out answers better than the ratio does."""
        ratio, holder, sample = self.ratio, self.fallback, plans.sample
        assert ratio
        self.fallback = None
        if not (holder or challenge) or len(sample.y) <= 2 or _misfit(ratio) <= 1:
            return
        candidates = []
        if holder and not (holder.log and sample.y.min() <= 0):
            holder.fit(sample, steps=15)
            candidates.append(holder)
        if (challenge or not candidates) and self._defeats["gp"] < _DEFEATS:
            amount = plans.amount if plans.can_divide else None
            structured = Structured(self.basis, sample, amount, bool(sample.y.min() > 0), ratio.rough_axes()[:3])
            for model in (structured, Structured(self.basis, sample, None, False, [])):
                model.fit(sample, steps=40)
                candidates.append(model)
        if candidates:
            best = min(candidates, key=_misfit)
            _log.debug("left-out error of the GP %.2g, of the ratio %.2g", _misfit(best), _misfit(ratio))
            # The ratio chose its blocks on these same answers, which flatters its left-out errors. With many answers
            # that fades, and the GP has to earn its cost, which grows with their cube.
            serves, loses = (1.5, 10.0) if len(sample.y) < _MANY_FOR_A_GP else (0.8, 0.8)
            share = _misfit(best) / _misfit(ratio)
            self._score("gp", is_defeat=share > loses)
            self.fallback = best if share < serves else None

    def tabulate(self) -> None:
        """For a small domain that is known whole and shows no structure, the model is its table of answers."""
        assert self.ratio
        sample, axes = self.ratio.sample, self.basis.axes
        misses = (sample.spec.excess(self.chosen.predict(sample.rows)[0], sample.y) > 1).sum()
        # A miss or two stay misses: they are likelier a fault of the calculator than part of the tariff.
        if misses > min(2, len(sample.y) // 100) and axes.tariff.domain.sizes.prod(dtype=float) <= _MAX_WHOLE_TABLE:
            priors = whole_table(self.basis, [self.basis.number(axis) for axis in axes.inputs])
            self.ratio, self.fallback = Ratio.start(self.basis, Form(), sample, priors).interpolating(), None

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


def _has_surprises(ratio: Ratio) -> bool:
    """The only answer on a rare level cannot be foretold by any rival, and its variance says so."""
    (_, y, spec), (mean, variance) = ratio.sample, ratio.leave_one_out()
    return bool((np.abs(mean - y) > np.maximum(spec.unit(y), 4 * np.sqrt(variance))).any())


def _misfit(model: Ratio | Structured) -> float:
    """The left-out error, in tolerances, that 95% of the answers stay within."""
    _, y, spec = model.sample
    return float(np.quantile(np.abs(model.leave_one_out().mean - y) / spec.unit(y), 0.95))
