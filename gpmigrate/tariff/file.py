"""Reading and checking a tariff file."""

import os
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, JsonValue, ValidationError

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError, suggest
from gpmigrate.tariff.calculator import CalculatorSection
from gpmigrate.tariff.columns import Input, Output, Period, Section, fold
from gpmigrate.tariff.domain import Domain
from gpmigrate.tariff.expressions import Expression

MAX_FILE_BYTES = 1_000_000
MAX_INPUTS = 40
MAX_ENTRIES = 1_000  # constraints, outputs and axes together
MAX_TABLE_FILES = 100
LOCAL_FILE = Path("tariff.toml")


class _File(Section):
    name: str = "tariff"
    constraints: list[str] = Field(default_factory=list)
    tables: list[str] = Field(default_factory=list, max_length=MAX_TABLE_FILES)
    calculator: CalculatorSection | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    inputs: dict[str, Input] = Field(min_length=1, max_length=MAX_INPUTS)
    outputs: dict[str, Output] = Field(min_length=1)
    axes: dict[str, str] = Field(default_factory=dict)


class _Call(Section):
    calculator: CalculatorSection
    parameters: dict[str, JsonValue]


@dataclass(frozen=True)
class Tariff:
    """A checked tariff file. Paths in it are relative to its folder."""

    name: str
    text: str
    path: Path
    domain: Domain
    outputs: dict[str, Output]
    hints: dict[str, Expression]
    calculator: CalculatorSection | None
    parameters: dict[str, Any]
    tables: Sequence[str] = ()  # files of mortality tables that the tariff may rest on

    def __getstate__(self) -> dict[str, Any]:
        """A worker on another system could not load this system's kind of path."""
        return vars(self) | {"path": self.path.as_posix()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, path=Path(state["path"]))

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def is_batch(self) -> bool:
        return bool(self.calculator and self.calculator.batch)

    def require_calculator(self) -> None:
        if not self.calculator:
            raise InputError(
                "The tariff file has no [calculator], so there is nobody to ask. Check the model against "
                "labelled contracts with `gpmigrate certify --portfolio FILE`."
            )

    def excess(self, predicted: Floats, truth: Floats) -> Floats:
        """|error| in tolerances, for each policy and output."""
        specs = enumerate(self.outputs.values())
        return np.column_stack([spec.excess(predicted[:, i], truth[:, i]) for i, spec in specs])

    def units(self, values: Floats) -> Floats:
        return np.column_stack([spec.unit(values[:, i]) for i, spec in enumerate(self.outputs.values())])


def built_in_tariffs() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="gpmigrate.tariffs")}


def default_tariff() -> str:
    """The tariff to use when none is named: the folder's own, or else the installed default."""
    installed = entry_points(group="gpmigrate.default_tariff").names
    return str(LOCAL_FILE) if LOCAL_FILE.exists() or not installed else min(installed)


def names_file(value: Any, folder: Path) -> bool:
    return isinstance(value, str | Path) and os.path.isfile(folder / value)  # noqa: PTH113 - any text may be tried


