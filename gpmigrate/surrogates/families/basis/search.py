"""One line of search: it alternates between fitting, growing and pruning, and mends its basis when it stalls."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.furnishing import furnished, usual_terms, with_reserve_costs
from gpmigrate.surrogates.families.basis.growth import grown
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, Weights, is_for_life
from gpmigrate.surrogates.families.basis.novelties import usual_charges, with_write_offs
from gpmigrate.surrogates.families.basis.prices import is_overgrown, score
from gpmigrate.surrogates.families.basis.problem import Problem
from gpmigrate.surrogates.families.basis.pruning import pruned
from gpmigrate.surrogates.families.basis.published import Library, matched
from gpmigrate.surrogates.families.basis.sketches import Sketch
from gpmigrate.surrogates.families.basis.solver import Linearised, settled
from gpmigrate.surrogates.families.basis.structure import Context, Place, Shape, Side, Term
from gpmigrate.surrogates.families.basis.tidying import tidied_up
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary

_log = logging.getLogger(__name__)


@dataclass
class Effort:
    """Passes and fits that have led nowhere, over the whole run. They are counted, since a run must be repeatable."""

    spent: float
    allowed: float
    is_needless: Callable[[], bool] = lambda: False  # finding out costs a fit, which a quick success saves
    has_missed: bool = False  # a pass of this round has left an output unsettled

    @property
    def is_cut_short(self) -> bool:
        return (self.has_missed and self.is_needless()) or seconds_left() <= 0

    @property
    def is_left(self) -> bool:
        return self.spent < self.allowed and not self.is_cut_short


class Setting(NamedTuple):
    problem: Problem
    vocabulary: Vocabulary
    library: Callable[[], Library]  # reading it takes a second, and most searches that fail never need it
    rng: np.random.Generator
    effort: Effort


class Line:
    def __init__(self, setting: Setting, start: Hypothesis) -> None:
        self._setting = setting
        self.fit = settled(setting.problem, start)
        self._core = self.fit.hypothesis  # as it was after the last real progress, before any mimics
        self.first_misfit = self.misfit

    @property
    def hypothesis(self) -> Hypothesis:
        return self.fit.hypothesis

    @property
    def misfit(self) -> float:
        """Of the worst output that is not exact."""
        return max((self.hypothesis.noise[output] for output in self.fit.inexact), default=0.0)

    @property
    def is_hopeless(self) -> bool:
        return bool(self.fit.unsettled) and is_overgrown(self.hypothesis)

    @property
    def is_during_contract(self) -> bool:
        """Whether what it still misses is a value during the contract, which may have many parts."""
        return self.hypothesis.of_outputs(self.fit.inexact).is_during_contract

    def _may_go_on(self) -> bool:
        """For one more pass or match. A line that is this close has found a basis, and its work is not counted."""
        effort = self._setting.effort
        if self.is_hopeless or effort.is_cut_short or (self.misfit > c.CLOSE and not effort.is_left):
            return False
        is_promising = self.misfit < c.NEAR_MISS and self.is_during_contract
        effort.spent += (self.misfit > c.CLOSE) * (c.RUNNING_EFFORT if is_promising else 1)
        return True

    def thin(self, rate: float, outputs: Collection[int]) -> None:
        for reach in (c.REACH, 0.0):
            if not (thinner := pruned(self.fit, rate * c.KEEPING, outputs, reach)):
                return
            fit = settled(self._setting.problem, thinner)
            if score(fit, rate * c.KEEPING) > score(self.fit, rate * c.KEEPING) - c.PRUNING_SLACK * fit.answers:
                self.fit = fit
                return

    def run(self, most: int = c.PATIENCE[-1][0]) -> "Line":
        """Each stall lowers the price of new roles. The line ends when it is exact, stalls at the lowest, or lags."""
        problem, vocabulary, _, rng, effort = self._setting
        depth = 0
        for done in range(most):
            before, inexact = self.fit, self.fit.inexact
            is_lagging = any(done >= passes and self.misfit > misfit for passes, misfit in c.PATIENCE)
            if not inexact or depth == len(c.RATES) or is_lagging or not self._may_go_on():
                break
            self.fit = settled(problem, grown(before, vocabulary, depth, rng, inexact))
            self.thin(c.RATES[depth], inexact)
            effort.has_missed |= bool(self.fit.unsettled)
            gain = (score(self.fit) - score(before)) / before.answers
            _log.debug("pass %d, depth %d: gain %.2f, misfit %.1e", done, depth, gain, self.misfit)
            if gain > c.PROGRESS:
                depth, self._core = max(depth - 1, 0), self.hypothesis
            elif gain < c.STALL:
                depth, self.fit = depth + 1, self.fit if gain > -c.STALL else before
        return self

    def finished(self) -> "Line":
        """This line, or a better one on published tables. If it fits, it is thinned for the last time."""
        best = self.run()
        while best._lacks_select_table() and best._may_go_on() and (better := best.published()) is not best:
            best = better
        if not best.fit.unsettled:
            best.thin(c.RATES[1], best.hypothesis.noise)
            best = best._generalised()
        return best

    def completed(self, start: Hypothesis, output: int) -> "Line":
        """Finished. Once it has shown its bends it is also built again, since mimics stood in for them until then."""
        problem, vocabulary, value, best = self._setting.problem, self._setting.vocabulary, Place(output), self
        if self.is_during_contract and self.run(c.PASSES_TO_A_CHARGE).fit.unsettled:
            for charge in usual_charges(problem, self.hypothesis, output, vocabulary):
                if not (best := best._or_with(start, charge)).fit.unsettled:
                    return best
        hypothesis = (own := self.finished()).hypothesis
        best, new = max(own, best, key=Line.rank), set(hypothesis.by_place.get(value, ())) - start.terms.keys()
        if not own.fit.unsettled and len(new) <= c.FEW_NEW_TERMS:
            return best
        found = hypothesis.without(hypothesis.by_place.get(value, ())).of_outputs([output]).terms
        found = {**found} if Place(output, Side.ADJUSTMENT) in hypothesis.by_place else {}
        found |= with_write_offs(hypothesis, start, output)
        return best._or_with(start, found) if found else best

    def _or_with(self, start: Hypothesis, charge: Mapping[Term, float]) -> "Line":
        if not self._may_go_on():
            return self
        noise = {output: min(level, c.REHEAT * c.NEAR_MISS) for output, level in start.noise.items()}
        line = Line(self._setting, replace(start, terms={**charge, **start.terms}, noise=noise))
        _log.debug("with a charge: misfit %.1e", line.misfit)
        return max(self, line.finished(), key=Line.rank)

    def _generalised(self) -> "Line":
        """A condition may have come in before the term that makes it needless, and few answers may contradict it."""
        plainer = [
            Term(term.place, term.factors[:place] + term.factors[place + 1 :])
            for term in self.hypothesis.terms
            for place, factor in enumerate(term.factors)
            if isinstance(factor, Context) and factor.axis.is_condition and term.place[1] == Side.ADJUSTMENT
        ]
        if not plainer:
            return self
        line = Line(self._setting, self.hypothesis.with_parts(plainer))
        line.thin(c.RATES[1], line.hypothesis.noise)
        return line._generalised() if line.rank() > self.rank() + c.PART_PRICE and not line.fit.unsettled else self

    def _lacks_select_table(self) -> bool:
        """Any other table can be fitted. One by entry age and year has too many values, and must be recognised."""
        has_select = any(effect.life and effect.shape == Shape.SELECT for effect in self.hypothesis.effects)
        is_near = bool(self.fit.unsettled) and self.misfit < c.WORTH_MATCHING
        return is_near and (has_select or bool(self.hypothesis.published))

    def mended(self) -> "Line":
        """For a near miss, the dearest remedy."""
        best = self
        for start in self._reheated():
            if best.fit.unsettled and best.misfit < c.NEAR_MISS and best._may_go_on():
                line = Line(self._setting, start).run(c.SHORT_RUN)
                _log.debug("with %d as the last age: misfit %.1e", start.last_age, line.misfit)
                best = max(best, line, key=Line.rank)
        return best

    def tidied_up(self) -> Hypothesis:
        """It is thinned first: an effect that the answers no longer need would be reported as the tariff's."""
        if self.fit.unsettled:
            return self.hypothesis
        self.thin(c.RATES[1], self.hypothesis.noise)
        return tidied_up(self.fit, self._setting.vocabulary)

    def rank(self) -> float:
        return score(self.fit)

    def _reheated(self) -> Iterator[Hypothesis]:
        """The same formula on fresh tables. A table can settle in a wrong fold, most of all around its last age."""
        core = self._core
        effects = {
            e: own._replace(values=Weights.first(e).values) if e.life else own for e, own in core.effects.items()
        }
        is_open_ended = any(map(is_for_life, core.present_values)) and not core.published
        for last_age in c.LAST_AGES if is_open_ended else [core.last_age]:
            yield replace(core, effects=effects, last_age=last_age)

    def published(self) -> "Line":
        """The same formula on published tables, if that is the better hypothesis. Each match starts the next."""
        problem, vocabulary, library, _, _ = self._setting
        free = max(self.hypothesis.noise.values())
        hypothesis, best = self._core if self.fit.unsettled else self.hypothesis, None
        hypothesis = hypothesis.with_parts(usual_terms(hypothesis, hypothesis.terms, vocabulary))
        fit = Linearised(problem, hypothesis)
        for _ in range(c.MATCHINGS if hypothesis.lives else 0):
            for life in hypothesis.lives:
                if not (start := matched(fit, life, library(), vocabulary)):
                    return self
                fit = (line := Line(self._setting, start)).fit
                _log.debug("%s: misfit %.1e", [anchor.table.name for anchor in start.published[life]], line.misfit)
            is_progress = not best or line.misfit < best.misfit / c.MATCH_PROGRESS
            is_progress &= line.misfit < (c.FAR_MATCH * free if self.fit.unsettled else c.NEAR_MISS)
            best = line if not best or line.misfit < best.misfit else best
            if not is_progress or not line.fit.unsettled:
                break
        if not best or best.misfit > max(c.PROMISING[0] * min(self.hypothesis.noise.values()), c.PROMISING[1]):
            return self
        best.run(c.SHORT_RUN).thin(c.RATES[1], hypothesis.noise)
        return best if best.rank() > self.rank() and len(best.fit.inexact) <= len(self.fit.inexact) else self


