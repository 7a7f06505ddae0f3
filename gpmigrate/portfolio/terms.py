"""What the user has said about a file of contracts. It loads no library."""

from datetime import date
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source

NO_COLUMN = "none"


class Terms(NamedTuple):
    decimal: str | None = None
    valuation_date: date | None = None
    contract_column: str | None = None
    exceptions: "Source | None" = None
    totals: "Source | None" = None
