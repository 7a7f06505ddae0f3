"""The answers that `fit --data` starts from, each with its source."""

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpmigrate.arrays import among
from gpmigrate.calculators.fingerprint import renamed
from gpmigrate.errors import InputError
from gpmigrate.files.labelled import read_labelled
from gpmigrate.files.policies import Policies
from gpmigrate.files.reading import Source
from gpmigrate.run import Answers, Run, Setup
from gpmigrate.run.sources import Origin
from gpmigrate.tariff import Tariff


class Given(NamedTuple):
    parts: list[tuple[Origin, Answers]]
    sha256: str
    refusals: list[dict[str, Any]]
    account: str


def name_of(source: Source) -> str:
    return "a data frame" if isinstance(source, pd.DataFrame) else Path(source).name


def read_given(data: Source, tariff: Tariff, decimal: str | None, valuation_date: date | None) -> Given:
    if isinstance(data, str | Path) and Run.exists(Path(data)):
        return _answers_of(Run(Path(data)), tariff)
    rows = read_labelled(data, tariff, decimal, valuation_date=valuation_date)
    origin = Origin(kind="labelled", lineage=1, sha256=rows.sha256, name=name_of(data))
    return Given([(origin, Answers(rows.levels, rows.outputs))], rows.sha256, rows.refusals, rows.account)


def _asks_alike(one: Tariff, other: Tariff) -> bool:
    asking = {"python", "command", "workbook", "cells"}
    calls = [t.calculator and (t.calculator.model_dump(include=asking), set(t.domain.names)) for t in (one, other)]
    return calls[0] == calls[1]


def _answers_of(earlier: Run, tariff: Tariff) -> Given:
    """Another run's answers, less those that this tariff file rules out."""
    setup = Setup.of(tariff, earlier.path, data_sha256=None, model="", hyperparameters={}, seed=0)
    if earlier.setup.parameters_sha256 != setup.parameters_sha256:
        raise InputError(f"{earlier.path} was priced with other parameters. Set the same ones, or leave out --data.")
    ledger, native = earlier.ledger, earlier.tariff.domain.native
    levels, outputs = ledger.answers()
    table = pd.DataFrame(native(levels) | dict(zip(earlier.tariff.outputs, outputs.T, strict=True)))
    rows = read_labelled(table, tariff, None)
    parts, left = [], np.ones(len(rows.levels), dtype=bool)
    for origin in ledger.sources.all():
        own = np.zeros_like(left)
        if len(theirs := ledger.from_source(origin).levels):
            for batch in Policies(pd.DataFrame(native(theirs)), tariff, None, with_outputs=False):
                own |= left & among(rows.levels, batch.levels)
        left &= ~own
        copy = renamed(origin, earlier.tariff, tariff).model_copy(
            update={"lineage": origin.lineage + 1, "whole": False}
        )
        parts.append((copy, Answers(rows.levels[own], rows.outputs[own])))
    if not _asks_alike(earlier.tariff, tariff) or ledger.rechecks.changed_answer():
        unknown = Origin(kind="calculator", lineage=ledger.sources.new_lineage() + 1)
        parts.append((unknown, Answers(rows.levels[:0], rows.outputs[:0])))
    return Given(parts, rows.sha256, [], f"Took {len(rows.levels):,} of the {len(levels):,} answers of {earlier.path}.")
