"""The ledger's SQLite file: one writer, and a transaction for each step."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError

_SCHEMA = """
CREATE TABLE IF NOT EXISTS policies (
    id INTEGER PRIMARY KEY,
    levels TEXT NOT NULL UNIQUE,       -- JSON: each input's position among its values
    purpose TEXT NOT NULL,             -- learning, verification or data
    calls INTEGER NOT NULL DEFAULT 0,
    paid INTEGER NOT NULL DEFAULT 0,   -- the calls that brought an answer
    outputs TEXT,                      -- JSON, in the tariff file's order; NULL until answered
    source INTEGER NOT NULL DEFAULT 0,
    turn INTEGER NOT NULL DEFAULT 1,   -- a later answer has a higher one
    again INTEGER NOT NULL DEFAULT 0,  -- proposed although it has an answer, since that is no evidence
    learned INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS turns ON policies (turn);
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,                -- calculator, labelled or told
    lineage INTEGER NOT NULL,          -- shared by the sources that speak for one unchanged calculator
    sha256 TEXT NOT NULL DEFAULT '',   -- the fingerprint, or the file's hash
    name TEXT NOT NULL DEFAULT '',
    files TEXT NOT NULL DEFAULT '{}',  -- JSON: the calculator's files and their hashes
    written TEXT NOT NULL DEFAULT '[]',
    reason TEXT,                       -- why a calculator counts as unchanged, or a told file as a correction
    whole INTEGER NOT NULL DEFAULT 0,  -- the ledger holds every answer of the told file
    created TEXT NOT NULL DEFAULT ''
);
INSERT OR IGNORE INTO sources (id, kind, lineage) VALUES (0, 'calculator', 0);
CREATE TABLE IF NOT EXISTS replaced (
    levels TEXT NOT NULL,
    outputs TEXT NOT NULL,
    source INTEGER NOT NULL,
    successor INTEGER NOT NULL,        -- the source of the answer that took its place
    gap REAL NOT NULL,                 -- between the two, in tolerances
    turn INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS rejections (
    levels TEXT NOT NULL,
    reason TEXT NOT NULL,
    source INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (levels, source)
);
CREATE TABLE IF NOT EXISTS rechecks (
    levels TEXT NOT NULL,              -- an answered policy that was asked for again
    calls INTEGER NOT NULL DEFAULT 0,
    differing TEXT,                    -- the latest answer, if it is not the stored one
    wanted INTEGER NOT NULL DEFAULT 0,
    source INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (levels, source)
);
"""


def keys(levels: Ints) -> list[str]:
    return [str(row) for row in levels.tolist()]


def matrix(rows: list[Any], field: int, width: int) -> Floats:
    return np.array(json.loads(f"[{','.join(row[field] for row in rows)}]"), dtype=np.float64).reshape(-1, width)


class Database:
    def __init__(self, locate: Callable[[], Path]) -> None:
        """The file is looked for anew at each step, since upgrading a run puts it in another place."""
        self._locate = locate

    @contextmanager
    def transaction(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        # By its path, since SQLite refuses the URI of a file on a network share.
        path = self._locate()
        try:
            if not (create or path.is_file()):
                raise sqlite3.OperationalError("there is no such file")
            with closing(sqlite3.connect(path.absolute())) as db, db:
                yield db
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use the ledger {path}: {error}. Check the disk's free space and permissions, "
                "or restore the file from a backup."
            ) from None

    def select(self, query: str, *arguments: object) -> list[Any]:
        with self.transaction() as db:
            return db.execute(query, arguments).fetchall()

    def number(self, query: str, *arguments: object) -> int:
        return int(self.select(query, *arguments)[0][0] or 0)

    def create(self) -> None:
        with self.transaction(create=True) as db:
            db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    def copy_from(self, other: Path) -> None:
        """Take another ledger's rows. A table that it lacks stays as it is, and a column gets its default."""
        with self.transaction() as db:
            db.execute("ATTACH ? AS other", [str(other.absolute())])
            for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
                here, there = (
                    {row[1] for row in db.execute(f"PRAGMA {s}.table_info({table})")} for s in ("main", "other")
                )
                if columns := ", ".join(sorted(here & there)):
                    db.execute(f"REPLACE INTO main.{table} ({columns}) SELECT {columns} FROM other.{table}")
