"""How a round has gone: what the last model made of the new answers, and what the new one makes of all."""

from typing import NamedTuple

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, among
from gpmigrate.learning.progress import Notes, OutputState
from gpmigrate.learning.risk import Surprises
from gpmigrate.run import Answers
from gpmigrate.surrogates.base import Estimate, Surrogate
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.regions import weak_region

_LARGEST = 1e30  # JSON has no infinity
_TYPICAL = 0.9  # of the answers


class Fresh(NamedTuple):
    """The answers that a model has not learned yet."""

    rows: Bools
    estimate: Estimate

    @staticmethod
    def of(model: Surrogate, answers: Answers) -> "Fresh":
        rows = ~among(answers.levels, model.trained)
        return Fresh(rows, Estimate(model.predict(answers.levels[rows]), model.variance(answers.levels[rows])))

    def without(self, policies: Ints, answers: Answers) -> "Fresh":
        """Unless nothing would be left."""
        rows = self.rows & ~among(answers.levels, policies)
        return Fresh(rows, Estimate(*(part[rows[self.rows]] for part in self.estimate))) if rows.any() else self

    def note(self, notes: Notes, tariff: Tariff, answers: Answers) -> None:
        levels, truth, mean = answers.levels[self.rows], answers.outputs[self.rows], self.estimate.mean
        surprises = Surprises.of(tariff, levels, truth, self.estimate)
        notes.batch_error = min(_beyond_rounding(tariff, mean, truth), _LARGEST)
        notes.missed_share = float((tariff.excess(mean, truth) > 1).any(axis=1).mean())
        notes.surprise_levels, notes.surprise_sizes = surprises.levels.tolist(), surprises.sizes.tolist()


def _beyond_rounding(tariff: Tariff, unrounded: Floats, truth: Floats) -> float:
    """The worst error in tolerances, less what the truth's own rounding accounts for."""
    rounding = np.array([spec.round or 0.0 for spec in tariff.outputs.values()]) / 2
    excess = (np.abs(unrounded - truth) - rounding) / tariff.units(truth)
    return float(np.nan_to_num(excess, nan=np.inf).max())


def output_states(model: Surrogate, answers: Answers, fresh: Fresh | None) -> dict[str, OutputState]:
    """Answers that the model still misses matter as much as fresh ones. At first, each left-out one is fresh."""
    tariff, (levels, truth) = model.tariff, answers
    own, left_out = model.predict(levels), model.leave_one_out().mean
    is_fresh, unseen = (fresh.rows, fresh.estimate.mean) if fresh else (np.ones(len(levels), dtype=bool), left_out)
    judged = (own if fresh else left_out).copy()
    is_worse = tariff.excess(unseen, truth[is_fresh]) > tariff.excess(judged[is_fresh], truth[is_fresh])
    judged[is_fresh] = np.where(is_worse, unseen, judged[is_fresh])
    states = {}
    for i, (name, spec) in enumerate(tariff.outputs.items()):
        excess, held_out = (np.minimum(spec.excess(y[:, i], truth[:, i]), _LARGEST) for y in (judged, left_out))
        states[name] = OutputState(
            worst=excess.max(),
            region=weak_region(tariff.domain, levels, excess, levels),
            largest_miss=np.fmin(np.abs(spec.error(judged[:, i], truth[:, i]))[excess > 1].max(initial=0), _LARGEST),
            typical=np.quantile(held_out, _TYPICAL),
            typical_error=np.quantile(np.fmin(np.abs(left_out[:, i] - truth[:, i]), _LARGEST), _TYPICAL),
            missed=(held_out > 1).sum(),
            still_missed=(spec.excess(own[:, i], truth[:, i]) > 1).sum(),
            fresh_missed=(excess[is_fresh] > 1).mean(),
        )
    return states
