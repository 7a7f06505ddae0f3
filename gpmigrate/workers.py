"""Where work runs: in this process, in local worker processes, or on a Dask cluster.

A task is a function and one argument, and it returns its result. No task writes to a run folder.
"""

import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

from gpmigrate.errors import InputError, require_extra
from gpmigrate.processes import wait_for_parent

MAX_WORKERS = 1_000
_CONNECT_SECONDS = 10

Item = TypeVar("Item")
Result = TypeVar("Result")


_OF_THIS_PROCESS: dict[str, Any] = {}
_holdings: ContextVar[dict[str, Any]] = ContextVar("holdings")


def holdings() -> dict[str, Any]:
    """What a task leaves in its process for later tasks. Each is closed when the workers are."""
    return _holdings.get(_OF_THIS_PROCESS)


def release(_: None = None) -> None:
    while held := holdings():
        held.popitem()[1].close()


def _run_here(function: Callable[[Any], Any], item: Any) -> "Future[Any]":
    future: Future[Any] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return future


@dataclass(frozen=True)
class Workers:
    count: int = 1
    submit: Callable[[Callable[[Any], Any], Any], "Future[Any]"] = _run_here
    # As `submit`, but the task fails with BrokenExecutor where a cluster would silently run it again.
    submit_once: Callable[[Callable[[Any], Any], Any], "Future[Any]"] = _run_here

    def completed(
        self, function: Callable[[Item], Result], items: Iterable[Item], *, once: bool = False
    ) -> Iterator[tuple[Item, "Future[Result]"]]:
        """Tasks as they end. An item is drawn only when a worker is free for it."""
        waiting, submit = iter(items), self.submit_once if once else self.submit
        running: dict[Future[Result], Item] = {}
        while True:
            running |= {submit(function, item): item for item in islice(waiting, self.count - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    def in_order(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        running: list[Future[Result]] = []
        for item in items:
            running.append(self.submit(function, item))
            if len(running) >= self.count:
                yield running.pop(0).result()
        yield from (future.result() for future in running)


HERE = Workers()


@contextmanager
def open_workers(count: int | None = None, scheduler: str | None = None, preload: str = __name__) -> Iterator[Workers]:
    """Local workers import the module `preload` at once, while the coordinator is busy with its own start."""
    count = 1 if count is None else count
    if not isinstance(count, int) or not 1 <= count <= MAX_WORKERS:
        raise InputError(f"{count} workers cannot be used. Give a whole number from 1 to {MAX_WORKERS:,}.")
    if scheduler is None and count == 1:
        place = _here()
    else:
        place = _local(count, preload) if scheduler is None else _cluster(scheduler, count)
    with place as workers:
        yield workers


@contextmanager
def _here() -> Iterator[Workers]:
    outer = _holdings.set({})  # commands in other threads keep their own
    try:
        yield HERE
    finally:
        release()
        _holdings.reset(outer)


def _serve(coordinator: int, preload: str) -> None:
    """Ctrl-C is the coordinator's to handle, and a worker does not outlive it."""

    def watch() -> None:
        wait_for_parent(coordinator)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    import_module(preload)


@contextmanager
def _local(count: int, preload: str) -> Iterator[Workers]:
    import loky

    threads = str(max(1, loky.cpu_count() // count))
    env = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads)
    env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # or loading torch counts as a leak, and restarts the worker
    options = {"initializer": _serve, "initargs": (os.getpid(), preload), "timeout": None, "env": env}
    pools = [loky.ProcessPoolExecutor(count, **options)]

    def submit(function: Callable[[Any], Any], item: Any) -> Any:
        try:
            return pools[-1].submit(function, item)
        except loky.BrokenProcessPool:  # a worker has crashed, and its tasks have said so
            pools.append(loky.ProcessPoolExecutor(count, **options))
            return pools[-1].submit(function, item)

    try:
        submit(int, 0)  # the first task starts them all
        yield Workers(count, submit, submit)
    finally:
        pools[-1].shutdown(kill_workers=True)


_ONE_AT_A_TIME = threading.Lock()


def _alone(function: Callable[[Any], Any], item: Any) -> Any:
    """A Dask worker may have several threads, but the working folder and torch's seed belong to its process."""
    with _ONE_AT_A_TIME:
        return function(item)


def _unless_begun(mark: str, function: Callable[[Any], Any], item: Any) -> Any:
    from distributed import Event, get_client

    if (begun := Event(mark, get_client())).is_set():
        raise BrokenExecutor("its worker was lost")
    begun.set()
    return _alone(function, item)


@contextmanager
def _cluster(address: str, most: int) -> Iterator[Workers]:
    require_extra("dask", "--scheduler")
    from distributed import Client, Event

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker`."
            ) from None
        executor, count = client.get_executor(pure=False), len(client.nthreads())
        marks: dict[Future[Any], str] = {}

        def submit_once(function: Callable[[Any], Any], item: Any) -> Any:
            for ended in [future for future in marks if future.done()]:
                Event(marks.pop(ended), client).clear()
            future = executor.submit(_unless_begun, mark := f"gpmigrate-{uuid.uuid4().hex}", function, item)
            marks[future] = mark
            return future

        yield Workers(count if most == 1 else most, partial(executor.submit, _alone), submit_once)
