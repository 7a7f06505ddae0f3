"""The process in which a Python calculator or a workbook runs. To start quickly, it imports little but pandas."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpmigrate.arrays import Floats
from gpmigrate.calculators.belongings import Belongings
from gpmigrate.calculators.tracing import Tracer
from gpmigrate.calculators.wiring import Wiring
from gpmigrate.errors import CalculatorError, GpmigrateError, InputError


class Order(NamedTuple):
    """The first message to the process. Each later one holds the columns of a chunk."""

    target: str
    folder: Path
    files: Sequence[str]
    parameters: dict[str, Any]
    packages: Sequence[str]  # of the built-in tariffs
    wiring: Wiring | None = None  # if the target is a workbook


class Report(NamedTuple):
    """The answer to every message."""

    files: dict[str, str]
    written: frozenset[str]
    columns: Sequence[tuple[str, Floats]] = ()
    raised: str = ""  # by the calculator
    refusal: GpmigrateError | None = None  # what no retry would mend


def serve(handle: int) -> None:
    if sys.platform == "win32":
        from multiprocessing.connection import PipeConnection as Connection

        os.set_handle_inheritable(handle, False)
    else:
        from multiprocessing.connection import Connection

        os.set_inheritable(handle, False)
    sys.stdout = sys.stderr
    with Connection(handle) as pipe, suppress(EOFError, ConnectionError):
        pipe.send(Report({}, frozenset()))
        host = _Host(pipe.recv())
        pipe.send(host.attempt(host.load))
        while True:
            pipe.send(host.attempt(host.price, pipe.recv()))


class _Host:
    def __init__(self, order: Order) -> None:
        self._order, self._belongings = order, Belongings(order.folder)
        self._tracer = Tracer(order.folder, self._belongings)

    def attempt(self, step: Callable[..., Sequence[tuple[str, Floats]]], *arguments: Any) -> Report:
        outcome: dict[str, Any]
        try:
            if self._order.folder.is_dir():  # a cluster's worker may have the module, and not the folder
                os.chdir(self._order.folder)
            outcome = {"columns": step(*arguments)}
        except _RefusalError as refusal:
            outcome = {"refusal": refusal.args[0]}
        except BaseException as error:
            outcome = {"raised": _describe(error)}
        return Report(self._belongings.files, self._belongings.written, **outcome)

    def load(self) -> Sequence[tuple[str, Floats]]:
        try:
            self._belongings.note_listed(self._order.files)
            workbook = self._order.wiring and self._load_workbook(self._order.wiring)
        except InputError as error:
            raise _RefusalError(error) from None
        self._function: Any = workbook or self._load_function()
        return ()

    def _load_workbook(self, wiring: Wiring) -> Any:
        from gpmigrate.calculators.workbook import WorkbookFunction

        self._belongings.note_certain(Path(self._order.target))
        return WorkbookFunction(self._order.folder / self._order.target, wiring, self._order.parameters)

    def _load_function(self) -> Any:
        folder, (source, name) = self._order.folder, self._order.target.rsplit(":", 1)
        for package in self._order.packages:
            _give_way(package, folder)
        sys.argv[:] = [source]
        sys.path.insert(0, str(folder))
        self._tracer.start()
        with self._belongings.at_work(answering=False):
            if source.endswith(".py"):
                spec = importlib.util.spec_from_file_location(f"_calculator_{Path(source).stem}", folder / source)
            else:
                spec = importlib.util.find_spec(source)
            if spec and spec.origin and spec.has_location:
                self._tracer.note_module(Path(spec.origin))
                self._belongings.note_certain(Path(spec.origin))
            module = _run_file(spec) if spec and source.endswith(".py") else importlib.import_module(source)
            return reduce(getattr, name.split("."), module)

    def price(self, columns: dict[str, np.ndarray]) -> Sequence[tuple[str, Floats]]:
        policies = pd.DataFrame(columns)
        with self._belongings.at_work():
            answer = self._function(policies.copy(), **self._order.parameters)
        return [(str(name), _numbers(column)) for name, column in _in_order(answer, policies).items()]


class _RefusalError(Exception):
    """Wraps an error of ours, to tell it from one that the calculator raises."""


def _unusable(reason: str) -> _RefusalError:
    return _RefusalError(CalculatorError(reason))


def _give_way(package: str, folder: Path) -> None:
    """Python prefers an installed package to a folder of the same name without `__init__.py`. Let both be found."""
    own = [place for place in (folder / package, folder) if place.name == package and place.is_dir()]
    if own and not (own[0] / "__init__.py").exists():
        installed, spec = importlib.util.find_spec(package), ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(own[0]), *((installed and installed.submodule_search_locations) or ())]
        sys.modules[package] = importlib.util.module_from_spec(spec)


def _run_file(spec: ModuleSpec) -> Any:
    """Compiled from source, wherever it lies: bytecode would hide a fix made within the same second."""
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(Path(str(spec.origin)).read_bytes(), str(spec.origin), "exec"), vars(module))
    return module


def _in_order(answer: object, policies: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(answer, pd.DataFrame):
        raise _unusable(f"returned {type(answer).__name__}, not a pandas DataFrame")
    if len(answer) != len(policies):
        raise _unusable(f"returned {len(answer):,} rows for {len(policies):,} policies")
    if answer.index.dtype.kind == "i" and np.array_equal(np.sort(answer.index), policies.index):
        answer = answer.sort_index()  # grouping or sorting keeps each row's label
    echoed = [name for name in policies.columns if list(answer.columns).count(name) == 1]
    asked, echo = (list(frame[echoed].itertuples(index=False)) for frame in (policies, answer))
    if asked != echo and Counter(map(str, asked)) == Counter(map(str, echo)):
        raise _unusable("returned the policies in another order. Keep their order or their index")
    return answer


def _numbers(column: "pd.Series[Any]") -> Floats:
    try:
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):  # a column that is no output may hold anything
        return np.full(len(column), np.nan)


def _describe(error: BaseException) -> str:
    """The error, and the deepest line of the user's own code that it passed through."""
    ours, frames = str(Path(__file__).parent), traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith((ours, "<")) and "site-packages" not in f.filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"
