"""Tells a run that has stopped improving from one that is only slow."""

import math
from collections.abc import Mapping, Sequence

from gpmigrate.learning.progress import OutputState, Round, Stall, StalledOutput

# Without other evidence
_LEAST_ANSWERS = 2_500  # a ratio of tables may show nothing of its worth before about half of these
_WINDOW, _LONGEST_WINDOW = 2.0, 3_000  # progress is judged since there were half the answers, or this many fewer
_RECENT = 2  # rounds, of which the better counts
_LEAST_PACE, _DOUBLINGS = 2.0, 3  # for each doubling of the answers; an error has to be gone within so many more
_COUNT_PACE, _FEW_MISSES = 1.5, 3  # for the number of misses, in which a few are chance
_LEAP, _MOST = 2.0, 0.25  # more growth than any batch brings; a share of the answers that no table misses
_RARE = 0.02  # of fresh answers: a model that learns each such miss can still certify

# Where the calculator's answers scatter by more than the tolerance, so that no formula can certify
_NEAR = 10  # from the scatter on a few short lines to the typical error, and from that to the worst
_ROUGH_ANSWERS, _ROUGH_WINDOW = 1_500, 1.5

_ROOM = 2.5  # on the largest miss: a certificate checks more policies, and is tried only with room to spare


def should_measure_scatter(last: Round) -> bool:
    """Most runs are done long before, and never pay for it."""
    return last.answers >= _ROUGH_ANSWERS and any(own.fresh_missed > _RARE for own in last.outputs.values())


def stall_of(rounds: Sequence[Round], scatter: Mapping[str, float]) -> Stall | None:
    """If some output is stuck, and no other is still getting better. The rounds are those of one model."""
    last = rounds[-1]
    open_ = [name for name, own in last.outputs.items() if own.worst > 1]
    stuck = [name for name in open_ if _is_stuck(rounds, name, scatter.get(name, 0.0))]
    if not stuck or not all(name in stuck or _is_within_reach(rounds, name) for name in open_):
        return None
    outputs = {}
    for name in open_:
        largest = max(round_.outputs[name].largest_miss for round_ in _recent(rounds, name))
        outputs[name] = StalledOutput(
            **last.outputs[name].model_dump(include={"worst", "largest_miss", "fresh_missed"}),
            scatter=scatter.get(name),
            tolerance=_rounded_up(_ROOM * largest),
        )
    return Stall(answers=last.answers, done=[name for name in last.outputs if name not in open_], outputs=outputs)


def _recent(rounds: Sequence[Round], name: str) -> list[Round]:
    """The last rounds, unless the model was still far worse in them."""
    now = rounds[-1].outputs[name].worst
    return [round_ for round_ in rounds[-_RECENT:] if round_.outputs[name].worst <= _ROOM * now]


def _is_within_reach(rounds: Sequence[Round], name: str) -> bool:
    states = [round_.outputs[name] for round_ in rounds[-_RECENT:]]
    return any(not own.still_missed and own.fresh_missed < _RARE for own in states)


def _is_stuck(rounds: Sequence[Round], name: str, scatter: float) -> bool:
    answers, own = rounds[-1].answers, rounds[-1].outputs[name]
    if scatter and own.fresh_missed >= _RARE and answers >= _ROUGH_ANSWERS:
        is_down_to_it = own.typical_error <= _NEAR * scatter and own.worst <= _NEAR * max(own.typical, 1)
        return is_down_to_it or _has_not_improved(rounds, name, answers / _ROUGH_WINDOW)
    if not _is_idle(rounds, name):
        return False
    # A model that gives most of its answers may just have got a whole table, and has yet to show what that is worth.
    may_be_new = answers > _LEAP * rounds[-2].answers or not _is_idle(rounds[:-1], name)
    return own.still_missed > _MOST * answers or not may_be_new


def _is_idle(rounds: Sequence[Round], name: str) -> bool:
    if (answers := rounds[-1].answers) < _LEAST_ANSWERS or _is_within_reach(rounds, name):
        return False
    return _has_not_improved(rounds, name, max(answers / _WINDOW, answers - _LONGEST_WINDOW))


def _has_not_improved(rounds: Sequence[Round], name: str, since: float) -> bool:
    """By no measure: a corner that keeps the worst error up says nothing about the rest."""
    earlier = [round_ for round_ in rounds[:-_RECENT] if round_.answers <= since]
    if not earlier:
        return False
    doublings = math.log2(rounds[-1].answers / earlier[-1].answers)
    before, now = earlier[-1].outputs[name], [round_.outputs[name] for round_ in rounds[-_RECENT:]]
    return not any(_is_better(own, before, doublings) for own in now)


def _is_better(now: OutputState, before: OutputState, doublings: float) -> bool:
    errors = (now.worst, before.worst), (now.typical, before.typical)
    counts = (now.missed, before.missed), (now.still_missed, before.still_missed)
    return any(
        then > 1 and then / max(_LEAST_PACE, own ** (1 / _DOUBLINGS)) ** doublings >= own for own, then in errors
    ) or any(then + _FEW_MISSES >= (own + _FEW_MISSES) * _COUNT_PACE**doublings for own, then in counts)


def _rounded_up(number: float) -> float:
    """To one digit."""
    power = math.floor(math.log10(number))
    return next(step for digit in range(1, 11) if (step := float(f"{digit}e{power}")) >= number)
