"""Tasks on a Dask cluster. Dask would wait for ever for a worker; here the tasks fail once the cluster is gone."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from distributed import Client, Event, KilledWorker, fire_and_forget, get_client

from gpmigrate.errors import ClusterError, InputError

_CONNECT_SECONDS = 10.0
_PATIENCE_SECONDS = 30.0  # for a lost worker to be restarted
_GLANCE_SECONDS = 0.5
_ONE_AT_A_TIME = threading.Lock()

Task = Callable[[Any], Any]


def _alone(function: Task, item: Any) -> Any:
    """A Dask worker may have several threads, but the loaded calculator and torch's seed belong to its process."""
    with _ONE_AT_A_TIME:
        return function(item)


def _unless_begun(mark: str, function: Task, item: Any) -> Any:
    if (begun := Event(mark, get_client())).is_set():
        raise BrokenExecutor("its worker was lost")
    begun.set()
    return _alone(function, item)


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker`."
            ) from None
        self._workers = list(self._client.nthreads())
        self._executor = self._client.get_executor(pure=False)
        self._running: set[Future[Any]] = set()
        self._spent_marks: SimpleQueue[str] = SimpleQueue()
        self._loss: ClusterError | None = None
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def size(self) -> int:
        return len(self._workers)

    def submit(self, function: Task, item: Any) -> "Future[Any]":
        return self._submit(_alone, function, item)

    def submit_once(self, function: Task, item: Any) -> "Future[Any]":
        future = self._submit(_unless_begun, mark := f"gpmigrate-{uuid.uuid4().hex}", function, item)
        future.add_done_callback(lambda _: self._spent_marks.put(mark))
        return future

    def close(self, last_task: Task) -> None:
        """Each worker runs `last_task`, and nobody waits for it."""
        self._closing.set()
        if not self._loss:
            self._watcher.join(_CONNECT_SECONDS)
            with suppress(Exception):
                for worker in self._workers:
                    where = {"workers": [worker], "allow_other_workers": True, "pure": False}
                    fire_and_forget(self._client.submit(_alone, last_task, None, **where))
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True  # it would log its attempt to reconnect, with a traceback
        try:
            with suppress(OSError):
                self._client.close()
        finally:
            log.disabled = was_disabled

    def _submit(self, *call: Any) -> "Future[Any]":
        own: Future[Any] = Future()
        self._running.add(own)
        if not self._loss:
            try:
                self._executor.submit(*call).add_done_callback(partial(self._pass_on, own))
            except Exception:
                if self._client.status == "running":
                    raise
                self._lose("has stopped answering")
        if self._loss:
            raise self._loss
        return own

    def _pass_on(self, own: "Future[Any]", ended: "Future[Any]") -> None:
        if ended.cancelled():
            self._lose("has stopped answering, or has been restarted")
            return
        with suppress(InvalidStateError):  # the cluster has been given up
            if error := ended.exception():
                own.set_exception(BrokenExecutor(str(error)) if isinstance(error, KilledWorker) else error)
            else:
                own.set_result(ended.result())
        self._running.discard(own)

    def _lose(self, how: str) -> None:
        self._loss = self._loss or ClusterError(
            f"The Dask scheduler at {self._address} {how}. Every stored answer is kept: "
            "restore the cluster, then repeat the command."
        )
        for future in self._running.copy():
            with suppress(InvalidStateError):
                future.set_exception(self._loss)

    def _watch(self) -> None:
        was_well, is_last = time.monotonic(), False
        while not (self._loss or is_last):
            is_last = self._closing.wait(_GLANCE_SECONDS)
            try:
                self._workers = list(self._client.nthreads(callback_timeout=_PATIENCE_SECONDS))
                while not self._spent_marks.empty():
                    Event(self._spent_marks.get(), self._client).clear()
            except Exception:  # Dask has several for a lost connection
                self._lose("has stopped answering")
            if self._workers or not self._running:
                was_well = time.monotonic()
            elif time.monotonic() > was_well + _PATIENCE_SECONDS:
                self._lose(f"has had no workers for {_PATIENCE_SECONDS:g} seconds")
