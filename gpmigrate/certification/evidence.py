"""The policies and true values that a certificate rests on. They hold no other column of a user's file."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, Ints
from gpmigrate.calculators.new import NewCalculator
from gpmigrate.certification.records import Attempt, Attempts, Certificate
from gpmigrate.certification.subject import Recorded
from gpmigrate.errors import InputError
from gpmigrate.files.reading import Table
from gpmigrate.files.writing import write_tables
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256


class Evidence(NamedTuple):
    levels: Ints
    truth: Floats
    rows: Ints | None  # in a portfolio, counted from 1


def evidence_table(run: Run, attempt: Attempt, part: Evidence, predicted: Floats) -> pa.Table:
    """A model's values can be predicted anew, but a new calculator's have to be kept."""
    columns = {f"level:{name}": column for name, column in zip(run.tariff.domain.names, part.levels.T, strict=True)}
    columns |= {f"true:{name}": column for name, column in zip(run.tariff.outputs, part.truth.T, strict=True)}
    if attempt.new:
        columns |= {f"new:{name}": column for name, column in zip(run.tariff.outputs, predicted.T, strict=True)}
    return pa.table(columns if part.rows is None else columns | {"row": part.rows})


def evidence_path(run: Run, attempt: Attempt) -> Path:
    (run.path / attempt.evidence).parent.mkdir(exist_ok=True)
    return run.path / attempt.evidence


def write_evidence(run: Run, attempt: Attempt, part: Evidence, predicted: Floats) -> None:
    write_tables(evidence_path(run, attempt), [evidence_table(run, attempt, part, predicted)])


def has_evidence(run: Run, attempt: Attempt, certificate: Certificate) -> bool:
    path = run.file(attempt.evidence)
    return path.is_file() and file_sha256(path) == certificate.hashes.get("evidence")


def _tables(run: Run, attempt: Attempt, certificate: Certificate) -> Iterator[pa.Table]:
    if not has_evidence(run, attempt, certificate):
        again = f", or repeat `gpmigrate certify --portfolio FILE{run.option}`" * bool(
            certificate.portfolio and not attempt.new
        )
        raise InputError(
            f"{run.path / attempt.evidence} is missing or has changed since its certificate was issued. "
            f"Restore it from a backup{again}."
        )
    return filter(len, Table(run.file(attempt.evidence), ()))


def _matrix(table: pa.Table, kind: str) -> np.ndarray:
    columns = zip(table.column_names, table.columns, strict=True)
    return np.array([column.to_numpy() for name, column in columns if name.startswith(f"{kind}:")]).T


def read_evidence(run: Run, attempt: Attempt, certificate: Certificate) -> Iterator[Evidence]:
    for table in _tables(run, attempt, certificate):
        rows = table["row"].to_numpy() if certificate.portfolio else None
        yield Evidence(_matrix(table, "level"), _matrix(table, "true"), rows)


def read_recorded(run: Run, new: NewCalculator, sha256: str, attempts: Attempts) -> Recorded:
    """What the new calculator with this fingerprint has answered for its certificates."""
    recorded = Recorded(run.tariff, new, sha256)
    for attempt in attempts.latest(sha256):
        if tables := list(_tables(run, attempt, attempts.certificate(attempt))):
            whole = pa.concat_tables(tables)
            recorded.add(_matrix(whole, "level"), _matrix(whole, "new"))
    return recorded
