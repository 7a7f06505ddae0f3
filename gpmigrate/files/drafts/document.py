"""A draft as the text of a tariff file."""

import keyword
from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import InlineTable, Table

Keys = dict[str, Any]


class Entry(NamedTuple):
    """An input or an output."""

    keys: Keys
    note: str = ""


class Draft(NamedTuple):
    text: str
    remarks: list[str]  # what the user has to know. The text begins with them too.


def is_name(name: str) -> bool:
    """Whether a constraint can use it."""
    return name.isidentifier() and not keyword.iskeyword(name)


def tolerance_for(decimals: int | None) -> Entry:
    if decimals is None:
        return Entry({"abs": 2e-7, "rel": 1e-6})
    return Entry({"abs": float(f"2e-{decimals}"), "rel": 1e-6, "round": step_of(decimals)})


def step_of(decimals: int) -> float:
    return float(f"1e-{decimals}") if decimals else 1


def range_of(low: float, high: float, decimals: int) -> Keys:
    if not decimals:
        return {"min": round(low), "max": round(high)}
    return {"min": round(float(low), decimals), "max": round(float(high), decimals), "step": step_of(decimals)}


def _printable(text: str) -> str:
    """A heading's line break must not end a comment."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _inline(keys: Keys) -> InlineTable:
    table = tomlkit.inline_table()
    table.update({key: _inline(value) if isinstance(value, dict) else value for key, value in keys.items()})
    return table


def _section(entries: Mapping[str, Entry]) -> Table:
    section = tomlkit.table()
    for name, (keys, note) in entries.items():
        section[name] = _inline(keys)
        if note:
            section[name].comment(_printable(note))
    return section


def written(
    advice: str, remarks: Sequence[str], top: Keys, inputs: Mapping[str, Entry], outputs: Mapping[str, Entry]
) -> Draft:
    """`top` is what stands between the name and the inputs."""
    document = tomlkit.document()
    for sentence in (advice, *remarks):
        for line in wrap(_printable(sentence), 118):
            document.add(tomlkit.comment(line))
    document.update({"name": "drafted"} | top)
    document["inputs"] = _section(inputs)
    document["outputs"] = _section(outputs).comment("passes where |error| <= max(abs, rel * |true value|)")
    return Draft(tomlkit.dumps(document), list(remarks))
