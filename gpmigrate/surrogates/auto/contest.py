"""The families compete for one output's smooth part, on answers that they have not seen."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from gpmigrate.surrogates.base import State, nest, unnest
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.families import constants as c
from gpmigrate.surrogates.families.base import Family, Fit, Learner, Task
from gpmigrate.surrogates.families.remainder import WithRemainder, left_over
from gpmigrate.surrogates.families.samples import Sample

_log = logging.getLogger(__name__)


class _Entrant(NamedTuple):
    family: str
    after: str = ""  # the family whose remainder it learns

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def _score(fit: Fit) -> float:
    return fit.left_out_error * fit.handicap


class Contest:
    def __init__(self, families: Mapping[str, Family], output: int) -> None:
        self._families, self._output = families, output
        self._learners: dict[_Entrant, Learner] = {}
        self._fits: dict[_Entrant, Fit] = {}  # of the last round, the best first
        self._last_challenge = (0, c.HOPELESS, False)  # the answers then, the leader's error, and if it was stuck
        self._defeats: Counter[str] = Counter()
        self.stalls = 0  # challenges in a row at which the leader was stuck

    @property
    def ranked(self) -> list[Fit]:
        """The first one serves. There is none if no family has made an offer."""
        return list(self._fits.values())

    @property
    def leaders(self) -> tuple[str, ...]:
        return next(iter(self._fits), ())

    def fit(self, task: Task) -> None:
        before, self._fits = self._fits, {}
        for entrant in (_Entrant(name) for name, family in self._families.items() if not family.is_challenger):
            if not self._is_settled:
                with time_limit(seconds_left() * c.TIME_SHARE):
                    self._enter(entrant, task)
        if not self._is_settled:
            self._challenge(task, before)
        for entrant in filter(self._is_challenger, list(self._learners)):
            if entrant != next(iter(self._fits), None):
                del self._learners[entrant]
                self._fits.pop(entrant, None)

    @property
    def _is_settled(self) -> bool:
        return any(fit.is_settled for fit in self._fits.values())

    def _is_challenger(self, entrant: _Entrant) -> bool:
        return bool(entrant.after) or self._families[entrant.family].is_challenger

    def _enter(self, entrant: _Entrant, task: Task) -> Fit | None:
        if entrant not in self._learners:
            self._learners[entrant] = self._families[entrant.family].learner(self._output)
        task = replace(task, leader=next(iter(self._fits.values()), None))
        if main := self._fits.get(_Entrant(entrant.after)):
            task = replace(task, sample=left_over(main))
        fit = self._learners[entrant].fit(task)
        if not fit or not np.array_equal(fit.sample.rows.levels, task.sample.rows.levels):
            return None
        self._fits[entrant] = WithRemainder(main, fit) if main else fit
        if len(self._fits) > 1:
            self._fits = dict(sorted(self._fits.items(), key=lambda item: _score(item[1])))
        return self._fits[entrant]

    def _challengers(self, leader: str) -> Iterator[_Entrant]:
        yield from (_Entrant(name) for name, family in self._families.items() if family.is_challenger)
        for name, family in self._families.items():
            if family.learns_remainders and leader not in ("", name):
                yield _Entrant(name, leader)

    def _challenge(self, task: Task, before: Mapping[_Entrant, Fit]) -> None:
        """Each time the answers have grown by half, a leader that is stuck meets the dearer entrants."""
        if not self._fits:
            for entrant in self._challengers(""):
                self._enter(entrant, task)
            return
        (name, leader), answers = next(iter(self._fits.items())), len(task.sample.y)
        last_answers, last_error, was_stuck = self._last_challenge
        is_due = (task.final or answers >= c.GROWTH * last_answers) and not leader.suffices(final=task.final)
        is_stuck = is_due and (leader.left_out_error > last_error / c.PROGRESS or _sees_no_structure(leader))
        if is_due:
            self._last_challenge = (answers, leader.left_out_error, is_stuck)
            # With few answers the leader may see no structure where a formula that it narrowly beats does.
            has_stalled = leader.left_out_error > last_error / c.PROGRESS or all(map(_sees_no_structure, self.ranked))
            self.stalls = self.stalls + 1 if has_stalled else 0
        for entrant in self._challengers(name.family):
            if entrant.after:  # a last resort: most leaders that are stuck once get free with more answers
                is_called = is_stuck and (was_stuck or task.final) and self._defeats[str(entrant)] < c.REMAINDER_DEFEATS
            else:
                is_called = (is_stuck or (is_due and task.final)) and self._defeats[str(entrant)] < c.DEFEATS
            if (is_called or entrant in before) and answers >= c.LEAST_TO_CHALLENGE and leader.left_out_error > 1:
                fit = self._enter(entrant, replace(task, is_challenge=is_called))
                share = _score(fit) / _score(leader) if fit else np.inf
                _log.debug("%s has %.2g times the left-out error of %s", entrant, share, name)
                is_defeat = share > (c.CLEAR_DEFEAT if answers < c.MANY_ANSWERS and not entrant.after else 1)
                self._defeats[str(entrant)] = self._defeats[str(entrant)] + 1 if is_defeat else 0

    def save(self) -> State:
        learners, tensors = [], dict[str, Tensor]()
        for entrant in sorted(self._learners, key=lambda entrant: bool(entrant.after)):
            data, own = self._learners[entrant].save()
            learners.append([entrant, data])
            tensors |= nest(str(entrant), own)
        progress = {"last_challenge": self._last_challenge, "defeats": dict(self._defeats), "stalls": self.stalls}
        return {"learners": learners, "ranked": list(self._fits), **progress}, tensors

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self._last_challenge, self._defeats = tuple(data["last_challenge"]), Counter(data["defeats"])
        self.stalls, fits = data.get("stalls", 0), dict[_Entrant, Fit]()
        for names, own in data["learners"]:
            entrant = _Entrant(*names)
            learner = self._learners[entrant] = self._families[entrant.family].learner(self._output)
            main = fits.get(_Entrant(entrant.after))
            if fit := learner.load(left_over(main) if main else sample, own, unnest(str(entrant), tensors)):
                fits[entrant] = WithRemainder(main, fit) if main else fit
        self._fits = {entrant: fits[entrant] for entrant in map(_Entrant._make, data["ranked"])}


def _sees_no_structure(fit: Fit) -> bool:
    return bool(np.median(fit.misfit(fit.sample.rows) - (c.NO_STRUCTURE * fit.sample.y) ** 2) > 0)
