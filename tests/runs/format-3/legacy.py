
import numpy as np
import pandas as pd

TABLE = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))
SUMS = np.cumsum(TABLE[::-1])[::-1]


def truth(p):

    premium = (p.amount * TABLE[p.age + p.term] / (SUMS[p.age] - SUMS[p.age + p.term]) + 12).round(2)
    score = np.sin(p.age * p.term / 90 + p.amount / 5e4)
    return pd.DataFrame({"premium": premium, "refund": np.maximum(premium - 2000, 0).round(2), "score": score})



def price(p, **parameters):
    p.to_csv("asked.csv", mode="a", header=False, index=False)
    return truth(p)


if __name__ == "__main__":
    import sys

    price(pd.read_csv(sys.stdin)).to_csv(sys.stdout, index=False)
