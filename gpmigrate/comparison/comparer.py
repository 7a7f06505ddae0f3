"""The steps of a comparison: screen with the model, confirm with the old calculator, describe, and certify."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gpmigrate.arrays import Floats, Ints, among, distinct, is_first
from gpmigrate.calculators.runner import RECHECKS, Runner
from gpmigrate.certification.bounds import LISTED_BY_DEFAULT
from gpmigrate.certification.comparisons import Comparison, Difference, comparisons_of, record_comparison
from gpmigrate.certification.domain import DomainCertifier
from gpmigrate.certification.portfolio import certify_portfolio
from gpmigrate.certification.records import Attempts, Certificate
from gpmigrate.certification.subject import Recorded
from gpmigrate.comparison.asking import Running
from gpmigrate.comparison.describing import differences
from gpmigrate.comparison.screening import POLICIES, SECONDS, Compared, hunt, screen, suspects
from gpmigrate.errors import BudgetError
from gpmigrate.files.policies import Batch
from gpmigrate.learning.progress import Listener, Progress
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.portfolio.output import Sink
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.spreading import Predicted

CONFIRMING = 200  # the most calls that confirm differences, rechecks included


class Comparer:
    """`budget` is the user's cap on new calls, which the runner enforces."""

    def __init__(
        self, run: Run, model: Predictor, new: Recorded, runner: Runner, budget: int | None, on_progress: Listener
    ) -> None:
        self._run, self._tariff, self._ledger = run, run.tariff, run.ledger
        self._model, self._new, self._runner, self._budget = model, new, runner, budget
        self._on_progress, self._spent = on_progress, runner.spent

    def on_the_domain(self, count: int | None, share: float) -> Comparison:
        new, tariff, seed = self._new, self._tariff, self._run.setup.seed
        assert isinstance(new, Running)
        self._runner.follow()
        wanted = min(count or POLICIES, tariff.domain.count)
        # The same policies as last time lead to the same questions, whose answers are paid for or under way.
        same = [
            old.compared
            for old in comparisons_of(self._run)
            if (old.sha256, old.wanted, old.portfolio) == (new.sha256, wanted, None)
        ]
        size, seconds = (wanted, math.inf) if count else (same[0], math.inf) if same else (wanted, SECONDS)

        def report(done: int) -> None:
            self._on_progress(Progress("rows", done, size))

        screened = screen(tariff, new.ask, self._model.predict, seed, size, seconds, report)
        found = self._begin(screened, wanted, None)
        self._confirm(suspects(tariff, screened, lambda rows: tariff.excess(new.ask(rows), self._model.predict(rows))))

        def hunter(count: int) -> Ints:
            paid = np.vstack([self._ledger.evidence().levels, self._ledger.rejections().levels])
            return hunt(tariff, screened, paid, count, seed)

        certifier, certificate = DomainCertifier(self._run, new, self._runner, share), None
        if not certifier.known_misses() and not tariff.calculator and certifier.cost("exhaustive"):
            found.statement = "The tariff file names no calculator, so only a --portfolio can be certified."
        elif not certifier.known_misses():
            try:
                certificate = certifier.certify(hunter, self._budget, end_early=True)
            except BudgetError as error:
                found.statement = str(error)
        if not certificate and certifier.known_misses():
            certificate = certifier.fail()
        return self._end(found, self._known(*self._ledger.evidence()), screened, certificate)

    def on_contracts(self, contracts: Contracts, reconcile: Sink | None) -> Comparison:
        """The truth is the file's own values where it has some, as for the model's certificate."""
        levels, own = self._contracts(contracts)
        if contracts.missing_outputs:
            self._runner.follow()
        screened = Compared(levels, self._new.predict(levels), self._model.predict(levels))
        found = self._begin(screened, len(levels), contracts.table.subject)
        found.delivery = contracts.roster.delivery

        def known() -> Compared:
            truth = np.where(np.isnan(own), self._ledger.look_up(levels), own) if contracts.missing_outputs else own
            return self._known(levels, truth)

        if contracts.missing_outputs:
            self._confirm(suspects(self._tariff, screened, None))
        unpaid, certificate = len(self._runner.unpaid(levels)) if contracts.missing_outputs else 0, None
        if unpaid and (missed := int(known().differs(self._tariff).any(axis=1).sum())):
            found.statement = f"{missed:,} of the {len(known().levels):,} policies checked are out of tolerance."
        elif unpaid > LISTED_BY_DEFAULT and self._budget is None:
            found.statement = f"A certificate takes {unpaid:,} new calls. Allow them with --budget."
        else:
            try:
                certificate = certify_portfolio(self._run, self._new, self._runner, contracts, self._pricing, reconcile)
            except BudgetError as error:
                found.statement = str(error)
        return self._end(found, known(), screened, certificate)

    def _contracts(self, contracts: Contracts) -> tuple[Ints, Floats]:
        """Each policy once, with the file's own values. Exceptions are left out."""
        parts = ((batch.levels, batch.truth, contracts.is_counted(batch)) for batch in contracts)
        levels, own, is_counted = map(np.concatenate, zip(*parts, strict=True))
        levels, own = levels[is_counted], own[is_counted]
        first = is_first(levels)
        return levels[first], own[first]

    def _pricing(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Predicted]]:
        return ((batch, Predicted(self._new.predict(batch.levels), None)) for batch in batches)

    def _begin(self, screened: Compared, wanted: int, portfolio: str | None) -> Comparison:
        """It is recorded at once, since a batch calculator ends the command."""
        found = Comparison(
            new=self._new.new,
            sha256=self._new.sha256,
            portfolio=portfolio,
            compared=len(screened.levels),
            wanted=wanted,
        )
        if not any((old.sha256, old.portfolio) == (found.sha256, portfolio) for old in comparisons_of(self._run)):
            record_comparison(self._run, found.model_copy(update={"statement": "The comparison is not finished."}))
        return found

    def _confirm(self, suspects: Ints) -> None:
        runner = self._runner
        if self._tariff.calculator and len(runner.unpaid(suspects := suspects[: CONFIRMING - 3 * RECHECKS])):
            runner.identify()
            runner.open(min(RECHECKS, max(runner.left - len(suspects), 0)))
            runner.buy(runner.unpaid(suspects)[: runner.left], "verification", or_fewer=True)

    def _known(self, levels: Ints, truth: Floats) -> Compared:
        is_known = ~np.isnan(truth).any(axis=1)
        return Compared(levels[is_known], self._new.predict(levels[is_known]), truth[is_known])

    def _end(
        self, found: Comparison, known: Compared, screened: Compared, certificate: Certificate | None
    ) -> Comparison:
        found.new, found.calls = self._new.new, self._ledger.calls().total - self._spent
        found.differences = list(differences(self._tariff, known, screened, self._model.predict(known.levels)))
        found.unconfirmed = self._unconfirmed(known, screened, found.differences)
        if certificate:
            found.attempt = next(a.number for a in Attempts(self._run).all if a.file == certificate.file)
        record_comparison(self._run, found)
        return found

    def _unconfirmed(self, known: Compared, screened: Compared, confirmed: list[Difference]) -> int:
        is_clear = ~np.isin(list(self._tariff.outputs), [difference.output for difference in confirmed])
        doubted = distinct(screened.levels[screened.differs(self._tariff)[:, is_clear].any(axis=1)])
        return int((~among(doubted, known.levels)).sum())