def started(setting: Setting, known: Hypothesis, output: int, sketches: list[Sketch]) -> dict[Line, Hypothesis]:
    """The known hypothesis with one more output: the best few sketches in order of merit, each as first fitted."""
    starts = {}
    for misfit, terms, inner in sketches[: c.RACERS]:
        if misfit <= c.RACE_RANGE * sketches[0].misfit:
            first = min(misfit**0.5, 1.0)
            noise = {other: max(level, c.REHEAT * first) for other, level in known.noise.items()} | {output: first}
            line = Line(setting, replace(furnished(known, terms, inner, setting.vocabulary), noise=noise))
            if inner:  # a hidden reserve that is free from the start would make up for the wrong kind of bonus
                line = Line(setting, with_reserve_costs(line.hypothesis, setting.vocabulary))
            starts[line] = line.hypothesis
            _log.debug("output %d, sketch %.3f: misfit %.1e", output, first, line.misfit)
            if line.misfit < c.NEAR_MISS**2:
                break
    return dict(sorted(starts.items(), key=lambda item: -item[0].fit.evidence))


def raced(starts: dict[Line, Hypothesis], output: int) -> Line:
    first, *others = starts
    best = first.completed(starts[first], output)
    for line in others:
        is_open = best.misfit > c.NEAR_MISS or (bool(best.fit.unsettled) and best.is_during_contract)
        if is_open and line.misfit < c.RACE_RANGE * first.first_misfit:
            best = max(best, line.completed(starts[line], output), key=Line.rank)
    return best
