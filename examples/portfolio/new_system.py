"""Stands in for the new system. It has one slip, for `gpmigrate compare` to find."""

import pandas as pd

INTEREST = 0.01


def values(age, years):
    """Of 1 paid on death, of 1 paid on survival, and of 1 paid at the start of each year."""
    alive, on_death, yearly = 1.0, 0.0, 0.0
    for year in range(years):
        death = min(0.0005 + 0.00004 * 1.095 ** (age + year), 0.9)
        yearly += alive / (1 + INTEREST) ** year
        on_death += alive * death / (1 + INTEREST) ** (year + 1)
        alive *= 1 - death
    return on_death, alive / (1 + INTEREST) ** years, yearly


def term(policies):
    premiums = []
    for policy in policies.itertuples():
        on_death, _, yearly = values(policy.age, policy.term)
        fee = 18 if policy.term < 25 else 13  # the slip: the fee is 18 for every term
        premiums.append(round(policy.sum_insured * on_death / yearly / 0.9 + fee, 2))
    return pd.DataFrame({"premium": premiums})


def endowment(policies):
    premiums = []
    for policy in policies.itertuples():
        on_death, on_survival, yearly = values(policy.age, policy.term)
        premiums.append(round(policy.sum_insured * (on_death + on_survival) / yearly / 0.96, 2))
    return pd.DataFrame({"premium": premiums})


def annuity(policies):
    reserves = [policy.pension * 1.015 * values(policy.age, 131 - policy.age)[2] for policy in policies.itertuples()]
    return pd.DataFrame({"reserve": reserves}).round(2)
