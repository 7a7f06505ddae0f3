"""The formula: what gets hashed, certified and served."""

import json
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.formula.functions import Rounding
from gpmigrate.formula.node import Node, Reference, fingerprint
from gpmigrate.formula.program import Program, in_order
from gpmigrate.tariff import Tariff

_STRUCTURE = "structure"


def node_kinds() -> dict[str, type[Node]]:
    """Every public subclass of `Node` in this package, by name."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")

    def below(kind: type[Node]) -> Iterator[type[Node]]:
        for subclass in kind.__subclasses__():
            yield from (subclass, *below(subclass))

    return {kind.__name__: kind for kind in below(Node) if not kind.__name__.startswith("_")}


@dataclass(frozen=True)
class Formula:
    """Named values, each defined by inputs and earlier ones. Every output has an unrounded and a final one."""

    outputs: tuple[str, ...]
    values: Mapping[Reference, Node]

    @staticmethod
    def of(tariff: Tariff, parts: Mapping[Reference, Node]) -> "Formula":
        """`parts` define each output before rounding. Those that no output needs are left out."""
        values = dict(parts)
        for name, spec in tariff.outputs.items():
            unrounded = Reference.unrounded(name)
            values[Reference(name)] = Rounding(unrounded, spec.round) if spec.round else unrounded
        needed = set(in_order(map(Reference, tariff.outputs), values))
        return Formula(tuple(tariff.outputs), {name: node for name, node in values.items() if name in needed})

    @cached_property
    def _final(self) -> Program:
        return Program([Reference(name) for name in self.outputs], self.values)

    @cached_property
    def _unrounded(self) -> Program:
        return Program([Reference.unrounded(name) for name in self.outputs], self.values)

    def predict(self, levels: Ints) -> Floats:
        """Rounded as the tariff rounds them, as [policy, output]."""
        return self._final(levels).T

    def unrounded(self, levels: Ints) -> Floats:
        return self._unrounded(levels).T

    def to_bytes(self) -> bytes:
        """A safetensors file: each distinct array once, and the nodes as JSON that names them by their places."""
        places = {node: place for place, node in enumerate(in_order(self.values.values()))}
        arrays: dict[str, tuple[str, np.ndarray]] = {}

        def array(values: np.ndarray) -> dict[str, str]:
            return {"array": arrays.setdefault(fingerprint(values), (str(len(arrays)), values))[0]}

        structure = {
            "outputs": self.outputs,
            "values": [[name.name, name.part, places[node]] for name, node in self.values.items()],
            "nodes": [[type(node).__name__, node.encoded(lambda n: {"node": places[n]}, array)] for node in places],
        }
        return save(dict(arrays.values()) | {_STRUCTURE: np.frombuffer(json.dumps(structure).encode(), np.uint8)})

    @staticmethod
    def from_bytes(content: bytes) -> "Formula":
        kinds, nodes = node_kinds(), list[Node]()

        def decoded(value: Any) -> Any:
            if isinstance(value, dict):
                return nodes[value["node"]] if "node" in value else arrays[value["array"]]
            return tuple(map(decoded, value)) if isinstance(value, list) else value

        try:
            arrays = load(content)
            structure = json.loads(arrays[_STRUCTURE].tobytes())
            for kind, fields in structure["nodes"]:
                nodes.append(kinds[kind](**{name: decoded(value) for name, value in fields.items()}))
            values = {Reference(name, part): nodes[place] for name, part, place in structure["values"]}
            return Formula(tuple(structure["outputs"]), values)
        except (SafetensorError, ValueError, LookupError, TypeError):
            raise InputError(
                "The model's formula cannot be read. Upgrade gpmigrate, or restore the run from a backup."
            ) from None
