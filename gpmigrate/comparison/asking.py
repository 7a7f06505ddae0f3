"""Gets a new calculator's answers. They cost no call, so they are neither counted nor put into the ledger."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, without
from gpmigrate.calculators.base import Calculator, ChunkError, agree
from gpmigrate.calculators.chunks import Queue
from gpmigrate.calculators.kinds import load_calculator
from gpmigrate.calculators.new import NewCalculator
from gpmigrate.calculators.python import Process
from gpmigrate.certification.evidence import read_recorded
from gpmigrate.certification.records import Attempts
from gpmigrate.certification.subject import Recorded
from gpmigrate.errors import CalculatorError, InputError
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.run import Run
from gpmigrate.run.folder import sha256
from gpmigrate.storage import file_sha256
from gpmigrate.tariff.file import parse_calculator

_FIRST_CHUNK, _LARGEST_CHUNK, _GROWTH = 25, 32_000, 16  # a lost chunk costs nothing, so only the timeout limits it
_LEAST_SHOWN = 100  # policies that it prices before its files are taken for its fingerprint


class Running(Recorded):
    """A new calculator that is asked for whatever it has not answered yet."""

    def __init__(self, run: Run, new: NewCalculator, calculator: Calculator) -> None:
        super().__init__(run.tariff, new, "")
        self._run, self._calculator, self._chunk = run, calculator, _FIRST_CHUNK
        self._timeout = parse_calculator(new.section).timeout

    def knows(self, levels: Ints) -> Bools:
        return np.ones(len(levels), dtype=bool)

    def predict(self, levels: Ints) -> Floats:
        if len(fresh := without(levels, self.levels)):
            self.add(fresh, self.ask(fresh))
        return super().predict(levels)

    def ask(self, levels: Ints) -> Floats:
        """As `predict`, but nothing is remembered. A chunk that fails is split until the policy at fault is found."""
        outputs, queue = np.empty((len(levels), self.outputs.shape[1])), Queue(np.arange(len(levels)))
        while queue:
            rows, started = queue.take(self._chunk, 1), time.monotonic()
            try:
                outputs[rows] = self._calculator(levels[rows])
            except ChunkError as error:
                if len(rows) > 1:
                    queue.retry(rows, 0)
                    continue
                outputs[rows] = self._retried(levels[rows], error)
            except CalculatorError as error:
                raise self._failure(levels[rows], error) from None
            if 2 * _GROWTH * (time.monotonic() - started) < self._timeout:
                self._chunk = min(max(self._chunk, _GROWTH * len(rows)), _LARGEST_CHUNK)
            self._note_files()
        return np.where(np.isfinite(outputs), outputs, np.nan)

    def _retried(self, policy: Ints, error: CalculatorError) -> Floats:
        for _ in range(self._calculator.retries):
            try:
                return self._calculator(policy)
            except CalculatorError as again:
                error = again
        raise self._failure(policy, error)

    def _failure(self, levels: Ints, error: CalculatorError) -> CalculatorError:
        lacks_an_argument = "TypeError" in str(error) and "required" in str(error)
        hint = " It gets no parameter of the tariff file: pass one with --set K=V." * lacks_an_argument
        return CalculatorError(
            f"The new calculator {error}. It was asked for: {self._run.tariff.domain.show(levels[0])}.{hint} "
            "Correct it, then repeat the command."
        )

    def _note_files(self) -> None:
        files, written = self._calculator.files, self._calculator.written
        known = {name: digest for name, digest in self.new.files.items() if name not in written}
        if edited := sorted(name for name in known.keys() & files.keys() if known[name] != files[name]):
            raise CalculatorError(
                f"The new calculator has changed while it was being asked: {', '.join(edited)}. Repeat the command."
            )
        self.new = self.new.model_copy(update={"files": known | files})

    def identify(self) -> None:
        """Fix the fingerprint. Other answers from the same files, as from a service behind them, get another."""
        run, attempts = self._run, Attempts(self._run)
        self.ask(run.tariff.domain.edges(_LEAST_SHOWN, np.random.default_rng(0)))
        self.sha256, folder = self.new.fingerprint, self.new.tariff(run).folder
        while earlier := attempts.of(self.sha256):
            files = {name: digest for attempt in earlier if attempt.new for name, digest in attempt.new.files.items()}
            # Only some policies may need a file, so it need not have been read yet.
            if all((folder / name).is_file() and file_sha256(folder / name) == files[name] for name in files):
                before = read_recorded(run, self.new, self.sha256, attempts)
                if same_answers(run, self.predict(before.levels), before.outputs).all():
                    self.new = self.new.model_copy(update={"files": files | self.new.files})
                    return
            self.sha256 = sha256(f"{self.sha256} has changed".encode())


def same_answers(run: Run, one: Floats, other: Floats) -> Bools:
    has_same_gaps = (np.isnan(one) == np.isnan(other)).all(axis=1)
    return np.asarray(has_same_gaps & agree(run.tariff, np.nan_to_num(one), np.nan_to_num(other)))


@contextmanager
def running(run: Run, new: NewCalculator, spares: Iterator[Process]) -> Iterator[Running]:
    try:
        tariff = new.tariff(run)
        calculator = load_calculator(
            tariff, next(spares, None) if tariff.calculator and tariff.calculator.is_hosted else None
        )
    except InputError as error:
        raise InputError(f"{new.name} cannot serve as the new calculator. {error}") from None
    with closing(calculator):
        asked = Running(run, new, calculator)
        asked.identify()
        yield asked


def read_results(run: Run, new: NewCalculator, results: Contracts) -> Recorded:
    """A row that is refused is left out here, and prevents a certificate."""
    results.require(list(run.tariff.outputs))
    (name,) = new.section["files"]
    new = new.model_copy(update={"files": {name: file_sha256(new.tariff(run).folder / name)}})
    recorded = Recorded(run.tariff, new, sha256(f"{new.fingerprint} {results.identity}".encode()))
    parts = ((batch.levels, batch.truth, results.is_counted(batch)) for batch in results)
    levels, outputs, is_counted = map(np.concatenate, zip(*parts, strict=True))
    recorded.add(levels[is_counted], outputs[is_counted])
    recorded.add(levels, outputs)  # an exception's result gives way to that of a like contract
    for row in np.flatnonzero(is_counted & ~same_answers(run, recorded.predict(levels), outputs))[:1]:
        policy = run.tariff.domain.show(levels[row])
        raise InputError(f"{results.table.name} gives two results for {policy}. Find out why, and remove one.")
    return recorded
