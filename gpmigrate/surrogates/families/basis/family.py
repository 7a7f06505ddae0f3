"""The basis family: it fits all outputs together, before any of them is finished."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import among, spread_evenly
from gpmigrate.mortality import candidates_of, collection
from gpmigrate.surrogates.base import State
from gpmigrate.surrogates.families.base import Family, Round, Task
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.campaign import Campaign, Record
from gpmigrate.surrogates.families.basis.fitted import OnBasis, Shared
from gpmigrate.surrogates.families.basis.problem import Problem, Targets
from gpmigrate.surrogates.families.basis.published import Library
from gpmigrate.surrogates.families.basis.search import Effort, Setting
from gpmigrate.surrogates.families.basis.storage import decoded, encoded
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary
from gpmigrate.surrogates.families.samples import Sample
from gpmigrate.surrogates.families.settings import AutoSettings
from gpmigrate.tariff.axes import Axes


class BasisFamily(Family):
    def __init__(self, axes: Axes, settings: AutoSettings, device: torch.device) -> None:
        super().__init__(axes, settings, device)
        self._records: dict[int, Record] = defaultdict(Record)
        self._fitted: list[Shared] = []
        self._effort = 0.0
        self._answers: dict[int, int] = {}  # how many each output had

    @cached_property
    def _library(self) -> Library:
        return Library(candidates_of(self.axes.tariff), collection(), self.device)

    def prepare(self, round_: Round) -> None:
        vocabulary, before, self._fitted = Vocabulary(self.axes, round_.findings), self._fitted, []
        samples = dict(islice(((o, s) for o, s in round_.samples.items() if _is_wanted(o, round_)), c.MOST_OUTPUTS))
        records = {output: self._records[output] for output in samples}
        alive = {o for o, record in records.items() if record.stalls < c.STALLS or o not in round_.rivals}
        kept = [shared.hypothesis.of_outputs(alive) for shared in before if alive & shared.hypothesis.noise.keys()]
        is_due = any(record.is_due(len(samples[o].y), final=round_.final) for o, record in records.items())
        if not vocabulary.ages or not (kept or is_due):
            return
        problem = self._problem(samples, before)
        effort = Effort(self._effort, c.FIRST_EFFORT * len(samples) + len(problem.policies) / c.POLICIES_PER_PASS)
        setting = Setting(problem, vocabulary, lambda: self._library, round_.rng, effort)
        campaign = Campaign(setting, records, final=round_.final)
        for hypothesis in kept:
            campaign.go_on(hypothesis)
        is_first = not (self._answers or round_.final)  # later, the rivals of the last round show what others can do
        campaign.start_afresh(round_.glance if is_first and len(self.settings.families) > 1 else None)
        lines = [line for line in campaign.lines if round_.final or not line.is_hopeless]
        served = [line.tidied_up() for line in lines]
        pairs = zip(lines, served, strict=True)
        self._fitted = [Shared(problem, line.hypothesis, own, is_final=round_.final) for line, own in pairs]
        self._answers, self._effort = {output: len(sample.y) for output, sample in samples.items()}, effort.spent

    def forget(self, output: int) -> None:
        self._records.pop(output, None)
        others = [(shared, shared.hypothesis.noise.keys() - {output}) for shared in self._fitted]
        self._fitted = [Shared(shared.problem, shared.hypothesis.of_outputs(rest)) for shared, rest in others if rest]
        self._effort = 0.0

    def _problem(self, samples: Mapping[int, Sample], before: list[Shared]) -> Problem:
        """Of very many policies, those that the last fit could least do without, and others spread evenly."""
        problem = Problem.of(self.axes, samples, self.device)
        if len(levels := problem.policies.levels) <= c.MOST_POLICIES:
            return problem
        missed = [levels[:0]]
        for shared in before:
            for output in shared.hypothesis.noise.keys() & samples.keys():
                rows, y, units, _ = sample = samples[output]
                mean, variance = OnBasis(shared, output, sample, self.axes).leave_one_out()
                order = np.argsort(-((mean - y) ** 2 + variance) / units**2, kind="stable")
                missed.append(rows.levels[order[: c.MOST_POLICIES // (2 * len(samples))]])
        is_missed = among(levels, np.vstack(missed))
        others = np.flatnonzero(~is_missed)
        others = others[spread_evenly(len(others), c.MOST_POLICIES - int(is_missed.sum()))]
        return problem.take(np.union1d(others, np.flatnonzero(is_missed)))

    def offer(self, output: int, sample: Sample) -> OnBasis | None:
        shared = next((shared for shared in self._fitted if output in shared.hypothesis.noise), None)
        is_for_these = shared and self._answers[output] == len(sample.y)
        return OnBasis(shared, output, sample, self.axes) if shared and is_for_these else None

    def learner(self, output: int) -> "_BasisLearner":
        return _BasisLearner(self, output)

    def save(self) -> State:
        arrays: dict[str, np.ndarray] = {}
        hypotheses = [encoded((shared.hypothesis, shared.served), arrays) for shared in self._fitted]
        tensors = {name: torch.tensor(np.ascontiguousarray(array), device="cpu") for name, array in arrays.items()}
        for policies, targets in (shared.problem for shared in self._fitted[:1]):
            tensors |= {"levels": torch.tensor(policies.levels, device="cpu"), **targets._asdict()}
        records = [[output, asdict(record)] for output, record in self._records.items()]
        progress = {"records": records, "answers": list(self._answers.items()), "effort": self._effort}
        return {"hypotheses": hypotheses, **progress}, tensors

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self._records.update({output: Record(**record) for output, record in data["records"]})
        self._answers, arrays = dict(data["answers"]), {name: array.cpu().numpy() for name, array in tensors.items()}
        self._effort = data["effort"]
        if data["hypotheses"]:
            targets = Targets(*(tensors[name].to(self.device) for name in Targets._fields))
            problem = Problem.at(self.axes.tariff, arrays["levels"], targets)
            self._fitted = [Shared(problem, *decoded(pair, arrays)) for pair in data["hypotheses"]]


def _is_wanted(output: int, round_: Round) -> bool:
    """Not where another family is nearly done."""
    is_done = output in round_.rivals and round_.rivals[output].left_out_error <= c.GOOD_ENOUGH
    return not is_done and len(round_.samples[output].y) >= c.LEAST_ANSWERS


class _BasisLearner:
    def __init__(self, family: BasisFamily, output: int) -> None:
        self._family, self._output = family, output

    def fit(self, task: Task) -> OnBasis | None:
        return self._family.offer(self._output, task.sample)

    def save(self) -> State:
        return {}, {}

    def load(self, sample: Sample, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> OnBasis | None:
        return self._family.offer(self._output, sample)
