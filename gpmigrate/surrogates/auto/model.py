"""`auto`: a chain of formulas that is learned without the odd answers, and lists of the exceptions to it."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from gpmigrate.arrays import Bools, Floats, Ints, among
from gpmigrate.formula import Formula, Node, Reference
from gpmigrate.surrogates.auto import constants as c
from gpmigrate.surrogates.auto import odd_constants
from gpmigrate.surrogates.auto.chain import Chain
from gpmigrate.surrogates.auto.exceptions import Evidence, Exceptions, is_table
from gpmigrate.surrogates.auto.gross import gross_slips
from gpmigrate.surrogates.auto.order import building_order
from gpmigrate.surrogates.auto.output import OutputModel
from gpmigrate.surrogates.auto.screening import Screening, held_out
from gpmigrate.surrogates.base import Estimate, Settings, State
from gpmigrate.surrogates.clock import seconds_left, time_limit
from gpmigrate.surrogates.families.base import Family
from gpmigrate.surrogates.families.samples import Rows
from gpmigrate.surrogates.families.settings import AutoSettings
from gpmigrate.surrogates.odd import OddAnswer
from gpmigrate.survey.findings import findings_of
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axes


def _stages(rows: int) -> list[int]:
    return [*_stages(rows // 2), rows // 2] if rows >= 2 * c.FIRST_STAGE else []


class Auto:
    settings_type: ClassVar[type[Settings]] = AutoSettings
    formula: Formula

    def __init__(self, tariff: Tariff, settings: AutoSettings, seed: int, device: torch.device) -> None:
        self.tariff, self.device, self._settings, self._seed = tariff, device, settings, seed
        self.axes = Axes(tariff)
        self._chain = self._new_chain([])  # the first fit decides the order of the outputs
        self.trained = np.zeros((0, len(tariff.domain.names)), dtype=np.int64)
        self.labelled = self.excepted = self._aside = self.trained
        self._answers = np.zeros((0, len(tariff.outputs)))
        self._exceptions: dict[str, Exceptions] = {}
        self.odd_answers: list[OddAnswer] = []
        self._vain = 0  # fits without some suspects that were no better

    def _new_chain(self, order: list[int]) -> Chain:
        return Chain(self.axes, self._settings, self._seed, self.device, order)

    @property
    def outputs(self) -> dict[str, OutputModel]:
        return self._chain.outputs

    @property
    def families(self) -> dict[str, Family]:
        return self._chain.families

    def fit(self, levels: Ints, answers: Floats, *, final: bool = False) -> None:
        # NumPy only gets small matrices here, and its idle threads would spin on the cores that torch needs.
        with ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1):
            if not self.outputs:
                rng = np.random.default_rng(self._seed)
                shuffled, findings = rng.permutation(len(levels)), findings_of(self.axes, levels, answers)
                self._chain = self._new_chain(building_order(self.axes, levels, answers, findings, rng))
                for size in _stages(min(len(levels), self._settings.max_rows)):
                    rows = np.sort(shuffled[:size])
                    with time_limit(seconds_left() * c.STAGE_TIME_SHARE):
                        self._learn(levels[rows], answers[rows], final=False)
            self._learn(levels, answers, final=final)
            self._list_exceptions()
        self._write_formula()

    def _screening(self, levels: Ints, answers: Floats) -> Screening:
        return Screening(self._chain, levels, answers, self._aside, self.labelled)

    def wanted(self, levels: Ints, answers: Floats, room: int, *, at_once: bool, is_stalled: bool) -> Ints:
        now = self._screening(levels, answers)
        if len(probes := now.probes(at_once=at_once)) and not at_once:
            return probes[:room]
        regular = np.where((now.to_set_aside | among(levels, self._aside))[:, None], np.nan, answers)
        return np.vstack([probes, self._chain.wanted(levels, regular, room, at_once, is_stalled)])[:room]

    def _learn(self, levels: Ints, answers: Floats, *, final: bool) -> None:
        """The last fit shows which answers are odd. Those that only show in this one call for another."""
        if not len(self.trained):
            is_aside = gross_slips(self.axes, levels, answers)
        else:
            is_aside = self._screening(levels, answers).to_set_aside
        self.trained, self._answers = levels, answers
        self._fit_without(is_aside, final)
        is_cheap = not _stages(len(levels))  # to start afresh, which leaves no trace of a search that was misled
        for _ in range(odd_constants.TRIALS if final or (is_cheap and self._vain < odd_constants.VAIN_TRIALS) else 0):
            if seconds_left() <= 0 or not self._gains_without_suspects(afresh=is_cheap, final=final):
                break
        if final and len(self._aside):
            now, is_aside = self._screening(levels, answers), among(levels, self._aside)
            if (self.tariff.excess(now.expected, answers)[is_aside & ~now.is_odd] > 1).any():
                self._fit_without(is_aside & now.is_odd, final)

    def _fit_without(self, is_aside: Bools, final: bool) -> None:
        self._aside = self.trained[is_aside]
        self._chain.fit(self.trained[~is_aside], self._answers[~is_aside], final)

    def _gains_without_suspects(self, *, afresh: bool, final: bool) -> bool:
        """Fit again without them, and keep that fit if it is better for the other answers."""
        before, aside = self._screening(self.trained, self._answers), self._aside
        is_new = before.suspects & ~among(self.trained, aside)
        if not is_new.any() or not (before.is_bent or (final and before.is_nearly_right)):
            return False
        state = self._chain.save()
        self._chain = self._new_chain(self._chain.order) if afresh else self._chain
        self._fit_without(before.suspects, final)
        after, others = self._screening(self.trained, self._answers), ~before.suspects
        is_better = after.misfit(others) < odd_constants.TRIAL_GAIN * before.misfit(others) or after.is_nearly_right
        if is_better and after.is_odd[is_new].any():
            return True
        if is_better and afresh:  # the suspects were right, and the earlier search was misled
            self._fit_without(among(self.trained, aside), final)
        else:
            self._restore(aside, *state)
        self._vain += 1
        return False

    def _restore(self, aside: Ints, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self._aside, self._chain, kept = aside, self._new_chain(data["order"]), ~among(self.trained, aside)
        self._chain.load(self.trained[kept], self._answers[kept], data, tensors)

    def _list_exceptions(self) -> None:
        """A table comes back whole. Any other answer is listed only if the calculator has shown it to stand alone."""
        levels, now = self.trained, self._screening(self.trained, self._answers)
        in_table = (now.is_labelled & is_table(self.labelled)) | (len(levels) >= self.tariff.domain.count)
        enclosed = now.surroundings.enclosed if now.is_odd.any() else []
        self._exceptions, self.odd_answers, rows = {}, [], Rows(levels, {})
        for name, model in self.outputs.items():
            model.predict(rows)
            y, regular = self._answers[:, model.index], rows.known[model.value]
            evidence = Evidence(self.axes, self.tariff.outputs[name], levels, y, regular)
            if exceptions := Exceptions.of(evidence, enclosed, in_table):
                self._exceptions[name] = exceptions
                rows.known[model.value] = rows.evaluate(exceptions.node(self.axes, levels, y, model.value))
            # While a formula is far off, it is no news that an answer of the calculator contradicts it.
            is_told = among(levels, self._aside) & (now.is_labelled | now.is_close[model.index])
            is_odd = now.stands_out[:, model.index] & (is_told | now.surroundings.is_enclosed)
            odd = evidence.misses(np.flatnonzero(is_odd))
            self.odd_answers += exceptions.described(name, evidence, odd, now.is_labelled)

    def _write_formula(self) -> None:
        parts: dict[Reference, Node] = {}
        for name, model in self.outputs.items():
            parts |= model.parts
            if exceptions := self._exceptions.get(name):
                parts[regular := Reference(name, "regular")] = parts.pop(model.value)
                parts[model.value] = exceptions.node(self.axes, self.trained, self._answers[:, model.index], regular)
        self.formula = Formula.of(self.tariff, parts)
        rows = among(self.trained, self._aside)
        is_given = (self.tariff.excess(self.predict(self.trained[rows]), self._answers[rows]) <= 1).all(axis=1)
        self.excepted = self.trained[rows][is_given]

    def predict(self, levels: Ints) -> Floats:
        return self.formula.unrounded(levels)

    def variance(self, levels: Ints) -> Floats:
        return self._chain.variance(levels)

    def misfit(self, levels: Ints) -> Floats:
        return self._chain.misfit(levels)

    def covariances(self, levels: Ints) -> list[Tensor]:
        return self._chain.covariances(levels)

    def leave_one_out(self) -> Estimate:
        return held_out(self._chain, self.trained) if len(self._aside) else self._chain.leave_one_out()

    def explain(self) -> dict[str, list[str]]:
        return {name: [*own, *self._statements(name)] for name, own in self._chain.explain().items()}

    def _statements(self, name: str) -> Iterator[str]:
        odd = [answer for answer in self.odd_answers if answer.output == name]
        listed = len(self._exceptions[name].rows) if name in self._exceptions else 0
        if listed > sum(answer.is_listed and not answer.reach for answer in odd):
            yield (
                f"takes {listed:,} of its {len(self.trained):,} answers from a list, because the formula does not give "
                "them exactly; that says nothing about other policies"
            )
        yield from (answer.statement for answer in odd[: odd_constants.MOST_STATED])
        if more := len(odd[odd_constants.MOST_STATED :]):
            yield f"has {more:,} more odd answers, which `gpmigrate status --json` lists"

    def save(self) -> State:
        data, tensors = self._chain.save()
        arrays = {"levels": self.trained, "answers": self._answers}
        tensors |= {name: torch.tensor(np.ascontiguousarray(array), device="cpu") for name, array in arrays.items()}
        return data | {
            "vain": self._vain,
            "aside": self._aside.tolist(),
            "exceptions": {name: exceptions.to_json() for name, exceptions in self._exceptions.items()},
            "odd_answers": [answer.model_dump() for answer in self.odd_answers],
        }, tensors

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.trained, self._answers = tensors["levels"].numpy(), tensors["answers"].numpy()
        self._restore(np.array(data.get("aside", []), dtype=np.int64).reshape(-1, self.trained.shape[1]), data, tensors)
        self._vain = data.get("vain", 0)
        self._exceptions = {name: Exceptions.from_json(own) for name, own in data.get("exceptions", {}).items()}
        self.odd_answers = list(map(OddAnswer.model_validate, data.get("odd_answers", [])))
        self._write_formula()
