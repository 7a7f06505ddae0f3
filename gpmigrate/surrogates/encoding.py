"""Policies as features between 0 and 1, for models that measure distances."""

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.tariff import Domain, Input


def is_one_hot(spec: Input) -> bool:
    return spec.is_text and spec.size > 2


def encode(domain: Domain, levels: Ints) -> Floats:
    """One feature for each input, and one for each value of a text input with more than two."""
    features = []
    for spec, column in zip(domain.inputs, levels.T, strict=True):
        if is_one_hot(spec):
            features.append(column[:, None] == np.arange(spec.size))
        else:
            features.append(column / max(spec.size - 1, 1))
    return np.column_stack(features).astype(np.float64)


def feature_names(domain: Domain) -> list[str]:
    inputs = zip(domain.names, domain.inputs, strict=True)
    groups = [[f"{name} {value}" for value in spec.listed] if is_one_hot(spec) else [name] for name, spec in inputs]
    return [name for group in groups for name in group]
