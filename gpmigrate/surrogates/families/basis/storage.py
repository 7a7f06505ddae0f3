"""A hypothesis as JSON and arrays."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, get_args

import numpy as np

from gpmigrate.formula.survival import Kind
from gpmigrate.mortality import LifeTable
from gpmigrate.surrogates.families.basis import structure as s
from gpmigrate.surrogates.families.basis.hypothesis import Anchor, Hypothesis, Weights
from gpmigrate.tariff.axes import Axis

_PARTS = (s.Years, s.Status, *get_args(s.Factor), s.Term, s.Effect, s.Side)
_TYPES: dict[str, Any] = {
    kind.__name__: kind for kind in (*_PARTS, Kind, s.Rule, s.Form, s.Shape, Weights, Anchor, LifeTable, Hypothesis)
}


def encoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Anything but a scalar is a list that starts with its type. Arrays go into `arrays`."""
    match value:
        case np.ndarray():
            arrays[name := str(len(arrays))] = value
            return ["array", name]
        case Axis():
            return ["Axis", value.to_json()]
        case StrEnum():
            return [type(value).__name__, value.value]
        case Hypothesis():
            return ["Hypothesis", *(encoded(getattr(value, name), arrays) for name in value.__dataclass_fields__)]
        case dict():
            return ["dict", *(encoded(pair, arrays) for pair in value.items())]
        case tuple():
            return [type(value).__name__, *(encoded(part, arrays) for part in value)]
    return value


def decoded(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case ["array", name]:
            return arrays[name]
        case ["Axis", data]:
            return Axis.from_json(data)
        case ["dict" | "tuple" as kind, *parts]:
            return {"dict": dict, "tuple": tuple}[kind](decoded(part, arrays) for part in parts)
        case [kind, *parts]:
            return _TYPES[kind](*(decoded(part, arrays) for part in parts))
    return value
