"""How a tariff's inputs, outputs and parameters meet a workbook's cells."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from gpmigrate.tariff import Tariff


class Wiring(NamedTuple):
    places: dict[str, list[str]]  # for each of them, the addresses or defined names to try
    outputs: list[str]
    examples: dict[str, list[Any]]  # for an input, its listed values or its first one

    @classmethod
    def of(cls, tariff: "Tariff") -> Self:
        assert tariff.calculator
        inputs = dict(zip(tariff.domain.names, tariff.domain.inputs, strict=True))
        places = {name: [name, spec.column or name] for name, spec in (inputs | tariff.outputs).items()}
        places |= {name: [name] for name in tariff.parameters}
        places |= {name: [cell] for name, cell in tariff.calculator.cells.items()}
        examples = {name: spec.listed or spec.native(np.zeros(1, np.int64)).tolist() for name, spec in inputs.items()}
        return cls(places, list(tariff.outputs), examples)
