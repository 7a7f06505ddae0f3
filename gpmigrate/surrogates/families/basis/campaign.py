"""The search from round to round: which outputs share a basis, and when each gets a fresh start."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.search import Line, Setting, raced, started
from gpmigrate.surrogates.families.basis.sketches import Sketch, Sketcher
from gpmigrate.surrogates.families.basis.structure import Place
from gpmigrate.surrogates.families.constants import HOPELESS

_NOTHING = Hypothesis().tidied()


def _least_misfit(starts: Iterable[Line]) -> float:
    return min(start.misfit for start in starts)


@dataclass
class Record:
    """How the search for one output has gone."""

    attempts: int = 0
    answers: int = 0  # at the last attempt
    stalls: int = 0  # rounds in a row in which its line has made no progress

    def is_due(self, answers: int, *, final: bool) -> bool:
        return self.attempts < c.ATTEMPTS and answers > (1 if final else c.GROWTH) * self.answers


class Campaign:
    """One round. Each line has one basis, and no output is in two lines."""

    def __init__(self, setting: Setting, records: Mapping[int, Record], *, final: bool) -> None:
        self._setting, self._records, self._final = setting, records, final
        self._small = setting._replace(problem=setting.problem.thinned(c.SEARCHED_POLICIES))
        self.lines: list[Line] = []

    def _answers(self, output: int) -> int:
        return int(self._setting.problem.targets.wanted[output].sum())

    def go_on(self, hypothesis: Hypothesis) -> None:
        """A near miss that more answers have not cured is mended."""
        line, stalls = Line(self._setting, hypothesis), max(self._records[o].stalls for o in hypothesis.noise)
        if stalls < c.STALLS:
            line = line.finished() if line.fit.unsettled else line.run(1)  # within tolerance, one try a round is enough
            line = line.mended() if stalls or self._final else line
        for output, before in hypothesis.noise.items():
            is_stalled = output in line.fit.unsettled and line.hypothesis.noise[output] > before / c.ROUND_PROGRESS
            self._records[output].stalls = self._records[output].stalls + 1 if is_stalled else 0
        self.lines += self._split(line, self._setting)

    @staticmethod
    def _split(line: Line, setting: Setting) -> list[Line]:
        """An output that lags far behind would only burden the others' basis."""
        noise, unsettled = line.hypothesis.noise, line.fit.unsettled
        best = min(noise[output] if output in unsettled else 0.0 for output in noise)
        lagging = [output for output in unsettled if noise[output] > max(c.STRAGGLER * best, c.CLOSE)]
        if not line.is_hopeless:  # a value with many parts needs the others to hold its basis still
            own = {output: line.hypothesis.of_outputs([output]) for output in lagging}
            lagging = [o for o in lagging if noise[o] > c.HOSTED_MISFIT or not own[o].is_during_contract]
        if not lagging:
            return [line]
        rest = Line(setting, line.hypothesis.of_outputs(noise.keys() - lagging))
        rest.thin(c.RATES[1], ())
        return [rest, *(Line(setting, line.hypothesis.of_outputs([output])) for output in lagging)]

    @property
    def _done(self) -> set[int]:
        return {output for line in self.lines for output in line.hypothesis.noise if output not in line.fit.unsettled}

    def _host(self, output: int) -> Hypothesis | None:
        """The best basis that other outputs have found, with those of them that are nearly right."""
        hosts = []
        for line in self.lines:
            noise, is_open = line.hypothesis.noise, line.fit.unsettled.__contains__
            near = [other for other in noise if other != output and noise[other] < c.NEAR_MISS]
            host = line.hypothesis.of_outputs([other for other in near if not is_open(other)] or near)
            hosts += [host] * (bool(near) and Place(output) not in host.by_place)
        return min(hosts, key=lambda host: (max(c.CLOSE, *host.noise.values()), -len(host.noise)), default=None)

    def start_afresh(self, glance: Callable[[int], float] | None) -> None:
        """Outputs are tried in the order of their sketches' promise, so a premium goes before its reserve.

        With a `glance` at the other families, those go first where little speaks for a basis.
        """
        effort, before = self._setting.effort, list(self.lines)
        done = self._done
        due = [o for o, r in self._records.items() if o not in done and r.is_due(self._answers(o), final=self._final)]
        alone = {output: self._sketches(_NOTHING, output) for output in due if effort.is_left}
        if glance and all(sketches[0].misfit > c.POOR_SKETCH**2 for sketches in alone.values()):
            effort.is_needless = cache(lambda: all(glance(output) <= c.GOOD_ENOUGH for output in alone))
        hosts: dict[int, set[int]] = {}
        order = sorted(alone, key=lambda o: alone[o][0].misfit * c.TERM_PRICE ** len(alone[o][0].terms))
        waiting: dict[int, float] = {}  # each one's first misfit. A poor start may need a basis from the others
        while effort.is_left and (left := [output for output in order if output not in hosts]):
            output = min(left, key=lambda each: waiting.get(each, 0.0))
            starts = self._started(output, alone[output])
            if (misfit := next(iter(starts)).misfit) > c.PROMISING_START and len(left) > 1 and output not in waiting:
                waiting[output] = misfit
                continue
            record, spent, hosts[output] = self._records[output], effort.spent, self._done
            record.attempts, record.answers = record.attempts + 1, self._answers(output)
            if glance and not self.lines and _least_misfit(starts) > c.POOR_START:
                continue
            line = raced(starts, output)
            effort.spent = effort.spent if output in line.fit.unsettled else spent
            self._admit(line, output)
        for output, earlier in hosts.items():  # one that was tried too early may build on those that followed
            if output not in self._done and self._done - earlier and (known := self._host(output)):
                self._admit(self._hosted(known, output), output)
        for place, line in enumerate(self.lines):
            if line not in before and not line.fit.unsettled and not line.hypothesis.published:
                self.lines[place] = line.published()
        if alone:
            self._unite()

    def _sketches(self, known: Hypothesis, output: int) -> list[Sketch]:
        return Sketcher(self._small.problem, self._small.vocabulary, known, output).ranked()

    def _started(self, output: int, alone: list[Sketch]) -> dict[Line, Hypothesis]:
        """On other outputs' basis, unless that suits it worse than a usual one. The second attempt is always alone."""
        known = self._host(output) if self._records[output].attempts != 1 else None
        if not known or (sketches := self._sketches(known, output))[0].misfit >= c.HOST_PRICE * alone[0].misfit:
            return started(self._small, _NOTHING, output, alone)
        hosted = started(self._small, known, output, sketches)
        if known.published or known.can_show_select_years or _least_misfit(hosted) < c.PROMISING_START:
            return hosted
        # A table fitted to values by age alone gives them exactly even if it is wrong, and then holds this output back.
        return min(hosted, started(self._small, _NOTHING, output, alone), key=_least_misfit)

    def _hosted(self, known: Hypothesis, output: int) -> Line:
        return raced(started(self._small, known, output, self._sketches(known, output)), output)

    def _unite(self) -> None:
        """A basis with published tables has few numbers left to find, so the other outputs try it once more."""
        others = [line for line in self.lines if not line.hypothesis.published and line.misfit < c.WORTH_MATCHING]
        for output in [output for line in others for output in line.hypothesis.noise]:
            hosts = [line.hypothesis for line in self.lines if line.hypothesis.published and not line.fit.unsettled]
            for known in [host for host in hosts if Place(output) not in host.by_place][:1]:
                if not (line := self._hosted(known, output)).fit.unsettled:
                    self._admit(line, output)

    def _admit(self, line: Line, output: int) -> None:
        """It replaces its outputs' lines, unless they do better. A host that it fails with stays as it was."""
        (own,) = (part for part in self._split(line, self._small) if output in part.hypothesis.noise)
        if self._small.problem is not self._setting.problem:
            own = Line(self._setting, own.hypothesis)
        if own is not line and (
            own.misfit < c.NEAR_MISS or own.hypothesis.noise.keys() != line.hypothesis.noise.keys()
        ):
            own.run(c.SHORT_RUN)  # the further answers may show more, and an output alone may find another basis
        outputs = own.hypothesis.noise.keys()
        old = [other for other in self.lines if outputs & other.hypothesis.noise.keys()]
        best = min((other.hypothesis.noise.get(output, HOPELESS) for other in old), default=HOPELESS)
        if output not in own.fit.unsettled or own.hypothesis.noise[output] < best:
            rests = [other.hypothesis.of_outputs(other.hypothesis.noise.keys() - outputs) for other in old]
            self.lines = [other for other in self.lines if other not in old]
            self.lines += [own, *(Line(self._setting, rest) for rest in rests if rest.noise)]
            self._records[output].stalls = 0
