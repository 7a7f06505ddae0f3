"""Writes the learned tariff down."""

from pathlib import Path

from gpmigrate.api.predict import load
from gpmigrate.formula.explanation import Explanation
from gpmigrate.places import DEFAULT_RUN


def explain(run: str | Path = DEFAULT_RUN, *, device: str = "auto") -> Explanation:
    """For each output, what the model has learned about it; and the tariff's basis and formulas, written out."""
    return load(run, device=device).explain()
