"""What a table is read from. It loads no library, so a verb can check its arguments at once."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.errors import InputError

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source

PARQUET, TEXT, WORKBOOK = (".parquet", ".pq"), (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
PROPHET, GZIP, ZIP = (".rpt", ".pro", ".mpf"), ".gz", ".zip"
READABLE = *TEXT, *WORKBOOK, *PARQUET, *PROPHET
TABLES = *READABLE, GZIP, ZIP


@dataclass(frozen=True)
class File:
    """A path, with what the user has said about reading it."""

    path: Path
    sheet: str | None = None
    encoding: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


def check_choices(suffix: str, sheet: str | None, encoding: str | None) -> None:
    if sheet is not None and suffix not in WORKBOOK:
        raise InputError("--sheet is for a workbook (.xlsx). Leave it out.")
    if encoding is not None and suffix not in TEXT + PROPHET:
        raise InputError("--encoding is for a text file (.csv, .tsv or .txt). Leave it out.")


def chosen(source: "Source", sheet: str | None, encoding: str | None) -> "Source":
    if sheet is None and encoding is None:
        return source
    suffix = Path(source).suffix.lower() if isinstance(source, str | Path) else ""
    if suffix not in (GZIP, ZIP):
        check_choices(suffix, sheet, encoding)
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"The encoding '{encoding}' is unknown. Use a name such as utf-8, cp1252 or cp850.") from None
    return File(Path(str(source)), sheet, encoding)


def as_date(given: str | date | None) -> date | None:
    """A valuation date as the user has typed it."""
    if given is None or isinstance(given, date):
        return given and date(given.year, given.month, given.day)
    for form in ("%Y-%m-%d", "%d.%m.%Y"):
        with suppress(ValueError):
            return datetime.strptime(str(given).strip(), form).date()
    raise InputError(f"The valuation date '{given}' is no date. Write it like 2027-12-31 or 31.12.2027.")
