"""Policies as features between 0 and 1, for models that measure distances."""

from functools import lru_cache

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Node, Program, as_node
from gpmigrate.formula.inputs import Level
from gpmigrate.tariff import Domain, Input


def is_one_hot(spec: Input) -> bool:
    return spec.is_text and spec.size > 2


@lru_cache(maxsize=8)
def features_of(domain: Domain) -> tuple[Node, ...]:
    """One feature for each input, and one for each value of a text input with more than two."""
    features: list[Node] = []
    for column, spec in enumerate(domain.inputs):
        level = Level.of(domain, column)
        if is_one_hot(spec):
            features += (as_node(np.equal(level, value)) for value in range(spec.size))
        else:
            features.append(level / max(spec.size - 1, 1))
    return tuple(features)


def encode(domain: Domain, levels: Ints) -> Floats:
    """As [policy, feature]."""
    return np.ascontiguousarray(Program(features_of(domain))(levels).T)


def feature_names(domain: Domain) -> list[str]:
    inputs = zip(domain.names, domain.inputs, strict=True)
    groups = [[f"{name} {value}" for value in spec.listed] if is_one_hot(spec) else [name] for name, spec in inputs]
    return [name for group in groups for name in group]
