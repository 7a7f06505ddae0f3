"""Certificates about the whole domain: exhaustive and sampled."""

from collections.abc import Callable

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, distinct
from gpmigrate.calculators.runner import Runner
from gpmigrate.certification.bounds import HUNT, LISTED_BY_DEFAULT, RISK, SHARE, draws_of, risk_of
from gpmigrate.certification.evidence import Evidence, write_evidence
from gpmigrate.certification.records import Attempt, Attempts, Certificate, Sample, Scope
from gpmigrate.certification.standing import Judge
from gpmigrate.certification.subject import Subject, new_of
from gpmigrate.certification.tally import Tally
from gpmigrate.errors import BudgetError
from gpmigrate.run import Run

MAX_EXHAUSTIVE = 2_000_000
_DRAW_STREAM = 0x5A3D1E  # no other random choice uses it, so a draw is independent of all learning
_FIRST_LOOK = 50

Hunter = Callable[[int], Ints]  # that many unpaid policies on which the model is likeliest to fail


def _seed(run: Run, attempt: Attempt) -> list[int]:
    return [run.setup.seed, _DRAW_STREAM, attempt.draw or 0]


def draw_of(run: Run, attempt: Attempt) -> Ints:
    return run.tariff.domain.sample(attempt.draws or 0, np.random.default_rng(_seed(run, attempt)))


