"""Stands in for the overnight job: it reads a file of policies, and writes them with their values."""

import sys

import numpy as np
import pandas as pd


def value(policy):
    ages = policy.age + np.arange(policy.term - 1) - (4 if policy.sex == "female" else 0)
    return np.cumprod([1, *((1 - 0.00003 * 1.1**ages) / 1.0175)]).sum()


policies = pd.read_csv(sys.argv[1])
policies.assign(value=list(map(value, policies.itertuples()))).to_csv(sys.argv[2], index=False)
