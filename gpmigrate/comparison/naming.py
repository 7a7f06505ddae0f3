"""Reads how the user has named a new calculator."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpmigrate.calculators.new import NewCalculator
from gpmigrate.errors import InputError
from gpmigrate.files.defined_names import names_cells
from gpmigrate.files.source import TABLES, WORKBOOK
from gpmigrate.run import Run
from gpmigrate.tariff.file import parse_calculator, resolved

_FORMS = "Give FILE.py:FUNCTION, a program, a workbook, a file of results, or a .toml file with a [calculator]"


def named(
    new: str | Path | Sequence[str], run: Run, parameters: Mapping[str, Any], base: Path = Path()
) -> NewCalculator:
    """One word is told by its ending. Several are a program and its arguments. Paths start at `base`."""
    words = [str(new)] if isinstance(new, str | Path) else list(map(str, new))
    if not all(words or [""]):
        raise InputError(f"The new calculator's name is missing or empty. {_FORMS}.")
    folder, section, own = base, {"command": words}, dict[str, Any]()
    if len(words) == 1:
        folder, section, own = _one_word(words[0], run, base)
    calculator, folder = parse_calculator(section), folder.resolve()
    for key in parameters:
        if not calculator.takes(key):
            raise InputError(f"The new calculator never sees '{key}'. Leave out --set.")
    same_drive = folder.drive == run.path.resolve().drive
    return NewCalculator(
        name=words[0] if len(words) == 1 else shlex.join(words),
        section=section,
        parameters=own | resolved(parameters),
        folders=[os.path.relpath(folder, run.path.resolve())] * same_drive + [str(folder)],
    )


def _one_word(word: str, run: Run, base: Path) -> tuple[Path, dict[str, Any], dict[str, Any]]:
    """Its folder, its `[calculator]` and its parameters."""
    if re.fullmatch(r"[\w.]+(?<!\.py):[\w.]+", word) and not (base / word).exists():
        return base, {"python": word}, {}
    file, function = found.groups() if (found := re.fullmatch(r"(.+\.py):([\w.]+)", word)) else (word, "price")
    path, ending = base / file, Path(file).suffix.lower()
    if not path.is_file() and (ending in (".py", ".toml", *TABLES) or " " in word):
        raise InputError(f"There is no file '{path}'. {_FORMS}. Put a program with arguments after --, word by word.")
    if ending == ".py":
        return path.parent, {"python": f"{path.name}:{function}"}, {}
    if ending == ".toml":
        return path.parent, *_declared(path)
    if ending in WORKBOOK and names_cells(path, run.tariff.outputs):
        return path.parent, {"workbook": path.name}, {}
    if ending in TABLES:
        return path.parent, {"batch": True, "files": [path.name]}, {}
    return base, {"command": [f"./{word}" if path.is_file() and path.name == word else word]}, {}


def _declared(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rest of such a file is the run's to say, so it may be a copy of the tariff file."""
    try:
        file = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(section := file.get("calculator"), dict) or section.get("batch"):
            raise InputError("it needs a [calculator] that can be run. For a batch calculator, give its results.")
        parse_calculator(section, file.get("parameters", {}))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return section, file.get("parameters", {})
