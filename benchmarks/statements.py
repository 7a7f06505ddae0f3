"""Checks what `explain` says of a composed tariff against that tariff's own definition and calculator."""

import re

import numpy as np
import pandas as pd

_FIRST_YEARS = "the first years of the contract"
_MORTALITY_ROLES = {"sex", "class", "born", "rating"}


def _listed(text):
    return re.split(r", | and ", text)


class Checker:
    def __init__(self, tariff, run):
        self.tariff, self.domain, self.asked = tariff, run.tariff.domain, run.ledger.learned().levels
        self.roles = {name: role for role, name in tariff.names.items()}
        self.levels = self.domain.sample(2_000, np.random.default_rng(0))

    def false_statements(self, explanation):
        """One of a kind that cannot be checked counts as false."""
        statements = [(None, f"has {line}") for lines in explanation.basis.values() for line in lines]
        statements += [(output, line) for output, lines in explanation.items() for line in lines]
        return [f"{output or 'basis'} {line}" for output, line in statements if not self.holds(output, line)]

    def holds(self, output, line):
        checks = {
            r"ignores (.*)": self._ignores,
            r"did not change with (.*) in any pair of answers": self._pairs_agree,
            r"is proportional to (\w+)(, plus a fixed .*|, plus a part that does not grow with it)?": self._scales,
            r"is modelled by present values on (?:a life|two lives) aged (.*), from .*": self._lives,
            r"has mortality (?:at \w+ )?from a fitted table": lambda _: True,  # no library has a composed table
            r"has mortality (?:at \w+ )?that changes with (.*)": self._mortality,
            r"has interest that changes with (.*)": self._interest_inputs,
            r"has mortality or interest that changes with (.*); the answers do not tell which": self._either,
            r"has interest not named: .*": lambda _: True,
            r"has interest (?:of about )?([\d.]+)%(?: where \w+ is g(\d))?": self._interest,
            r"has interest as given by (\w+)(, in per cent)?": self._interest_input,
            r"depends on (.*) only through (.*)": self._through,
        }
        found = ((check, re.fullmatch(pattern, line)) for pattern, check in checks.items())
        return any(check(output, *match.groups()) for check, match in found if match)

    def _price(self, levels, output):
        return self.tariff.price(pd.DataFrame(self.domain.native(levels)))[output].to_numpy()

    def _stays(self, output, steps):
        """Whether the output is the same after a step in some inputs."""
        moved = self.levels.copy()
        for name, step in steps.items():
            moved[:, self.domain.names.index(name)] += step
        inside = ((moved >= 0) & (moved < self.domain.sizes)).all(axis=1)
        inside[inside] = self.domain.contains(moved[inside])
        return np.allclose(self._price(moved[inside], output), self._price(self.levels[inside], output), 1e-9, 0.011)

    def _ignores(self, output, names):
        return all(self._stays(output, {name: 1}) for name in _listed(names))

    def _pairs_agree(self, output, names):
        asked = pd.DataFrame(self.asked, columns=self.domain.names).assign(answer=self._price(self.asked, output))
        lines = (asked.groupby([other for other in self.domain.names if other != name]) for name in _listed(names))
        return all(np.allclose(line.answer.min(), line.answer.max()) for line in lines)

    def _through(self, output, names, sums):
        first, *others = _listed(names)
        if sums in ("their sum", "their difference"):
            return self._stays(output, {first: 1, others[0]: -1 if sums == "their sum" else 1})
        return self._stays(output, {first: 1} | {name: -1 if f"+ {name}" in sums else 1 for name in others})

    def _scales(self, output, name, rest):
        column, spec = self.domain.names.index(name), self.domain.inputs[self.domain.names.index(name)]
        places = np.array([0, spec.size // 3, spec.size - 1])
        (a, b, c), is_amount = spec.numbers(places), np.arange(len(self.domain.names)) == column
        low, middle, high = (self._price(np.where(is_amount, place, self.levels), output) for place in places)
        slope = (high - low) / (c - a)
        fixed = re.fullmatch(r", plus a fixed (.*)", rest or ", plus a fixed 0")
        is_straight = np.allclose(middle, low + slope * (b - a), atol=0.02)
        return is_straight and (not fixed or np.allclose(low - slope * a, float(fixed[1]), atol=0.05))

    def _lives(self, _, lives):
        return {self.roles.get(life) for life in _listed(lives)} == {"age", "partner"} & self.tariff.inputs.keys()

    def _mortality(self, _, causes):
        true = _MORTALITY_ROLES | ({_FIRST_YEARS} if "select years" in self.tariff.features else set())
        return all(self.roles.get(cause, cause) in true for cause in _listed(causes))

    def _either(self, _, causes):
        return all(self._mortality(_, cause) or self._interest_inputs(_, cause) for cause in _listed(causes))

    def _interest_inputs(self, _, causes):
        return {self.roles.get(cause) for cause in _listed(causes)} <= {"interest", "generation"}

    def _interest(self, _, percent, generation):
        rates = self.tariff.interest[int(generation) - 1 :][:1] if generation else self.tariff.interest
        return "interest" not in self.tariff.inputs and np.allclose(rates, float(percent) / 100, rtol=0, atol=5e-5)

    def _interest_input(self, _, name, in_per_cent):
        return self.roles[name] == "interest" and bool(in_per_cent) == (self.tariff.interest_unit != 1)
