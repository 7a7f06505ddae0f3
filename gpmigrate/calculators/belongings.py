"""The files that make up a calculator, each with the SHA-256 of what the calculator found in it."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from gpmigrate.errors import InputError
from gpmigrate.storage import file_sha256

_COARSEST_CLOCK_SECONDS = 3  # a file this young could change again and keep its time stamp

Stamp = tuple[int, int, int, int]


def stamp(path: Path) -> Stamp | None:
    """What changes when a file is written. None if there is no such file."""
    if not os.path.isfile(path):  # noqa: PTH113 - any text may be tried
        return None
    found = path.stat()
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


class Belongings:
    """A file's name is its path from the tariff's folder, or its whole path if it lies elsewhere."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, str] = {}
        self._settled: dict[str, Stamp] = {}
        self._certain: set[str] = set()
        self._written: set[str] = set()

    @property
    def files(self) -> dict[str, str]:
        written = self.written
        return {name: sha256 for name, sha256 in sorted(self._read.items()) if name not in written}

    @property
    def written(self) -> frozenset[str]:
        return frozenset(self._written - self._certain)

    def name(self, path: Path) -> str:
        whole = Path(os.path.normpath(self._folder / path))
        return (whole.relative_to(self._folder) if whole.is_relative_to(self._folder) else whole).as_posix()

    def note_read(self, path: Path) -> None:
        name, path = self.name(path), self._folder / path
        if name not in self.written and (now := stamp(path)) and self._settled.get(name) != now:
            self._read[name] = file_sha256(path)
            if now[0] / 1e9 < time.time() - _COARSEST_CLOCK_SECONDS:
                self._settled[name] = now

    def note_written(self, path: Path) -> None:
        self._written.add(self.name(path))

    def note_certain(self, path: Path) -> None:
        """A file that belongs to the calculator even if the calculator writes to it."""
        self._certain.add(self.name(path))
        self.note_read(path)

    def note_listed(self, names: Iterable[str]) -> None:
        for name in names:
            if not stamp(self._folder / name):
                raise InputError(
                    f"[calculator] lists '{name}', and {self._folder / name} is no file. Restore it, or correct `files`."
                )
            self.note_certain(Path(name))
