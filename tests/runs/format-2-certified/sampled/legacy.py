import numpy as np
import pandas as pd

TABLE = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))
SUMS = np.cumsum(TABLE[::-1])[::-1]
REGIONS = {"north": 1.0, "east": 1.7, "south": 0.6, "west": 2.3, "centre": 1.2}
JOBS = {"a": 1.0, "b": 2.9, "c": 1.3, "d": 0.4, "e": 2.1}


def price(p):
    annuity = (SUMS[p.age] - SUMS[p.age + p.term]) / TABLE[p.age] - 0.1 * (1 - 1 / p.frequency)
    premium = (p.amount * np.where(p.amount >= 100_000, 0.97, 1) / annuity + 12).round(2)
    paid = np.where(p.age >= 30, premium, premium + np.clip(0.03 * premium, 100, 600)).round(2)
    factors = [p.region.map(REGIONS), p.job.map(JOBS), 1 + p.age * 3 % 7 / 4, 1 + p.term * 2 % 5 / 3]
    return pd.DataFrame({"premium": premium, "paid": paid, "loading": np.prod(factors, axis=0)})
