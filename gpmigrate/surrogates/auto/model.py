"""`auto`: models the outputs in the tariff file's order, so that each can build on those before it."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.surrogates.auto.describe import Description
from gpmigrate.surrogates.auto.output import Known, OutputModel
from gpmigrate.surrogates.auto.smooth import AutoSettings
from gpmigrate.surrogates.base import Estimate, Settings, State, nest, unnest
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axes

_FIRST_STAGE = 700


def _stages(rows: int) -> list[int]:
    return [*_stages(rows // 2), rows // 2] if rows >= 2 * _FIRST_STAGE else []


class Auto:
    settings_type: ClassVar[type[Settings]] = AutoSettings

    def __init__(self, tariff: Tariff, settings: AutoSettings, seed: int, device: torch.device) -> None:
        self.tariff, self.device, self._seed = tariff, device, seed
        self.axes, self._max_rows = Axes(tariff), settings.max_rows
        self.outputs = [OutputModel(self.axes, index, settings, device) for index in range(len(tariff.outputs))]
        self.trained, self._answers = np.zeros((0, 0), dtype=np.int64), np.zeros((0, 0))

    @property
    def is_tabulated(self) -> bool:
        return not any(model.smooth and model.smooth.fallback for model in self.outputs)

    def fit(self, levels: Ints, answers: Floats, *, final: bool = False) -> None:
        # NumPy only gets small matrices here, and its idle threads would spin on the cores that torch needs.
        with ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1):
            # The structure shows in a part of a large first sample, where wrong turns are far cheaper.
            order = np.random.default_rng(self._seed).permutation(len(levels))
            for size in () if len(self.trained) else _stages(min(len(levels), self._max_rows)):
                with time_limit(seconds_left() / 4):
                    self._fit(levels[np.sort(order[:size])], answers[np.sort(order[:size])], final=False)
            self._fit(levels, answers, final)

    def _fit(self, levels: Ints, answers: Floats, final: bool) -> None:
        self.trained, self._answers = levels, answers
        known = Known(levels, {}, {})
        for model in self.outputs:
            model.survey(levels, answers)
            links = {
                earlier.index: earlier.smooth.rough_axes()[:3]
                for earlier in self.outputs[: model.index]
                if earlier.smooth and self._may_build_on(model, earlier)
            }
            with time_limit(seconds_left() / (len(self.outputs) - model.index)):
                model.fit(known, answers, links, np.random.default_rng([self._seed, len(levels), model.index]), final)
            model.predict(known)

    def _may_build_on(self, model: OutputModel, earlier: OutputModel) -> bool:
        """Not on an output that moves where this one holds still, nor on a twin, whose errors it would magnify."""
        if not set(model.findings.invariant) <= set(earlier.findings.invariant):
            return False
        line = np.column_stack([np.ones(len(self._answers)), self._answers[:, earlier.index]])
        y = self._answers[:, model.index]
        return bool(np.abs(line @ np.linalg.lstsq(line, y)[0] - y).max() > 1e-6 * np.ptp(y))

    def _known(self, levels: Ints) -> Known:
        known = Known(levels, {}, {})
        for model in self.outputs:
            model.predict(known)
        return known

    def predict(self, levels: Ints) -> Floats:
        return np.array(list(self._known(levels).outputs.values())).T

    def _slopes(self, model: OutputModel, known: Known) -> Iterator[tuple[int, Floats]]:
        """How far the output moves with each earlier one that it is built on."""
        for parent in model.parents:
            moved = Known(known.levels, dict(known.outputs), dict(known.rates))
            step = 1e-7 * (np.abs(known.outputs[parent]) + 1e-3 * self._answers[:, parent].std() + 1e-100)
            moved.outputs[parent] = known.outputs[parent] + step
            if (smooth := self.outputs[parent].smooth) and smooth.ratio:
                moved.rates[parent] = known.rates[parent] + step / (smooth.ratio.slope_in_rate(known.rows) + 1e-30)
            model.predict(moved)
            yield parent, (moved.outputs[model.index] - known.outputs[model.index]) / step

    def variance(self, levels: Ints) -> Floats:
        known = self._known(levels)
        variances = np.zeros((len(levels), len(self.outputs)))
        for model, variance in zip(self.outputs, variances.T, strict=True):
            served, variance[:] = model.uncertainty(known)
            if model.smooth and len(served):
                variance[served] += model.smooth.chosen.variance(known.rows.take(served))
            for parent, slope in self._slopes(model, known):
                variance += variances[:, parent] * slope**2
        return variances

    def misfit(self, levels: Ints) -> Floats:
        known = self._known(levels)
        misfits = np.zeros((len(levels), len(self.outputs)))
        for model, misfit in zip(self.outputs, misfits.T, strict=True):
            if model.smooth and len(served := model.uncertainty(known)[0]):
                misfit[served] = model.smooth.chosen.misfit(known.rows.take(served))
        return misfits

    def covariances(self, levels: Ints) -> list[Tensor]:
        known = self._known(levels)
        covariances: list[Tensor] = []
        for model in self.outputs:
            served, doubt = model.uncertainty(known)
            covariance = torch.diag(torch.as_tensor(doubt, device=self.device))
            if model.smooth and len(served):
                index = torch.as_tensor(served, device=self.device)
                covariance[index[:, None], index] += model.smooth.chosen.covariance(known.rows.take(served))
            for parent, slope in self._slopes(model, known):
                along = torch.as_tensor(slope, device=self.device)
                covariance += covariances[parent] * torch.outer(along, along)
            covariances.append(covariance)
        return covariances

    def leave_one_out(self) -> Estimate:
        known = self._known(self.trained)
        mean = np.array(list(known.outputs.values())).T
        variance = np.zeros_like(mean)
        for model in self.outputs:
            if model.smooth:
                served = np.isin(model.trained, model.uncertainty(known)[0])
                for into, part in zip((mean, variance), model.smooth.chosen.leave_one_out(), strict=True):
                    into[model.trained[served], model.index] = part[served]
            for parent, slope in self._slopes(model, known):
                variance[:, model.index] += variance[:, parent] * slope**2
        return Estimate(mean, variance)

    def explain(self) -> dict[str, list[str]]:
        return {
            name: Description(self.axes, self.outputs, i).statements() for i, name in enumerate(self.tariff.outputs)
        }

    def save(self) -> State:
        outputs = []
        tensors = {
            "levels": torch.tensor(self.trained, device="cpu"),
            "answers": torch.tensor(self._answers, device="cpu"),
        }
        for model in self.outputs:
            data, own = model.save()
            outputs.append(data)
            tensors |= nest(str(model.index), own)
        return {"outputs": outputs}, tensors

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.trained, self._answers = tensors["levels"].numpy(), tensors["answers"].numpy()
        known = Known(self.trained, {}, {})
        for model, own in zip(self.outputs, data["outputs"], strict=True):
            model.load(known, self._answers, own, unnest(str(model.index), tensors))
            model.predict(known)
