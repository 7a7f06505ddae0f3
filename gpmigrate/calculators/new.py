"""The calculator that is to replace the run's own: how it is called, and which files it consists of."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpmigrate.calculators.fingerprint import edited_files
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.run.sources import Origin
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.calculator import CalculatorSection


class NewCalculator(BaseModel):
    """A file of results is a batch calculator that consists of that file."""

    name: str  # as the user has named it
    section: dict[str, Any]  # the keys of a `[calculator]`
    parameters: dict[str, Any] = {}
    folders: list[str]  # where it runs: from the run folder, and in full
    files: dict[str, str] = {}

    @property
    def call(self) -> str:
        """What stays the same when its files are edited."""
        return json.dumps([self.folders[0], self.section, self.parameters], sort_keys=True)

    @property
    def fingerprint(self) -> str:
        return sha256(json.dumps([self.section, self.parameters, self.files], sort_keys=True).encode())

    def tariff(self, run: Run) -> Tariff:
        """The run's tariff, with this calculator in the place of the old one."""
        folders = [(run.path.resolve() / folder).resolve() for folder in self.folders]
        at_hand = (folder for folder in folders if any((folder / name).is_file() for name in self.files))
        return replace(
            run.tariff,
            path=next(at_hand, Path(self.folders[-1])) / run.tariff.path.name,
            calculator=CalculatorSection.model_validate(self.section),
            parameters=self.parameters,
        )

    def edit(self, run: Run) -> str | None:
        """What to tell the user, if its files are no longer these."""
        names = edited_files(self.tariff(run), Origin(kind="calculator", lineage=0, files=self.files))
        return f"The new calculator has changed: {', '.join(names)}." if names else None
