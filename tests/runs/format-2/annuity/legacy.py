
import numpy as np
import pandas as pd

TABLE = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))
SUMS = np.cumsum(TABLE[::-1])[::-1]


def truth(p):

    worth = (SUMS[p.start] - SUMS[p.start + p.years]) / TABLE[p.start] + 0.1 * (p.kind == "b")
    return pd.DataFrame({"worth": worth})



def price(p, **parameters):
    p.to_csv("asked.csv", mode="a", header=False, index=False)
    return truth(p)


if __name__ == "__main__":
    import sys

    price(pd.read_csv(sys.stdin)).to_csv(sys.stdout, index=False)