def resolved(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """An override names a file from the working folder, while the calculator runs in the tariff file's."""
    return {
        key: str(Path(value).resolve()) if isinstance(value, Path) or names_file(value, Path()) else value
        for key, value in overrides.items()
    }


def load_tariff(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Tariff:
    """Load a tariff file or a built-in tariff, with `overrides` laid over its parameters."""
    path = Path(source)
    overrides = resolved(overrides or {})
    if not path.is_file():
        built_in = built_in_tariffs()
        if str(source).lower() not in built_in:
            hint = suggest(str(source), sorted(built_in))
            raise InputError(f"'{source}' is neither a tariff file nor a built-in tariff. {hint}")
        entry = built_in[str(source).lower()]
        try:
            path = entry.load()
        except AttributeError:
            raise InputError(
                f"Your own module or folder '{entry.module}' hides the built-in tariffs. Work in another folder."
            ) from None
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Is it really the tariff file?")
    try:
        tariff = parse_tariff(path.read_bytes().decode(), path.resolve(), overrides)
        if len(tariff.domain.constraints) + len(tariff.outputs) + len(tariff.hints) > MAX_ENTRIES:
            raise InputError(f"it has over {MAX_ENTRIES:,} constraints, outputs and axes. Split the tariff.")
        if not tariff.domain.count:
            raise InputError("the domain is empty: no policy meets all the constraints. Loosen one.")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return tariff


def parse_tariff(text: str, path: Path = LOCAL_FILE, overrides: Mapping[str, Any] | None = None) -> Tariff:
    try:
        file = _File.model_validate(tomllib.loads(text.removeprefix("\ufeff")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        raise InputError(_explain(error)) from None
    columns: dict[str, Input | Output] = {**file.inputs, **file.outputs}
    names = Counter(fold(name) for name in [*file.inputs, *file.outputs])
    names.update(fold(s.column) for name, s in columns.items() if s.column and fold(s.column) != fold(name))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"'{repeated[0]}' names two columns (letter case is ignored). Rename one.")
    for key, value in (overrides or {}).items():
        if key not in file.parameters:
            raise InputError(f"'{key}' is not under [parameters]. {suggest(key, file.parameters)}")
        if isinstance(file.parameters[key], int | float) and isinstance(value, str):
            raise InputError(f"{key} must be a number such as {file.parameters[key]}, not '{value}'.")
        if value != file.parameters[key] and file.calculator and not file.calculator.takes(key):
            raise InputError(f"the calculator never sees '{key}'. A command takes it as an argument: \"{{{key}}}\".")
    parameters = {**file.parameters, **(overrides or {})}
    if file.calculator and file.calculator.workbook:
        _check_cells(file.calculator.cells, list(columns), parameters)
    return Tariff(
        name=file.name,
        text=text,
        path=path,
        domain=Domain(file.inputs, file.constraints),
        outputs=file.outputs,
        hints={name: Expression(hint, file.inputs, condition=False) for name, hint in file.axes.items()},
        calculator=file.calculator,
        parameters=parameters,
        tables=file.tables,
    )


def _check_cells(cells: Mapping[str, str], columns: list[str], parameters: Mapping[str, Any]) -> None:
    for name in cells:
        if name not in (known := [*columns, *parameters]):
            raise InputError(f"'{name}' under cells is no input, output or parameter. {suggest(name, known)}")
    for name, value in parameters.items():
        if name in columns:
            raise InputError(
                f"'{name}' is both a parameter and a column, and a workbook has one cell for it. Remove one."
            )
        if not isinstance(value, int | float | str):
            raise InputError(f"the parameter '{name}' has to fit a workbook's cell. Give one number or text.")


def parse_calculator(section: object, parameters: object = None) -> CalculatorSection:
    """A `[calculator]` on its own. Its `[parameters]` are checked too."""
    try:
        return _Call.model_validate({"calculator": section, "parameters": parameters or {}}).calculator
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def _explain(error: ValidationError) -> str:
    """The first problem in the user's words. An unknown key goes first: it is often the cause."""
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    path = [str(part) for part in problem["loc"][:3]]
    place = ".".join(path)
    if problem["type"] in ("literal_error", "bool_type", "missing"):
        place = ".".join(map(str, problem["loc"][: 3 + (path[-1] in ("years", "months"))]))
    if problem["type"] == "extra_forbidden":
        sections: dict[str, type[Section]] = {"inputs": Input, "outputs": Output, "calculator": CalculatorSection}
        path = list(map(str, problem["loc"]))
        place, section = ".".join(path), Period if len(path) > 3 else sections[path[0]] if len(path) > 1 else _File
        return (
            f"unknown key '{place}'. {suggest(path[-1], (f.alias or key for key, f in section.model_fields.items()))}"
        )
    if len(path) == 2 and path[1] in ("constraints", "name", "tables") and problem["type"] == "model_type":
        return f"'{path[1]}' stands under [{path[0]}]. Move it to the top of the file, above every section."
    if problem["type"] == "too_long":
        return f"{place} is over the limit of {problem['ctx']['max_length']:,} entries. Split the tariff."
    if problem["type"] == "missing":
        return f"'{place}' is missing. Add it; `gpmigrate init` writes an example."
    if problem["type"] == "string_pattern_mismatch":
        return f'{place} must name a file or module and a function, such as "legacy.py:price".'
    if place == "calculator.command" and problem["type"] == "list_type":
        return f'{place} must list the program and each argument, such as ["./legacy", "--batch"].'
    if problem["type"] == "model_type":
        return f"{place} must be a table of keys in braces; `gpmigrate init` writes an example."
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}."
