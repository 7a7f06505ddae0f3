import numpy as np
import pandas as pd

TABLE = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))


def price(p):
    worth = TABLE[2 * p.start + p.years] + 0.1 * (p.kind == "b")
    score = np.sin(p.start / 9 + 5 * p.share * p.mix + p.years / 7) + (p.start * 7 % 5) * (1 + p.mix) / 2
    return pd.DataFrame({"worth": worth, "rest": worth * TABLE[3 * p.years] + TABLE[p.start] / 7, "score": score})
