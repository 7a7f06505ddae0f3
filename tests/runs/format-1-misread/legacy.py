import pandas as pd


def price(p):
    return pd.DataFrame({"premium": (100 + 3.0 * p.age + 7.0 * p.term + 0.05 * p.age * p.term).round(2)})
