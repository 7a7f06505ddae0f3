"""Contract numbers and tariff codes: which column holds them, and when two are the same."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.errors import InputError, suggest
from gpmigrate.files.reading import Table
from gpmigrate.portfolio.delivery import Document
from gpmigrate.tariff.columns import fold

# Without spaces and dots, and the surest first.
CONTRACT_HEADINGS = (
    *(noun + end for end in ("number", "no", "nr", "id") for noun in ("contract", "policy", "pol")),
    *(noun + end for end in ("nummer", "nr") for noun in ("vertrags", "versicherungsschein", "policen", "vs")),
    *("versicherungsnummer", "contract", "policy", "vertrag", "police"),
)
TARIFF_HEADINGS = tuple(noun + end for end in ("code", "") for noun in ("tariff", "tarif", "product", "produkt"))


def usual_place(table: Table, usual: tuple[str, ...], taken: list[str] | None = None) -> int | None:
    """Of the column with one of the `usual` headings. The `taken` ones mean something else."""
    others = set(map(fold, taken or ()))
    headings = [None if fold(name) in others else re.sub(r"\W", "", fold(name)) for name in table.columns]
    return next((headings.index(name) for name in usual if name in headings), None)


def named_place(table: Table, heading: str, purpose: str) -> int:
    if (place := table.place_of(heading)) is None:
        raise InputError(f"{table.subject} has no column '{heading}' for {purpose}. {suggest(heading, table.columns)}")
    return place


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """Trimmed, and "" where empty."""
    if pa.types.is_floating(cells.type):
        is_whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        whole = pc.if_else(is_whole, cells, None).cast(pa.int64())  # 123450000000, and not 1.2345e+11
        cells = pc.coalesce(whole.cast(pa.string()), cells.cast(pa.string()))
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null("")).combine_chunks()


def keys_of(texts: pa.Array | list[str]) -> pa.Array:
    """Letter case and leading zeros do not count, since a spreadsheet drops the zeros. An empty text is null."""
    texts = pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))
    return pc.if_else(pc.equal(texts, ""), None, pc.utf8_ltrim(pc.utf8_upper(texts), "0"))


def read_whole(table: Table) -> pa.Table:
    """For the small files that come with a portfolio."""
    rows = pa.concat_tables(table)
    if table.ragged:
        raise InputError(
            f"Row {min(table.ragged) + 1} of {table.name} does not have the header's {len(table.columns)} cells. "
            "Put a text that holds the separator in quotes."
        )
    return rows


def document_of(table: Table) -> Document:
    return Document(name=Path(table.name).name, sha256=table.sha256())
