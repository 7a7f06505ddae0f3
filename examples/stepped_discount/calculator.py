"""A yearly gross premium on DAV 1994 T at 2%, less 2%, 3.5% or 6% from three sums upwards."""

import numpy as np
import pandas as pd

from tariffs.commutation import PresentValues
from tariffs.mortality import period_rates


def price(policies):
    values = PresentValues(period_rates([33003, 33004]), 0.02)
    cover = (policies.geschlecht == "w").to_numpy(dtype=int), policies.alter.to_numpy(), policies.dauer.to_numpy()
    risk = (values.endowment(*cover) - values.pure_endowment(*cover)) / values.annuity(*cover)
    summe = policies.summe.to_numpy()
    discount = np.select([summe >= 437_500, summe > 250_000, summe >= 75_000], [0.06, 0.035, 0.02])
    loading = policies.zahlweise.map({1: 1.0, 2: 1.02, 4: 1.03, 12: 1.05}).to_numpy()
    premium = (summe * (risk + 0.0004) / 0.93 * (1 - discount) + 24) * loading
    return pd.DataFrame({"beitrag": np.maximum(premium, 60).round(2)})
