"""Every policy ever asked for, and every answer: one SQLite file, one writer, a transaction for each step.

A policy is *proposed* when it is written down, *pending* once a call for it has been counted, and
*answered* when its outputs are stored. Counting comes before the call, so a crash never overspends.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.tariff import Tariff

_SCHEMA = """
CREATE TABLE IF NOT EXISTS policies (
    id INTEGER PRIMARY KEY,
    levels TEXT NOT NULL UNIQUE,     -- JSON: each input's position among its values
    purpose TEXT NOT NULL,           -- learning, verification or data
    calls INTEGER NOT NULL DEFAULT 0,
    outputs TEXT,                    -- JSON, in the tariff file's order; NULL until answered
    learned INTEGER NOT NULL DEFAULT 0
);
"""


class Answers(NamedTuple):
    levels: Ints
    outputs: Floats


class Calls(NamedTuple):
    learning: int  # for answers that a model was fitted to, whatever they were first bought for
    verification: int
    unanswered: int  # failed or interrupted
    labelled_rows: int  # taken from a file, at no call

    @property
    def total(self) -> int:
        return self.learning + self.verification + self.unanswered

    def summary(self) -> dict[str, int]:
        return {"total": self.total, **self._asdict()}


def _keys(levels: Ints) -> list[str]:
    return [str(row) for row in levels.tolist()]


def _matrix(rows: list[Any], field: int, width: int) -> Floats:
    return np.array(json.loads(f"[{','.join(row[field] for row in rows)}]"), dtype=np.float64).reshape(-1, width)


class Ledger:
    def __init__(self, path: Path, tariff: Tariff) -> None:
        self._path = path
        self._inputs, self._outputs = len(tariff.domain.names), len(tariff.outputs)

    @contextmanager
    def _transaction(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self._path.resolve().as_uri()}?mode={mode}", uri=True)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use the ledger {self._path}: {error}. Check the disk's free space and permissions, "
                "or restore the file from a backup."
            ) from None

    def create(self) -> None:
        with self._transaction("rwc") as db:
            db.executescript(_SCHEMA)

    def _select(self, query: str, *arguments: str) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, arguments).fetchall()

    def _answers(self, condition: str) -> Answers:
        rows = self._select(f"SELECT levels, outputs FROM policies WHERE {condition} ORDER BY id")
        return Answers(_matrix(rows, 0, self._inputs).astype(np.int64), _matrix(rows, 1, self._outputs))

    def propose(self, levels: Ints, purpose: str) -> None:
        with self._transaction() as db:
            rows = [(key, purpose) for key in _keys(levels)]
            db.executemany(
                "INSERT INTO policies (levels, purpose) VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET purpose = excluded.purpose WHERE outputs IS NULL",
                rows,
            )

    def charge(self, levels: Ints) -> None:
        with self._transaction() as db:
            db.executemany("UPDATE policies SET calls = calls + 1 WHERE levels = ?", zip(_keys(levels)))

    def record(self, levels: Ints, outputs: Floats) -> None:
        with self._transaction() as db:
            rows = zip(map(json.dumps, outputs.tolist()), _keys(levels), strict=True)
            db.executemany("UPDATE policies SET outputs = ? WHERE levels = ? AND outputs IS NULL", rows)

    def mark_learned(self) -> None:
        """From now on, every answer so far counts as used for learning."""
        with self._transaction() as db:
            db.execute("UPDATE policies SET learned = 1 WHERE outputs IS NOT NULL AND NOT learned")

    def answers(self) -> Answers:
        return self._answers("outputs IS NOT NULL")

    def answered(self) -> int:
        return int(self._select("SELECT count(outputs) FROM policies")[0][0])

    def look_up(self, levels: Ints) -> Floats:
        """The stored outputs of the policies; NaN where there is no answer."""
        query = "SELECT coalesce(outputs, ?) FROM json_each(?) LEFT JOIN policies ON levels = value ORDER BY key"
        rows = self._select(query, json.dumps([np.nan] * self._outputs), json.dumps(_keys(levels)))
        return _matrix(rows, 0, self._outputs)

    def waiting(self) -> Ints:
        """The policies proposed for learning that have no answer yet."""
        rows = self._select("SELECT levels FROM policies WHERE outputs IS NULL AND purpose = 'learning' ORDER BY id")
        return _matrix(rows, 0, self._inputs).astype(np.int64)

    def calls(self) -> Calls:
        query = """
            SELECT total(calls > 0 AND learned), total(calls > 0 AND outputs IS NOT NULL AND NOT learned),
                   total(max(calls - (outputs IS NOT NULL), 0)), total(calls = 0 AND outputs IS NOT NULL)
            FROM policies"""
        return Calls(*map(int, self._select(query)[0]))

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self._transaction() as db:
            for row in db.execute("SELECT levels, outputs FROM policies WHERE outputs IS NOT NULL ORDER BY levels"):
                digest.update(f"{row[0]} {row[1]}\n".encode())
        return digest.hexdigest()
