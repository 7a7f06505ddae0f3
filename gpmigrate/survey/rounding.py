"""The step that answers are rounded to, whether or not the tariff file says so."""

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.survey import constants as c


def grain(values: Floats) -> float:
    """The coarsest usual step between the values, or 0. Too few values tell nothing."""
    gaps = np.diff(np.unique(values))
    for step in c.MONEY_STEPS:
        whole = np.rint(gaps / step)
        if np.count_nonzero(whole) >= c.LEAST_FOR_GRAIN and (np.abs(gaps / step - whole) < c.ON_GRID).all():
            return step
    return 0.0
