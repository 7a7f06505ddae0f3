"""The calculators of the built-in tariffs. `docs/tariffs.md` gives the formulas."""

import numpy as np
import pandas as pd

from tariffs.commutation import Ints, PresentValues
from tariffs.mortality import Table, cohort_rates, period_rates


def _whole(policies: pd.DataFrame, *names: str) -> list[Ints]:
    return [policies[name].to_numpy(dtype=np.int64) for name in names]


def _sex(policies: pd.DataFrame) -> Ints:
    return np.asarray(policies["sex"] == "female", dtype=np.int64)


def k2204(policies: pd.DataFrame, table: Table, interest: float) -> pd.DataFrame:
    values = PresentValues(period_rates(table), interest)
    life, (age, term) = _sex(policies), _whole(policies, "age", "term")
    return pd.DataFrame({"bpv": values.endowment(life, age, term), "ppv": values.annuity(life, age, term)})


def r1_08(policies: pd.DataFrame, table: Table, base_year: int, interest: float) -> pd.DataFrame:
    born, entry, retirement, elapsed = _whole(policies, "birth_year", "entry_age", "retirement_age", "elapsed")
    premium_term, guarantee = _whole(policies, "premium_term", "guarantee")
    premiums, payments = _whole(policies, "premium_frequency", "annuity_frequency")
    years, cohort = np.unique(born, return_inverse=True)
    values = PresentValues(np.vstack(list(cohort_rates(table, base_year, years))), interest)
    life, age, v = _sex(policies) * len(years) + cohort, entry + elapsed, values.discount

    certain = (1 - v**guarantee) / (payments * (1 - v ** (1 / payments))) if interest else guarantee
    for_life = values.annuity(life, retirement + guarantee, values.ages) - (payments - 1) / (2 * payments)
    at_retirement = certain + values.pure_endowment(life, retirement, guarantee) * for_life
    bpv = values.pure_endowment(life, age, retirement - age) * at_retirement

    left = premium_term - elapsed
    within_year = (premiums - 1) / (2 * premiums) * (1 - values.pure_endowment(life, age, left))
    return pd.DataFrame({"bpv": bpv, "ppv": values.annuity(life, age, left) - within_year})


def klv(policies: pd.DataFrame, table: Table, interest: float) -> pd.DataFrame:
    acquisition, collection, administration, fee = 0.025, 0.03, 0.001, 18.0
    values = PresentValues(period_rates(table), interest)
    life, insured = _sex(policies), policies["sum_insured"].to_numpy(dtype=np.float64)
    age, term, paying, elapsed = _whole(policies, "age", "term", "premium_term", "elapsed")
    (frequency,) = _whole(policies, "frequency")

    def benefits(at: Ints, years: Ints) -> np.ndarray:
        return values.endowment(life, at, years) + administration * values.annuity(life, at, years)

    rate = benefits(age, term) / ((1 - collection) * values.annuity(life, age, paying) - acquisition * paying)
    premium = insured * rate + fee
    loading = np.select([frequency == 2, frequency == 4, frequency == 12], [0.015, 0.025, 0.04])
    still_due = (1 - collection) * rate * values.annuity(life, age + elapsed, paying - elapsed)
    reserve = insured * (benefits(age + elapsed, term - elapsed) - still_due)
    waived = (age + elapsed >= 60) & (term - elapsed <= 5)
    charge = np.where(waived, 0.0, np.clip(0.005 * (insured - reserve), 25, 250))
    return pd.DataFrame(
        {
            "premium": premium,
            "instalment": premium * (1 + loading) / frequency,
            "reserve": reserve,
            "surrender_value": np.maximum(0, reserve - charge),
        }
    ).round(2)
