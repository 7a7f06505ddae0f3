"""Seeded random life tariffs, each with its tariff file and its calculator.

The calculator projects cash flows year by year, and shares no code with the learner.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

PRODUCTS = ("term", "endowment", "whole life", "annuity", "account")
_SYLLABLES = ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "po", "ru", "sa", "te", "vi", "wo", "zu")
_AGES = np.arange(260)


class Composed:
    module = "composed"  # and its function that makes a tariff from a seed

    def __init__(self, seed):
        self.seed, self._rng = seed, np.random.default_rng([seed, 1871])
        self.inputs, self.constraints, self.features = {}, [], []
        self.product = self._choose_product()
        self._choose_contract()
        self._choose_mortality()
        self._choose_interest()
        self._choose_costs()
        self._choose_outputs()
        if self._has("an idle input", 0.2):
            self.inputs["idle"] = self._pick({"min": 1, "max": 12}, {"values": ["n", "s", "e"]}, {"min": 20, "max": 70})
        self.names = {}
        for role in self._rng.permutation([*self.inputs, *self.outputs]).tolist():
            self.names[role] = "".join(self._rng.choice(_SYLLABLES, 2)) + str(len(self.names))

    def _choose_product(self):
        return PRODUCTS[self.seed % len(PRODUCTS)]

    def _has(self, feature, chance):
        if found := self._rng.random() < chance:
            self.features.append(feature)
        return found

    def _pick(self, *options):
        return options[self._rng.integers(len(options))]

    def _between(self, low, high):
        return int(self._rng.integers(low, high + 1))

    def _choose_contract(self):
        inputs, oldest = self.inputs, self._between(55, 70)
        inputs["age"] = {"min": self._between(15, 30), "max": oldest}
        self.status = None
        if self.product != "account" and self._has("two lives", 0.25):
            inputs["partner"] = {"min": self._between(18, 30), "max": self._between(55, 70)}
            self.constraints.append(f"abs({{age}} - {{partner}}) <= {self._between(10, 20)}")
            self.status = self._pick("first", "last", "reversion" if self.product == "annuity" else "first")
        self.ends_at_an_age = self.product == "annuity" and self._has("a retirement age", 0.6)
        if self.ends_at_an_age:
            inputs["term"] = {"min": self._between(55, 62), "max": max(oldest, 65) + self._between(2, 5)}
            self.constraints.append("{term} - {age} >= 2")
        elif self.product != "whole life":
            inputs["term"] = {"min": self._between(1, 10), "max": self._between(25, 45)}
            self.constraints.append(f"{{age}} + {{term}} <= {self._between(75, 90)}")
        self._term = "{term} - {age}" if self.ends_at_an_age else "{term}"
        if self.product != "account" and self._has("limited premiums", 0.45):
            inputs["paying"] = {"min": self._between(1, 5), "max": self._between(20, 40)}
            limit = "90 - {age}" if self.product == "whole life" else self._term
            self.constraints.append(f"{{paying}} <= {limit}")
        if self.product == "annuity" and not self.status and self._has("a guarantee", 0.4):
            inputs["guarantee"] = {"values": self._pick([0, 5, 10], [0, 5, 10, 15, 20])}
        top = self._pick(100_000, 250_000, 500_000, 1_000_000) // (10 if self.product == "annuity" else 1)
        inputs["amount"] = {"min": top // self._pick(10, 25, 50), "max": top, "step": self._pick(1, 100, 0.01)}
        if self.product == "account":
            inputs["deposit"] = {"min": self._pick(300, 600), "max": self._pick(6_000, 12_000)}

    def _table(self):
        """Gompertz and Makeham, an accident hump, a slow wave, and scatter from age to age."""
        rng = self._rng
        old_age = rng.uniform(0.006, 0.02) * np.exp(rng.uniform(0.08, 0.115) * (_AGES - 65))
        hump = rng.uniform(0, 6e-4) * np.exp(-(((_AGES - rng.uniform(19, 25)) / 5) ** 2))
        wave = rng.uniform(0, 0.1) * np.sin(_AGES / rng.uniform(4, 12) + rng.uniform(0, 6))
        scatter = rng.normal(0, self._pick(0.003, 0.01, 0.03), len(_AGES))
        return np.minimum(-np.expm1(-(rng.uniform(1e-4, 8e-4) + hump + old_age)) * np.exp(wave + scatter), 0.9).round(6)

    def _choose_mortality(self):
        rng, inputs = self._rng, self.inputs
        self.last_age, self.tables = self._pick(100, 110, 115, 120), [self._table()]
        if self.status or self._rng.random() < 0.85:
            inputs["sex"] = {"values": self._pick(["m", "f"], ["F", "M"], [1, 2])}
            shift = self._between(2, 6)
            self.tables.append(
                np.roll(self.tables[0], shift).clip(max=self.tables[0])
                if self._has("an age shift", 0.2)
                else self._table()
            )
        if self._has("several groups", 0.3):
            inputs["class"] = {"values": self._pick([False, True], ["a", "b"], ["p", "q", "r"])}
            own, base = rng.random() < 0.5, self.tables
            for _ in inputs["class"]["values"][1:]:
                factor = round(rng.uniform(0.7, 2.2), 1)
                self.tables = self.tables + [self._table() if own else table * factor for table in base]
        self.select = np.ones(len(_AGES))
        if self._has("select years", 0.25):
            years = self._pick(2, 3, 5, 10)
            self.select[:years] = np.sort(rng.uniform(0.4, 0.97, years)).round(3)
        if not self.status and self._has("a cohort trend", 0.25):
            first = self._between(1940, 1965)
            inputs["born"] = {"min": first, "max": first + self._between(25, 50)}
            bend = np.interp(_AGES, [0, 60, 110], [rng.uniform(0.015, 0.03), rng.uniform(0.01, 0.025), 0.003])
            self.trend = (bend * np.exp(rng.normal(0, 0.02, len(_AGES)))).round(5)
        if self._has("a rating", 0.25):
            self.rating_unit, inputs["rating"] = self._pick(
                (0.01, {"min": 0, "max": self._pick(100, 200, 300), "step": self._pick(5, 25)}),
                (1.0, {"min": 0.0, "max": 1.5, "step": 0.05}),
            )

    def _choose_interest(self):
        self.interest = [self._between(2, 16) / 400]
        if self._has("interest as an input", 0.12):
            self.interest_unit, self.inputs["interest"] = self._pick(
                (1.0, {"min": 0.005, "max": 0.04, "step": 0.0005}), (0.01, {"min": 0.5, "max": 4.0, "step": 0.25})
            )
        elif self._has("interest by group", 0.15):
            self.inputs["generation"] = {"values": ["g1", "g2", "g3"]}
            self.interest = (self._rng.choice(np.arange(2, 17), 3, replace=False) / 400).tolist()

    def _choose_costs(self):
        self.alpha = self.beta = self.gamma = self.gamma_paid_up = self.fee = 0.0
        self.alpha_on_premiums = False
        if self._has("costs", 0.7):
            self.alpha_on_premiums = self.product in ("endowment", "annuity") and self._rng.random() < 0.5
            self.alpha = (
                self._between(10, 40) / (10_000 if self.product == "term" else 1_000) / (1 + self.alpha_on_premiums)
            )
            self.beta, self.gamma = self._between(2, 9) / 100, self._between(2, 20) / 10_000
            self.gamma_paid_up, self.fee = self._pick(self.gamma, self.gamma / 2), self._pick(0.0, 12.0, 24.0, 30.0)
        self.loadings = None
        if self.product != "account" and self._has("instalments", 0.45):
            self.inputs["frequency"] = {"values": [1, 2, 4, 12]}
            self.loadings = self._pick(None, {1: 1.0, 2: 1.02, 4: 1.03, 12: 1.05}, {1: 1.0, 2: 1.04, 4: 1.06, 12: 1.08})

    def _choose_outputs(self):
        self.outputs = ["value"] if self.product == "account" else ["premium"]
        if self.product != "account" and self._has("a reserve", 0.6):
            self.outputs = self._pick(
                ["premium", "reserve"], ["premium", "reserve"], ["premium", "reserve"], ["reserve"]
            )
            self.inputs["elapsed"] = {"min": 0, "max": self._between(24, 45)}
            limit = "95 - {age}" if self.product == "whole life" else self._term
            self.constraints.append(f"{{elapsed}} < {limit}")
        if self.product != "account" and self._has("a single premium", 0.2):
            self.outputs = [*self.outputs, "single"]
        self.is_rounded = self._has("cents", 0.6)

    def tariff_file(self):
        def entry(keys):
            return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items()) + " }"

        tolerance = {"abs": 0.02, "rel": 1e-6} | ({"round": 0.01} if self.is_rounded else {})
        return "\n".join(
            [
                f'name = "{self.module}_{self.seed}"',
                f"constraints = {json.dumps([text.format(**self.names) for text in self.constraints])}",
                '[calculator]\npython = "calculator.py:price"\n[inputs]',
                *(f"{name} = {entry(self.inputs[role])}" for role, name in self.names.items() if role in self.inputs),
                "[outputs]",
                *(f"{name} = {entry(tolerance)}" for role, name in self.names.items() if role in self.outputs),
            ]
        )

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "calculator.py").write_text(
            f"import sys\n\nsys.path.append({str(Path(__file__).parent)!r})\n"
            f"from {self.module} import {self.module}\n\nprice = {self.module}({self.seed}).price\n",
            encoding="utf-8",
        )
        (folder / "tariff.toml").write_text(self.tariff_file(), encoding="utf-8")
        return folder / "tariff.toml"

    def price(self, policies):
        columns = {role: policies[self.names[role]].to_numpy() for role in self.inputs}
        for role in ("sex", "class", "generation"):
            if role in columns:
                columns[role] = np.array([self.inputs[role]["values"].index(value) for value in columns[role]])
        values = self._values(columns)
        frame = pd.DataFrame({self.names[role]: values[role] for role in self.outputs}, index=policies.index)
        return frame.round(2) if self.is_rounded else frame

    def _values(self, columns):
        return Projection(self, columns).values()


class Projection:
    """Arrays are [policy, year]."""

    def __init__(self, tariff, columns, tables=None):
        self.tables = np.array(tables or tariff.tables)
        self.tariff, self.p = tariff, {role: values[:, None] for role, values in columns.items()}
        p, self.years = self.p, np.arange(tariff.last_age + 2)[None]
        rate = (
            p["interest"] * tariff.interest_unit
            if "interest" in p
            else np.array(tariff.interest)[p.get("generation", 0 * p["age"])]
        )
        self.v = 1 / (1 + rate)
        self.q = [self._rates(p["age"], p.get("sex", 0), 1 + p["rating"] * tariff.rating_unit if "rating" in p else 1)]
        if tariff.status:
            self.q.append(self._rates(p["partner"], 1 - p["sex"], 1))
        self.term = p.get("term", 0 * p["age"] + 1_000) - tariff.ends_at_an_age * p["age"]
        self.paying = p.get("paying", self.term)

    def _rates(self, age, sex, multiple):
        tariff, ages = self.tariff, age + self.years
        group = sex + self.p.get("class", 0) * (1 + ("sex" in self.p))
        q = self.tables[group, ages] * tariff.select[self.years] * multiple
        if "born" in self.p:
            q = q * np.exp(-tariff.trend[ages] * (self.p["born"] + ages - 2_010))
        return np.where(ages >= tariff.last_age, 1.0, np.minimum(q, 1.0))

    def _present_values(self, now):
        """Of the benefits, of the running costs and of premiums of 1, with every life alive at `now`."""
        tariff, years, ahead = self.tariff, self.years, self.years >= now
        each = [np.cumprod(np.hstack([1 + 0 * now, np.where(ahead, 1 - q, 1)]), axis=1) for q in self.q]
        both = np.prod(each, axis=0)
        status = each[0] + each[1] - both if tariff.status == "last" else both
        discount = ahead * self.v ** (years - now)
        alive, dying = status[:, :-1] * discount, -np.diff(status) * discount * self.v
        running, paying = years < self.term, years < self.paying
        if tariff.product == "annuity":
            deferred = (alive * (years == self.term)).sum(axis=1, keepdims=True) * self.v ** (years - self.term)
            paid = (each[0] + 0.6 * (each[1] - both))[:, :-1] * discount if tariff.status == "reversion" else alive
            benefits = np.where(years < self.term + self.p.get("guarantee", 0), deferred, paid) * ~running
        else:
            benefits = dying * running + alive * (years == self.term) * (tariff.product == "endowment")
        costs = alive * running * np.where(paying, tariff.gamma, tariff.gamma_paid_up)
        premiums = (alive * paying).sum(axis=1)
        if "frequency" in self.p and not tariff.loadings:
            m = self.p["frequency"][:, 0]
            ended = (alive * (years == self.paying)).sum(axis=1)
            premiums = premiums - (m - 1) / (2 * m) * (1 - ended) * (now < self.paying)[:, 0]
        return benefits.sum(axis=1), costs.sum(axis=1), premiums

    def _account(self):
        tariff, amount, deposit = self.tariff, self.p["amount"][:, 0], self.p["deposit"][:, 0]
        value = -tariff.alpha * deposit * 10
        for year in range(self.term.max()):
            q, saved = self.q[0][:, year], deposit * (1 - tariff.beta) - tariff.fee - tariff.gamma * amount
            grown = ((value + saved) / self.v[:, 0] - q * amount) / (1 - np.where(year < self.term[:, 0], q, 0))
            value = np.where(year < self.term[:, 0], grown, value)
        return value

    def premium_rate(self):
        """The yearly premium for a sum of 1, before any fee."""
        tariff, (benefits, costs, premiums) = self.tariff, self._present_values(0 * self.p["age"])
        on_sum, on_premiums = (0, self.paying[:, 0]) if tariff.alpha_on_premiums else (1, 0)
        return (benefits + costs + tariff.alpha * on_sum) / ((1 - tariff.beta) * premiums - tariff.alpha * on_premiums)

    def values(self):
        tariff, amount = self.tariff, self.p["amount"][:, 0]
        if tariff.product == "account":
            return {"value": self._account()}
        rate, (benefits, costs, _) = self.premium_rate(), self._present_values(0 * self.p["age"])
        premium = amount * rate + tariff.fee
        if "frequency" in self.p:
            m = self.p["frequency"][:, 0]
            premium = premium / m * (np.array([tariff.loadings[each] for each in m]) if tariff.loadings else 1)
        values = {"premium": premium, "single": amount * (benefits + costs + tariff.alpha)}
        if "elapsed" in self.p:
            benefits, costs, premiums = self._present_values(self.p["elapsed"])
            values["reserve"] = amount * (benefits + costs - (1 - tariff.beta) * rate * premiums)
        return values


@cache
def composed(seed):
    return Composed(seed)
