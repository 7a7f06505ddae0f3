"""The runner for a calculator that answers at once: chunks, workers, retries, and the policies at fault."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from functools import cached_property

import numpy as np

from gpmigrate.arrays import Ints, spread_evenly
from gpmigrate.calculators.base import ChunkError, Ready, Reply, no_number
from gpmigrate.calculators.chunks import Pace, Queue
from gpmigrate.calculators.kinds import Request, answer, ready
from gpmigrate.calculators.runner import NO_RECHECK, RECHECKS, Runner, note_rechecks
from gpmigrate.errors import BudgetError, CalculatorError, InputError
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256
from gpmigrate.workers import Workers

_FIRST_PATIENCE, _PATIENCE, _PROVEN_PATIENCE = 8, 24, 2_000  # failures in a row before the calculator is doubted
_KEPT = "Every earlier answer is kept: fix the cause, then repeat the command."


class LiveRunner(Runner):
    def __init__(self, run: Run, limit: int | None, on_progress: Callable[[int], None], workers: Workers) -> None:
        super().__init__(run, limit)
        self._on_progress, self._workers, self._session = on_progress, workers, uuid.uuid4().hex
        self._pace, self._patience = Pace(), _FIRST_PATIENCE
        self._is_open = self._has_bought = False
        self._is_rechecked = False
        self._streak: list[Ints] = []  # the policies rejected since the last answer
        self._failures, self._last_failure = 0, ""

    def _request(self, levels: Ints) -> Request:
        return Request(self._session, self._tariff, levels)

    @cached_property
    def _loaded(self) -> Ready:
        """A calculator that cannot load must not be charged for."""
        run = self._run
        run.tariff.require_calculator()
        for key, expected in run.setup.parameter_files.items():
            path = run.tariff.folder / run.setup.parameters[key]
            if not path.is_file() or file_sha256(path) != expected:
                raise InputError(
                    f"{path} is missing or has changed since the run began. Restore it, or start a new run."
                )
        try:
            requests = [self._request(np.zeros(0, dtype=np.int64))] * self._workers.count
            loaded, *_ = self._workers.in_order(ready, requests)
        except BrokenExecutor:
            raise CalculatorError(
                "A worker process died while it loaded the calculator. Try it without --workers."
            ) from None
        self._follower.loaded(loaded.files, loaded.written)
        self._is_rechecked = not self._ledger.evidence_count()  # all evidence will be this command's own
        return loaded

    def identify(self) -> None:
        _ = self._loaded

    @property
    def owed(self) -> int:
        return int(bool(self._tariff.calculator) and not self._is_rechecked)

    def _note_files(self, reply: Reply) -> CalculatorError | None:
        if edited := self._follower.answered(reply.files, reply.written):
            return CalculatorError(f"The calculator has changed while it was being asked: {', '.join(edited)}. {_KEPT}")
        return None

    def _purchase(self, levels: Ints, *, is_new: bool) -> None:
        retries, queue = self._loaded.retries, Queue(levels)
        fatal: list[BaseException] = []

        def is_doubted() -> bool:
            return self._failures >= self._patience * (1 + retries)

        def requests() -> Iterator[Request]:
            while queue and self.left and not fatal and not is_doubted():
                chunk = queue.take(self._pace.size, self._workers.count)[: self.left]
                self._ledger.charge(chunk)
                self.spent += len(chunk)
                yield self._request(chunk)

        while queue and self.left:
            for (*_, chunk), future in self._workers.completed(answer, requests(), once=True):
                if (error := future.exception()) is None:
                    fatal += filter(None, [self._note_files(future.result())])
                    self._store(chunk, future.result(), retries)
                    queue.note_success()
                elif isinstance(error, ChunkError | BrokenExecutor):
                    is_lost = isinstance(error, BrokenExecutor)  # which may have been another chunk's doing
                    self._note_failure(chunk, reason := "ended its worker process" if is_lost else str(error), 1)
                    if not queue.retry(chunk, max(retries, 2 * is_lost)):
                        self._reject(chunk, [reason])
                    self._pace.slow_down(len(chunk))
                else:
                    fatal.append(self._explained(error, chunk))
                self._on_progress(self.spent)
            if fatal:
                raise fatal[0]
            if is_doubted():
                self._prove_alive()
        if self._streak and self._patience < _PROVEN_PATIENCE:  # the last rejections may be the start of an outage
            if self.left:
                self._prove_alive()
            else:
                self._forget_streak()

    def _explained(self, error: BaseException, chunk: Ints) -> BaseException:
        asked = f"It was asked for {len(chunk):,} policies, the first of them: {self._tariff.domain.show(chunk[0])}."
        return error if isinstance(error, InputError) else CalculatorError(f"The calculator {error}. {asked} {_KEPT}")

    def _store(self, chunk: Ints, reply: Reply, retries: int) -> None:
        usable = np.isfinite(reply.outputs).all(axis=1)
        self._ledger.record(chunk[usable], reply.outputs[usable])
        self._pace.observe(len(chunk), reply.seconds)
        if reasons := [no_number(self._tariff, outputs) for outputs in reply.outputs[~usable]]:
            self._reject(chunk[~usable], reasons)
            self._note_failure(chunk, reasons[0], len(reasons) * (1 + retries))
        if usable.any():
            self._streak, self._failures, self._has_bought = [], 0, True
            self._patience = max(self._patience, _PATIENCE)

    def _note_failure(self, chunk: Ints, reason: str, weight: int) -> None:
        self._failures += weight
        self._last_failure = f"The calculator {reason}, last for: {self._tariff.domain.show(chunk[0])}."

    def _reject(self, levels: Ints, reasons: list[str]) -> None:
        self._ledger.reject(levels, reasons)
        self._streak.append(levels)

    def _forget_streak(self) -> None:
        while self._streak:
            self._ledger.forget_rejections(self._streak.pop())

    def _prove_alive(self) -> None:
        """After many failures in a row, a policy that it has answered before shows whether it still works."""
        known = self._ledger.to_recheck(min(1, self.left) if self._patience < _PROVEN_PATIENCE else 0)
        if self._recheck(known.levels):
            self._streak, self._failures, self._patience = [], 0, _PROVEN_PATIENCE
            return
        self._forget_streak()
        raise CalculatorError(
            f"{self._last_failure} It has failed on every recent call. If the tariff does not allow such policies, "
            f"add a constraint. {_KEPT}"
        )

    def _ask_once(self, levels: Ints, charge: Callable[[Ints], None]) -> Reply | None:
        """One counted call, outside any purchase. None if the calculator fails."""
        if not len(levels):
            return None
        charge(levels)
        self.spent += len(levels)
        future = self._workers.submit_once(answer, self._request(levels))
        if isinstance(error := future.exception(), InputError):
            raise error
        if error:
            self._last_failure = f"The calculator {error}, last for: {self._tariff.domain.show(levels[0])}."
            return None
        reply: Reply = future.result()
        return reply

    def _recheck(self, levels: Ints) -> bool:
        """Whether it answered. A failure says nothing about a change, and the next purchase deals with it."""
        reply = self._ask_once(levels, self._ledger.rechecks.charge)
        answered = np.isfinite(reply.outputs).all(axis=1) if reply else np.zeros(0, dtype=bool)
        edit = None
        if reply and answered.any():
            # Files that were never noted become the evidence's own only once the answers have agreed.
            is_unproven = not self._follower.present.files and self._ledger.evidence_count()
            edit = None if is_unproven else self._note_files(reply)
            note_rechecks(self._run, levels[answered], reply.outputs[answered])
        if change := self._ledger.rechecks.changed_answer():
            raise CalculatorError(change)
        if reply and answered.any():
            self._is_rechecked = True
            edit = edit or self._note_files(reply)
        if edit:
            raise edit
        return bool(answered.any())

    def _recheck_some(self, count: int) -> None:
        self._recheck(self._ledger.to_recheck(min(count, self.left)).levels)

    def open(self, spare: int) -> None:
        if self._is_open:
            return
        self.identify()
        self._is_open, limit = True, self.spent + spare
        self._recheck_some(max(self.owed, min(RECHECKS, spare)))
        self._recheck(self._ledger.untested_guides()[: max(0, limit - self.spent)])
        # A rejection may have been an outage.
        rejected = self._ledger.rejections().levels
        for policy in rejected[spread_evenly(len(rejected), max(0, min(RECHECKS, limit - self.spent))), None]:
            if (reply := self._ask_once(policy, self._ledger.charge)) and np.isfinite(reply.outputs).all():
                edit = self._note_files(reply)
                self._ledger.record(policy, reply.outputs)
                self._ledger.forget_rejections(rejected)
                if edit:
                    raise edit
                return

    def close(self) -> None:
        if not self._tariff.calculator:
            return
        self.open(self.left)
        self._recheck_some((RECHECKS - 1) * self._has_bought)
        self._has_bought = False
        for _ in range(self._loaded.retries):
            self._recheck_some(self.owed * RECHECKS)
        if self.owed and not self.left:
            raise BudgetError(NO_RECHECK)
        if self.owed:
            raise CalculatorError(
                f"{self._last_failure or 'The calculator gave no number.'} A certificate needs a recheck. {_KEPT}"
            )
