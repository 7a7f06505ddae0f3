"""Tells whether the calculator is the one that gave a run's evidence, from the hashes of its files."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from gpmigrate.calculators.belongings import Belongings, stamp
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.run.sources import Origin
from gpmigrate.storage import file_sha256
from gpmigrate.tariff import Tariff


def _on_disk(tariff: Tariff, names: Collection[str]) -> dict[str, str]:
    return {name: file_sha256(tariff.folder / name) if stamp(tariff.folder / name) else "" for name in names}


def _differing(known: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    return sorted(name for name in known.keys() & found.keys() if known[name] != found[name])


def edited_files(tariff: Tariff, calculator: Origin) -> list[str]:
    """Found without running it. Where the calculator is not at hand, as for an auditor, a missing file is no edit."""
    if not tariff.calculator:
        return []
    found = _on_disk(tariff, calculator.files)
    section = tariff.calculator
    line = " ".join([section.python or section.workbook or "", *section.arguments(tariff.parameters)])
    words = set(re.split(r"[\s=:./\\]+", line))
    named = [name for name, digest in calculator.files.items() if digest and set(Path(name).stem.split(".")) <= words]
    if not (any(found.values()) and all(found[name] for name in named)):
        found = {name: digest for name, digest in found.items() if digest and not _is_elsewhere(name)}
    return _differing(calculator.files, found)


def _is_elsewhere(name: str) -> bool:
    return name.startswith("/") or ":" in name


def _calculator(lineage: int, files: Mapping[str, str], written: Collection[str]) -> Origin:
    files = {name: files[name] for name in sorted(files) if name not in written}
    fingerprint = sha256(json.dumps(files).encode()) if files else ""
    return Origin(kind="calculator", lineage=lineage, sha256=fingerprint, files=files, written=sorted(written))


def renamed(calculator: Origin, earlier: Tariff, tariff: Tariff) -> Origin:
    """Another run's calculator, with its files named from this tariff's folder.

    A copied folder has its own copy of each file. But an installed module, such as a built-in tariff's, stays put.
    """
    module = ((earlier.calculator and earlier.calculator.python) or "").rpartition(":")[0]
    sources = [name for name in calculator.files if name.endswith(f"{module.rpartition('.')[2]}.py")]
    if module.endswith(".py") or not (module and sources) or any(stamp(tariff.folder / name) for name in sources):
        return calculator
    here = Belongings(tariff.folder)
    names = {name: here.name(earlier.folder / name) if name.endswith(".py") else name for name in calculator.files}
    files = {names[name]: digest for name, digest in calculator.files.items()}
    known = _calculator(calculator.lineage, files, calculator.written)
    return calculator.model_copy(update={"files": known.files, "sha256": known.sha256})


class Follower:
    """Keeps the ledger's present calculator in step with the one that answers."""

    def __init__(self, run: Run) -> None:
        self._tariff, self._ledger = run.tariff, run.ledger
        self.present = run.ledger.sources.present()

    def _is(self, known: Origin, files: Mapping[str, str]) -> bool:
        """Whether a calculator that has just loaded these files is the known one. Others it may open later."""
        is_covered = files.keys() <= {*known.files, *known.written}
        return is_covered and not _differing(known.files, _on_disk(self._tariff, known.files) | dict(files))

    def loaded(self, files: Mapping[str, str], written: Collection[str]) -> None:
        """A calculator whose files were never noted counts as the known one, and `answered` then notes them."""
        files = {name: digest for name, digest in files.items() if name not in written}
        if self.present.files and not self._is(self.present, files):
            self._change_to(files, written)

    def answered(self, files: Mapping[str, str], written: Collection[str]) -> list[str]:
        """Call it before the answers are stored. Returns the files that have changed since the last answer."""
        written = {*written, *self.present.written}
        files = {name: digest for name, digest in files.items() if name not in written}
        if edited := _differing(self.present.files, files):
            self._change_to(files, written)
        else:
            grown = _calculator(self.present.lineage, self.present.files | files, written)
            if (grown.files, grown.written) != (self.present.files, self.present.written):
                self._follow(grown)
        return edited

    def _change_to(self, files: dict[str, str], written: Collection[str]) -> None:
        latest = {known.lineage: known for known in self._ledger.sources.all("kind = 'calculator'")}
        for known in reversed(latest.values()):
            if known.files and self._is(known, files):
                self._follow(_calculator(known.lineage, known.files, known.written))
                return
        # An edited file stays in the fingerprint even if only some policies need it, and so does the absence of one.
        found = _on_disk(self._tariff, self.present.files)
        edited = {name: found[name] for name in _differing(self.present.files, found)}
        self._follow(_calculator(self._ledger.sources.new_lineage(), edited | files, written))

    def _follow(self, calculator: Origin) -> None:
        self._ledger.follow(calculator)
        self.present = calculator
