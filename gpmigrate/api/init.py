"""Writes a tariff file."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.errors import InputError, require_extra
from gpmigrate.files.defined_names import names_cells
from gpmigrate.files.source import WORKBOOK, chosen
from gpmigrate.storage import replacing
from gpmigrate.tariff import parse_tariff
from gpmigrate.tariff.file import LOCAL_FILE

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source


def init(
    path: str | Path = LOCAL_FILE,
    *,
    data: "Source | None" = None,
    outputs: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[Path]:
    """Write a tariff file: drafted from `data`, or else a commented one with an example calculator.

    `data` is labelled rows, or a workbook that calculates. For that, `outputs` may be left out, or name its cells.
    """
    path, outputs = Path(path), [outputs] if isinstance(outputs, str) else outputs
    workbook = _calculating_workbook(data, outputs)
    if (data is None) != (not outputs) and not workbook:
        raise InputError(
            "A draft needs both the data and its output columns: --from FILE --outputs A,B. "
            "A workbook that calculates needs no --outputs, once it is saved as .xlsx or .xlsm."
        )
    templates = files("gpmigrate.api") / "templates"
    if data is None:
        names = {path: "tariff.toml", path.with_name("calculator.py"): "calculator.txt"}
        texts = {target: (templates / name).read_text(encoding="utf-8") for target, name in names.items()}
    else:
        from gpmigrate.files.draft import draft_tariff

        if workbook and (decimal or sheet or encoding):
            raise InputError("--decimal, --sheet and --encoding are for labelled rows, whose columns --outputs names.")
        source = chosen(data, sheet, encoding)
        texts = {path: _draft_around(workbook, path, outputs) if workbook else draft_tariff(source, outputs, decimal)}
        try:
            parse_tariff(texts[path])
        except InputError as error:
            raise InputError(f"These columns make no tariff: {error}") from None
    if existing := [target for target in texts if target.exists()]:
        raise InputError(f"{existing[0]} already exists. Move it, or run init in another folder.")
    for target, text in texts.items():
        with replacing(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return list(texts)


def _calculating_workbook(data: "Source | None", outputs: Sequence[str]) -> Path | None:
    is_workbook = isinstance(data, str | Path) and Path(data).suffix.lower() in WORKBOOK
    return Path(str(data)) if is_workbook and names_cells(Path(str(data)), outputs) else None


def _draft_around(workbook: Path, tariff: Path, outputs: Sequence[str]) -> str:
    require_extra("workbook", "Without --outputs that name its columns, a workbook is taken for the calculator. That")
    from gpmigrate.files.formulas import Book
    from gpmigrate.files.workbook_draft import draft_from_workbook

    folder, whole = tariff.resolve().parent, workbook.resolve()
    place = Path(os.path.relpath(whole, folder)) if whole.drive == folder.drive else whole
    return draft_from_workbook(Book(workbook), place.as_posix(), outputs)
