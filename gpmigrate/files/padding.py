"""Finds a sheet's numbers that are shown with leading zeros, as 000417. The workbook reader knows no formats."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

_LITERAL = r'"[^"]*"|\\.|[-/ ]'


def column_number(letters: bytes) -> int:
    """A is 1."""
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def padded_cells(archive: ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row and the column, from 0, and the format."""
    if not {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()):
        return
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = {form.get("numFmtId"): form.get("formatCode", "") for form in styles.iterfind("{*}numFmts/*")}
    formats = {
        str(number).encode(): code
        for number, style in enumerate(styles.iterfind("{*}cellXfs/*"))
        if re.fullmatch("00+", re.sub(_LITERAL, "", code := codes.get(style.get("numFmtId"), "")))
    }
    if formats:
        pattern = rb'[<:]c (?=[^>]*\bs="(%b)")[^>]*\br="([A-Z]+)(\d+)"' % b"|".join(formats)
        for cell in re.finditer(pattern, archive.read(_part(archive, sheet))):
            yield int(cell[3]) - 1, column_number(cell[2]) - 1, formats[cell[1]]


def _part(archive: ZipFile, sheet: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    [link] = (v for entry in sheets if entry.get("name") == sheet for k, v in entry.items() if k.endswith("}id"))
    targets = {
        entry.get("Id"): entry.get("Target", "") for entry in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    return str(PurePosixPath("/xl", targets[link])).removeprefix("/")


def padded(number: int, code: str) -> str:
    """As a spreadsheet shows it: the first zero takes any digits that are left over."""
    parts, zeros = re.findall(f"{_LITERAL}|0", code), len(re.sub(_LITERAL, "", code))
    digits = f"{number:0{zeros}}"
    places = iter([digits[: 1 - zeros], *digits[1 - zeros :]])
    return "".join(next(places) if part == "0" else part.removeprefix("\\").strip('"') for part in parts)
