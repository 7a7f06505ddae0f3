"""The files of a run. `docs/architecture.md` describes the format."""

import hashlib
import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run.ledger import Ledger
from gpmigrate.run.seal import SEAL, broken_seal, is_sealed_name, unsealed
from gpmigrate.run.upgrade import FORMAT, Upgrade
from gpmigrate.storage import file_sha256, replacing
from gpmigrate.tariff import Tariff, parse_tariff
from gpmigrate.tariff.file import names_file

Record = TypeVar("Record", bound=BaseModel)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def quoted(argument: object) -> str:
    """For a command that the user may paste into a shell."""
    return subprocess.list2cmdline([str(argument)]) if os.name == "nt" else shlex.quote(str(argument))


def check_outside_runs(out: Path) -> None:
    """A run folder may hold a report or an export, but none in the place of its own files."""
    path = out.resolve()
    for folder in filter(Run.exists, path.parents[:2]):
        name = path.relative_to(folder).as_posix().lower()
        if is_sealed_name(name) or name.split("/")[0] in ("certificates", "trials"):
            raise InputError(f"Cannot write {out}: the run keeps its own files under such names. Name another file.")


class Setup(BaseModel):
    """What `fit` was given. It never changes."""

    format: int = FORMAT
    tariff_sha256: str
    tariff_paths: list[str]  # from the run folder, and in full: either may have moved
    parameters: dict[str, Any]
    parameter_files: dict[str, str]  # the SHA-256 of the file that a parameter names
    data_sha256: str | None
    model: str
    hyperparameters: dict[str, Any]
    seed: int
    tune: int = 0  # trials before the first fit

    @staticmethod
    def of(tariff: Tariff, run: Path, **choices: Any) -> "Setup":
        named = {key: value for key, value in tariff.parameters.items() if names_file(value, tariff.folder)}
        same_drive = tariff.path.drive == run.resolve().drive
        return Setup(
            tariff_sha256=sha256(tariff.text.encode()),
            tariff_paths=[os.path.relpath(tariff.path, run.resolve())] * same_drive + [str(tariff.path)],
            parameters=tariff.parameters,
            parameter_files={key: file_sha256(tariff.folder / value) for key, value in named.items()},
            **choices,
        )

    @property
    def identity(self) -> dict[str, Any]:
        """The setup without its paths: a file may move, as long as its content stays."""
        return self.model_dump(exclude={"tariff_paths", "format"}) | {"parameters": self.parameters_sha256}

    @property
    def parameters_sha256(self) -> str:
        return sha256(json.dumps(self.parameters | self.parameter_files, sort_keys=True).encode())


