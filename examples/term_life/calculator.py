"""A term insurance on DAV 1994 T, with invented smoker loadings that change by age band."""

import numpy as np
import pandas as pd

from tariffs.commutation import PresentValues
from tariffs.mortality import period_rates


def price(policies, interest):
    rates = period_rates([33003, 33004])
    loading = np.select([np.arange(rates.shape[1]) < age for age in (30, 45, 60)], [1.4, 1.9, 2.3], 1.7)
    values = PresentValues(np.vstack([rates, np.minimum(rates * loading, 1)]), interest)
    life = np.asarray((policies.gender == "F") + 2 * (policies.tobacco == "smoker"))
    cover = life, policies.issue_age.to_numpy(), policies.cover_years.to_numpy()
    single = values.endowment(*cover) - values.pure_endowment(*cover)
    return pd.DataFrame({"single_premium": single, "yearly_premium": single / values.annuity(*cover)})
