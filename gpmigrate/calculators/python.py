"""A calculator that is a Python function from a data frame of policies to a data frame of outputs."""

import importlib
import importlib.util
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats, Ints
from gpmigrate.calculators.base import ChunkError
from gpmigrate.calculators.belongings import Belongings
from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.columns import fold


class PythonCalculator:
    retries = 1

    def __init__(self, tariff: Tariff) -> None:
        assert tariff.calculator
        self._tariff, self._target, self._folder = tariff, str(tariff.calculator.python), tariff.folder
        self._belongings = Belongings(tariff.folder)
        self._belongings.note_listed(tariff.calculator.files)
        self._function = self._load()

    @property
    def files(self) -> dict[str, str]:
        return self._belongings.files

    @property
    def written(self) -> frozenset[str]:
        return self._belongings.written

    @contextmanager
    def _at_home(self) -> Iterator[None]:
        """Its own folder's files and modules are within reach, and what it prints stays out of our output."""
        sys.path.insert(0, str(self._folder))
        try:
            with chdir(self._folder if self._folder.is_dir() else "."), redirect_stdout(sys.stderr):
                yield
        finally:
            sys.path.remove(str(self._folder))

    def _load(self) -> Callable[..., Any]:
        source, name = self._target.rsplit(":", 1)
        try:
            with self._at_home():
                module: Any = self._run_file(source) if source.endswith(".py") else importlib.import_module(source)
            self._belongings.note_certain(Path(module.__file__))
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

    def __call__(self, levels: Ints) -> Floats:
        policies = pd.DataFrame(self._tariff.domain.native(levels))
        try:
            with self._at_home():
                answer = self._function(policies.copy(), **self._tariff.parameters)
        except (Exception, SystemExit) as error:
            raise ChunkError(f"raised {_describe(error)}") from None
        return self._outputs(answer, policies)

    def _outputs(self, answer: Any, policies: pd.DataFrame) -> Floats:
        if not isinstance(answer, pd.DataFrame):
            raise CalculatorError(f"returned {type(answer).__name__}, not a pandas DataFrame")
        if len(answer) != len(policies):
            raise CalculatorError(f"returned {len(answer):,} rows for {len(policies):,} policies")
        if answer.index.dtype.kind == "i" and np.array_equal(np.sort(answer.index), policies.index):
            answer = answer.sort_index()  # grouping or sorting keeps each row's label
        echoed = [name for name in policies if list(answer.columns).count(name) == 1]
        asked, echo = (list(frame[echoed].itertuples(index=False)) for frame in (policies, answer))
        if asked != echo and Counter(map(str, asked)) == Counter(map(str, echo)):
            raise CalculatorError("returned the policies in another order. Keep their order or their index")
        columns, returned = [], ", ".join(map(str, answer.columns))
        for name, spec in self._tariff.outputs.items():
            found = [
                i for i, column in enumerate(answer.columns) if fold(column) in (fold(name), fold(spec.column or name))
            ]
            if len(found) != 1:
                raise CalculatorError(f"must return one column '{name}', and returned: {returned}")
            columns.append(
                pd.to_numeric(answer.iloc[:, found[0]], errors="coerce").to_numpy(np.float64, na_value=np.nan)
            )
        return np.column_stack(columns)


def _describe(error: BaseException) -> str:
    """The error, and the deepest line of the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename != __file__ and "site-packages" not in f.filename and f.filename[0] != "<"]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"
