"""The ratio of one output from round to round: its search goes on, and fresh starts challenge it."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.families.base import Family, Task
from gpmigrate.surrogates.families.constants import DEFEATS, GROWTH, TIME_SHARE
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.fitted import Form, Ratio
from gpmigrate.surrogates.families.ratio.frame import Dimension, Frame
from gpmigrate.surrogates.families.ratio.plans import Plans
from gpmigrate.surrogates.families.samples import Sample

_log = logging.getLogger(__name__)


class _RatioLearner:
    def __init__(self, family: Family) -> None:
        self._frame, self._passes = Frame(family.axes, family.device), family.settings.passes
        self._ratio: Ratio | None = None
        self._last_rivalry = 0  # the number of answers then
        self._defeats: Counter[str] = Counter()

    def fit(self, task: Task) -> Ratio:
        self._ratio = self._search(task)
        return self._ratio

    def _search(self, task: Task) -> Ratio:
        plans, sample = Plans(self._frame, task), task.sample
        passes = self._passes * (c.FINAL_PASSES if task.final else 1)
        rival_passes = max(passes, int(c.RIVAL_PASSES * self._passes))

        def grown(start: Ratio, best: Ratio | None, passes: int, to_beat: float = -np.inf) -> Ratio:
            with time_limit(seconds_left() * TIME_SHARE):
                ratio = start.refit(plans.space(start.form, best), task.rng, passes, to_beat)
            _log.debug("%s, %d answers: evidence %.0f", ratio.form, len(sample.y), ratio.evidence)
            return ratio

        if self._ratio and self._ratio.can_continue(sample):
            best = grown(replace(self._ratio, sample=sample), self._ratio, passes)
        else:
            best = grown(Ratio.start(self._frame, Form(task.amount), sample, {}), None, passes)
        is_due = task.final or len(sample.y) >= GROWTH * self._last_rivalry
        if is_due and not task.is_glance and not best.suffices(final=task.final):
            self._last_rivalry = len(sample.y)
            for rival in plans.rivals(best):
                if self._defeats[rival.name] < DEFEATS and not best.suffices(final=task.final) and seconds_left() > 0:
                    result = grown(plans.start(rival, best), best, rival_passes, best.evidence)
                    is_defeat = result.evidence < best.evidence - c.CLEAR_DEFEAT * len(sample.y)
                    self._defeats[rival.name] = self._defeats[rival.name] + 1 if is_defeat else 0
                    best = result if result.evidence > best.evidence else best
        return best

    def save(self) -> State:
        assert self._ratio
        fit, tensors = self._ratio.save()
        progress = {"last_rivalry": self._last_rivalry, "defeats": dict(self._defeats)}
        return {"dimensions": [d.to_json() for d in self._frame.dimensions], "fit": fit, **progress}, tensors

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Ratio:
        self._frame = Frame(self._frame.axes, self._frame.device, map(Dimension.from_json, data["dimensions"]))
        self._last_rivalry, self._defeats = data["last_rivalry"], Counter(data["defeats"])
        self._ratio = Ratio.load(self._frame, sample, data["fit"], tensors)
        return self._ratio


class RatioFamily(Family):
    learns_remainders = True

    def learner(self, output: int) -> _RatioLearner:
        return _RatioLearner(self)
