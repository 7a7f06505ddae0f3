"""Finds the answers that contradict all others, and decides which of them the families do not get to see."""

from functools import cached_property

import numpy as np

from gpmigrate.arrays import Bools, Floats, Ints, among, places
from gpmigrate.surrogates.auto import odd_constants as c
from gpmigrate.surrogates.auto.chain import Chain
from gpmigrate.surrogates.auto.surroundings import Surroundings, are_many, site_count
from gpmigrate.surrogates.base import Estimate


def held_out(chain: Chain, levels: Ints) -> Estimate:
    """For each policy, the prediction that its own answer had no part in."""
    is_learned = among(levels, chain.trained)
    mean, variance = np.zeros((2, len(levels), len(chain.outputs)))
    index = places(chain.trained, levels[is_learned])
    mean[is_learned], variance[is_learned] = (part[index] for part in chain.leave_one_out())
    if len(unseen := levels[~is_learned]):
        mean[~is_learned], variance[~is_learned] = chain.predict(unseen), chain.variance(unseen) + chain.misfit(unseen)
    return Estimate(mean, variance)


class Screening:
    """Of some answers, by a chain that may have learned any of them. Masks are [answer], or [answer, output]."""

    def __init__(self, chain: Chain, levels: Ints, answers: Floats, aside: Ints, labelled: Ints) -> None:
        self._chain, self._axes, self._levels, self._answers = chain, chain.axes, levels, answers
        self._was_aside, self.is_labelled = among(levels, aside), among(levels, labelled)
        self._is_learned = among(levels, chain.trained)
        self.expected, variance = held_out(chain, levels)
        self._units, self._deviations = chain.tariff.units(answers), np.sqrt(variance)
        self._errors = np.nan_to_num(np.abs(self.expected - answers), nan=np.inf)

    @cached_property
    def _scores(self) -> Floats:
        """The errors in deviations. Those within the tolerance do not matter, however sure the model is."""
        scores: Floats = np.nan_to_num(self._errors / np.hypot(self._deviations, self._units / c.DEVIATIONS))
        return scores

    @cached_property
    def stands_out(self) -> Bools:
        """An output with many such answers has a wrong model, and so no new ones."""
        if self._is_learned.sum() < c.LEAST_ANSWERS:
            return np.zeros(self._answers.shape, dtype=bool)
        scale = np.quantile(self._scores[self._is_learned], c.SCALE_QUANTILE, axis=0) / c.SCALE_DEVIATIONS
        scale = np.maximum(scale, np.where(self._is_learned, c.LEAST_SCALE, 1.0)[:, None])
        # Answers that were fitted have raised the noise, and so lie at most the root of their number of deviations off.
        attainable = np.clip(c.ATTAINABLE * np.sqrt(self._is_learned.sum()), c.LEAST_DEVIATIONS, c.DEVIATIONS)
        scale *= np.where(self._is_learned, attainable, c.DEVIATIONS)[:, None]
        found: Bools = self._errors > scale * self._deviations + c.TOLERANCES * self._units
        for own in found.T:
            if are_many(self._axes, self._levels[own], len(own)):
                own &= self._was_aside
        return found

    @cached_property
    def is_odd(self) -> Bools:
        return np.asarray(self.stands_out.any(axis=1))

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self._axes, self._levels, self.is_odd, self.is_labelled)

    @cached_property
    def is_close(self) -> Bools:
        """For each output, whether nearly all answers are."""
        return np.asarray((self._errors <= c.TOLERANCES * self._units).mean(axis=0) >= c.NEARLY_RIGHT)

    @property
    def is_nearly_right(self) -> bool:
        """In some output with an odd answer."""
        return bool((self.is_close & self.stands_out.any(axis=0)).any())

    @property
    def is_bent(self) -> bool:
        """In some output, the odd answers that were learned make up much of the misfit."""
        squares = np.minimum(self._scores[self._is_learned], 1e100) ** 2
        own = (squares * self.stands_out[self._is_learned]).sum(axis=0)
        return bool((own > c.BENDING_SHARE * squares.sum(axis=0)).any())

    def misfit(self, rows: Bools) -> float:
        return float(np.log1p(np.minimum(self._errors / self._units, 1e100)[rows]).mean())

    @cached_property
    def _is_misplaced(self) -> Bools:
        """Such an answer shows the rules between the regimes where they are wrong."""
        rows, found = np.flatnonzero(self.is_odd), np.zeros(len(self._levels), dtype=bool)
        levels, answers, chain = self._levels[rows], self._answers[rows], self._chain
        is_missed = chain.tariff.excess(chain.predict(levels), answers) > 1
        found[rows] = ((chain.is_of_some_regime(levels, answers) & is_missed) | ~self.stands_out[rows]).all(axis=1)
        return found

    @cached_property
    def _is_cleared(self) -> Bools:
        """The odd answers that nothing more is to be found out about before they are set aside."""
        return self.surroundings.is_enclosed | (self.is_odd & self._was_aside & self.is_labelled)

    @property
    def _are_few(self) -> bool:
        suspects = self._levels[self.is_odd & ~self._is_cleared]
        return site_count(self._axes, suspects) <= c.FEW + len(self._levels) // c.ANSWERS_PER_FEW

    @cached_property
    def suspects(self) -> Bools:
        """The odd answers that no known regime gives, and that make up no new one."""
        if not self.is_odd.any():
            return self.is_odd
        return self._is_cleared | (self.is_odd & ~self._is_misplaced & ~self.surroundings.in_regimes)

    @property
    def to_set_aside(self) -> Bools:
        """Many new suspects show a wrong model. They do not clear the earlier ones."""
        if not self.is_odd.any() or self._are_few:
            return self.suspects
        return self._is_cleared | (self.suspects & self._was_aside)

    def probes(self, *, at_once: bool) -> Ints:
        """The calculator is asked round odd answers once they are what keeps the model from being right."""
        is_new = self._is_misplaced & ~self._is_learned & ~self._was_aside
        if not self.is_odd.any() or is_new.any() or not (self.is_nearly_right or (self.is_bent and not self._are_few)):
            return self._levels[self.is_odd & self.is_labelled]
        return self.surroundings.probes(at_once=at_once)
