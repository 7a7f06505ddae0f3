"""Fit, score, ask, repeat. All state is in the run folder, so every step can be interrupted and resumed."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from gpmigrate.arrays import Ints, among, distinct, without
from gpmigrate.calculators.choice import runner_for
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.domain import DomainCertifier
from gpmigrate.certification.moved import has_moved
from gpmigrate.certification.records import Certificate, Scope
from gpmigrate.errors import InputError
from gpmigrate.files.labelled import LEAST_ANSWERS
from gpmigrate.learning.acquisition import ACQUISITIONS, Situation, at_random, hunt
from gpmigrate.learning.progress import Listener, Notes, Progress, Round
from gpmigrate.learning.risk import Surprises
from gpmigrate.learning.roughness import ShortLines
from gpmigrate.learning.scoring import Fresh, output_states
from gpmigrate.learning.stall import should_measure_scatter, stall_of
from gpmigrate.run import Answers, Run
from gpmigrate.surrogates.base import Inquiring, Surrogate
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.survey.findings import findings_of
from gpmigrate.survey.probes import challenges, first_design, first_night, jump_probes, open_probes
from gpmigrate.tariff.axes import Axes
from gpmigrate.workers import HERE, Workers

_MAX_SURVEY = 1_200  # calls, the first design included
_LEAST_BATCH = 30
_DOUBTS = 10  # guides in a batch, where they surprise the model
_LARGEST_CHOICE, _LARGEST_NIGHT = 1_500, 3_000
_MANY_ANSWERS = 10_000  # a model that is still far off then gets uniform draws too, so that rounds stay few
_MANY_MISSES = 0.25  # of a batch; fewer point to a corner that a small batch can mend
_SAMPLING_MARGIN = 0.4  # a sample leaves policies unchecked, so a batch must pass with room to spare
_NIGHT_MARGIN = 10  # a near miss is mended by learning it, and one more batch to show that would cost a night


class _Stream(IntEnum):
    DESIGN = 1
    SURVEY = 2
    BATCH = 3
    HUNT = 4
    LINES = 5


class Loop:
    def __init__(
        self, run: Run, device: str, limit: int | None, on_progress: Listener, workers: Workers = HERE
    ) -> None:
        self._workers = workers
        self._run, self._tariff, self._ledger, self._device = run, run.tariff, run.ledger, device
        self._axes, self._limit, self._on_progress = Axes(run.tariff), limit, on_progress
        self.runner = runner_for(run, limit, lambda _: self._report("asking the calculator"), workers)
        stored = run.model()
        self._predictor = Predictor.load(run, device) if stored else None
        self._notes = Notes.model_validate(stored.notes if stored else {})

    @property
    def predictor(self) -> Predictor:
        assert self._predictor
        return self._predictor

    @property
    def rounds(self) -> list[Round]:
        return self._notes.rounds

    def _report(self, activity: str, finished: Round | None = None) -> None:
        self._on_progress(Progress(activity, self.runner.spent, self._limit, finished))

    def _rng(self, stream: _Stream, step: int) -> np.random.Generator:
        return np.random.default_rng([self._run.setup.seed, stream, step])

    def _ask(self, levels: Ints) -> None:
        """Earlier proposals go first: they are what an interrupted run was waiting for."""
        # A batch that has gone out will be priced and counted whole, whatever it was for.
        earlier = self._ledger.outstanding() if self.runner.in_few_rounds else self._ledger.waiting()
        wanted = self.runner.unpaid(np.vstack([earlier, levels]))
        self.runner.buy(wanted[: self.runner.left], "learning", or_fewer=True)

    def start(self) -> None:
        """Buy the first design and the survey, unless rows were given, and fit the first model."""
        if self._predictor:
            return
        if self._run.setup.data_sha256 is None and not self._ledger.calls().learning:
            self.runner.open(self.runner.left)
            self._survey()
        self._refit()

    def _survey(self) -> None:
        design = first_night if self.runner.in_few_rounds else first_design
        self._ask(self._unknown(design(self._axes, self._rng(_Stream.DESIGN, 0))))
        self._scan()
        self._ask_while(self._open_probes)

    def _unknown(self, levels: Ints) -> Ints:
        """For learning, a guide is as good as an answer."""
        return without(self.runner.unpaid(levels), self._ledger.guides().levels)

    def _open_probes(self, known: Answers) -> Ints:
        rng = self._rng(_Stream.SURVEY, len(known.levels))
        return open_probes(self._axes, *known, findings_of(self._axes, *known), rng)

    def _scan(self) -> None:
        self._ask_while(lambda known: jump_probes(self._axes, *known))

    def _ask_while(self, wanted: Callable[[Answers], Ints]) -> None:
        """A survey's calls depend on each other's answers, and need no model in between."""
        while not self.runner.in_few_rounds and self.runner.left:
            known = self._ledger.answers()
            room = min(self.runner.left, _MAX_SURVEY - min(self.runner.spent, len(known.levels)))
            if room <= 0 or not len(known.levels) or not len(probes := self._unknown(wanted(known))):
                return
            self._ask(probes[:room])

    def _is_misled(self) -> bool:
        """Whether the model has learned answers that have since been contradicted or corrected."""
        trained = self.predictor.trained
        is_revised = among(self._ledger.revised(self._notes.turn), trained).any()
        return bool(is_revised or self._is_set_aside(trained) or has_moved(self._run, self.predictor))

    def _is_set_aside(self, levels: Ints) -> bool:
        return bool(among(self._ledger.set_aside(), levels).any())

    def _serve_model(self) -> None:
        """Ask for what the model itself wants, as far as that leaves a sampled certificate affordable."""
        model = self.predictor.model
        while isinstance(model, Inquiring) and self.runner.left and not self._is_misled():
            certifier, left = self.certifier(), self.runner.left
            room = left - certifier.cost("sampled") if certifier.affordable(left) == "sampled" else left
            model.labelled = self._labelled()
            known, is_stalled = self._ledger.answers(), bool(self._notes.stall)
            wanted = model.wanted(*known, room, at_once=self.runner.in_few_rounds, is_stalled=is_stalled)
            if not len(wanted := self.runner.unpaid(wanted)[:room]):
                return
            self._ask(wanted)

    def _catch_up(self) -> bool:
        """Whether there was anything new to fit."""
        rounds = len(self.rounds)
        if self._is_misled():
            if self._is_set_aside(self.predictor.trained):
                self._survey()
            self._refit()
        elif self._ledger.answered() != len(self.predictor.trained):
            self._refit()
        return len(self.rounds) > rounds

    def _refit(self) -> None:
        answers, domain = self._ledger.answers(), self._tariff.domain
        if len(answers.levels) < min(LEAST_ANSWERS, domain.count):
            raise InputError(f"A model needs at least {LEAST_ANSWERS} answers. Raise --budget, or give more rows.")
        self._report("fitting")
        tuned = self._predictor.tuned if self._predictor else self._tuned(answers)
        goes_on = self._predictor and not self._is_misled()
        model = self.predictor.model if goes_on else Predictor.untrained(self._run, self._device, tuned)
        first = self._notes.first_round if goes_on else None
        first = len(self.rounds) if first is None else first
        notes = Notes(rounds=self.rounds, turn=self._ledger.turn(), first_round=first)
        fresh = Fresh.of(model, answers) if goes_on else None
        is_from_data = self._run.setup.data_sha256 is not None and not self._predictor
        is_last = is_from_data or not self.runner.left or len(answers.levels) >= domain.count
        self._ledger.mark_learned()
        if isinstance(model, Inquiring):
            model.labelled = self._labelled()
        model.fit(*answers, final=is_last)
        if isinstance(model, Inquiring):  # an exception says nothing against the formula
            notes.odd_answers, fresh = model.odd_answers, fresh and fresh.without(model.excepted, answers)
        if fresh:
            fresh.note(notes, self._tariff, answers)
        outputs, count = output_states(model, answers, fresh), len(answers.levels)
        notes.rounds.append(Round(number=len(notes.rounds), answers=count, calls=self.runner.spent, outputs=outputs))
        notes.stall = stall_of(notes.rounds[first:], self._scatter(model))
        self._predictor, self._notes = Predictor.store(self._run, model, tuned, notes.model_dump()), notes
        self._report("fitted", notes.rounds[-1])

    def _labelled(self) -> Ints:
        return (self._ledger.guides() if self._tariff.calculator else self._ledger.answers()).levels

    @cached_property
    def _lines(self) -> ShortLines:
        return ShortLines(self._axes, self._rng(_Stream.LINES, 0))

    def _scatter(self, model: Surrogate) -> dict[str, float]:
        return self._lines.scatter(self._ledger.look_up(self._lines.policies), model.predict)

    def _tuned(self, answers: Answers) -> dict[str, Any]:
        if not (setup := self._run.setup).tune:
            return {}

        from gpmigrate.tuning.scores import Job, Scorer
        from gpmigrate.tuning.search import Search, tune

        self._report("tuning")
        search = Search(
            Job(setup.model, setup.hyperparameters, setup.seed, self._device, self._tariff, answers, answers)
        )
        tune([search], setup.tune, Scorer(self._workers, self._run.path / "trials"))
        return search.best

    def _situation(self, stream: _Stream, least: int = 0) -> Situation:
        model, paid = self.predictor.model, self._ledger.answers().levels
        trained = Answers(model.trained, self._ledger.look_up(model.trained, any_source=True))
        recent = np.array(self._notes.surprise_levels, dtype=np.int64).reshape(-1, paid.shape[1])
        surprises = Surprises.of(self._tariff, *trained, model.leave_one_out())
        if isinstance(model, Inquiring):
            surprises = surprises.without(model.excepted)
        surprises = surprises.joined(Surprises(recent, np.array(self._notes.surprise_sizes)))
        paid = np.vstack([paid, self._ledger.rejections().levels])
        return Situation(model, self._axes, paid, surprises, self._rng(stream, len(paid)), least)

    def hunt(self, count: int) -> Ints:
        self._report("choosing policies that may fail")
        now = self._situation(_Stream.HUNT)
        if self._tariff.domain.count - len(now.paid) < count:  # too few policies lack even a guide
            now = now._replace(paid=np.vstack([self._ledger.evidence().levels, self._ledger.rejections().levels]))
        return hunt(now, count)

    def certifier(self, share: float = SHARE) -> DomainCertifier:
        return DomainCertifier(self._run, self.predictor, self.runner, share)

    def _existing(self) -> Certificate | None:
        """One that has passed, or that only a portfolio's own values contradict: more learning would not change it."""
        certifier = self.certifier()
        for dispute in certifier.judge().disputes():  # the calculator says who is right
            if len(unasked := self.runner.unpaid(dispute.levels[:_LEAST_BATCH])) and self.runner.left:
                self.runner.open(self.runner.left - len(unasked))
                self._ask(unasked)
        certificate = certifier.existing("exhaustive", "sampled")
        return certificate if certificate and (certificate.certified or not certifier.known_misses()) else None

    def refine(self, acquisition: str, *, keep_going: bool = False) -> Certificate | None:
        """Run until a certificate passes, nothing more can be bought, or learning has stalled."""
        self.runner.follow()
        self.start()
        if certificate := self._existing():
            return certificate
        self.runner.identify()
        scope = self._interrupted_attempt() or self.certifier().affordable(self.runner.left)
        self.runner.open(self.runner.left - (self.certifier().cost(scope) if scope else 0))
        if certificate := self._existing():
            return certificate
        if not self._interrupted_attempt() and not self._is_misled():
            self._scan()  # a start from labelled rows, or on a small budget, has not made it
        nothing = np.zeros((0, len(self._tariff.domain.names)), dtype=np.int64)
        while True:
            if not self._interrupted_attempt():
                self._ask(nothing)
                self._serve_model()
                if self._catch_up():
                    continue
            certifier = self.certifier()
            scope = self._interrupted_attempt() or certifier.affordable(self.runner.left)
            if scope == "exhaustive" and not certifier.cost(scope):
                return certifier.existing(scope) or certifier.attempt(scope, self.hunt, end_early=False)
            rejected = len(self._ledger.rejections().levels)
            if self._ledger.answered() + rejected >= self._tariff.domain.count:  # only guides are left to ask for
                if scope != "exhaustive":
                    return certifier.attempt(scope, self.hunt, end_early=False) if scope else None
                self.runner.buy(self._tariff.domain.enumerate(), "verification")
                continue
            # Calls that a batch may take without making a sampled certificate unaffordable.
            spare = self.runner.left - certifier.cost(scope) if scope == "sampled" else self.runner.left
            is_listing_by_night = scope == "exhaustive" and self.runner.in_few_rounds
            margin = _SAMPLING_MARGIN if scope == "sampled" else _NIGHT_MARGIN if is_listing_by_night else 1
            is_promising = self._notes.batch_error is not None and self._notes.batch_error <= margin
            is_due = is_promising or spare < _LEAST_BATCH or self._interrupted_attempt()
            if rejected and (is_promising or rejected > self._ledger.answered() / 10):
                return None  # no certificate can pass, and the model's doubts lead straight to more rejections
            if scope and is_due and not certifier.known_misses():
                if certificate := certifier.attempt(scope, self.hunt, end_early=True):
                    return certificate
            elif self._notes.stall and scope == "exhaustive" and not keep_going:
                self._ask(self._tariff.domain.enumerate())  # the table of all answers is a model too
            elif self.runner.left and (keep_going or not self._notes.stall):
                self._report("choosing policies")
                most = spare if spare >= _LEAST_BATCH else self.runner.left
                if not len(batch := self._batch(acquisition, most, is_promising)):
                    return None
                self._ask(batch)
            else:
                return None

    def _interrupted_attempt(self) -> Scope | None:
        """The scope of an attempt that this model began, and that can still be paid for and pass."""
        certifier = self.certifier()
        scopes: list[Scope] = ["exhaustive", "sampled"]
        for scope in scopes:
            if certifier.open_attempt(scope) and certifier.cost(scope) <= self.runner.left:
                return None if certifier.known_misses() or self._is_misled() else scope
        return None

    def _batch(self, acquisition: str, most: int, is_promising: bool) -> Ints:
        """Batches grow with the answers, and faster while the model is far off: each round costs a fit."""
        answers = len(self.predictor.trained)
        is_far_off = self._notes.rounds[-1].worst > 100 and self._notes.missed_share > _MANY_MISSES
        growth = 0.3 if is_far_off or is_promising else min(0.08 + answers / 20_000, 0.2)
        count = min(max(_LEAST_BATCH, int(growth * answers)), _LARGEST_CHOICE, most)
        least = count if is_promising else max(_LEAST_BATCH, answers // 14)
        if self.runner.in_few_rounds:
            count = least = min(max(count, answers // 2 if self._notes.batch_error else answers), _LARGEST_NIGHT, most)
        now, known = self._situation(_Stream.BATCH, least), self._ledger.answers()
        worst = now.surprises.levels[np.argsort(-now.surprises.sizes)[:2]]
        found = findings_of(self._axes, *known)
        retests = challenges(self._tariff.domain, found, worst, now.rng)
        scans = jump_probes(self._axes, *known) if self.runner.in_few_rounds else retests[:0]
        probes = np.vstack([scans, retests, open_probes(self._axes, *known, found, now.rng)])
        doubts = self.runner.unpaid(now.surprises.levels[np.argsort(-now.surprises.sizes)])[:_DOUBTS]
        probes = np.vstack([doubts, without(probes, now.paid)])[: count // 4]
        if should_measure_scatter(self.rounds[-1]):
            probes = np.vstack([probes, self.runner.unpaid(self._lines.policies)])[: count // 2]
        chosen = np.vstack([ACQUISITIONS[acquisition](now, count - len(probes)), probes])
        if answers < _MANY_ANSWERS or self._notes.rounds[-1].worst < 10:
            return chosen
        return distinct(np.vstack([chosen, at_random(now, answers // 2)]))[: min(answers // 2, most)]
