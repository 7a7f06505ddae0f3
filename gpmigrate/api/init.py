"""Writes a tariff file."""

import os
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from gpmigrate.errors import InputError, require_extra
from gpmigrate.files.defined_names import names_cells
from gpmigrate.files.source import WORKBOOK, chosen
from gpmigrate.storage import replacing
from gpmigrate.tariff.file import LOCAL_FILE

if TYPE_CHECKING:
    from gpmigrate.files.drafts.document import Draft
    from gpmigrate.files.reading import Source


def init(
    path: str | Path = LOCAL_FILE,
    *,
    data: "Source | None" = None,
    outputs: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    on_remark: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Write a tariff file: drafted from `data`, or else a commented one with an example calculator.

    `data` is labelled rows, or a workbook that calculates. For that, `outputs` may be left out, or name its cells.
    `on_remark` is told each column that the draft leaves out, and why. The file's first lines say so too.
    """
    path, outputs = Path(path), [outputs] if isinstance(outputs, str) else outputs
    workbook = _calculating_workbook(data, outputs)
    if (data is None) != (not outputs) and not workbook:
        raise InputError(
            "A draft needs both the data and its output columns: --from FILE --outputs A,B. "
            "A workbook that calculates needs no --outputs, once it is saved as .xlsx or .xlsm."
        )
    templates, remarks = files("gpmigrate.api") / "templates", list[str]()
    if data is None:
        names = {path: "tariff.toml", path.with_name("calculator.py"): "calculator.txt"}
        texts = {target: (templates / name).read_text(encoding="utf-8") for target, name in names.items()}
    else:
        from gpmigrate.files.drafts.rows import checked, draft_from_rows

        if workbook and (decimal or sheet or encoding):
            raise InputError("--decimal, --sheet and --encoding are for labelled rows, whose columns --outputs names.")
        source = chosen(data, sheet, encoding)
        draft = _draft_around(workbook, path, outputs) if workbook else draft_from_rows(source, outputs, decimal)
        checked(draft)
        texts, remarks = {path: draft.text}, draft.remarks
    if existing := [target for target in texts if target.exists()]:
        raise InputError(f"{existing[0]} already exists. Move it, or run init in another folder.")
    for target, text in texts.items():
        with replacing(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
    for remark in remarks:
        on_remark(remark)
    return list(texts)


def _calculating_workbook(data: "Source | None", outputs: Sequence[str]) -> Path | None:
    is_workbook = isinstance(data, str | Path) and Path(data).suffix.lower() in WORKBOOK
    return Path(str(data)) if is_workbook and names_cells(Path(str(data)), outputs) else None


def _draft_around(workbook: Path, tariff: Path, outputs: Sequence[str]) -> "Draft":
    require_extra("workbook", "Without --outputs that name its columns, a workbook is taken for the calculator. That")
    from gpmigrate.files.drafts.workbook import draft_from_workbook
    from gpmigrate.files.formulas import Book

    folder, whole = tariff.resolve().parent, workbook.resolve()
    place = Path(os.path.relpath(whole, folder)) if whole.drive == folder.drive else whole
    return draft_from_workbook(Book(workbook), place.as_posix(), outputs)
