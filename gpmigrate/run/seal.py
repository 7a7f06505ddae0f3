"""The seal lists every file of a run with its SHA-256. It is absent while a command is writing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from gpmigrate.errors import InputError
from gpmigrate.storage import file_sha256, replacing

SEAL = "seal.json"
_SEALED = (
    *("run.json", "tariff.toml", "ledger.sqlite", "model.json", "model-*"),
    *("attempts.json", "comparisons.json", "certificates/[0-9]*"),
)


def is_sealed_name(name: str) -> bool:
    return name == SEAL or any(fnmatchcase(name, pattern) for pattern in _SEALED)


def _hashes(*folders: Path) -> dict[str, str]:
    """A later folder's file takes the place of an earlier one's."""
    found = ((folder, path) for folder in folders for pattern in _SEALED for path in folder.glob(pattern))
    paths = {path.relative_to(folder).as_posix(): path for folder, path in found}
    return {name: file_sha256(paths[name]) for name in sorted(paths)}


def _text(hashes: dict[str, str]) -> bytes:
    return json.dumps(hashes, indent=1).encode()


def _read(folder: Path) -> dict[str, str] | None:
    try:
        sealed = json.loads((folder / SEAL).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return sealed if isinstance(sealed, dict) else None


@contextmanager
def unsealed(folder: Path) -> Iterator[None]:
    """A file that the command leaves alone keeps its old hash, so that sealing anew hides no change to it."""
    sealed, before = _read(folder) or {}, _hashes(folder)
    (folder / SEAL).unlink(missing_ok=True)
    try:
        yield
    finally:
        if (folder / "run.json").exists():
            after = _hashes(folder)
            kept = {name: digest for name, digest in sealed.items() if before.get(name) == after.get(name)}
            # A lost model is fitted again under another name, but a lost certificate stays lost.
            kept = {name: digest for name, digest in kept.items() if name in after or not name.startswith("model")}
            # On a full disk the command's own error says more, and `status` points out the missing seal.
            with suppress(InputError), replacing(folder / SEAL) as temporary:
                temporary.write_bytes(_text(after | kept))


def carry_seal(folder: Path, changes: Path, *, had_seal: bool) -> None:
    """Seal the files in `changes`, which will replace the folder's. What was broken or missing stays so."""
    sealed = _read(folder) if had_seal or (folder / SEAL).exists() else _hashes(folder)
    if sealed is None:
        return
    is_edited = (folder / SEAL).exists() and (folder / SEAL).read_bytes() != _text(sealed)
    for name, digest in _hashes(changes).items():
        if sealed.get(name) == (file_sha256(folder / name) if (folder / name).exists() else None):
            sealed[name] = digest
    with replacing(changes / SEAL) as temporary:
        temporary.write_bytes(_text(sealed) + b"\n" * is_edited)


def broken_seal(*folders: Path) -> list[str]:
    """What has changed since the last command that wrote to the run."""
    folder = next((folder for folder in reversed(folders) if (folder / SEAL).exists()), folders[0])
    sealed, found = _read(folder), _hashes(*folders)
    if sealed is None:
        return [f"{SEAL} is missing or damaged. If a command was interrupted, repeat it."]
    changed = [name for name in sorted(sealed | found) if sealed.get(name) != found.get(name)]
    if not changed and (folder / SEAL).read_bytes() != _text(sealed):
        changed = [SEAL]
    return [f"{name} {'has changed' if name in found or name == SEAL else 'is missing'}." for name in changed]
