"""A calculator that is a program: CSV with a header on stdin, and on stdout. No shell is involved."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.calculators.base import ChunkError, timed_out
from gpmigrate.calculators.belongings import Belongings, paths_among
from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.files.answers import OutputReader
from gpmigrate.processes import Tree, describe_exit
from gpmigrate.tariff import Tariff

_SHOWN_BYTES = 400


class CommandCalculator:
    def __init__(self, tariff: Tariff) -> None:
        assert tariff.calculator
        self._tariff, self._timeout, self.retries = tariff, tariff.calculator.timeout, tariff.calculator.retries
        self._name, *arguments = tariff.calculator.arguments(tariff.parameters)
        is_path = os.sep in self._name or "/" in self._name
        if not (program := shutil.which(str(tariff.folder / self._name) if is_path else self._name)):
            raise InputError(
                f"Cannot run the calculator '{self._name}': there is no such program, or it is not executable. "
                f'Give each argument apart, and a path from {tariff.folder}, as in command = ["./legacy", "--batch"].'
            )
        self._command = [str(Path(program).absolute()), *arguments]
        self._read = OutputReader(tariff)
        self._listed, self._belongings = tariff.calculator.files, Belongings(tariff.folder)
        self._note_files()

    @property
    def files(self) -> dict[str, str]:
        return self._belongings.files

    @property
    def written(self) -> frozenset[str]:
        return self._belongings.written

    def _note_files(self) -> None:
        self._belongings.note_certain(Path(self._command[0]))
        self._belongings.note_listed(self._listed)
        for path in paths_among(self._command[1:]):
            self._belongings.note_read(path)

    def close(self) -> None:
        """No process outlasts its chunk."""

    def __call__(self, levels: Ints) -> Floats:
        domain = self._tariff.domain
        cells = {
            name: list(map(spec.show, column))
            for name, spec, column in zip(domain.names, domain.inputs, levels.T, strict=True)
        }
        self._note_files()
        # Windows cannot delete a file that a killed process has not yet let go of.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            asked, answer = Path(scratch, "asked.csv"), Path(scratch, "answer.csv")
            pd.DataFrame(cells).to_csv(asked, index=False)
            with self._belongings.at_work():
                self._run(asked, answer)
            try:
                echoed, outputs = self._read(answer, len(levels))
            except InputError as error:
                kind = CalculatorError if answer.read_bytes().strip() else ChunkError
                raise kind(f"printed no usable table: {str(error).replace(str(answer), 'its output')}") from None
        if len(outputs) != len(levels):
            raise ChunkError(f"printed {len(outputs):,} rows for {len(levels):,} policies")
        is_told = (echoed >= 0).any(axis=1) | np.isfinite(outputs).any(axis=1)  # a rejection may repeat nothing
        known = (echoed[is_told] >= 0).all(axis=0)
        if (echoed != levels)[is_told][:, known].any():
            if not is_told.all():
                raise ChunkError("printed its rows in another order, and left out the inputs of some")
            own, theirs = (np.argsort(row_keys(rows)) for rows in (levels, echoed))
            if not np.array_equal(levels[own], echoed[theirs]):
                raise CalculatorError(
                    "printed inputs other than those it was given. Keep the rows' order, or print all inputs"
                )
            outputs[own] = outputs[theirs]
        return outputs

    def _run(self, asked: Path, answer: Path) -> None:
        """Through files, not pipes: a child that the program leaves behind would hold a pipe open."""
        with asked.open("rb") as stdin, answer.open("wb") as stdout, tempfile.TemporaryFile() as stderr:
            try:
                tree = Tree(self._command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=self._tariff.folder)
            except OSError as error:
                raise CalculatorError(f"could not be started: {error}") from None
            try:
                code = tree.root.wait(self._timeout)
            except subprocess.TimeoutExpired:
                raise timed_out(self._timeout) from None
            finally:
                if tree.root.returncode == 0:
                    tree.let_go()
                else:
                    tree.kill()
            if code:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _SHOWN_BYTES))
                said = " ".join(stderr.read().decode(errors="replace").split())
                raise ChunkError(f"{describe_exit(code)}{f': {said}' if said else ''}")
