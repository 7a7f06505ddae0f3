"""Every policy ever asked for, and every answer: one SQLite file, one writer, a transaction for each step.

A policy is *proposed* when it is written down, *pending* once a call for it has been counted, and
*answered* when its outputs are stored. Counting comes before the call, so a crash never overspends.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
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
CREATE TABLE IF NOT EXISTS rejections (levels TEXT PRIMARY KEY, reason TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rechecks (
    levels TEXT PRIMARY KEY,         -- an answered policy that was asked for again
    calls INTEGER NOT NULL,
    differing TEXT,                  -- the latest answer, if it is not the stored one
    wanted INTEGER NOT NULL DEFAULT 0
);
"""
_OPEN = "outputs IS NULL AND levels NOT IN (SELECT levels FROM rejections)"


class Answers(NamedTuple):
    levels: Ints
    outputs: Floats


class Rejections(NamedTuple):
    levels: Ints
    reasons: list[str]


class Calls(NamedTuple):
    learning: int  # for answers that a model was fitted to, whatever they were first bought for
    verification: int  # the rechecks included
    unanswered: int  # failed, rejected or interrupted
    labelled_rows: int  # taken from a file, at no call
    rechecks: int

    @property
    def total(self) -> int:
        return self.learning + self.verification + self.unanswered

    def summary(self) -> dict[str, int]:
        return {"total": self.total, **self._asdict()}


def _keys(levels: Ints) -> list[str]:
    return [str(row) for row in levels.tolist()]


def _matrix(rows: list[Any], field: int, width: int) -> Floats:
    return np.array(json.loads(f"[{','.join(row[field] for row in rows)}]"), dtype=np.float64).reshape(-1, width)


def describe_change(tariff: Tariff, policy: Ints, before: Floats, now: Floats) -> str:
    output = int((np.abs(now - before) / tariff.units(before[None])[0]).argmax())
    return (
        f"The calculator is not repeatable, or has changed: for {tariff.domain.show(policy)}, it gave "
        f"{list(tariff.outputs)[output]} = {before[output]:.12g} before and {now[output]:.12g} now. "
        "Restore the calculator and repeat the command, or start a new run."
    )


