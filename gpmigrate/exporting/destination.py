"""Writes an export whole or not at all, and never over somebody's own work."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from gpmigrate.certification.exports import exports_of
from gpmigrate.errors import InputError
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256, replacing

INDEX = "parameters.json"  # in a folder; it holds the SHA-256 of the other files


def _is_an_export(out: Path, hashes: set[str]) -> bool:
    if not out.is_dir():
        return file_sha256(out) in hashes
    if not (index := out / INDEX).is_file() or file_sha256(index) not in hashes:
        return not any(out.iterdir())
    tables = {table["file"]: table["sha256"] for table in json.loads(index.read_bytes())["tables"].values()}
    return all(
        path == index or (path.is_file() and file_sha256(path) == tables.get(path.name)) for path in out.iterdir()
    )


def check_replaceable(run: Run, out: Path) -> None:
    """The old calculator may itself be a module or a workbook."""
    if out.exists() and out.suffix.lower() != ".onnx" and not _is_an_export(out, {e.sha256 for e in exports_of(run)}):
        raise InputError(
            f"{out} exists, and is not an unchanged export of this run, so it was left alone. "
            "Name another with --out, or delete it first."
        )


def write(out: Path, content: bytes, beside: Mapping[str, bytes] | None) -> None:
    if beside is None:
        with replacing(out) as temporary:
            temporary.write_bytes(content)
        return
    out = out.resolve()
    new = out.with_name(f".{out.name}.{os.getpid()}.part")
    try:
        new.mkdir()
        for name, own in {**beside, INDEX: content}.items():
            write(new / name, own, None)
        if out.exists():
            shutil.rmtree(out)
        new.rename(out)
    finally:
        shutil.rmtree(new, ignore_errors=True)
