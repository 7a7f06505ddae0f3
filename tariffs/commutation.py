"""Present values of life contingencies, for every age and term of a table at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tariffs.mortality import Floats

Ints = NDArray[np.int64]


class PresentValues:
    """Built from q by [life, age], where a life is a sex or a cohort.

    Each age is summed forwards on its own instead of dividing commutation numbers, so a table that
    reaches q = 1 before its last age stays well defined.
    """

    def __init__(self, rates: Floats, interest: float) -> None:
        if interest <= -1:
            raise ValueError(f"the interest rate {interest} must be above -1; write 1.75% as 0.0175")
        self.discount = 1 / (1 + interest)
        self.ages = rates.shape[1]
        # Past its end a table is known only where nobody is left alive.
        beyond = np.repeat(np.where(rates[:, -1:] == 1, 1.0, np.nan), self.ages, axis=1)
        ahead = np.hstack([rates, beyond])[:, np.arange(self.ages)[:, None] + np.arange(self.ages)]
        start = np.ones((*ahead.shape[:2], 1))
        self._endowments = np.concatenate([start, np.cumprod(self.discount * (1 - ahead), axis=2)], axis=2)
        self._annuities = np.concatenate([0 * start, np.cumsum(self._endowments[..., :-1], axis=2)], axis=2)

    def _look_up(self, values: Floats, life: Ints, age: Ints, term: Any) -> Floats:
        found: Floats = values[life, np.clip(age, 0, self.ages - 1), np.clip(term, 0, self.ages)]
        outside = np.isnan(found) | (age < 0) | (age >= self.ages)
        if outside.any():
            raise ValueError(f"a policy from age {age[outside][0]} needs ages outside the mortality table")
        return found

    def pure_endowment(self, life: Ints, age: Ints, term: Any) -> Floats:
        return self._look_up(self._endowments, life, age, term)

    def annuity(self, life: Ints, age: Ints, term: Any) -> Floats:
        """The temporary annuity-due; 0 for a term of 0 or less."""
        return self._look_up(self._annuities, life, age, term)

    def endowment(self, life: Ints, age: Ints, term: Any) -> Floats:
        """Pays 1 at the end of the year of death, or at the end of the term."""
        return 1 - (1 - self.discount) * self.annuity(life, age, term)
