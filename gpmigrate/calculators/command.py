"""A calculator that is a program: CSV with a header on stdin, and on stdout. No shell is involved."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints, row_keys
from gpmigrate.calculators.base import ChunkError
from gpmigrate.calculators.belongings import Belongings, stamp
from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.files.answers import read_outputs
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
        self._listed, self._belongings = tariff.calculator.files, Belongings(tariff.folder)
        # An argument may name a script or a table, also after an equals sign, or else a log.
        self._named = {tariff.folder / part for whole in arguments for part in (whole, whole.partition("=")[2])}
        self._unproven = self._named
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
        for path in self._named:
            self._belongings.note_read(path)

    @contextmanager
    def _watching_files(self) -> Iterator[None]:
        """A named file that changes during the first call is the program's to write. A later change is an edit."""
        self._note_files()
        before = {path: stamp(path) for path in self._unproven}
        try:
            yield
        finally:
            for path in before:
                if stamp(path) != before[path]:
                    self._belongings.note_written(path)
        self._unproven = set()

    def __call__(self, levels: Ints) -> Floats:
        domain = self._tariff.domain
        cells = {
            name: list(map(spec.show, column))
            for name, spec, column in zip(domain.names, domain.inputs, levels.T, strict=True)
        }
        with tempfile.TemporaryDirectory() as scratch:
            asked, answer = Path(scratch, "asked.csv"), Path(scratch, "answer.csv")
            pd.DataFrame(cells).to_csv(asked, index=False)
            with self._watching_files():
                self._run(asked, answer)
            try:
                echoed, outputs = read_outputs(answer, self._tariff)
            except InputError as error:
                kind = CalculatorError if answer.read_bytes().strip() else ChunkError
                raise kind(f"printed no usable table: {str(error).replace(str(answer), 'its output')}") from None
        if len(outputs) != len(levels):
            raise ChunkError(f"printed {len(outputs):,} rows for {len(levels):,} policies")
        known = (echoed >= 0).all(axis=0)
        if (echoed[:, known] != levels[:, known]).any():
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
                process = subprocess.Popen(
                    self._command,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self._tariff.folder,
                    start_new_session=True,
                )
            except OSError as error:
                raise CalculatorError(f"could not be started: {error}") from None
            try:
                code = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                raise ChunkError(f"ran into its timeout of {self._timeout:g} seconds") from None
            finally:
                if process.poll() is None:
                    _kill(process)
            if code:
                stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _SHOWN_BYTES))
                said = " ".join(stderr.read().decode(errors="replace").split())
                raise ChunkError(f"exited with code {code}{f': {said}' if said else ''}")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
