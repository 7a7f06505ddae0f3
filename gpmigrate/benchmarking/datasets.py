"""What models are compared on: a tariff's policies, a labelled file, or one of the thesis's OpenML sets."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints, distinct
from gpmigrate.errors import InputError, suggest
from gpmigrate.files.labelled import MAX_ROWS
from gpmigrate.files.reading import Source
from gpmigrate.files.undeclared import decimals_in, is_category, read_columns
from gpmigrate.run import Answers
from gpmigrate.tariff import Domain, Input, Output, Tariff
from gpmigrate.tariff.columns import fold
from gpmigrate.tariff.file import LOCAL_FILE
from gpmigrate.tuning.search import rows_of

OPENML = {"wine": 287, "elevators": 216, "diamonds": 42225, "year": 44027}
_MARGIN = 0.25  # of a column's range in the training rows, on either side


class Fold(NamedTuple):
    tariff: Tariff
    train: Answers
    test: Answers


@dataclass(frozen=True)
class Priced:
    """Policies of a tariff, with the calculator's answers."""

    name: str
    tariff: Tariff
    answers: Answers

    def __len__(self) -> int:
        return len(self.answers.levels)

    @property
    def targets(self) -> list[str]:
        return list(self.tariff.outputs)

    def fold(self, train: Ints, test: Ints, targets: list[str]) -> Fold:
        tariff = replace(self.tariff, outputs={name: self.tariff.outputs[name] for name in targets})
        answers = Answers(self.answers.levels, self.answers.outputs[:, list(map(self.targets.index, targets))])
        return Fold(tariff, rows_of(answers, train), rows_of(answers, test))


@dataclass(frozen=True)
class Tabled:
    """Labelled rows. Each fold declares its own inputs, from its training rows alone."""

    name: str
    inputs: pd.DataFrame
    outputs: pd.DataFrame
    notices: list[str]

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def targets(self) -> list[str]:
        return list(self.outputs.columns)

    def fold(self, train: Ints, test: Ints, targets: list[str]) -> Fold:
        declared = {str(name): _declare(column.to_numpy(), train) for name, column in self.inputs.items()}
        inputs = {name: spec for name, (spec, _) in declared.items()}
        outputs = {name: _tolerance(self.outputs[name].to_numpy()[train]) for name in targets}
        text = json.dumps({name: spec.model_dump() for name, spec in inputs.items()})
        tariff = Tariff(self.name, text, LOCAL_FILE, Domain(inputs, []), outputs, {}, None, {})
        answers = Answers(
            np.column_stack([levels for _, levels in declared.values()]), self.outputs[targets].to_numpy()
        )
        return Fold(tariff, rows_of(answers, train), rows_of(answers, test))


def _declare(column: np.ndarray, train: Ints) -> tuple[Input, Ints]:
    """A test cell that the declaration does not allow becomes the nearest number, or the commonest text."""
    seen = column[train]
    if column.dtype == object:
        words = pd.Series(seen).value_counts().index
        return Input(values=words.tolist()), words.get_indexer(pd.Index(column)).clip(min=0).astype(np.int64)
    magnitude = math.ceil(math.log10(np.abs(seen).max() or 1))
    decimals = decimals_in(seen)
    unit = 10.0 ** (9 - magnitude if decimals is None or decimals + magnitude > 9 else decimals)
    margin = int(_MARGIN * np.ptp(seen) * unit)
    low, high = round(seen.min() * unit) - margin, round(seen.max() * unit) + margin
    low = max(low, 0) if seen.min() >= 0 else low
    step = {} if unit == 1 else {"step": float(f"{1 / unit:.0e}")}
    least, greatest = (end if unit == 1 else float(f"{end / unit:.12g}") for end in (low, high))
    spec = Input.model_validate({"min": least, "max": greatest, **step})
    return spec, (np.rint(column * unit).clip(low, high) - low).astype(np.int64)


def _tolerance(values: Floats) -> Output:
    """It only tells a model how closely it is worth fitting."""
    size, decimals = float(values.std()) or 1.0, decimals_in(values)
    if decimals is not None and (step := float(f"1e-{decimals}")) < 1e-4 * size:
        return Output(abs=2 * step, rel=1e-6, round=step)
    return Output(abs=1e-6 * size, rel=1e-6)


def from_table(
    name: str, source: Source, targets: Sequence[str], decimal: str | None, size: int | None, seed: int
) -> Tabled:
    columns = read_columns(source, targets, decimal, MAX_ROWS + 1)
    if columns.rows > MAX_ROWS:
        raise InputError(f"{name} has over {MAX_ROWS:,} rows. Benchmark on a part of it.")
    inputs, notices = {}, []
    for key, values in columns.inputs.items():
        if values.dtype == object:
            words = pd.Series(values).map({word: fold(word) for word in pd.unique(values)})
            if is_category(words.nunique(), columns.rows):
                inputs[key] = words.astype(object)
        elif not columns.is_contract_number(key):
            inputs[key] = pd.Series(values)
        if key not in inputs:
            notices.append(f"The column {key} is left out: it looks like a number or a name for each row.")
    if not inputs:
        raise InputError(f"{name} has no column to predict {targets[0]} from. Add its inputs.")
    frame, outputs = pd.DataFrame(inputs), pd.DataFrame(columns.outputs)
    rows = np.flatnonzero(np.isfinite(np.column_stack([frame.select_dtypes(float), outputs])).all(axis=1))
    if len(rows) < columns.rows:
        notices.append(f"{columns.rows - len(rows):,} rows are left out: a number is missing or unreadable.")
    if size is not None and size < len(rows):
        rows = np.sort(np.random.default_rng(seed).choice(rows, size, replace=False))
    return Tabled(name, frame.iloc[rows], outputs.iloc[rows], notices)


def fetch(name: str) -> tuple[pd.DataFrame, list[str]]:
    """An OpenML set, and its target."""
    from sklearn.datasets import fetch_openml

    try:
        found = fetch_openml(data_id=OPENML[name], as_frame=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot fetch {name} (OpenML {OPENML[name]}): {error}. Download it on another machine, "
            "and give the file with --target."
        ) from None
    return found.frame, list(found.target_names)


def some_policies(domain: Domain, size: int, seed: int) -> Ints:
    """Distinct uniform draws, or the whole domain if that is no larger."""
    rng = np.random.default_rng([seed, size])
    if domain.count <= 4 * size:
        return rng.permutation(domain.enumerate())[:size]
    return distinct(domain.sample(2 * size + 100, rng))[:size]


def named_targets(known: Sequence[str], wanted: Sequence[str]) -> list[str]:
    for name in wanted:
        if fold(name) not in map(fold, known):
            raise InputError(f"There is no output '{name}'. {suggest(name, known)}")
    return [name for name in known if not wanted or fold(name) in map(fold, wanted)]
