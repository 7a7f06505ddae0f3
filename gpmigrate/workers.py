"""Where work runs: in this process, in local worker processes, or on a Dask cluster.

A task is a function and one argument, and it returns its result. No task writes to a run folder.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

from gpmigrate.errors import ClusterError, InputError, require_extra
from gpmigrate.processes import wait_for_parent

MAX_WORKERS = 1_000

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
            ended = wait(running, return_when=FIRST_COMPLETED).done
            lost = [future for future in ended if isinstance(future.exception(), ClusterError)]
            for future in ended.difference(lost):
                yield running.pop(future), future
            for future in lost:  # which is no fault of the task's
                future.result()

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
    """Without a count, work runs in this process, or on all of a cluster's workers.

    Local workers import the module `preload` at once, while the coordinator is busy with its own start.
    """
    if count is not None and (not isinstance(count, int) or not 1 <= count <= MAX_WORKERS):
        raise InputError(f"{count} workers cannot be used. Give a whole number from 1 to {MAX_WORKERS:,}.")
    if scheduler is not None:
        place = _cluster(scheduler, count)
    else:
        place = _local(count, preload) if count and count > 1 else _here()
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


@contextmanager
def _cluster(address: str, count: int | None) -> Iterator[Workers]:
    require_extra("dask", "--scheduler")
    from gpmigrate.cluster import Cluster

    cluster = Cluster(address)
    try:
        yield Workers(count or cluster.size, cluster.submit, cluster.submit_once)
    finally:
        cluster.close(release)
