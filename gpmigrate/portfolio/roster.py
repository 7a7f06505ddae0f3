"""What is known of each row before any is priced: its number, and whether it is a duplicate or an exception."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Bools, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.reading import Table
from gpmigrate.portfolio.delivery import Accepted, Delivery
from gpmigrate.portfolio.exceptions import read_exceptions
from gpmigrate.portfolio.numbers import CONTRACT_HEADINGS, keys_of, named_place, usual_place
from gpmigrate.portfolio.terms import NO_COLUMN, Terms

_NAMED = 5  # contracts for each reason of refusal


def contract_place(table: Table, terms: Terms, taken: list[str], *, recognise: bool) -> int | None:
    if terms.contract_column == NO_COLUMN:
        place = None
    elif terms.contract_column is not None:
        place = named_place(table, terms.contract_column, "the contract numbers")
    else:
        place = usual_place(table, CONTRACT_HEADINGS, taken) if recognise else None
    if place is None and terms.exceptions is not None:
        raise InputError(
            f"Exceptions go by contract number. Name that column of {table.name} with --contract-column NAME."
        )
    return place


@dataclass(frozen=True)
class Roster:
    """Of the whole file. Rows are counted from 1."""

    delivery: Delivery = field(default_factory=Delivery)
    numbers: pa.Array | None = None
    refused: dict[str, Bools] = field(default_factory=dict)  # by reason
    reasons: dict[int, str] = field(default_factory=dict)  # of the accepted rows

    @staticmethod
    def of(heading: str, numbers: pa.Array, terms: Terms) -> "Roster":
        """Every row with a repeated number is refused, since nothing says which of them is right."""
        keys = keys_of(numbers)
        is_missing = np.asarray(keys.is_null())
        places = keys.dictionary_encode(null_encoding="encode").indices.to_numpy()
        is_repeated = (np.bincount(places)[places] > 1) & ~is_missing
        refused = {
            f"the contract number in {heading} occurs more than once": is_repeated,
            f"has no contract number in {heading}": is_missing,
        }
        roster = Roster(
            Delivery(contract_column=heading), numbers, {r: is_so for r, is_so in refused.items() if is_so.any()}
        )
        if terms.exceptions is None:
            return roster
        listed = read_exceptions(terms.exceptions, heading)
        found = pc.index_in(keys, keys_of(listed.contracts)).fill_null(-1).to_numpy()
        unused = np.setdiff1d(np.arange(len(listed.reasons)), found)
        return replace(
            roster.noting(exceptions=listed.document, unused_exceptions=listed.contracts.take(unused).to_pylist()),
            reasons={int(i) + 1: listed.reasons[found[i]] for i in np.flatnonzero((found >= 0) & ~is_repeated)},
        )

    def noting(self, **facts: Any) -> "Roster":
        return replace(self, delivery=self.delivery.model_copy(update=facts))

    def contract(self, row: int) -> str | None:
        return None if self.numbers is None else self.numbers[row - 1].as_py() or None

    def is_accepted(self, rows: Ints) -> Bools:
        return np.isin(rows, list(self.reasons)) if self.reasons else np.zeros(len(rows), dtype=bool)

    def accepted(self, row: int, finding: str, **figures: dict[str, float]) -> Accepted:
        return Accepted(
            contract=self.contract(row) or "", row=row, reason=self.reasons[row], finding=finding, **figures
        )


class Refusals:
    """Counts refused rows by reason, and names the first of their contracts."""

    def __init__(self, roster: Roster) -> None:
        self._roster, self._found = roster, dict[str, dict[str, Any]]()

    def add(self, rows: Ints, codes: Ints, reasons: list[str]) -> None:
        """A row's code is the place of its reason, and 0 if it has none."""
        for code in np.unique(codes[codes > 0]):
            own, reason = rows[codes == code].tolist(), reasons[code]
            found = self._found.setdefault(reason, {"reason": reason, "rows": 0, "first_row": own[0]})
            found["first_row"] = min(found["first_row"], own[0])
            found["rows"] += len(own)
            if names := [*found.get("contracts", []), *filter(None, map(self._roster.contract, own[: 2 * _NAMED]))]:
                found["contracts"] = list(dict.fromkeys(names))[:_NAMED]

    @property
    def summary(self) -> list[dict[str, Any]]:
        return list(self._found.values())
