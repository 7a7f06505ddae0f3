"""Tells a workbook that calculates from one that lists policies, without loading it."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from gpmigrate.tariff.columns import fold

_CELL = re.compile(r"[^:]+!\$?[A-Za-z]{1,3}\$?\d+")


def names_cells(path: Path, words: Iterable[str]) -> bool:
    """Whether each word is a cell's address with its sheet, or the workbook's name for one cell."""
    try:
        with ZipFile(path) as archive:
            defined = fromstring(archive.read("xl/workbook.xml")).findall("{*}definedNames/*")
    except (OSError, BadZipFile, KeyError, ParseError):  # whoever reads it next says what is wrong
        defined = []
    names = {fold(entry.get("name")) for entry in defined if _CELL.fullmatch(entry.text or "")}
    return all(fold(word) in names or _CELL.fullmatch(word) for word in words)
