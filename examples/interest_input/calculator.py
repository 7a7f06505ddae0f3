"""The annuity and the net premium of an endowment on DAV 1994 T, at each policy's own rate."""

import pandas as pd

from tariffs.commutation import PresentValues
from tariffs.mortality import period_rates


def price(policies):
    rates, parts = period_rates([33003, 33004]), []
    for rate, group in policies.groupby("rate"):
        values = PresentValues(rates, rate)
        cover = (group.sex == "female").to_numpy(dtype=int), group.x.to_numpy(), group.n.to_numpy()
        annuity = values.annuity(*cover)
        parts.append(pd.DataFrame({"annuity": annuity, "net_premium": values.endowment(*cover) / annuity}, group.index))
    return pd.concat(parts).sort_index()
