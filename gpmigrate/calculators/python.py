"""A calculator that is a Python function from a data frame of policies to a data frame of outputs.

It runs in a process of its own, so that its modules, its output and its crashes stay its own. A workbook becomes
such a function there.
"""

import multiprocessing
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats, Ints
from gpmigrate.calculators.base import ChunkError, timed_out
from gpmigrate.calculators.host import Order, Report
from gpmigrate.calculators.wiring import Wiring
from gpmigrate.errors import CalculatorError, InputError, require_extra
from gpmigrate.processes import Tree, describe_exit, handing_over
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.columns import fold
from gpmigrate.tariff.file import built_in_tariffs

_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; from gpmigrate.calculators.host import serve; "
    "gc.freeze(); gc.enable(); serve(int(sys.argv[1]))"  # sweeping pandas's objects would slow its start and its end
)
_START_SECONDS, _EXIT_SECONDS, _GLANCE_SECONDS = 600.0, 5.0, 0.2


class Process:
    """A process that waits for a calculator, and then for its chunks. Starting it runs none of the user's code."""

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._tree = Tree(
                [sys.executable, "-c", _START, str(theirs.fileno()), *(str(Path(p).absolute()) for p in sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__ or subprocess.DEVNULL,
                **handing_over(theirs.fileno()),
            )
        self._kill = weakref.finalize(self, self._tree.kill)
        self._has_started = False

    @property
    def is_alive(self) -> bool:
        return self._kill.alive

    def ask(self, message: Any, seconds: float) -> Report:
        """Raises ChunkError if no report comes, and the process is then gone."""
        try:
            if not self._has_started:
                self._receive(_START_SECONDS)
                self._has_started = True
            self._pipe.send(message)
            return self._receive(seconds)
        except (EOFError, OSError):
            self.close()
            raise ChunkError(describe_exit(self._tree.root.returncode)) from None
        except BaseException:
            self._kill()
            raise

    def _receive(self, seconds: float) -> Report:
        deadline = time.monotonic() + seconds
        while not self._pipe.poll(min(seconds, _GLANCE_SECONDS)):
            if self._tree.root.poll() is not None:  # a process that it has forked holds the pipe open
                raise EOFError
            if time.monotonic() >= deadline:
                raise timed_out(seconds)
        report: Report = self._pipe.recv()
        return report

    def close(self) -> None:
        """The calculator gets a moment to flush its own files."""
        self._pipe.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._tree.root.wait(_EXIT_SECONDS * self._has_started)
        finally:
            self._kill()


class PythonCalculator:
    def __init__(self, tariff: Tariff, process: Process | None = None) -> None:
        section = tariff.calculator
        assert section
        self._tariff, self._timeout = tariff, section.timeout
        self.retries = section.retries if "retries" in section.model_fields_set else 1
        packages = sorted({entry.module for entry in built_in_tariffs().values()})
        if section.workbook:
            require_extra("workbook", "A workbook as the calculator")
        target, wiring = (section.workbook, Wiring.of(tariff)) if section.workbook else (str(section.python), None)
        self._order = Order(target, tariff.folder, section.files, tariff.parameters, packages, wiring)
        self._load(process or Process())

    def _load(self, process: Process) -> None:
        self._process = process
        try:
            reason = self._ask(self._order).raised
        except ChunkError as error:
            reason = f"it {error}"
        if reason:
            process.close()
            raise InputError(
                f"Cannot load the calculator {self._order.target} from {self._order.folder}: {reason}. "
                "Correct it, or the [calculator] line of the tariff file."
            )

    def _ask(self, message: Any) -> Report:
        report = self._process.ask(message, self._timeout)
        self.files, self.written = report.files, report.written
        if report.refusal:
            self.close()
            raise report.refusal
        return report

    def __call__(self, levels: Ints) -> Floats:
        if not self._process.is_alive:
            self._load(Process())
        report = self._ask(self._tariff.domain.native(levels))
        if report.raised:
            raise ChunkError(f"raised {report.raised}")
        outputs = []
        for name, spec in self._tariff.outputs.items():
            names = fold(name), fold(spec.column or name)
            found = [values for column, values in report.columns if fold(column) in names]
            if len(found) != 1:
                returned = ", ".join(column for column, _ in report.columns)
                raise CalculatorError(f"must return one column '{name}', and returned: {returned}")
            outputs += found
        return np.column_stack(outputs)

    def close(self) -> None:
        self._process.close()
