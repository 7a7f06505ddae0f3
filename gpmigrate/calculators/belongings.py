"""The files that make up a calculator, each with the SHA-256 of what the calculator found in it."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpmigrate.errors import InputError
from gpmigrate.storage import file_sha256

_COARSEST_CLOCK_SECONDS = 3  # a file this young could change again and keep its time stamp
_TICK_SECONDS = 0.02  # by which a file's time stamp may lag behind the clock
_CODE = re.compile(r"\.(bat|cmd|dll|exe|jar|jl|js|m|pl|ps1|py|pyd|r|rb|sas|sh|so|vbs)$", re.IGNORECASE)


class Stamp(NamedTuple):
    """What changes when a file is written."""

    modified: float
    size: int
    inode: int


def stamp(path: Path) -> Stamp | None:
    """None if there is no such file."""
    if not os.path.isfile(path):  # noqa: PTH113 - any text may be tried
        return None
    found = path.stat()
    return Stamp(found.st_mtime, found.st_size, found.st_ino)


class Belongings:
    """A file's name is its path from the tariff's folder, or its whole path if it lies elsewhere.

    What the calculator writes itself is no part of it. Native code and other programs write unseen, so a file is on
    trial until the first answer that involves it: a change while the calculator works counts as its own doing.
    Any other change is an edit, and so is any unseen change to code.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, str] = {}
        self._hashed: dict[str, tuple[Stamp, float]] = {}
        self._certain: set[str] = set()
        self._written: set[str] = set()
        self._on_trial: dict[str, Stamp | None] = {}
        self._began = float("inf")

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
        now = stamp(path)
        if name not in self._read and not _CODE.search(name):
            self._on_trial.setdefault(name, now)
            if now and self._began - _TICK_SECONDS <= now.modified <= time.time() + _TICK_SECONDS:
                self._written.add(name)
        if not now or name in self.written:
            return
        state = now, path.stat().st_ctime  # which also shows an edit that has kept the file's date
        if self._hashed.get(name) != state:
            self._read[name] = file_sha256(path)
            if now.modified < time.time() - _COARSEST_CLOCK_SECONDS:
                self._hashed[name] = state

    def note_written(self, path: Path) -> None:
        self._written.add(self.name(path))

    def note_certain(self, path: Path) -> None:
        """A file that belongs to the calculator even if the calculator writes to it."""
        self._certain.add(self.name(path))
        self.note_read(path)

    def note_listed(self, names: Iterable[str]) -> None:
        for name in names:
            if not stamp(path := self._folder / name):
                raise InputError(f"[calculator] lists '{name}', and {path} is no file. Restore it, or correct `files`.")
            self.note_certain(Path(name))

    @contextmanager
    def at_work(self, *, answering: bool = True) -> Iterator[None]:
        """While the calculator loads or answers."""
        self._on_trial = {name: stamp(self._folder / name) for name in list(self._on_trial)}
        self._began = time.time()
        try:
            yield
        finally:
            self._began = float("inf")
            self._written |= {name for name, was in list(self._on_trial.items()) if stamp(self._folder / name) != was}
        if answering:
            self._on_trial.clear()


def paths_among(arguments: Iterable[str]) -> list[Path]:
    """What a program's arguments could name, whole or after an equals sign."""
    return [Path(part) for whole in arguments for part in (whole, whole.partition("=")[2]) if part]
