"""Whether a certificate stands, from the ledger as it is now. Every command that speaks of one asks here."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from gpmigrate.arrays import Ints, among
from gpmigrate.calculators.fingerprint import edited_files
from gpmigrate.calculators.new import NewCalculator
from gpmigrate.certification.records import Attempt, Attempts, Certificate
from gpmigrate.certification.subject import Subject, misses, new_of
from gpmigrate.errors import InputError
from gpmigrate.portfolio.delivery import Delivery
from gpmigrate.run import Run

if TYPE_CHECKING:
    from gpmigrate.certification.evidence import Evidence
    from gpmigrate.surrogates.predictor import Predictor

# A refuted certificate has passed, and is contradicted. A stale one speaks of another model, calculator or answer.
State = Literal["certified", "failed", "refuted", "stale", "withdrawn"]

REFITTED = "A refit has made its certificate stale."


class Judged(NamedTuple):
    attempt: Attempt
    issued: Certificate  # as in its file
    state: State
    reason: str | None  # why it no longer counts
    declarations: list[str]

    @property
    def stands(self) -> bool:
        return self.state == "certified"

    @property
    def certificate(self) -> Certificate:
        """As it reads today."""
        now: dict[str, object] = {"declarations": self.declarations}
        if self.reason:
            earlier = "" if self.issued.certified else f" It had failed: {self.issued.statement}"
            now |= {"verdict": "failed", "statement": self.reason + earlier}
        return self.issued.model_copy(update=now)


class Dispute(NamedTuple):
    """Contracts whose own values the model misses."""

    attempt: Attempt
    name: str
    levels: Ints  # some of them


class Judge:
    """Of one model or new calculator. Only what is newer than a certificate is checked, unless it is `thorough`."""

    def __init__(
        self,
        run: Run,
        model_sha256: str,
        load: Callable[[], Subject],
        attempts: Attempts | None = None,
        *,
        thorough: bool = False,
        new: NewCalculator | None = None,
    ) -> None:
        self._new, self._noun = new, "The new calculator" if new else "The model"
        self._run, self._ledger, self.model_sha256, self._load = run, run.ledger, model_sha256, load
        self.attempts, self._thorough = attempts or Attempts(run), thorough

    @staticmethod
    def of(run: Run, subject: Subject, attempts: Attempts | None = None, *, thorough: bool = False) -> "Judge":
        return Judge(run, subject.sha256, lambda: subject, attempts, thorough=thorough, new=new_of(subject))

    @cached_property
    def subject(self) -> Subject:
        return self._load()

    def all(self) -> list[Judged]:
        """The model's certificates, oldest first. A later one of the same scope and file replaces an earlier one."""
        return list(map(self.judge, self.attempts.latest(self.model_sha256)))

    def judge(self, attempt: Attempt) -> Judged:
        issued = self.attempts.certificate(attempt)
        if attempt.withdrawn:
            return Judged(attempt, issued, "withdrawn", f"Withdrawn: {attempt.withdrawn}.", [])
        if attempt.model_sha256 != self.model_sha256:
            return Judged(attempt, issued, "stale", REFITTED, [])
        try:
            declarations = self.attempts.declarations() if issued.rests_on_the_ledger else []
            if reason := self._outdated(attempt, issued):
                return Judged(attempt, issued, "stale", reason, declarations)
            if not issued.certified:
                return Judged(attempt, issued, "failed", None, declarations)
            reason = self._contradiction(attempt, issued)
        except InputError as error:  # a model is still served, but nothing vouches for it
            return Judged(attempt, issued, "stale", f"The certificate cannot be checked. {error}", [])
        return Judged(attempt, issued, "refuted" if reason else "certified", reason, declarations)

    def uphold(self) -> None:
        """Note how far the standing certificates have been checked, to spare later commands that work."""
        unfinished = [a.number for a in self.attempts.all if a.portfolio and a.outcome == "open"]
        reach = self._ledger.turn(), min(unfinished, default=len(self.attempts.all) + 1) - 1
        behind = [found.attempt for found in self.all() if found.stands and found.attempt.upheld != reach]
        for attempt in behind:
            attempt.upheld = reach
        if behind:
            self.attempts.save()

    @cached_property
    def edit(self) -> str | None:
        """What to tell the user, if the calculator's files are not those that the ledger knows."""
        names = edited_files(self._run.tariff, self._ledger.sources.present())
        return f"The calculator has changed: {', '.join(names)}." if names else None

    def _outdated(self, attempt: Attempt, issued: Certificate) -> str | None:
        tariff, is_old = self._run.tariff, issued.is_old
        if is_old and issued.domain_size != tariff.domain.count:
            return (
                f"An earlier release misread a constraint: it counted {issued.domain_size:,} policies, "
                f"and the tariff has {tariff.domain.count:,}."
            )
        if self._new and (edit := self._new.edit(self._run)):
            return edit
        if not issued.rests_on_the_ledger:
            return None
        if is_old and tariff.calculator and issued.calls["labelled_rows"]:
            return "An earlier release took the rows of a labelled file for the calculator's answers."
        if not self.attempts.is_about_this_calculator(attempt):
            return "The calculator has changed since the certificate was issued."
        if self._ledger.corrections(after_turn=attempt.turn):
            return self.edit or "Answers have been corrected since the certificate was issued."
        return self.edit

    def _contradiction(self, attempt: Attempt, issued: Certificate) -> str | None:
        if issued.rests_on_the_ledger and (change := self._ledger.rechecks.changed_answer()):
            return change
        turn, number = (0, 0) if self._thorough else attempt.upheld
        if not issued.portfolio:
            return self.objection(turn, number)
        # An older release judged errors in another way, so its portfolios are compared anew.
        for levels, truth, _ in self._evidence(attempt, issued) if issued.is_old and not turn else ():
            if misses(self._run.tariff, self.subject, levels, truth).any():
                return "The model misses contracts that an earlier release let pass."
        missed = self._missed(turn)
        for part in self._evidence(attempt, issued) if len(missed) else ():
            if (own := among(missed, part.levels)).any():
                return self._miss(missed[own])
        return None

    def objection(self, after_turn: int = 0, after_attempt: int = 0) -> str | None:
        """What speaks against calling the model right on the whole domain."""
        if len(rejected := self._ledger.rejections().levels):
            return f"The calculator rejects {self._run.tariff.domain.show(rejected[0])}, which the tariff file allows."
        if len(missed := self._missed(after_turn)):
            return self._miss(missed)
        for dispute in self.disputes(after_attempt):
            number = dispute.attempt.number
            return (
                f"{self._noun} misses values of the portfolio {dispute.name} (certificate {number}). "
                f"If the file is wrong, say so: `gpmigrate withdraw {number} --reason TEXT{self._run.option}`."
            )
        return None

    def _miss(self, missed: Ints) -> str:
        first = self._run.tariff.domain.show(missed[0])
        return f"{self._noun} misses {len(missed):,} of the ledger's answers, such as that for {first}."

    def _missed(self, after_turn: int) -> Ints:
        levels, truth = self._ledger.evidence(after_turn)
        if not len(levels):
            return levels
        return np.asarray(levels[misses(self._run.tariff, self.subject, levels, truth).any(axis=1)])

    def _evidence(self, attempt: Attempt, issued: Certificate) -> "Iterator[Evidence]":
        from gpmigrate.certification.evidence import read_evidence

        if "evidence" in issued.hashes:  # which the oldest portfolio certificates lack
            yield from read_evidence(self._run, attempt, issued)

    def disputes(self, after_attempt: int = 0) -> Iterator[Dispute]:
        """A portfolio's own values are known answers, whichever model they were first compared with."""
        tariff = self._run.tariff
        for attempt in self.attempts.latest_portfolios():
            if attempt.number <= after_attempt or attempt.withdrawn:
                continue
            issued = self.attempts.certificate(attempt)
            assert issued.portfolio
            own = np.array([issued.portfolio.truth[name] == "file" for name in tariff.outputs])
            has_failed = any(issued.outputs[name].violations for name in np.array(list(tariff.outputs))[own])
            is_this_model = attempt.model_sha256 == self.model_sha256
            if not own.any() or (is_this_model and not has_failed and not issued.is_old):
                continue
            for levels, truth, _ in self._evidence(attempt, issued):
                if (missed := misses(tariff, self.subject, levels, truth)[:, own].any(axis=1)).any():
                    yield Dispute(attempt, issued.portfolio.name, levels[missed])
                    break
            else:
                if is_this_model and has_failed:
                    yield Dispute(attempt, issued.portfolio.name, np.zeros((0, len(tariff.domain.names)), np.int64))