class DomainCertifier:
    def __init__(self, run: Run, subject: Subject, runner: Runner, share: float = SHARE) -> None:
        self._run, self._subject, self._runner, self._share = run, subject, runner, share
        self._domain, self.attempts = run.tariff.domain, Attempts(run)
        self._missed_guides: dict[tuple[int | None, int], Ints] = {}  # for the ledger as it is now

    def judge(self) -> Judge:
        return Judge.of(self._run, self._subject, self.attempts)

    def open_attempt(self, scope: Scope) -> Attempt | None:
        begun = self.attempts.open(self._subject.sha256, scope)
        return next((attempt for attempt in begun if scope != "sampled" or attempt.share == self._share), None)

    def cost(self, scope: Scope) -> int:
        """The most calls that completing the scope can take."""
        if scope == "exhaustive":
            is_listable = self._domain.count_is_exact and self._domain.count <= MAX_EXHAUSTIVE
            asked = self._run.ledger.evidence_count() + self._rejected()
            return max(self._domain.count - asked, 0) if is_listable else 2**63
        attempt = self.open_attempt(scope)
        if attempt and attempt.draw:
            return len(self._runner.unpaid(self._sample(attempt)))
        hunt = len(self._runner.unpaid(self._hunt(attempt))) if attempt else HUNT
        return len(self._doubted()) + hunt + draws_of(self.attempts.next_draw, self._share)

    def _doubted(self) -> Ints:
        """The guides that the model misses. Only the calculator can say who is right."""
        if (now := (self._run.ledger.sources.present().id, self._run.ledger.turn())) not in self._missed_guides:
            levels, outputs = self._run.ledger.guides()
            self._missed_guides = {
                now: self._runner.unpaid(levels[self._is_missed(levels, outputs)]) if len(levels) else levels
            }
        return self._missed_guides[now]

    def affordable(self, calls: int) -> Scope | None:
        scopes: list[Scope] = ["exhaustive", "sampled"]
        return next((scope for scope in scopes if self.cost(scope) <= calls), None)

    def _rejected(self) -> int:
        return len(self._run.ledger.rejections().levels)

    def _misses(self, levels: Ints) -> int:
        """A rejected policy is one too."""
        return int(self._is_missed(levels, self._runner.buy(levels, "verification")).sum())

    def _is_missed(self, levels: Ints, truth: Floats) -> Bools:
        return np.asarray((self._run.tariff.excess(self._subject.predict(levels), truth) > 1).any(axis=1))

    def known_misses(self) -> int:
        return int(self._is_missed(*self._run.ledger.evidence()).sum()) + self._rejected()

    def existing(self, *scopes: Scope) -> Certificate | None:
        """The model's certificate for these scopes and this calculator, issued anew where it no longer reads true."""
        judge = self.judge()
        issued = [
            attempt
            for attempt in self.attempts.latest(self._subject.sha256)
            if attempt.scope in scopes and self.attempts.is_about_this_calculator(attempt)
        ]
        if not issued or judge.edit or self._run.ledger.rechecks.changed_answer():
            return None
        found = judge.judge(attempt := issued[-1])
        if found.stands and found.declarations == found.issued.declarations:
            return found.issued if attempt.scope == "exhaustive" or attempt.share <= self._share else None
        if found.issued.is_old and found.state == "stale":
            return None
        if not self._is_complete(attempt):  # it has priced some rejected policies since
            return None
        is_passing = not judge.objection()
        if found.state == "failed" and not is_passing and found.declarations == found.issued.declarations:
            return found.issued
        if is_passing:
            self._runner.close()
            if not self.attempts.is_about_this_calculator(attempt):
                return None
        if found.state == "refuted":
            attempt.outcome = "refuted"
        same = attempt.model_dump(include={"draw", "draws", "share", "hunt"})
        self._issue(self.attempts.begin(self._subject, attempt.scope, **same))
        return self.existing(*scopes)

    def _is_complete(self, attempt: Attempt) -> bool:
        if attempt.scope == "exhaustive":
            return not self.cost("exhaustive")
        return bool(attempt.draw) and not len(self._runner.unpaid(self._sample(attempt)))

    def _scope(self, budget: int | None) -> Scope:
        listed = (
            max(LISTED_BY_DEFAULT, self.cost("sampled")) if budget is None else self._runner.left - self._runner.owed
        )
        return "exhaustive" if self.cost("exhaustive") <= max(listed, 0) else "sampled"

    def certify(self, hunter: Hunter, budget: int | None, *, end_early: bool = False) -> Certificate | None:
        """The certificate that there is, or else a new one of the widest scope that the new calls of `budget` allow."""
        run, runner = self._run, self._runner
        runner.follow()
        if run.ledger.rechecks.changed_answer():
            runner.open(runner.left)  # which sees whether it has been restored
        if (certificate := self.existing(self._scope(budget))) and certificate.rejected:
            runner.open(runner.left)  # which asks again for a few of them
            certificate = self.existing(self._scope(budget))
        if certificate:
            return certificate
        if run.tariff.calculator or self.cost(self._scope(budget)):
            run.tariff.require_calculator()
            runner.identify()
            if (cost := self.cost(self._scope(budget))) + runner.owed > runner.left:
                cheapest = min(self.cost("exhaustive"), self.cost("sampled")) + runner.owed
                raise BudgetError(
                    f"A certificate takes up to {cheapest:,} new calls, and the budget allows {runner.left:,}. "
                    "Nothing was bought for it. Raise --budget."
                )
            runner.open(runner.left - cost)
        return self.attempt(self._scope(budget), hunter, end_early=end_early)

    def fail(self) -> Certificate:
        """One known miss settles the verdict, so this certificate buys nothing and spends no draw."""
        assert self.known_misses()
        for attempt in self.attempts.of(self._subject.sha256, "exhaustive", "sampled"):
            attempt.outcome = "ended early" if attempt.outcome == "open" else attempt.outcome
        for attempt in self.attempts.latest(self._subject.sha256):
            if attempt.portfolio or not self.attempts.is_about_this_calculator(attempt):
                continue
            if attempt.outcome == "certified":
                attempt.outcome = "refuted"
            elif attempt.turn == self._run.ledger.turn():
                return self.attempts.certificate(attempt)
        return self._issue(self.attempts.begin(self._subject, self._scope(None)))

    def attempt(self, scope: Scope, hunter: Hunter, *, end_early: bool) -> Certificate | None:
        """Begin or resume an attempt. With `end_early` it stops at the first miss, and gives no certificate."""
        attempt, at_once = self.open_attempt(scope), self._runner.in_few_rounds
        if attempt is None:
            hunt = hunter(HUNT).tolist() if scope == "sampled" else []
            attempt = self.attempts.begin(self._subject, scope, hunt=hunt, share=self._share)
        if scope == "exhaustive":
            everything = np.random.default_rng(0).permutation(self._domain.enumerate())
            # Where a miss ends the attempt, it is cheapest to meet it first.
            unknown = self._domain.count - self._run.ledger.answered() - self._rejected()
            first = hunter(min(HUNT, max(unknown, 0))) if end_early and not at_once else everything[:0]
            survived = self._check(np.vstack([first, everything]), end_early)
        elif survived := at_once or self._check(np.vstack([self._doubted(), self._hunt(attempt)]), end_early):
            if attempt.draw is None:
                attempt.draw = self.attempts.next_draw
                attempt.draws = draws_of(attempt.draw, attempt.share)
                self.attempts.save()
            survived = self._check(self._sample(attempt), end_early)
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

    def _sample(self, attempt: Attempt) -> Ints:
        return np.vstack([self._doubted(), self._hunt(attempt), self._draw(attempt)])

    def _check(self, levels: Ints, end_early: bool) -> bool:
        levels, done = distinct(levels), 0
        while done < len(levels):
            size = max(_FIRST_LOOK, done // 2) if end_early and not self._runner.in_few_rounds else len(levels)
            if self._misses(levels[done : done + size]) and end_early:
                return False
            done += size
        return True

    def _issue(self, attempt: Attempt) -> Certificate:
        """Every answer of the present calculator counts, whatever it was bought for."""
        levels, truth = self._run.ledger.evidence()
        tally = Tally(self._run.tariff, self._subject.trained)
        tally.add(levels, predicted := self._subject.predict(levels), truth)
        attempt.new = new_of(self._subject)  # which may have read further files since the attempt began
        write_evidence(self._run, attempt, Evidence(levels, truth, None), predicted)
        rejected = self._rejected()
        sample = None
        if attempt.draw and attempt.draws:
            sample = Sample(
                attempt=attempt.draw,
                risk_spent=risk_of(attempt.draw),
                seed=_seed(self._run, attempt),
                draws=attempt.draws,
                share=attempt.share,
                draw_violations=self._misses(self._draw(attempt)),
                hunt=len(attempt.hunt),
                hunt_violations=self._misses(self._hunt(attempt)),
            )
        dispute = None if tally.failed or rejected else self.judge().objection(after_turn=self._run.ledger.turn())
        if tally.failed or rejected:
            statement = f"{tally.failed:,} of the {tally.checked:,} policies checked are out of tolerance."
            statement += f" The calculator rejected {rejected:,} more, which the tariff file allows." * bool(rejected)
        elif dispute:
            statement = dispute
        elif sample:
            statement = (
                f"With {1 - RISK:.0%} confidence, at most {100 * attempt.share:g}% of the domain is out of tolerance: "
                f"none of {sample.draws:,} uniform draws was, and a hunt through {sample.hunt:,} fresh policies "
                "found none. Policies that were not checked may have larger errors."
            )
        else:
            statement = f"Every one of the domain's {tally.checked:,} policies is within tolerance."
        if not self._run.tariff.calculator:
            statement += " The true values are the labelled rows, since the tariff file names no calculator."
        if passed := not (tally.failed or rejected or dispute):
            attempt.upheld = self._run.ledger.turn(), 0
        return self.attempts.issue(attempt, tally, passed=passed, rejected=rejected, statement=statement, sample=sample)
