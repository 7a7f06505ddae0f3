"""Coverage-guided fuzzing, run by hand: pip install atheris; python tests/fuzz.py expression|cells|dates

Any exception but InputError is a finding, and so is a result that breaks the assertions. Findings become tests.
"""

import sys
import warnings

import atheris
import numpy as np
import pandas as pd  # noqa: F401 - loaded before the instrumentation, which would slow it
import pyarrow as pa

with atheris.instrument_imports(include=["gpmigrate"]):
    from gpmigrate.errors import InputError
    from gpmigrate.files.cells import Converter
    from gpmigrate.files.dates import DateReader
    from gpmigrate.files.periods import count
    from gpmigrate.tariff import Input
    from gpmigrate.tariff.columns import Period
    from gpmigrate.tariff.expressions import Expression

INPUTS = {
    "s": Input(values=["m", "f"], aliases={"W": "f"}),
    "a": Input(min=-3, max=75),
    "k": Input(values=[1, 2, 12], aliases={"monthly": 12}),
    "x": Input(min=0.0, max=1e6, step=0.01),
    "b": Input(values=[False, True]),
}
LEVELS = np.random.default_rng(0).integers([spec.size for spec in INPUTS.values()], size=(30, len(INPUTS)))
WORDS = [
    *"sakxb()+-*/%<>,[] 019.",
    "**",
    "//",
    "<=",
    "==",
    "!=",
    " in ",
    " not ",
    " and ",
    " or ",
    "min(",
    "abs(",
    "'m'",
    "1e308",
]
PIECES = [
    *"0123456789.,.,-+eE% '/:T\u20ac\u2212\u00a0\u0663\n",
    "000",
    "1966",
    "2000",
    "999",
    "nan",
    "inf",
    "EUR",
    "monthly",
]


def spelled(data, pieces):
    """Half of the inputs are raw text. The others are made of likely pieces, which reach further."""
    if data[:1] < b"\x80":
        return data[1:].decode(errors="ignore")
    return "".join(pieces[byte % len(pieces)] if byte < 225 else "|" for byte in data[1:])


def expression(data):
    try:
        compiled = Expression(spelled(data, WORDS), INPUTS, condition=len(data) % 2 == 0)
    except InputError:
        return
    values, (low, high) = compiled(LEVELS), compiled.bounds(LEVELS.min(axis=0)[None], LEVELS.max(axis=0)[None])
    assert not ((values < low) | (values > high)).any(), compiled.text


def cells(data):
    column = pa.chunked_array([spelled(data, PIECES).split("|")], pa.string())
    decimal = (None, ".", ",")[len(data) % 3]
    for spec in INPUTS.values():
        levels, faults = Converter(spec, decimal)(column)
        assert (((levels >= 0) & (levels < spec.size)) == (True if faults is None else faults == 0)).all()
    values, faults = Converter(None, decimal)(column)
    assert np.isfinite(values if faults is None else values[faults == 0]).all()


def dates(data):
    ((days, faults),) = DateReader()([pa.chunked_array([spelled(data, PIECES).split("|")], pa.string())])
    assert (count(days, days, Period.model_validate({"from": "start"}))[faults == 0] == 0).all()


if __name__ == "__main__":
    warnings.simplefilter("error")
    atheris.Setup(sys.argv[:1] + sys.argv[2:], {"expression": expression, "cells": cells, "dates": dates}[sys.argv[1]])
    atheris.Fuzz()
