"""Seeded random tariffs with one to three parts that are not smooth: rate books, rounding, surrender rules, bonuses."""

from functools import cache

import numpy as np
from composed import Composed, Projection

BOOKS = ("a hand-set rate book", "rate tables with typos")
ON_THE_RESERVE = ("a charge", "two reserves", "between anniversaries", "a paid-up sum", "bonus sums")
FEATURES = ("a rounded rate", *BOOKS, *ON_THE_RESERVE, "generations", "a bought sum")
_CLASHES = (
    {"a rounded rate", "a bought sum"},
    *({"a bought sum", feature} for feature in ON_THE_RESERVE),
    *({book, feature} for book in BOOKS for feature in FEATURES if feature not in (book, "a rounded rate")),
)
_SMOOTH_FEATURES = ("limited premiums", "an age shift", "costs", "instalments", "cents", "an idle input")
_MODAL = ({1: 1.0, 2: 0.51, 4: 0.2575, 12: 0.0875}, {1: 1.0, 2: 0.52, 4: 0.265, 12: 0.09})


class Rough(Composed):
    """The seed's last digit gives the first feature, so that every ten seeds have them all."""

    module = "rough"

    def _choose_product(self):
        self.rough = [FEATURES[self.seed % len(FEATURES)]]
        for feature in self._rng.choice(FEATURES, self._between(0, 2), replace=False).tolist():
            if feature not in self.rough and not any({feature, other} in _CLASHES for other in self.rough):
                self.rough.append(feature)
        self.features += self.rough
        self.has_reserve = any(feature in ON_THE_RESERVE for feature in self.rough)
        return self._pick("endowment", "endowment", "whole life" if self.has_reserve else "term")

    def _has(self, feature, chance):
        is_allowed = feature in _SMOOTH_FEATURES or feature in ("a waiver", "whole units")
        return is_allowed and super()._has(feature, 1 if feature == "costs" and self.has_reserve else chance)

    def _choose_outputs(self):
        inputs, rough = self.inputs, self.rough
        self.outputs, self.is_rounded = ["premium"], True
        self.rate_step, self.modal = self._pick(0.01, 0.01, 0.05), self._pick(*_MODAL)
        if "generations" in rough:
            first = self._between(1985, 2000)
            inputs["start"] = {"min": first, "max": first + self._between(22, 30)}
            self.changes = np.sort(self._rng.choice(np.arange(first + 2, inputs["start"]["max"]), 5, replace=False))
            self.interest = (self._rng.choice(np.arange(1, 17), 6, replace=False) / 400).tolist()
            self.new_tables_from, self.later_tables = self._between(1, 5), [self._table() for _ in self.tables]
        if "a bought sum" in rough:
            inputs["amount"] = {
                "min": self._pick(300, 600),
                "max": self._pick(6_000, 12_000),
                "step": self._pick(1, 0.01),
            }
            if inputs.pop("frequency", None):
                self.features.remove("instalments")
            self.outputs, self.rebate = ["sum"], self._between(2, 10) / (100_000 if self.product == "term" else 10_000)
            self.rebate_from = self._pick(50_000, 100_000) * (10 if self.product == "term" else 1)
        if self.has_reserve:
            self._choose_surrender()
        if any(book in rough for book in BOOKS):
            self._choose_book()

    def _choose_surrender(self):
        inputs, rough, years = self.inputs, self.rough, self._between(24, 40)
        limit = "95 - {age}" if self.product == "whole life" else self._term
        self.in_months = "between anniversaries" in rough and self._rng.random() < 0.5
        inputs["elapsed"] = {"min": 0, "max": years * (12 if self.in_months else 1)}
        self.constraints.append(f"{{elapsed}} < {12 if self.in_months else 1} * ({limit})")
        if "between anniversaries" in rough and not self.in_months:
            inputs["months"] = {"min": 0, "max": 11}
        self.charge = self._pick(0.005, 0.01, 0.02), self._pick(25, 50), self._pick(150, 250, 500)
        self.has_waiver = "a charge" in rough and self.product == "endowment" and self._has("a waiver", 0.5)
        self.surplus = self._between(2, 8) / 400
        has_value = any(feature != "bonus sums" for feature in rough if feature in ON_THE_RESERVE)
        self.outputs = ["premium"] * (self._rng.random() < 0.7 or not has_value or "a rounded rate" in rough)
        self.outputs += ["surrender"] * has_value + ["paid_up"] * ("a paid-up sum" in rough)
        self.outputs += ["bonus"] * ("bonus sums" in rough)

    def _choose_book(self):
        rng, top = self._rng, self._pick(500_000, 1_000_000, 2_000_000)
        is_banded = "a hand-set rate book" in self.rough
        self.product, self.constraints, self.features = "rate book", [], list(self.rough)
        self.inputs = {
            "age": self.inputs["age"],
            "term": {"values": self._pick([10, 15, 20], [10, 15, 20, 25, 30])},
            "sex": {"values": ["M", "F"]},
            "amount": {"min": top // 50, "max": top, "step": self._pick(1, 1_000)},
            "frequency": {"values": [1, 2, 4, 12]},
        }
        self.bands = np.sort(rng.choice([0.1, 0.2, 0.25, 0.4, 0.5, 0.75], 3, replace=False)) * top if is_banded else []
        self.inputs["class"] = {"values": ["p", "q", "r"] if is_banded else ["n", "s"]}
        shape = len(self.inputs["class"]["values"]), 2, len(self.bands) + 1, len(self.inputs["term"]["values"]), 90
        group, sex, band, term, age = np.indices(shape)
        rates = (0.6 + 0.04 * np.exp(0.085 * (age + 3 * term))) * 1.35**group * 0.8**sex * 0.93**band
        self.book = (rates * np.exp(rng.normal(0, 0.02, shape))).round(2)
        self.shifts = (0, 0) if is_banded else (self._between(2, 4), self._between(2, 5))
        for _ in range(0 if is_banded else 2):
            self.book[0, 0, 0, rng.integers(shape[3]), self._between(32, 50)] += self._pick(200, 9, 0.9)
        if not is_banded:
            self.inputs["rider"] = {"values": [False, True]}
            self.rider = self._between(8, 20) / 10, self._pick(0.1, 0.25, 0.5) * top
        self.fee, self.money_step = self._pick(24.0, 60.0, 85.0), 1 if self._has("whole units", 0.25) else 0.01

    def _values(self, columns):
        if self.product == "rate book":
            return {"premium": self._from_book(columns)}
        if "start" not in columns:
            return _Values(self, columns).values()
        columns["generation"] = np.searchsorted(self.changes, columns["start"], side="right")
        early, late = (_Values(self, columns, tables).values() for tables in (self.tables, self.later_tables))
        return {role: np.where(columns["generation"] < self.new_tables_from, early[role], late[role]) for role in early}

    def _from_book(self, p):
        term, band = (
            np.searchsorted(self.inputs["term"]["values"], p["term"]),
            np.searchsorted(self.bands, p["amount"], "right"),
        )
        if "rider" not in p:
            yearly = self.book[p["class"], p["sex"], band, term, p["age"]] * p["amount"] / 1_000
        else:
            age = p["age"] - self.shifts[0] * p["sex"] + self.shifts[1] * p["class"]
            rider = p["rider"] * self.rider[0] * np.minimum(p["amount"], self.rider[1])
            yearly = (self.book[0, 0, 0, term, age] * p["amount"] + rider) / 1_000
        if "a rounded rate" in self.rough:
            yearly = _rounded(yearly, 0.01)
        return _rounded((yearly + self.fee) * np.vectorize(self.modal.get)(p["frequency"]), self.money_step)


def _rounded(values, step):
    """Halves go up, as in decimal arithmetic."""
    return np.floor(values / step + 0.5 + 1e-7) * step


class _Values(Projection):
    def __init__(self, tariff, columns, tables=None):
        super().__init__(tariff, columns, tables)
        self.amount, self.start = columns["amount"], 0 * self.p["age"]
        self.rate = self.premium_rate()

    def _reserve(self, now):
        """For a sum of 1. At the end of an endowment it is that sum."""
        benefits, costs, premiums = self._present_values(now)
        return benefits + costs - (1 - self.tariff.beta) * self.rate * premiums

    def _surrender(self, now):
        tariff, reserve = self.tariff, self._reserve(now)
        if "two reserves" in tariff.rough:
            acquisition = -self._reserve(self.start)
            net = reserve + acquisition * self._present_values(now)[2] / self._present_values(self.start)[2]
            reserve = np.maximum(reserve, net - acquisition * np.maximum(1 - now[:, 0] / 5, 0))
        return reserve * self.amount

    def _premium(self):
        tariff, m = self.tariff, self.p.get("frequency", 1 + self.start)[:, 0]
        if "a rounded rate" not in tariff.rough:
            loading = np.vectorize(tariff.loadings.get)(m) if tariff.loadings and "frequency" in self.p else 1
            return (self.amount * self.rate + tariff.fee) / m * loading
        yearly = _rounded(_rounded(1_000 * self.rate, tariff.rate_step) * self.amount / 1_000, 0.01) + tariff.fee
        return _rounded(yearly * np.vectorize(tariff.modal.get)(m), 0.01)

    def _bonus(self, now):
        """Each year's surplus on the reserve buys a paid-up sum."""
        bonus = 0.0
        for year in range(1, now.max() + 1):
            then = np.minimum(self.start + year, now)
            bought = self.tariff.surplus * np.maximum(self._reserve(then), 0) / self._present_values(then)[0]
            bonus = bonus + bought * (year <= now[:, 0])
        return bonus * self.amount

    def values(self):
        tariff, p = self.tariff, self.p
        if "a bought sum" in tariff.rough:
            plain, rebated = ((self.amount - tariff.fee) / (self.rate - rebate) for rebate in (0, tariff.rebate))
            return {"sum": np.where(plain >= tariff.rebate_from, rebated, plain)}
        values = {"premium": self._premium()}
        if not tariff.has_reserve:
            return values
        now, months = np.divmod(p["elapsed"], 12) if tariff.in_months else (p["elapsed"], p.get("months", self.start))
        share = months[:, 0] / 12
        value = (1 - share) * self._surrender(now) + share * self._surrender(now + 1)
        if "a charge" in tariff.rough:
            rate, least, most = tariff.charge
            is_waived = tariff.has_waiver & (p["age"] + now >= 60) & (now >= self.term - 5)
            value = value - np.clip(rate * (self.amount - value), least, most) * ~is_waived[:, 0]
        values["surrender"] = np.maximum(value, 0)
        single = (1 - share) * self._present_values(now)[0] + share * self._present_values(now + 1)[0]
        values["paid_up"] = values["surrender"] / single
        return values | ({"bonus": self._bonus(now)} if "bonus" in tariff.outputs else {})


@cache
def rough(seed):
    return Rough(seed)
