"""The policies and true values that a certificate rests on. They hold no other column of a user's file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, Ints
from gpmigrate.certification.records import Attempt, Certificate
from gpmigrate.errors import InputError
from gpmigrate.files.reading import Table
from gpmigrate.files.writing import write_tables
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256


class Evidence(NamedTuple):
    levels: Ints
    truth: Floats
    rows: Ints | None  # in a portfolio, counted from 1


def evidence_table(run: Run, part: Evidence) -> pa.Table:
    columns = {f"level:{name}": column for name, column in zip(run.tariff.domain.names, part.levels.T, strict=True)}
    columns |= {f"true:{name}": column for name, column in zip(run.tariff.outputs, part.truth.T, strict=True)}
    return pa.table(columns if part.rows is None else columns | {"row": part.rows})


def evidence_path(run: Run, attempt: Attempt) -> Path:
    (run.path / attempt.evidence).parent.mkdir(exist_ok=True)
    return run.path / attempt.evidence


def write_evidence(run: Run, attempt: Attempt, parts: Iterable[Evidence]) -> None:
    write_tables(evidence_path(run, attempt), (evidence_table(run, part) for part in parts))


def has_evidence(run: Run, attempt: Attempt, certificate: Certificate) -> bool:
    path = run.file(attempt.evidence)
    return path.is_file() and file_sha256(path) == certificate.hashes.get("evidence")


def read_evidence(run: Run, attempt: Attempt, certificate: Certificate) -> Iterator[Evidence]:
    path, inputs, outputs = run.file(attempt.evidence), len(run.tariff.domain.names), len(run.tariff.outputs)
    if not has_evidence(run, attempt, certificate):
        again = f", or repeat `gpmigrate certify --portfolio FILE{run.option}`" * bool(certificate.portfolio)
        raise InputError(
            f"{run.path / attempt.evidence} is missing or has changed since its certificate was issued. "
            f"Restore it from a backup{again}."
        )
    for table in filter(len, Table(path, ())):
        columns = [column.to_numpy() for column in table.columns]
        rows = columns[-1] if len(columns) > inputs + outputs else None
        yield Evidence(np.array(columns[:inputs]).T, np.array(columns[inputs : inputs + outputs]).T, rows)
