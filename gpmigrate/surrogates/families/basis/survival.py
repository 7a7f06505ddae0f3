"""Commutation numbers along each policy's own path of mortality and interest. Arrays are [policy, year]."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Ints
from gpmigrate.formula.survival import CERTAIN, LEAST_LOG, SUMMED, present_value
from gpmigrate.mortality import OLDEST
from gpmigrate.surrogates.families.basis.structure import Context, PresentValue, Time, Years, blended
from gpmigrate.tariff import Tariff
from gpmigrate.tariff.axes import Axis


class Policies:
    """Fixed policies, with whatever has been worked out from their inputs alone."""

    def __init__(self, tariff: Tariff, levels: Ints, device: torch.device, answers: Tensor | None = None) -> None:
        self.tariff, self.levels, self.device = tariff, levels, device
        self.answers = answers  # [output, policy], for `Reached`
        self.ones = self.tensor(np.ones(len(levels)))
        self._contexts: dict[tuple[Context, bool], Tensor] = {}
        self._times: dict[Time, Tensor] = {}

    def __len__(self) -> int:
        return len(self.levels)

    def take(self, rows: Ints) -> "Policies":
        answers = None if self.answers is None else self.answers[:, self.tensor(rows, np.int64)]
        return Policies(self.tariff, self.levels[rows], self.device, answers)

    def tensor(self, array: Any, dtype: type = np.float64) -> Tensor:
        return torch.as_tensor(np.array(array, dtype=dtype, order="C"), device=self.device)

    def context(self, context: Context, *, centred: bool = False) -> Tensor:
        if (context, centred) not in self._contexts:
            values = context.axis.values(self.tariff, self.levels)
            values = context.centred(values, self.tariff.domain) if centred else context.of(values)
            self._contexts[context, centred] = self.tensor(values)
        return self._contexts[context, centred]

    def product(self, contexts: Iterable[Context], *, centred: bool = False) -> Tensor:
        product = self.ones
        for context in contexts:
            product = product * self.context(context, centred=centred)
        return product

    def time(self, time: Time) -> Tensor:
        if time not in self._times:
            years = [part.whole(Axis(part.weights).values(self.tariff, self.levels)) for part in time]
            earliest = np.min([np.full(len(self), OLDEST), *years], axis=0)
            self._times[time] = self.tensor(earliest.clip(min=0), np.int64)
        return self._times[time]

    def fraction(self, years: Years) -> Tensor:
        return self.tensor(years.fraction(Axis(years.weights).values(self.tariff, self.levels)))

    def ages(self, life: Years, years: int) -> Tensor:
        return (self.time((life,))[:, None] + torch.arange(years, device=self.device)).clamp_(max=OLDEST)


class Paths(NamedTuple):
    """From the year 0 to the horizon."""

    log_rates: Mapping[Years, Tensor]
    force: Tensor


class Commutation:
    """The differentiable twin of the formula's node."""

    def __init__(self, policies: Policies, paths: Paths) -> None:
        self._policies, self._force = policies, paths.force
        self._surviving = {life: (-q.exp().clamp(max=CERTAIN)).log1p() for life, q in paths.log_rates.items()}
        self._columns: dict[tuple[tuple[Years, ...], str], Tensor] = {}

    def _column(self, lives: tuple[Years, ...], name: str) -> Tensor:
        if (lives, name) not in self._columns:
            self._columns[lives, name] = self._compute(lives, name)
        return self._columns[lives, name]

    def _compute(self, lives: tuple[Years, ...], name: str) -> Tensor:
        if name in SUMMED:
            return self._column(lives, SUMMED[name]).flip(1).cumsum(dim=1).flip(1)
        surviving = sum((self._surviving[life] for life in lives), self._force.new_zeros(()))
        if name == "C":
            return self._column(lives, "D") * (-self._force).exp() * -surviving.expm1()
        logs = (surviving - self._force)[:, :-1].cumsum(dim=1)
        return torch.nn.functional.pad(logs, (1, 0)).clamp(min=LEAST_LOG).exp()

    def values(self, values: Sequence[PresentValue]) -> Tensor:
        """As [value, policy]. Those that differ only in their end are worked out together."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for place, value in enumerate(values):
            groups.setdefault(value[:3], []).append(place)
        parts = [self._force[:, :0], *(self._alike([values[i] for i in places]) for places in groups.values())]
        order = np.argsort([place for places in groups.values() for place in places])
        return torch.cat(parts, dim=1).T[self._policies.tensor(order, np.int64)]

    def _alike(self, values: list[PresentValue]) -> Tensor:
        time = self._policies.time
        first, last = time(values[0].start)[:, None], torch.stack([time(value.end) for value in values], dim=1)
        now = self.between(values[0], first, last)
        if not (clock := blended(values[0].start)):
            return now
        return now.lerp(self.between(values[0], first + 1, last), self._policies.fraction(clock)[:, None])

    def between(self, value: PresentValue, first: Tensor, last: Tensor) -> Tensor:
        """That kind of value for other years, which are [policy, ...]."""
        (kind, status, *_), horizon = value, self._force.shape[1] - 1
        first = first.clamp(max=horizon)
        last = last.clamp(max=horizon).maximum(first)

        def joint(lives: tuple[Years, ...]) -> Tensor:
            value: Tensor = present_value(kind, lambda name, at: self._column(lives, name).gather(1, at), first, last)
            return value.double()

        (_, leading), *others = status.joint_lives()
        return sum((sign * joint(lives) for sign, lives in others), joint(leading))


def reciprocal(values: Tensor) -> Tensor:
    """0 where there is none."""
    return (values != 0) / values.masked_fill(values == 0, 1)


def products(factors: Tensor, picks: Tensor) -> Tensor:
    """Of the rows of `factors` that each row of `picks` names."""
    product, *others = factors[picks.T].unbind()
    for other in others:
        product = product * other
    return product


def padded(picks: Sequence[Sequence[int]]) -> Ints:
    """Filled up with 0, which is the place of the factor 1."""
    width = max([1, *map(len, picks)])
    return np.array([[*row, *[0] * width][:width] for row in picks], dtype=np.int64).reshape(-1, width)