class Ledger:
    def __init__(self, locate: Callable[[], Path], tariff: Tariff) -> None:
        """The file is looked for anew at each step, since upgrading a run puts it in another place."""
        self._locate, self._tariff = locate, tariff
        self._inputs, self._outputs = len(tariff.domain.names), len(tariff.outputs)

    @contextmanager
    def _transaction(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        path = self._locate()
        try:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use the ledger {path}: {error}. Check the disk's free space and permissions, "
                "or restore the file from a backup."
            ) from None

    def create(self) -> None:
        with self._transaction("rwc") as db:
            db.executescript(_SCHEMA)

    def copy_from(self, other: Path) -> None:
        """Take another ledger's rows. A table that it lacks stays empty, and a column gets its default."""
        with self._transaction() as db:
            db.execute("ATTACH ? AS other", [f"{other.resolve().as_uri()}?mode=rw"])
            for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
                here, there = (
                    {row[1] for row in db.execute(f"PRAGMA {s}.table_info({table})")} for s in ("main", "other")
                )
                if columns := ", ".join(sorted(here & there)):
                    db.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM other.{table}")

    def _select(self, query: str, *arguments: str) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, arguments).fetchall()

    def _answers(self, condition: str, order: str = "id") -> Answers:
        rows = self._select(f"SELECT levels, outputs FROM policies WHERE {condition} ORDER BY {order}")
        return Answers(_matrix(rows, 0, self._inputs).astype(np.int64), _matrix(rows, 1, self._outputs))

    def _levels(self, query: str) -> Ints:
        return _matrix(self._select(query), 0, self._inputs).astype(np.int64)

    def propose(self, levels: Ints, purpose: str) -> int:
        """Returns how many of the policies are new to the ledger."""
        with self._transaction() as db:
            before = db.execute("SELECT count() FROM policies").fetchone()[0]
            rows = [(key, purpose) for key in _keys(levels)]
            db.executemany(
                "INSERT INTO policies (levels, purpose) VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET purpose = excluded.purpose WHERE outputs IS NULL",
                rows,
            )
            return int(db.execute("SELECT count() FROM policies").fetchone()[0] - before)

    def charge(self, levels: Ints) -> None:
        with self._transaction() as db:
            db.executemany("UPDATE policies SET calls = calls + 1 WHERE levels = ?", zip(_keys(levels)))

    def record(self, levels: Ints, outputs: Floats, *, count: bool = False) -> None:
        """With `count`, the calls are counted only now, as they are for answers carried by hand."""
        with self._transaction() as db:
            rows = zip(map(json.dumps, outputs.tolist()), _keys(levels), strict=True)
            db.executemany("UPDATE policies SET outputs = ? WHERE levels = ? AND outputs IS NULL", rows)
            db.executemany("DELETE FROM rejections WHERE levels = ?", zip(_keys(levels)))
            if count:
                db.executemany("UPDATE policies SET calls = 1 WHERE levels = ?", zip(_keys(levels)))

    def reject(self, levels: Ints, reasons: list[str]) -> None:
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO rejections VALUES (?, ?)", zip(_keys(levels), reasons, strict=True))
            db.executemany("UPDATE policies SET calls = max(calls, 1) WHERE levels = ?", zip(_keys(levels)))

    def forget_rejections(self, levels: Ints) -> None:
        with self._transaction() as db:
            db.executemany("DELETE FROM rejections WHERE levels = ?", zip(_keys(levels)))

    def rejections(self) -> Rejections:
        rows = self._select("SELECT levels, reason FROM rejections ORDER BY levels")
        return Rejections(_matrix(rows, 0, self._inputs).astype(np.int64), [reason for _, reason in rows])

    def to_recheck(self, count: int) -> Answers:
        """Bought answers: any that has differed, and then a spread that moves on with every recheck."""
        return self._answers(
            "outputs IS NOT NULL AND calls > 0",
            "levels IN (SELECT levels FROM rechecks WHERE differing IS NOT NULL) DESC, "
            f"levels IN (SELECT levels FROM rechecks), id * 2654435761 % 4294967296 LIMIT {int(count)}",
        )

    def charge_rechecks(self, levels: Ints) -> None:
        self._rechecking(levels, calls=1, wanted=0)

    def want_rechecks(self, levels: Ints) -> None:
        self._rechecking(levels, calls=0, wanted=1)

    def _rechecking(self, levels: Ints, calls: int, wanted: int) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO rechecks VALUES (?, ?, NULL, ?) "
                "ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, wanted = excluded.wanted",
                [(key, calls, wanted) for key in _keys(levels)],
            )

    def wanted_rechecks(self) -> Ints:
        return self._levels("SELECT levels FROM rechecks WHERE wanted ORDER BY levels")

    def record_rechecks(self, levels: Ints, outputs: Floats, agree: Bools) -> None:
        differing = [None if same else json.dumps(row) for row, same in zip(outputs.tolist(), agree, strict=True)]
        with self._transaction() as db:
            db.executemany(
                "UPDATE rechecks SET differing = ? WHERE levels = ?", zip(differing, _keys(levels), strict=True)
            )

    def changed_answer(self) -> str | None:
        """What to tell the user, if the latest recheck of some policy gave another answer."""
        rows = self._select(
            "SELECT levels, outputs, differing FROM rechecks JOIN policies USING (levels) WHERE differing NOT NULL"
        )
        return describe_change(self._tariff, *(np.array(json.loads(cell)) for cell in rows[0])) if rows else None

    def mark_learned(self) -> None:
        """From now on, every answer so far counts as used for learning."""
        with self._transaction() as db:
            db.execute("UPDATE policies SET learned = 1 WHERE outputs IS NOT NULL AND NOT learned")

    def answers(self) -> Answers:
        return self._answers("outputs IS NOT NULL")

    def learned(self) -> Answers:
        return self._answers("learned")

    def answered(self) -> int:
        return int(self._select("SELECT count(outputs) FROM policies")[0][0])

    def look_up(self, levels: Ints) -> Floats:
        """The stored outputs of the policies; NaN where there is no answer."""
        query = "SELECT coalesce(outputs, ?) FROM json_each(?) LEFT JOIN policies ON levels = value ORDER BY key"
        rows = self._select(query, json.dumps([np.nan] * self._outputs), json.dumps(_keys(levels)))
        return _matrix(rows, 0, self._outputs)

    def waiting(self) -> Ints:
        """The policies proposed for learning that are neither answered nor rejected."""
        return self._levels(f"SELECT levels FROM policies WHERE {_OPEN} AND purpose = 'learning' ORDER BY id")

    def outstanding(self) -> Ints:
        """As `waiting`, for any purpose."""
        return self._levels(f"SELECT levels FROM policies WHERE {_OPEN} ORDER BY id")

    def calls(self) -> Calls:
        query = """
            SELECT total(calls > 0 AND learned), total(calls > 0 AND outputs IS NOT NULL AND NOT learned),
                   total(max(calls - (outputs IS NOT NULL), 0)), total(calls = 0 AND outputs IS NOT NULL),
                   (SELECT total(calls) FROM rechecks)
            FROM policies"""
        learning, verification, unanswered, labelled, rechecks = map(int, self._select(query)[0])
        return Calls(learning, verification + rechecks, unanswered, labelled, rechecks)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self._transaction() as db:
            for row in db.execute("SELECT levels, outputs FROM policies WHERE outputs IS NOT NULL ORDER BY levels"):
                digest.update(f"{row[0]} {row[1]}\n".encode())
        return digest.hexdigest()
