"""A joint-and-survivor annuity on DAV 1994 T at 1.75%. The partner is of the other sex."""

import numpy as np
import pandas as pd

from tariffs.mortality import period_rates


def price(policies):
    rates, years = period_rates([33003, 33004]), np.arange(41)
    sex = np.asarray(policies.first_sex == "female", dtype=int)[:, None]

    def alive(sexes, ages):
        surviving = 1 - rates[sexes, np.minimum(ages.to_numpy()[:, None] + years, rates.shape[1] - 1)]
        return np.hstack([np.ones((len(ages), 1)), np.cumprod(surviving, axis=1)[:, :-1]])

    first, partner = alive(sex, policies.first_age), alive(1 - sex, policies.partner_age)
    paid = (first + policies.survivor_share.to_numpy()[:, None] * partner * (1 - first)) / 1.0175**years
    duration, payments = policies.duration.to_numpy(), policies.payments.to_numpy()
    yearly = (paid * (years < duration[:, None])).sum(axis=1)
    within_year = (payments - 1) / (2 * payments) * (1 - paid[np.arange(len(paid)), duration])
    return pd.DataFrame({"value": yearly - within_year})
