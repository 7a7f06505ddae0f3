"""Every policy ever asked for, and every answer with its source.

A policy is *proposed* when it is written down, *pending* once a call for it has been counted, and
*answered* when its outputs are stored. Counting comes before the call, so a crash never overspends.

The present calculator's answers are *evidence*. Those of an earlier calculator or of a labelled file are *guides*: a
model learns from them until the present calculator contradicts them. Where a tariff has no calculator, the labelled
rows are the evidence.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.run.database import Database, keys, matrix
from gpmigrate.run.rechecks import PRESENT_RECHECKS, Rechecks
from gpmigrate.run.sources import PRESENT_SOURCE, PRESENT_SOURCES, Origin, Sources, insert
from gpmigrate.tariff import Tariff

CONTRADICTIONS = 3  # fewer may be slips of the pen; this many end a lineage's use as a guide

_CONTRADICTED = f"""(SELECT id FROM sources WHERE lineage IN (
    SELECT lineage FROM replaced JOIN sources ON id = source
    WHERE gap > 1 AND successor IN {PRESENT_SOURCES} GROUP BY lineage HAVING count() >= {CONTRADICTIONS}))"""
_REJECTIONS = f"(SELECT levels, reason FROM rejections WHERE source IN {PRESENT_SOURCES})"
_CORRECTIONS = "(SELECT id FROM sources WHERE kind = 'told' AND reason NOT NULL)"
_SPREAD = "id * 2654435761 % 4294967296"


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
    labelled_rows: int  # taken from a file or from another run, at no call
    rechecks: int

    @property
    def total(self) -> int:
        return self.learning + self.verification + self.unanswered

    def summary(self) -> dict[str, int]:
        return {"total": self.total, **self._asdict()}


class Ledger:
    def __init__(self, locate: Callable[[], Path], tariff: Tariff) -> None:
        self.database, self._tariff = Database(locate), tariff
        self.sources, self.rechecks = Sources(self.database), Rechecks(self.database, tariff)
        self._inputs, self._outputs = len(tariff.domain.names), len(tariff.outputs)
        self._evidence = "(outputs NOT NULL" + f" AND source IN {PRESENT_SOURCES}" * bool(tariff.calculator) + ")"
        self._usable = f"({self._evidence} OR outputs NOT NULL AND source NOT IN {_CONTRADICTED})"
        self._open = (
            f"(outputs IS NULL OR again AND NOT {self._evidence}) AND levels NOT IN (SELECT levels FROM {_REJECTIONS})"
        )

    def _as_answers(self, rows: list[Any]) -> Answers:
        return Answers(matrix(rows, 0, self._inputs).astype(np.int64), matrix(rows, 1, self._outputs))

    def _answers(self, condition: str, order: str = "id") -> Answers:
        return self._as_answers(
            self.database.select(f"SELECT levels, outputs FROM policies WHERE {condition} ORDER BY {order}")
        )

    def _levels(self, condition: str) -> Ints:
        rows = self.database.select(f"SELECT levels FROM policies WHERE {condition} ORDER BY id")
        return matrix(rows, 0, self._inputs).astype(np.int64)

    def _count(self, condition: str) -> int:
        return self.database.number(f"SELECT count() FROM policies WHERE {condition}")

    def propose(self, levels: Ints, purpose: str) -> int:
        """Returns how many of the policies were not waiting for an answer already."""
        waiting = "SELECT count() FROM policies WHERE outputs IS NULL OR again"
        with self.database.transaction() as db:
            before = db.execute(waiting).fetchone()[0]
            db.executemany(
                "INSERT INTO policies (levels, purpose) VALUES (?, ?) ON CONFLICT DO UPDATE "
                f"SET purpose = excluded.purpose, again = outputs NOT NULL WHERE NOT {self._evidence}",
                [(key, purpose) for key in keys(levels)],
            )
            return int(db.execute(waiting).fetchone()[0] - before)

    def charge(self, levels: Ints) -> None:
        with self.database.transaction() as db:
            db.executemany("UPDATE policies SET calls = calls + 1 WHERE levels = ?", zip(keys(levels)))

    def _put(self, db: sqlite3.Connection, answers: Answers, source: int) -> None:
        """An answer that gives way is kept."""
        names, turn = keys(answers.levels), db.execute("SELECT coalesce(max(turn), 0) + 1 FROM policies").fetchone()[0]
        old = db.execute(
            "SELECT levels, outputs, source, key FROM json_each(?) CROSS JOIN policies ON levels = value "
            "WHERE outputs NOT NULL",
            [json.dumps(names)],
        ).fetchall()
        new = answers.outputs[[row[3] for row in old]]
        gaps = (np.abs(matrix(old, 1, self._outputs) - new) / self._tariff.units(new)).max(axis=1)
        db.executemany(
            "INSERT INTO replaced VALUES (?, ?, ?, ?, ?, ?)",
            [(*row[:3], source, gap, turn) for row, gap in zip(old, gaps.tolist(), strict=True)],
        )
        db.executemany(
            f"UPDATE policies SET outputs = ?, source = {source}, turn = {turn}, again = 0 WHERE levels = ?",
            zip(map(json.dumps, answers.outputs.tolist()), names, strict=True),
        )
        overturned = [row[:1] for row, gap in zip(old, gaps, strict=True) if gap > 1]
        db.executemany("UPDATE policies SET learned = 0 WHERE levels = ?", overturned)
        self._forget_rejections(db, names)

    def record(self, levels: Ints, outputs: Floats, source: int | None = None, *, paid: bool = True) -> None:
        """Answers of the present calculator, unless another source is named. A recheck is `paid` for elsewhere."""
        with self.database.transaction() as db:
            present = db.execute(f"SELECT {PRESENT_SOURCE}").fetchone()[0]
            self._put(db, Answers(levels, outputs), present if source is None else source)
            if paid:  # an answer that is carried by hand is counted only now
                query = "UPDATE policies SET paid = paid + 1, calls = max(calls, paid + 1) WHERE levels = ?"
                db.executemany(query, zip(keys(levels)))

    def start_from(self, given: list[tuple[Origin, Answers]]) -> None:
        """Fill an empty ledger with answers that cost no call. The last calculator among the sources is the present."""
        with self.database.transaction() as db:
            if db.execute("SELECT count(outputs) FROM policies").fetchone()[0]:
                return
            for origin, answers in given:
                db.executemany("INSERT INTO policies (levels, purpose) VALUES (?, 'data')", zip(keys(answers.levels)))
                self._put(db, answers, insert(db, origin))

    def follow(self, calculator: Origin, *, merging: int | None = None) -> None:
        """Make this the present calculator, with the answers of its lineage. The lineage `merging` joins that."""
        with self.database.transaction() as db:
            db.execute("UPDATE sources SET lineage = ? WHERE lineage = ?", [calculator.lineage, merging])
            insert(db, calculator)
            displaced = db.execute(
                "SELECT levels, outputs, source, max(turn) FROM replaced "
                f"WHERE source IN {PRESENT_SOURCES} "
                f"AND levels IN (SELECT levels FROM policies WHERE NOT {self._evidence}) GROUP BY levels"
            ).fetchall()
            for source in sorted({row[2] for row in displaced}):
                self._put(db, self._as_answers([row for row in displaced if row[2] == source]), source)

    def reject(self, levels: Ints, reasons: list[str]) -> None:
        with self.database.transaction() as db:
            rows = zip(keys(levels), reasons, strict=True)
            db.executemany(f"REPLACE INTO rejections VALUES (?, ?, {PRESENT_SOURCE})", rows)
            db.executemany("UPDATE policies SET calls = max(calls, paid + 1) WHERE levels = ?", zip(keys(levels)))

    def _forget_rejections(self, db: sqlite3.Connection, names: list[str]) -> None:
        db.executemany(f"DELETE FROM rejections WHERE levels = ? AND source IN {PRESENT_SOURCES}", zip(names))

    def forget_rejections(self, levels: Ints) -> None:
        with self.database.transaction() as db:
            self._forget_rejections(db, keys(levels))

    def rejections(self) -> Rejections:
        rows = self.database.select(f"SELECT levels, reason FROM {_REJECTIONS} GROUP BY levels ORDER BY levels")
        return Rejections(matrix(rows, 0, self._inputs).astype(np.int64), [reason for _, reason in rows])

    def to_recheck(self, count: int) -> Answers:
        """Any answer that has differed, and then a spread that moves on with every recheck. Guides come last."""
        return self._answers(
            self._usable,
            f"levels IN (SELECT levels FROM {PRESENT_RECHECKS} WHERE differing NOT NULL) DESC, {self._evidence} DESC, "
            f"levels IN (SELECT levels FROM rechecks), {_SPREAD} LIMIT {int(count)}",
        )

    def untested_guides(self) -> Ints:
        """Of each lineage that still guides, enough policies for the present calculator to contradict it."""
        query = f"""
            SELECT levels FROM (
                SELECT levels, lineage, row_number() OVER (PARTITION BY lineage ORDER BY policies.{_SPREAD}) AS place
                FROM policies JOIN sources ON sources.id = source WHERE {self._usable} AND NOT {self._evidence}
            ) LEFT JOIN (
                SELECT lineage, count() AS tested FROM replaced JOIN sources ON id = source
                WHERE successor IN {PRESENT_SOURCES} GROUP BY lineage
            ) USING (lineage) WHERE place + coalesce(tested, 0) <= {CONTRADICTIONS}"""
        return matrix(self.database.select(query), 0, self._inputs).astype(np.int64)

    def mark_learned(self) -> None:
        """From now on, every answer so far counts as used for learning."""
        with self.database.transaction() as db:
            db.execute(f"UPDATE policies SET learned = 1 WHERE {self._usable} AND NOT learned")

    def answers(self) -> Answers:
        """What a model may learn from: the evidence and the guides."""
        return self._answers(self._usable)

    def evidence(self, after_turn: int = 0) -> Answers:
        return self._answers(f"{self._evidence} AND turn > {int(after_turn)}", "+id")  # the plus keeps to the index

    def guides(self) -> Answers:
        return self._answers(f"{self._usable} AND NOT {self._evidence}")

    def set_aside(self) -> Ints:
        """The policies whose only answer is of a contradicted lineage."""
        return self._levels(f"outputs NOT NULL AND NOT {self._usable}")

    def from_source(self, source: Origin) -> Answers:
        return self._answers(f"{self._usable} AND source = {source.id}")

    def learned(self) -> Answers:
        return self._answers("learned")

    def answered(self) -> int:
        return self._count(self._usable)

    def evidence_count(self) -> int:
        return self._count(self._evidence)

    def unconfirmed(self) -> int:
        """The evidence that was taken over from another run."""
        return self._count(f"{self._evidence} AND purpose = 'data' AND levels NOT IN (SELECT levels FROM replaced)")

    def counts_by_source(self) -> dict[int, int]:
        return dict(self.database.select("SELECT source, count() FROM policies WHERE outputs NOT NULL GROUP BY 1"))

    def turn(self) -> int:
        return self.database.number("SELECT max(turn) FROM policies")

    def revised(self, after_turn: int) -> Ints:
        """The policies whose answer has been corrected, or has given way to one that is out of its tolerance."""
        query = f"SELECT levels FROM replaced WHERE turn > ? AND (gap > 1 OR successor IN {_CORRECTIONS})"
        return matrix(self.database.select(query, after_turn), 0, self._inputs).astype(np.int64)

    def corrections(self, after_turn: int) -> int:
        return self.database.number(
            f"SELECT count() FROM replaced WHERE successor IN {_CORRECTIONS} "
            f"AND source IN {PRESENT_SOURCES} AND turn > ?",
            after_turn,
        )

    def earlier_calculators(self) -> dict[int, int]:
        """For each of their lineages, how many answers it has given."""
        query = f"""
            SELECT lineage, count() FROM sources JOIN (
                SELECT levels, source FROM policies WHERE outputs NOT NULL UNION SELECT levels, source FROM replaced
            ) ON id = source WHERE kind != 'labelled' AND id NOT IN {PRESENT_SOURCES} GROUP BY 1"""
        return dict(self.database.select(query))

    def of_lineage(self, lineage: int, most: int) -> tuple[Ints, Answers]:
        """A spread of an earlier lineage's policies, and those of its answers that evidence has since replaced."""
        own = f"source IN (SELECT id FROM sources WHERE lineage = {int(lineage)})"
        replaced = self.database.select(
            f"SELECT levels, outputs, max(turn) FROM replaced WHERE {own} "
            f"AND levels IN (SELECT levels FROM policies WHERE {self._evidence}) GROUP BY levels"
        )
        kept = self._answers(f"outputs NOT NULL AND {own}", f"{_SPREAD} LIMIT {int(most)}")
        return kept.levels, self._as_answers(replaced)

    def look_up(self, levels: Ints, *, any_source: bool = False) -> Floats:
        """The evidence for the policies; NaN where there is none."""
        query = (
            "SELECT coalesce(outputs, ?) FROM json_each(?) "
            f"LEFT JOIN policies ON levels = value AND {1 if any_source else self._evidence} ORDER BY key"
        )
        rows = self.database.select(query, json.dumps([np.nan] * self._outputs), json.dumps(keys(levels)))
        return matrix(rows, 0, self._outputs)

    def waiting(self) -> Ints:
        """The policies proposed for learning that are neither answered nor rejected."""
        return self._levels(f"{self._open} AND purpose = 'learning'")

    def outstanding(self) -> Ints:
        """As `waiting`, for any purpose."""
        return self._levels(self._open)

    def calls(self) -> Calls:
        query = """
            SELECT total(paid > 0 AND learned), total(paid), total(calls - paid),
                   total(outputs NOT NULL AND NOT paid AND levels NOT IN (SELECT levels FROM replaced)),
                   (SELECT total(calls) FROM rechecks)
            FROM policies"""
        learning, paid, unanswered, labelled, rechecks = map(int, self.database.select(query)[0])
        return Calls(learning, paid - learning + rechecks, unanswered, labelled, rechecks)

    def limit_after(self, new_calls: int | None) -> int | None:
        return None if new_calls is None else self.calls().total + new_calls

    def sha256(self) -> str:
        """Of the evidence."""
        digest = hashlib.sha256()
        with self.database.transaction() as db:
            for row in db.execute(f"SELECT levels, outputs FROM policies WHERE {self._evidence} ORDER BY levels"):
                digest.update(f"{row[0]} {row[1]}\n".encode())
        return digest.hexdigest()
