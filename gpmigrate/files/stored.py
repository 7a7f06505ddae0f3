"""The bytes of a table's file, which may be packed with gzip or zip. Nothing is unpacked to disk."""

import io
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from gpmigrate.errors import InputError
from gpmigrate.files.source import GZIP, READABLE, ZIP

MAX_UNPACKED_BYTES = 4_000_000_000


class Stored:
    def __init__(self, path: Path) -> None:
        self.path, self._packing, self._member = path, path.suffix.lower(), ""
        self.suffix = self._packing  # of the table itself
        if self._packing == GZIP:
            self.suffix = Path(path.stem).suffix.lower()
            self.suffix = self.suffix if self.suffix in READABLE else ".csv"
            self._measure()
        elif self._packing == ZIP:
            member = self._only_table()
            self._member, self.suffix = member.filename, PurePosixPath(member.filename).suffix.lower()
            self._check(member.file_size)

    def _only_table(self) -> zipfile.ZipInfo:
        with zipfile.ZipFile(self.path) as archive:
            paths = {entry: PurePosixPath(entry.filename) for entry in archive.infolist()}
        # A Mac adds a hidden file for each one that it packs.
        tables = [e for e, path in paths.items() if path.suffix.lower() in READABLE and not path.name.startswith(".")]
        if len(tables) != 1:
            names = ", ".join(entry.filename for entry in tables[:5])
            held = f"{len(tables):,} tables ({names})" if tables else "no table"
            raise InputError(f"{self.path} holds {held}. Unpack it, and name the file that is to be read.")
        if tables[0].flag_bits & 1:
            raise InputError(f"{self.path} has a password. Unpack it, and name the file that is to be read.")
        return tables[0]

    def _measure(self) -> None:
        """A gzip file does not state its size."""
        size = 0
        with self.open() as file:
            try:
                while block := file.read(1 << 22):
                    self._check(size := size + len(block))
            except OSError as error:
                raise InputError(f"Cannot unpack {self.path}: {error}. Have it packed anew.") from None

    def _check(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise InputError(f"{self.path} unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB. Unpack it first.")

    def open(self) -> Any:
        """To be read from start to end."""
        if self._packing == ZIP:
            with zipfile.ZipFile(self.path) as archive:
                return archive.open(self._member)
        return pa.input_stream(self.path, compression="gzip" if self._packing == GZIP else None)

    def text(self, encoding: str) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding)

    def whole(self) -> Path | io.BytesIO:
        """For a format that is read in any order."""
        if self._packing not in (GZIP, ZIP):
            return self.path
        with self.open() as file:
            return io.BytesIO(file.read())
