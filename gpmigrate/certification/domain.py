"""Certificates about the whole domain: exhaustive and sampled."""

from collections.abc import Callable

import numpy as np

from gpmigrate.arrays import Floats, Ints, distinct
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.bounds import HUNT, RISK, SHARE, draws_of, risk_of
from gpmigrate.certification.errors import Tally
from gpmigrate.certification.evidence import Evidence, write_evidence
from gpmigrate.certification.records import Attempt, Attempts, Certificate, Sample, Scope
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor

MAX_EXHAUSTIVE = 2_000_000
_DRAW_STREAM = 0x5A3D1E  # no other random choice uses it, so a draw is independent of all learning
_FIRST_LOOK = 50

Hunter = Callable[[int], Ints]  # that many unpaid policies on which the model is likeliest to fail


def _seed(run: Run, attempt: Attempt) -> list[int]:
    return [run.setup.seed, _DRAW_STREAM, attempt.draw or 0]


def draw_of(run: Run, attempt: Attempt) -> Ints:
    return run.tariff.domain.sample(attempt.draws or 0, np.random.default_rng(_seed(run, attempt)))


class DomainCertifier:
    def __init__(self, run: Run, predictor: Predictor, runner: Runner) -> None:
        self._run, self._predictor, self._runner = run, predictor, runner
        self._domain, self.attempts = run.tariff.domain, Attempts(run)

    def cost(self, scope: Scope) -> int:
        """The most calls that completing the scope can take."""
        if scope == "exhaustive":
            is_listable = self._domain.count_is_exact and self._domain.count <= MAX_EXHAUSTIVE
            asked = self._run.ledger.answered() + self._rejected()
            return self._domain.count - asked if is_listable else 2**63
        attempt = self.attempts.open(self._predictor.sha256, scope)
        if attempt and attempt.draw:
            return len(self._runner.unpaid(np.vstack([self._hunt(attempt), self._draw(attempt)])))
        hunt = len(self._runner.unpaid(self._hunt(attempt))) if attempt else HUNT
        return hunt + draws_of(self.attempts.next_draw)

    def affordable(self, calls: int) -> Scope | None:
        scopes: list[Scope] = ["exhaustive", "sampled"]
        return next((scope for scope in scopes if self.cost(scope) <= calls), None)

    def _rejected(self) -> int:
        return len(self._run.ledger.rejections().levels)

    def _misses(self, levels: Ints) -> int:
        """A rejected policy is one too."""
        return self._misses_among(levels, self._runner.buy(levels, "verification"))

    def _misses_among(self, levels: Ints, truth: Floats) -> int:
        return int((self._run.tariff.excess(self._predictor.predict(levels), truth) > 1).any(axis=1).sum())

    def known_misses(self) -> int:
        return self._misses_among(*self._run.ledger.answers()) + self._rejected()

    def existing(self, *scopes: Scope) -> Certificate | None:
        """The model's latest certificate. One that a later answer contradicts is replaced by a failed one."""
        issued = [attempt for attempt in self.attempts.of(self._predictor.sha256, *scopes) if attempt.has_certificate]
        if not issued:
            return None
        attempt = issued[-1]
        if attempt.outcome == "certified" and self.known_misses():
            attempt.outcome = "refuted"
            number, outcome = len(self.attempts.all) + 1, "open"
            self.attempts.all.append(attempt.model_copy(update={"number": number, "outcome": outcome}))
            return self._issue(self.attempts.all[-1])
        certificate = self.attempts.certificate(attempt)
        return certificate if certificate.rejected <= self._rejected() else None  # it has priced some of them since

    def attempt(self, scope: Scope, hunter: Hunter, *, end_early: bool) -> Certificate | None:
        """Begin or resume an attempt. With `end_early` it stops at the first miss, and gives no certificate."""
        attempt, at_once = self.attempts.open(self._predictor.sha256, scope), self._runner.in_few_rounds
        if attempt is None:
            hunt = hunter(HUNT).tolist() if scope == "sampled" else []
            attempt = self.attempts.begin(self._predictor.sha256, scope, hunt=hunt)
        if scope == "exhaustive":
            everything = np.random.default_rng(0).permutation(self._domain.enumerate())
            # Where a miss ends the attempt, it is cheapest to meet it first.
            first = hunter(min(HUNT, self.cost(scope))) if end_early and not at_once else everything[:0]
            survived = self._check(np.vstack([first, everything]), end_early)
        elif survived := at_once or self._check(self._hunt(attempt), end_early):
            if attempt.draw is None:
                attempt.draw = self.attempts.next_draw
                attempt.draws = draws_of(attempt.draw)
                self.attempts.save()
            survived = self._check(np.vstack([self._hunt(attempt), self._draw(attempt)]), end_early)
        if survived:
            self._runner.close()
            return self._issue(attempt)
        attempt.outcome = "ended early"
        self.attempts.save()
        return None

    def _hunt(self, attempt: Attempt) -> Ints:
        return np.array(attempt.hunt, dtype=np.int64).reshape(-1, len(self._domain.names))

    def _draw(self, attempt: Attempt) -> Ints:
        return draw_of(self._run, attempt)

    def _check(self, levels: Ints, end_early: bool) -> bool:
        levels, done = distinct(levels), 0
        while done < len(levels):
            size = max(_FIRST_LOOK, done // 2) if end_early and not self._runner.in_few_rounds else len(levels)
            if self._misses(levels[done : done + size]) and end_early:
                return False
            done += size
        return True

    def _issue(self, attempt: Attempt) -> Certificate:
        """Every answer in the ledger counts, whatever it was bought for."""
        levels, truth = self._run.ledger.answers()
        tally = Tally(self._run.tariff, self._predictor.trained)
        tally.add(levels, self._predictor.predict(levels), truth)
        write_evidence(self._run, attempt, [Evidence(levels, truth, None)])
        rejected = self._rejected()
        sample = None
        if attempt.draw and attempt.draws:
            sample = Sample(
                attempt=attempt.draw,
                risk_spent=risk_of(attempt.draw),
                seed=_seed(self._run, attempt),
                draws=attempt.draws,
                draw_violations=self._misses(self._draw(attempt)),
                hunt=len(attempt.hunt),
                hunt_violations=self._misses(self._hunt(attempt)),
            )
        if tally.failed or rejected:
            statement = f"{tally.failed:,} of the {tally.checked:,} policies checked are out of tolerance."
            statement += f" The calculator rejected {rejected:,} more, which the tariff file allows." * bool(rejected)
        elif sample:
            statement = (
                f"With {1 - RISK:.0%} confidence, at most {SHARE:.1%} of the domain is out of tolerance: none of "
                f"{sample.draws:,} uniform draws was, and a hunt through {sample.hunt:,} fresh policies found none. "
                "Policies that were not checked may have larger errors."
            )
        else:
            statement = f"Every one of the domain's {tally.checked:,} policies is within tolerance."
        if labelled := self._run.ledger.calls().labelled_rows:
            statement += f" For {labelled:,} policies the true values come from the labelled file."
        return self.attempts.issue(
            attempt, tally, passed=not (tally.failed or rejected), rejected=rejected, statement=statement, sample=sample
        )
