"""Reads the file of contracts that are accepted whatever their check finds."""

from typing import NamedTuple

import pyarrow as pa

from gpmigrate.errors import InputError
from gpmigrate.files.reading import Source, Table
from gpmigrate.portfolio.delivery import Document
from gpmigrate.portfolio.numbers import CONTRACT_HEADINGS, as_text, document_of, keys_of, read_whole, usual_place

MAX_EXCEPTIONS = 100_000  # each is written into a certificate
_REASON_HEADINGS = ("reason", "grund", "begründung")


class Exceptions(NamedTuple):
    document: Document
    contracts: pa.Array
    reasons: list[str]


def read_exceptions(source: Source, contract_column: str) -> Exceptions:
    table = Table(source, [contract_column, *CONTRACT_HEADINGS, *_REASON_HEADINGS])
    own, reason = table.place_of(contract_column), usual_place(table, _REASON_HEADINGS)
    number = usual_place(table, CONTRACT_HEADINGS) if own is None else own
    if number is None or reason is None:
        raise InputError(
            f"{table.name} needs the columns {contract_column} and reason; it has {', '.join(table.columns[:30])}."
        )
    rows = table.as_shown(read_whole(table), 0)
    if len(rows) > MAX_EXCEPTIONS:
        raise InputError(f"{table.name} has over {MAX_EXCEPTIONS:,} exceptions. Give such contracts their own tariff.")
    contracts, reasons, seen = as_text(rows[number]), as_text(rows[reason]).to_pylist(), set[str]()
    for row, (key, why) in enumerate(zip(keys_of(contracts).to_pylist(), reasons, strict=True)):
        if key is None:
            raise InputError(f"Row {row + 1} of {table.name} has no contract number. Add it, or remove the row.")
        if not why:
            raise InputError(
                f"{table.name} gives no reason for the contract {contracts[row]}. Give one that an auditor can follow."
            )
        if key in seen:
            raise InputError(f"{table.name} lists the contract {contracts[row]} twice. Keep one row for it.")
        seen.add(key)
    return Exceptions(document_of(table), contracts, reasons)
