"""The tariff's part of the graph: raw inputs to levels, the domain, and the outputs' rounding."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

from gpmigrate.errors import InputError
from gpmigrate.exporting.graph import Graph
from gpmigrate.formula import Formula, Program, Reference
from gpmigrate.formula.inputs import Input as Number
from gpmigrate.tariff import Input, Tariff
from gpmigrate.tariff.columns import fold

IN_DOMAIN = "in_domain"


class Inputs:
    """A value outside its input's range becomes level 0, so that every table read stays within bounds."""

    def __init__(self, graph: Graph, tariff: Tariff) -> None:
        self.graph, self.tariff, domain = graph, tariff, tariff.domain
        names = [
            *domain.names,
            *tariff.outputs,
            IN_DOMAIN,
            *(f"{n}_unrounded" for n, s in tariff.outputs.items() if s.round),
        ]
        if clashes := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"The graph needs the name '{clashes[0]}' for an output of its own. Rename that column.")
        found = [
            _level(graph.input(name, is_text=spec.is_text), spec)
            for name, spec in zip(domain.names, domain.inputs, strict=True)
        ]
        self.levels = [np.maximum(level, 0) for level in found]
        numbers = Program([Number.of(domain, column) for column in range(len(found))]).run(self.levels)
        checks = [level >= 0 for level in found] + [c.evaluate(numbers.__getitem__) > 0 for c in domain.constraints]
        self._in_domain: Any = graph.node("Min", *checks)

    def _guarded(self, values: Any) -> Any:
        """Outside the domain every output is NaN, so that nobody uses one by mistake."""
        return np.where(self._in_domain, values, np.nan)

    def finish(self, formula: Formula, given: Mapping[Reference, Any]) -> None:
        """The graph's outputs. `given` are the values that the formula names, and does not define."""
        results = {}
        for name, spec in self.tariff.outputs.items():
            results[name] = Reference(name)
            if spec.round:
                results[f"{name}_unrounded"] = Reference.unrounded(name)
        values = Program(list(results.values()), formula.values).run(self.levels, given)
        for name, value in zip(results, values, strict=True):
            self.graph.output(name, self._guarded(value))
        self.graph.output(IN_DOMAIN, self._in_domain.as_condition(), TensorProto.BOOL)


def _level(raw: Any, spec: Input) -> Any:
    """As `Input.levels`. ONNX cannot fold letter case, so the usual cases are listed."""
    if spec.is_text:
        words = [*map(str, spec.listed), *spec.aliases]
        cased = sorted({form for word in words for form in (word, word.lower(), word.upper(), word.title())})
        levels = {word: spec.spellings[fold(word)] for word in cased if fold(word) in spec.spellings}
        options = {"keys_strings": list(levels), "values_int64s": list(levels.values()), "default_int64": -1}
        return raw.graph.node("LabelEncoder", raw, domain="ai.onnx.ml", **options).cast(TensorProto.DOUBLE)
    if spec.listed:
        values = spec.numbers(np.arange(spec.size))
        level = ((np.abs(raw[:, None] - values) <= 1e-12 * np.abs(values)) * (1 + np.arange(spec.size))).sum(axis=1) - 1
        for alias, level_of_alias in ((float(a), spec.spellings[fold(a)]) for a in spec.aliases if a.isdecimal()):
            level = np.where(raw == alias, level_of_alias, level)
        return level
    exact = (raw - (spec.min or 0)) / spec.stride
    nearest = np.rint(exact)
    fits = (
        (np.abs(exact - nearest) <= 1e-6 + 1e-15 * np.abs(raw / spec.stride)) * (nearest >= 0) * (nearest < spec.size)
    )
    return np.where(fits, nearest, -1)
