"""The project file, which names the run of each tariff and the column that routes a contract to one."""

import json
import tomllib
from datetime import date
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from gpmigrate.errors import InputError, suggest
from gpmigrate.files.source import as_date
from gpmigrate.portfolio.terms import Terms
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.tariff.columns import Section
from gpmigrate.tariff.file import MAX_FILE_BYTES


class Entry(Section):
    run: str
    codes: list[str | int] | None = Field(default=None, min_length=1)  # else its name is its code
    new: str | list[str] | None = None  # its new calculator
    parameters: dict[str, JsonValue] = Field(default_factory=dict)  # of that


class _File(Section):
    name: str | None = None
    tariff_column: str
    contract_column: str | None = None
    valuation_date: date | str | None = None
    exceptions: str | None = None
    totals: str | None = None
    tariffs: dict[str, Entry] = Field(min_length=1)


class Project:
    """Paths in the file are relative to its folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.folder, self._file = self.path.parent, _parse(self.path)
        self.name, self.tariff_column = self._file.name or self.path.stem, self._file.tariff_column
        self.entries = self._file.tariffs
        self.codes = {name: list(map(str, entry.codes or [name])) for name, entry in self.entries.items()}
        self.runs, users = dict[str, Run](), dict[Path, str]()
        for name, entry in self.entries.items():
            if not Run.exists(folder := self.folder / entry.run):
                raise InputError(
                    f"{path}: there is no run in {folder}. Correct tariffs.{name}.run, or start one with "
                    "`gpmigrate migrate TARIFF --budget N --run DIR`."
                )
            if (first := users.setdefault(folder.resolve(), name)) != name:
                raise InputError(f"{path}: {first} and {name} name the same run. Keep one, with codes = [...].")
            self.runs[name] = Run(folder)

    @property
    def fingerprint(self) -> str:
        """Of what decides which tariff a contract belongs to."""
        return sha256(json.dumps([self.tariff_column, self.codes], sort_keys=True).encode())

    def terms(self, given: Terms) -> Terms:
        """An option takes the place of the file's key."""
        file = self._file
        own = Terms(
            valuation_date=as_date(file.valuation_date),
            contract_column=file.contract_column,
            exceptions=self.folder / file.exceptions if file.exceptions else None,
            totals=self.folder / file.totals if file.totals else None,
        )
        return own._replace(**{key: value for key, value in given._asdict().items() if value is not None})


def _parse(path: Path) -> _File:
    if not path.is_file():
        raise InputError(f"There is no project file {path}. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Is it really the project file?")
    try:
        return _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    keys = list(map(str, problem["loc"][: 3 if problem["loc"][0] == "tariffs" else 1]))
    place = ".".join(keys)
    if len(keys) > 1 and keys[-1] in _File.model_fields and problem["type"] in ("extra_forbidden", "model_type"):
        return f"'{keys[-1]}' stands under [{'.'.join(keys[:-1])}]. Move it to the top of the file."
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{place}'. {suggest(keys[-1], (Entry if len(keys) > 1 else _File).model_fields)}"
    if problem["type"] == "missing":
        return f"'{place}' is missing. Add it; docs/portfolio.md has an example."
    if problem["type"] == "model_type":
        return f'{place} must be a table of keys, such as {{ run = "runs/{keys[-1]}" }}.'
    return f"{place}: {problem['msg']}. Correct it."
