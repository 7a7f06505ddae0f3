"""A calculator that is a Python function from a data frame of policies to a data frame of outputs."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import pandas as pd

from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.tariff import Tariff


class PythonCalculator:
    def __init__(self, tariff: Tariff) -> None:
        self._target, self._folder, self._parameters = (
            str(tariff.calculator),
            tariff.folder,
            tariff.parameters,
        )

    @contextmanager
    def _at_home(self) -> Iterator[None]:
        """Its own folder's files and modules are within reach, and what it prints stays out of our output."""
        sys.path.insert(0, str(self._folder))
        try:
            with chdir(self._folder if self._folder.is_dir() else "."), redirect_stdout(sys.stderr):
                yield
        finally:
            sys.path.remove(str(self._folder))

    @cached_property
    def function(self) -> Callable[..., Any]:
        source, name = self._target.rsplit(":", 1)
        try:
            with self._at_home():
                module: Any = self._run_file(source) if source.endswith(".py") else importlib.import_module(source)
            function: Callable[..., Any] = reduce(getattr, name.split("."), module)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot load the calculator {self._target} from {self._folder}: {_describe(error)}. "
                "Correct it, or the [calculator] line of the tariff file."
            ) from error
        return function

    def _run_file(self, source: str) -> Any:
        spec = importlib.util.spec_from_file_location(f"_calculator_{Path(source).stem}", self._folder / source)
        assert spec
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # Compiled from source: cached bytecode would hide a fix made within the same second.
        exec(compile((self._folder / source).read_bytes(), str(spec.origin), "exec"), vars(module))
        return module

    def __call__(self, policies: pd.DataFrame) -> Any:
        function = self.function
        try:
            with self._at_home():
                return function(policies, **self._parameters)
        except (Exception, SystemExit) as error:
            raise CalculatorError(f"The calculator {self._target} raised {_describe(error)}.") from error


def _describe(error: BaseException) -> str:
    """The error, and the deepest line of the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename != __file__ and "site-packages" not in f.filename and f.filename[0] != "<"]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"
