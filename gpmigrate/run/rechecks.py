"""The answers that were asked for again, to see whether the present calculator still gives them."""

import json

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints
from gpmigrate.run.database import Database, keys, matrix
from gpmigrate.run.sources import PRESENT_SOURCE, PRESENT_SOURCES
from gpmigrate.tariff import Tariff

PRESENT_RECHECKS = f"(SELECT levels, calls, differing, wanted FROM rechecks WHERE source IN {PRESENT_SOURCES})"


class Rechecks:
    def __init__(self, database: Database, tariff: Tariff) -> None:
        self._database, self._tariff = database, tariff

    def _update(self, change: str, rows: list[tuple[str | None, ...]]) -> None:
        """Each row ends with its policy."""
        with self._database.transaction() as db:
            db.executemany(
                f"INSERT OR IGNORE INTO rechecks (levels, source) VALUES (?, {PRESENT_SOURCE})",
                [row[-1:] for row in rows],
            )
            db.executemany(f"UPDATE rechecks SET {change} WHERE levels = ? AND source IN {PRESENT_SOURCES}", rows)

    def charge(self, levels: Ints) -> None:
        self._update(f"calls = calls + (source = {PRESENT_SOURCE}), wanted = 0", list(zip(keys(levels))))

    def want(self, levels: Ints) -> None:
        self._update("wanted = 1", list(zip(keys(levels))))

    def record(self, levels: Ints, outputs: Floats, agree: Bools) -> None:
        differing = [None if same else json.dumps(row) for row, same in zip(outputs.tolist(), agree, strict=True)]
        self._update("differing = ?", list(zip(differing, keys(levels), strict=True)))

    def _levels(self, condition: str) -> Ints:
        rows = self._database.select(f"SELECT DISTINCT levels FROM {PRESENT_RECHECKS} WHERE {condition} ORDER BY 1")
        return matrix(rows, 0, len(self._tariff.domain.names)).astype(np.int64)

    def wanted(self) -> Ints:
        return self._levels("wanted")

    def differing(self) -> Ints:
        return self._levels("differing NOT NULL")

    def made(self) -> int:
        return self._database.number(f"SELECT total(calls) FROM {PRESENT_RECHECKS}")

    def changed_answer(self) -> str | None:
        """What to tell the user, if the latest recheck of some policy gave another answer."""
        rows = self._database.select(
            f"SELECT levels, outputs, differing FROM {PRESENT_RECHECKS} JOIN policies USING (levels) "
            "WHERE differing NOT NULL LIMIT 1"
        )
        if not rows:
            return None
        remedy = "Restore the calculator and repeat the command, or start a new run."
        if self._tariff.is_batch:
            remedy = (
                "If the earlier answer is right, have the policies of `gpmigrate ask` priced and hand them in. "
                "If it was told wrongly, use `gpmigrate tell FILE --correct REASON`. If the tariff has changed, "
                "start a new run."
            )
        change = describe_change(self._tariff, *(np.array(json.loads(cell)) for cell in rows[0]))
        return f"The calculator is not repeatable, or has changed: {change}. {remedy}"


def describe_change(tariff: Tariff, policy: Ints, before: Floats, now: Floats) -> str:
    output = int((np.abs(now - before) / tariff.units(before[None])[0]).argmax())
    return (
        f"for {tariff.domain.show(policy)}, it gave "
        f"{list(tariff.outputs)[output]} = {before[output]:.12g} before and {now[output]:.12g} now"
    )