def judge_of(run: Run) -> Judge:
    """For a command that may not need the model."""

    def load() -> "Predictor":
        from gpmigrate.surrogates.predictor import Predictor

        return Predictor.load(run, "cpu")

    stored = run.model()
    return Judge(run, stored.sha256 if stored else "", load)


def judge_of_new(run: Run, new: NewCalculator, sha256: str, attempts: Attempts, *, thorough: bool = False) -> Judge:
    """It goes by the answers that the new calculator has given, and never runs it."""

    def load() -> Subject:
        from gpmigrate.certification.evidence import read_recorded

        return read_recorded(run, new, sha256, attempts)

    return Judge(run, sha256, load, attempts, thorough=thorough, new=new)


def about_a_project(delivery: Delivery, fingerprint: str, states: list[str], passed: int) -> tuple[State, str | None]:
    """From the state of each tariff that has contracts in the file. The reason is for what no count shows."""
    assert delivery.routing
    if delivery.routing.fingerprint != fingerprint:
        return "stale", "The project's tariffs or their codes have changed since this file was checked."
    is_whole = not delivery.routing.refusals and all(control.agrees for control in delivery.controls)
    return "certified" if is_whole and passed and all(state == "certified" for state in states) else "failed", None


def is_signed_off(states: list[str]) -> bool:
    """A project needs a verdict that stands, for its models or its new calculators, and none that does not."""
    return set(states) == {"certified"}


def about_the_domain(judged: list[Judged]) -> Judged | None:
    """The latest, unless that is stale and an earlier one is not."""
    found = [one for one in judged if not one.issued.portfolio]
    return max(found, key=lambda one: (one.state != "stale", one.attempt.number), default=None)
