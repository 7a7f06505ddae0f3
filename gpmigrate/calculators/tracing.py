"""Sees which files of its folder a Python calculator imports, opens and runs. Only for the calculator's own process."""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from gpmigrate.calculators.belongings import Belongings, paths_among

_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


class Tracer:
    def __init__(self, folder: Path, belongings: Belongings) -> None:
        self._folder, self._belongings = folder, belongings
        # A virtual environment often lies in the tariff's folder.
        installed = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), *site.getsitepackages()]
        libraries = map(Path, [*installed, site.getusersitepackages(), str(Path(__file__).parents[1])])
        self._foreign = [library for library in libraries if not folder.is_relative_to(library)]
        self._imported: set[Path] = set()
        self._thread = threading.local()
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "import": lambda _, extension, *rest: self._read([extension]),
            "ctypes.dlopen": lambda library: self._read([library]),
            "sqlite3.connect": self._connect,
            "os.rename": lambda _, target, *rest: self._write(target),
            "os.system": self._run,
            "subprocess.Popen": lambda _, command, folder, *rest: self._run(command, folder),
        }

    def start(self) -> None:
        usual = SourceFileLoader.path_stats

        def path_stats(loader: SourceFileLoader, path: str) -> Mapping[str, Any]:
            if not self._own(path):
                return usual(loader, path)
            self.note_module(Path(path))
            raise OSError  # which makes Python compile the source: bytecode hides an edit within the same second

        SourceFileLoader.path_stats = path_stats  # type: ignore[method-assign, assignment]
        sys.addaudithook(self._hear)

    def note_module(self, path: Path) -> None:
        """What runs is the source as it is now, though a traceback may later read an edited one."""
        self._imported.add(Path(os.path.abspath(path)))  # noqa: PTH100 - a link in the folder counts as its file
        self._belongings.note_read(path.absolute())

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers and not getattr(self._thread, "is_noting", False):
            self._thread.is_noting = True  # hashing a file opens it too
            try:
                with suppress(OSError, ValueError):  # the calculator's own attempt will meet the same error
                    self._handlers[event](*arguments)
            finally:
                self._thread.is_noting = False

    def _own(self, named: Any) -> Path | None:
        if not isinstance(named, str | bytes | os.PathLike):
            return None
        for spelling in (os.path.abspath, os.path.realpath):  # a drive letter or a link may lead to the folder
            path = Path(spelling(os.fsdecode(named)))
            if any(map(path.is_relative_to, self._foreign)) or "__pycache__" in path.parts:
                return None
            if path.is_relative_to(self._folder):
                return path
        return None

    def _read(self, names: Iterable[Any]) -> None:
        for path in filter(None, map(self._own, names)):
            if path not in self._imported:
                self._belongings.note_read(path)

    def _write(self, named: Any) -> None:
        if path := self._own(named):
            self._belongings.note_written(path)

    def _open(self, named: Any, _: str | None, flags: int) -> None:
        if flags & _WRITING:
            self._write(named)
        else:
            self._read([named])

    def _connect(self, database: Any) -> None:
        is_uri = isinstance(database, str) and database.startswith("file:")
        self._read([unquote(urlsplit(database).path) if is_uri else database])

    def _run(self, command: Any, folder: Any = None) -> None:
        """A shell's line is taken apart at its spaces and quotes."""
        wholes = list(map(os.fsdecode, [command] if isinstance(command, str | bytes | os.PathLike) else command))
        words = [word for whole in wholes for word in (whole, *whole.split('"'), *whole.split())]
        self._read(Path(os.fsdecode(folder or "."), path) for path in paths_among(words))