class StoredModel(BaseModel):
    """The learner's state is `data` and the weights. A model that can be written down has a formula beside it."""

    format: int = 0  # of the run in which it was fitted; the oldest do not say
    formula_sha256: str | None = None
    weights_sha256: str
    data: dict[str, Any]
    notes: dict[str, Any]  # the loop's state, stored with the model so that the two always agree

    @property
    def tuned(self) -> dict[str, Any]:
        return dict(self.data.get("tuned", {}))

    @property
    def sha256(self) -> str:
        return self.formula_sha256 or sha256(json.dumps([self.weights_sha256, self.data], sort_keys=True).encode())


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not Run.exists(path):
            raise InputError(f"There is no run in {path}. Start one with `gpmigrate fit`, or name it with --run.")
        self.setup = self._parse("run.json", path / "run.json", Setup)
        if self.setup.format > FORMAT:
            raise InputError(f"{path} was written by a newer gpmigrate. Upgrade to open it.")
        self._upgrade = Upgrade(path, self.setup.format, lambda: self.tariff)

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / "run.json").is_file()

    @staticmethod
    def _create(path: Path, setup: Setup) -> "Run":
        if others := [entry.name for entry in path.iterdir() if not entry.name.startswith(".")]:
            raise InputError(f"{path} already holds other files, such as {min(others)}. Name a new folder with --run.")
        with replacing(path / "run.json") as temporary:
            temporary.write_text(setup.model_dump_json(indent=1), encoding="utf-8")
        return Run(path)

    @staticmethod
    def begin(path: Path, setup: Setup, tariff: Tariff) -> "Run":
        """A new run, or the one that this same setup began. The caller holds the lock."""
        run = Run(path) if Run.exists(path) else None
        if run and run.setup.identity != setup.identity:
            changed = next(key for key, value in setup.identity.items() if run.setup.identity[key] != value)
            run._discard(changed.removesuffix("_sha256"))
            run = None
        run = run or Run._create(path, setup)
        run._furnish(tariff)
        return run

    def _furnish(self, tariff: Tariff) -> None:
        """Write whichever of the first files are missing, so that an interrupted start can be repeated."""
        if not (self.path / "tariff.toml").exists():
            with replacing(self.path / "tariff.toml") as temporary:
                temporary.write_bytes(tariff.text.encode())
        self.ledger.database.create()

    def _discard(self, changed: str) -> None:
        """A run whose calculator has neither answered nor been sent a batch may be set up anew."""
        if (self.path / "ledger.sqlite").exists():
            self.ledger.database.create()  # a kill may have left it without tables
            if self.ledger.counts_by_source():
                raise InputError(
                    f"{self.path} holds a run with paid answers and another {changed}. "
                    "Continue it with `gpmigrate refine`, or name a new folder with --run."
                )
            if self.tariff.is_batch and (waiting := len(self.ledger.outstanding())):
                raise InputError(
                    f"{self.path} holds a run with another {changed}, which is waiting for {waiting:,} answers. Hand "
                    f"them in with `gpmigrate tell FILE{self.option}`, then keep them with `gpmigrate fit --data "
                    f"{quoted(self.path)} --run NEW`. If nobody is pricing them, delete {self.path}."
                )
        for name in ("ledger.sqlite", "tariff.toml", "run.json"):
            (self.path / name).unlink(missing_ok=True)

    @staticmethod
    @contextmanager
    def alone(path: Path, *, may_be_read_only: bool = False) -> Iterator[None]:
        """No other command changes the run meanwhile."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(path / ".lock").acquire(timeout=0))
            except Timeout:
                raise InputError(f"Another gpmigrate process is working on {path}. Wait for it to finish.") from None
            except OSError:
                if not may_be_read_only:
                    raise
            yield

    @staticmethod
    @contextmanager
    def lock(path: Path, *, create: bool = False) -> Iterator[None]:
        """Whoever writes to a run's sealed files holds this."""
        if create:
            path.mkdir(parents=True, exist_ok=True)
        with Run.alone(path):
            for leftover in [*path.glob(".*.part"), *path.glob("*/.*.part")]:
                leftover.unlink()
            if Run.exists(path):
                Run(path)._upgrade.in_place()
            with unsealed(path):
                yield

    def file(self, name: str) -> Path:
        """Where to read one of the run's files in the present format."""
        paths = [folder / name for folder in self._upgrade.folders()]
        return next((path for path in reversed(paths) if path.exists()), paths[0])

    @property
    def is_sealed(self) -> bool:
        return self.file(SEAL).exists()

    def broken_seal(self) -> list[str]:
        return broken_seal(*self._upgrade.folders())

    @property
    def option(self) -> str:
        """What a suggested command needs to mean this run."""
        return "" if self.path == DEFAULT_RUN else f" --run {quoted(self.path)}"

    @cached_property
    def tariff(self) -> Tariff:
        text = self._checked("tariff.toml", self.setup.tariff_sha256).decode()
        paths = [(self.path.resolve() / path).resolve() for path in self.setup.tariff_paths]
        return parse_tariff(text, next(filter(Path.is_file, paths), paths[-1]), self.setup.parameters)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(partial(self.file, "ledger.sqlite"), self.tariff)

    def _damaged(self, name: str, how: str) -> InputError:
        remedy = "Restore it from a backup"
        if name.startswith("model"):
            remedy += f", or delete {self.path / 'model.json'} and run `gpmigrate refine` to refit on the kept answers"
        return InputError(f"{self.path / name} {how}. {remedy}.")

    def _checked(self, name: str, expected: str) -> bytes:
        if not (self.path / name).is_file():
            raise self._damaged(name, "is missing")
        content = (self.path / name).read_bytes()
        if sha256(content) != expected:
            raise self._damaged(name, "has changed since the run wrote it")
        return content

    def read(self, name: str, kind: type[Record]) -> Record:
        return self._parse(name, self.file(name), kind)

    def _parse(self, name: str, path: Path, kind: type[Record]) -> Record:
        try:
            return kind.model_validate_json(path.read_bytes())
        except ValidationError:
            raise self._damaged(name, "is damaged") from None

    def write(self, name: str, record: BaseModel, indent: int | None = 1) -> None:
        (self.path / name).parent.mkdir(exist_ok=True)
        with replacing(self.path / name) as temporary:
            temporary.write_text(record.model_dump_json(indent=indent), encoding="utf-8")

    def model(self) -> StoredModel | None:
        return self.read("model.json", StoredModel) if (self.path / "model.json").exists() else None

    def require_model(self) -> StoredModel:
        if model := self.model():
            return model
        raise InputError(f"{self.path} has no model yet. Repeat `gpmigrate fit` to finish it.")

    def read_model_files(self, model: StoredModel) -> tuple[bytes | None, bytes]:
        """The formula, if there is one, and the learner's weights."""
        formula = model.formula_sha256 and self._checked(_formula_name(model.formula_sha256), model.formula_sha256)
        return formula or None, self._checked(_weights_name(model.weights_sha256), model.weights_sha256)

    def store_model(self, data: dict[str, Any], formula: bytes | None, weights: bytes, notes: dict[str, Any]) -> str:
        """The manifest is replaced in one step, after the files that it names are on disk."""
        model = StoredModel(format=FORMAT, weights_sha256=sha256(weights), data=data, notes=notes)
        files = {_weights_name(model.weights_sha256): weights}
        if formula:
            model.formula_sha256 = sha256(formula)
            files[_formula_name(model.formula_sha256)] = formula
        for name, content in files.items():
            with replacing(self.path / name) as temporary:
                temporary.write_bytes(content)
        self.write("model.json", model, indent=None)
        for old in self.path.glob("model-*.safetensors"):
            if old.name not in files:
                old.unlink()
        return self.require_model().sha256


def _formula_name(digest: str) -> str:
    return f"model-formula-{digest[:12]}.safetensors"


def _weights_name(digest: str) -> str:
    return f"model-{sha256(digest.encode())[:12]}.safetensors"
