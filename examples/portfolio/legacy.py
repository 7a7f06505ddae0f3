"""Stands in for an old system with three tariffs. Each function takes a data frame of policies."""

import numpy as np
import pandas as pd

INTEREST = 0.01
AGES = np.arange(131)
DEATH = np.minimum(0.0005 + 0.00004 * 1.095**AGES, 0.9)
D = np.cumprod([1, *(1 - DEATH[:-1])]) / (1 + INTEREST) ** AGES
N = np.cumsum(D[::-1])[::-1]
M = np.cumsum((D * DEATH / (1 + INTEREST))[::-1])[::-1]


def term(policies):
    start, end = policies.age, policies.age + policies.term
    rate = (M[start] - M[end]) / (N[start] - N[end])
    return pd.DataFrame({"premium": (policies.sum_insured * rate / 0.9 + 18).round(2)})


def endowment(policies):
    start, end = policies.age, policies.age + policies.term
    rate = (M[start] - M[end] + D[end]) / (N[start] - N[end])
    return pd.DataFrame({"premium": (policies.sum_insured * rate / 0.96).round(2)})


def annuity(policies):
    return pd.DataFrame({"reserve": (policies.pension * 1.015 * N[policies.age] / D[policies.age]).round(2)})
