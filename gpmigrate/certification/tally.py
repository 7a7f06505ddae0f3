"""Adds up a model's errors, batch by batch, in bounded memory."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel

from gpmigrate.arrays import Floats, Ints, among
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.regions import Misses

WORST = 10


class WorstPolicy(BaseModel):
    policy: dict[str, Any]
    row: int | None  # in a portfolio, counted from 1
    contract: str | None = None
    truth: float
    predicted: float
    error: float
    error_in_tolerances: float


class Errors(BaseModel):
    """An error is the prediction minus the truth."""

    checked: int = 0
    violations: int = 0
    max_abs_error: float = 0.0
    max_error_in_tolerances: float = 0.0
    too_low: int = 0
    too_high: int = 0
    error_sum: float = 0.0

    def add(self, errors: Floats, excess: Floats) -> None:
        self.checked += len(errors)
        self.violations += int((excess > 1).sum())
        self.max_abs_error = max(self.max_abs_error, _finite(np.nanmax(np.abs(errors), initial=0)))
        self.max_error_in_tolerances = max(self.max_error_in_tolerances, _finite(excess.max(initial=0)))
        self.too_low += int((errors < 0).sum())
        self.too_high += int((errors > 0).sum())
        self.error_sum = _finite(self.error_sum + np.nansum(errors))


class OutputErrors(Errors):
    tolerance: dict[str, float | None]
    unseen: Errors  # on the policies that the model never trained on
    region: str | None = None  # where the violations lie, with its share unless it holds them all
    unrounded: int = 0  # true values that are no multiple of the output's `round`
    true_sum: float | None = None  # older certificates do not say
    worst: list[WorstPolicy] = []  # in tolerances
    largest: list[WorstPolicy] = []  # in the output's own unit, leaving out errors of 0


def _finite(number: float) -> float:
    """JSON has no infinity, which is what any miss of an exact zero with no `abs` tolerance is."""
    return float(np.nan_to_num(number, nan=sys.float_info.max))


class Tally:
    def __init__(
        self, tariff: Tariff, trained: Ints, contract_of: Callable[[int], str | None] = lambda _: None
    ) -> None:
        self._tariff, self._trained, self._contract_of = tariff, trained, contract_of
        self.checked = self.failed = 0
        usual = trained if len(trained) else tariff.domain.sample(1_000, np.random.default_rng(0))
        self._misses = {name: Misses(tariff.domain, usual) for name in tariff.outputs}
        self.outputs = {
            name: OutputErrors(tolerance=spec.model_dump(include={"abs", "rel", "round"}), unseen=Errors())
            for name, spec in tariff.outputs.items()
        }

    def add(self, levels: Ints, predicted: Floats, truth: Floats, rows: Ints | None = None) -> None:
        excess, unseen = self._tariff.excess(predicted, truth), ~among(levels, self._trained)
        self.checked += len(levels)
        self.failed += int((excess > 1).any(axis=1).sum())
        for i, (name, spec) in enumerate(self._tariff.outputs.items()):
            errors, summary = spec.error(predicted[:, i], truth[:, i]), self.outputs[name]
            summary.add(errors, excess[:, i])
            summary.unseen.add(errors[unseen], excess[unseen, i])
            summary.unrounded += int(np.count_nonzero(spec.beyond_steps(truth[:, i])))
            self._misses[name].add(levels[excess[:, i] > 1])
            summary.region = self._misses[name].region()
            summary.true_sum = _finite((summary.true_sum or 0.0) + truth[:, i].sum())
            sizes = np.nan_to_num(np.abs(errors))
            worst, largest = _top(excess[:, i]), [row for row in _top(sizes) if sizes[row]]
            found = {
                row: WorstPolicy(
                    policy=self._tariff.domain.record(levels[row]),
                    row=None if rows is None else int(rows[row]),
                    contract=None if rows is None else self._contract_of(int(rows[row])),
                    truth=truth[row, i],
                    predicted=_finite(predicted[row, i]),
                    error=_finite(errors[row]),
                    error_in_tolerances=_finite(excess[row, i]),
                )
                for row in {*worst, *largest}
            }
            summary.worst += (found[row] for row in worst)
            summary.worst = sorted(summary.worst, key=lambda policy: -policy.error_in_tolerances)[:WORST]
            summary.largest += (found[row] for row in largest)
            summary.largest = sorted(summary.largest, key=lambda policy: -abs(policy.error))[:WORST]


def _top(sizes: Floats) -> list[int]:
    return list(np.argsort(-sizes, kind="stable")[:WORST])
