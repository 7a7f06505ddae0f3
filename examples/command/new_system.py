"""Stands in for the new system. It has one slip, which docs/tutorial.md finds."""

import numpy as np
import pandas as pd

DISCOUNT = 1 / 1.01


def price(policies):
    setback = np.where(policies.sex == "female", 5, 0)
    alive, premiums, claims = 1.0, 0.0, 0.0
    for year in range(policies.term.max()):
        alive = alive * (year < policies.term)
        death = 0.0005 + 0.00004 * 1.095 ** (policies.age + year - setback)
        death = death + 0.001 * ((policies.age + year == 45) & (policies.sex == "male"))  # the slip: a mistyped rate
        premiums = premiums + alive * DISCOUNT**year
        claims = claims + alive * death * DISCOUNT ** (year + 1)
        alive = alive * (1 - death)
    return pd.DataFrame({"premium": (policies.sum_insured * claims / (0.9 * 12 * premiums) + 1.5).round(2)})
