"""Where answers came from: a calculator with its fingerprint, a labelled file, or a told file.

Sources that speak for one unchanged calculator share a *lineage*. A fingerprint stays in its lineage when it gains a
file that only some policies need, and when the user declares an edit harmless.
The latest calculator is the present one.
"""

import json
import sqlite3
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from gpmigrate.run.database import Database

PRESENT_SOURCE = "(SELECT max(id) FROM sources WHERE kind = 'calculator')"
PRESENT_SOURCES = f"(SELECT id FROM sources WHERE lineage = (SELECT lineage FROM sources WHERE id = {PRESENT_SOURCE}))"

_JSON = ("files", "written")


class Origin(BaseModel):
    """One source of answers."""

    id: int | None = None
    kind: Literal["calculator", "labelled", "told"]
    lineage: int
    sha256: str = ""  # empty for a calculator that has no files, or whose files were never noted
    name: str = ""
    files: dict[str, str] = {}  # a file that is gone has an empty hash
    written: list[str] = []  # the calculator's own logs and caches
    reason: str | None = None
    whole: bool = False
    created: str = ""


def insert(db: sqlite3.Connection, origin: Origin) -> int:
    created = origin.created or datetime.now(UTC).isoformat(timespec="seconds")
    row = origin.model_dump(exclude={"id"}) | {"created": created}
    values = [json.dumps(value) if column in _JSON else value for column, value in row.items()]
    query = f"INSERT INTO sources ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(query, values).lastrowid or 0


class Sources:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, condition: str = "1") -> list[Origin]:
        columns = list(Origin.model_fields)
        rows = self._database.select(f"SELECT {', '.join(columns)} FROM sources WHERE {condition} ORDER BY id")
        return [
            Origin.model_validate({c: json.loads(v) if c in _JSON else v for c, v in zip(columns, row, strict=True)})
            for row in rows
        ]

    def present(self) -> Origin:
        return self.all(f"id = {PRESENT_SOURCE}")[0]

    def of_present_lineage(self) -> list[Origin]:
        return self.all(f"id IN {PRESENT_SOURCES}")

    def new_lineage(self) -> int:
        return self._database.number("SELECT max(lineage) + 1 FROM sources")

    def mark_whole(self, source: int) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE sources SET whole = 1 WHERE id = ?", [source])

    def add(self, origin: Origin) -> int:
        with self._database.transaction() as db:
            return insert(db, origin)
