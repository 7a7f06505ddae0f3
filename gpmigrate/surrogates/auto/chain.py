"""The regular part of `auto`: it models the outputs one after another, so that each can build on those before it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Bools, Floats, Ints, among, distinct
from gpmigrate.formula import Reference
from gpmigrate.surrogates.auto import constants as c
from gpmigrate.surrogates.auto.describe import Description
from gpmigrate.surrogates.auto.output import OutputModel, Plan
from gpmigrate.surrogates.base import Estimate, State, nest, unnest
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.families.base import Family, Round, Task
from gpmigrate.surrogates.families.constants import ROUGH_AXES
from gpmigrate.surrogates.families.registry import family_type
from gpmigrate.surrogates.families.samples import Rows, proportional_amount
from gpmigrate.surrogates.families.settings import AutoSettings
from gpmigrate.surrogates.shell.fitted import Shelled
from gpmigrate.survey.findings import Findings, findings_of
from gpmigrate.tariff.axes import Axes, Axis


class Chain:
    def __init__(
        self, axes: Axes, settings: AutoSettings, seed: int, device: torch.device, order: Sequence[int]
    ) -> None:
        self.axes, self.tariff, self.device, self._seed = axes, axes.tariff, device, seed
        self.families = {name: family_type(name)(axes, settings, device) for name in settings.families}
        models = (OutputModel(axes, index, self.families, settings.max_rows) for index in order)
        self.outputs = {model.name: model for model in models}  # in the order of building
        self.trained, self._answers = np.zeros((0, 0), dtype=np.int64), np.zeros((0, 0))
        self._left_out: Estimate | None = None

    @property
    def order(self) -> list[int]:
        return [model.index for model in self.outputs.values()]

    def fit(self, levels: Ints, answers: Floats, final: bool) -> None:
        self.trained, self._answers, self._left_out = levels, answers, None
        findings = findings_of(self.axes, levels, answers)
        models, known = list(self.outputs.values()), Rows(levels, {})
        plans = {
            model.index: model.plan(levels, answers, self.order[:place], findings[model.index], self._rng(model.index))
            for place, model in enumerate(models)
        }
        samples = {index: plan.sample for index, plan in plans.items() if plan.sample}
        informed = [plans[index].findings for index in sorted(plans)]
        for name, family in self.families.items():
            rivals = {model.index: model.smooth for model in models if model.smooth and name not in model.leaders}
            with time_limit(seconds_left() * c.PREPARING_TIME_SHARE):
                glance = partial(self._glance, plans, family)
                family.prepare(Round(samples, informed, self._rng(len(models)), final, rivals, glance))
        for place, model in enumerate(models):
            links = dict(self._links(model.index, findings[model.index], models[:place]))
            with time_limit(seconds_left() / (len(models) - place)):
                model.fit(plans[model.index], known, answers, links, final)
            model.predict(known)

    def _glance(self, plans: Mapping[int, Plan], asking: Family, index: int) -> float:
        sample, findings = plans[index].sample, plans[index].findings
        assert sample
        amount, rng = proportional_amount(self.axes, sample), self._rng(index)
        task = Task(sample, findings, {}, amount, rng, final=False, is_glance=True)
        others = (family for family in self.families.values() if family is not asking and not family.is_challenger)
        return min((fit.left_out_error for other in others if (fit := other.learner(index).fit(task))), default=np.inf)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self.trained), stream])

    def _links(
        self, index: int, findings: Findings, earlier: list[OutputModel]
    ) -> Iterator[tuple[Reference, list[Axis]]]:
        """The rates that an output may build on: not of one that moves where it holds still, nor of a twin."""
        y = self._answers[:, index]
        for other in earlier:
            if other.rated and set(findings.invariant) <= set(other.findings.invariant):
                line = np.column_stack([np.ones(len(y)), self._answers[:, other.index]])
                if np.abs(line @ np.linalg.lstsq(line, y)[0] - y).max() > c.TWINS * np.ptp(y):
                    yield other.rate, other.rated.rough_axes()[:ROUGH_AXES]

    def predict(self, levels: Ints) -> Floats:
        return self._values(self._known(levels))

    def _values(self, rows: Rows) -> Floats:
        return np.column_stack([rows.known[Reference.unrounded(name)] for name in self.tariff.outputs])

    def is_of_some_regime(self, levels: Ints, answers: Floats) -> Bools:
        """Which answers one of their output's regimes gives, whether or not the rules choose that one."""
        rows, found = self._known(levels), np.zeros(answers.shape, dtype=bool)
        for model in self.outputs.values():
            values = list(map(rows.evaluate, model.regimes.formulas(self.tariff)))
            for value in [*values, *([model.smooth.predict(rows)] if model.smooth else [])]:
                found[:, model.index] |= self.tariff.outputs[model.name].excess(value, answers[:, model.index]) <= 1
            fits = (self.outputs[name].smooth for name in [model.name, *model.parents])
            if any(isinstance(fit, Shelled) and fit.is_open_to_typos for fit in fits):
                # A new answer may show where the shell is wrong.
                found[:, model.index] |= ~among(levels, self.trained)
        return found

    def _known(self, levels: Ints) -> Rows:
        rows = Rows(levels, {})
        for model in self.outputs.values():
            model.predict(rows)
        return rows

    def _slopes(self, model: OutputModel, rows: Rows) -> Iterator[tuple[int, Floats]]:
        """How far the output moves with each earlier one that it is built on."""
        for parent in map(self.outputs.__getitem__, model.parents):
            moved, value = Rows(rows.levels, dict(rows.known)), rows.known[parent.value]
            step = c.LINK_STEP * (np.abs(value) + c.LINK_FLOOR * self._answers[:, parent.index].std() + 1e-100)
            step += c.LINK_ROUNDINGS * model.rounding
            moved.known[parent.value] = value + step
            if parent.rated and (rate := parent.rated.rate):
                moved.known[parent.rate] = rows.known[parent.rate] + step / (rows.evaluate(rate.slope) + 1e-30)
            model.predict(moved)
            yield parent.index, (moved.known[model.value] - rows.known[model.value]) / step

    def variance(self, levels: Ints) -> Floats:
        rows = self._known(levels)
        variances = np.zeros((len(levels), len(self.outputs)))
        for model in self.outputs.values():
            variance = variances[:, model.index]
            served, variance[:] = model.uncertainty(rows)
            if model.smooth and len(served):
                variance[served] += model.smooth.variance(rows.take(served))
            for parent, slope in self._slopes(model, rows):
                variance += variances[:, parent] * slope**2
        return variances

    def misfit(self, levels: Ints) -> Floats:
        rows = self._known(levels)
        misfits = np.zeros((len(levels), len(self.outputs)))
        for model in self.outputs.values():
            if model.smooth and len(served := model.uncertainty(rows)[0]):
                misfits[served, model.index] = model.smooth.misfit(rows.take(served))
            for parent, slope in self._slopes(model, rows):
                misfits[:, model.index] += misfits[:, parent] * slope**2
        return misfits

    def covariances(self, levels: Ints) -> list[Tensor]:
        rows = self._known(levels)
        covariances: dict[int, Tensor] = {}
        for model in self.outputs.values():
            served, doubt = model.uncertainty(rows)
            covariance = torch.diag(torch.as_tensor(doubt, device=self.device))
            if model.smooth and len(served):
                index = torch.as_tensor(served, device=self.device)
                covariance[index[:, None], index] += model.smooth.covariance(rows.take(served))
            for parent, slope in self._slopes(model, rows):
                along = torch.as_tensor(slope, device=self.device)
                covariance += covariances[parent] * torch.outer(along, along)
            covariances[model.index] = covariance
        return [covariances[index] for index in sorted(covariances)]

    def leave_one_out(self) -> Estimate:
        self._left_out = self._left_out or self._leave_one_out()
        return self._left_out

    def _leave_one_out(self) -> Estimate:
        rows = self._known(self.trained)
        mean = self._values(rows)
        variance = np.zeros_like(mean)
        for model in self.outputs.values():
            if model.smooth:
                served = np.isin(model.trained, model.uncertainty(rows)[0])
                for into, part in zip((mean, variance), model.smooth.leave_one_out(), strict=True):
                    into[model.trained[served], model.index] = part[served]
            for parent, slope in self._slopes(model, rows):
                variance[:, model.index] += variance[:, parent] * slope**2
        return Estimate(mean, variance)

    def wanted(self, levels: Ints, answers: Floats, room: int, at_once: bool, is_stalled: bool) -> Ints:
        """Policies to ask for before the next fit. An answer that has been set aside is NaN."""
        each = [
            model.wanted(levels, answers, room, at_once, is_stalled, self._known) for model in self.outputs.values()
        ]
        return distinct(np.vstack(each))

    def explain(self) -> dict[str, list[str]]:
        return {name: Description(self.axes, self.outputs, name).statements() for name in self.tariff.outputs}

    def save(self) -> State:
        """All but the answers."""
        data: dict[str, Any] = {"order": self.order, "families": {}}
        tensors: dict[str, Tensor] = {}
        for name, family in self.families.items():
            data["families"][name], own = family.save()
            tensors |= nest(name, own)
        for model in self.outputs.values():
            data[str(model.index)], own = model.save()
            tensors |= nest(str(model.index), own)
        return data, tensors

    def load(self, levels: Ints, answers: Floats, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.trained, self._answers = levels, answers
        for name, own in data["families"].items():  # one that is newer than the model starts afresh
            self.families[name].load(own, unnest(name, tensors))
        rows = Rows(self.trained, {})
        for model in self.outputs.values():
            model.load(rows, self._answers, data[str(model.index)], unnest(str(model.index), tensors))
            model.predict(rows)
