"""The one training loop: AdamW on a cosine schedule, with early stopping and recovery from NaN."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from gpmigrate.surrogates.clock import seconds_left

_CHECKS = 25
_PATIENCE = 7  # checks without a better score
_COOLING = 0.8  # an early stop skips to this share of the schedule, where the steps become small
_WARM_UP = 0.03
_RECOVERIES = 6


class Schedule(NamedTuple):
    steps: int
    lr: float
    batch_size: int
    weight_decay: float = 0.0


def _batches(rows: int, size: int, device: torch.device) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows, device=device).tensor_split(max(1, round(rows / size)))


def _snapshot(module: Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def _optimiser(module: Module, schedule: Schedule) -> torch.optim.Optimizer:
    return torch.optim.AdamW(module.parameters(), betas=(0.9, 0.99), weight_decay=schedule.weight_decay, fused=True)


def _finite_or_nan(compute: Callable[[], float]) -> float:
    try:
        value = compute()
    except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
        return math.nan
    return value if math.isfinite(value) else math.nan


def train(
    module: Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    y: Tensor,
    schedule: Schedule,
    score: Callable[[], Tensor] | None,
) -> int:
    """Leaves the module in evaluation mode, in the state of the lowest `score`, or else its last sound one.

    Returns the number of steps that led there.
    """

    def gradient() -> float:
        rows = next(batches)
        module.zero_grad()
        value = loss(x[rows], y[rows])
        value.backward()  # type: ignore[no-untyped-call]
        return (value.detach() + torch.nn.utils.clip_grad_norm_(module.parameters(), 10.0, foreach=True)).item()

    @torch.no_grad()
    def check() -> float:
        module.eval()
        return (score() if score else loss(x[:256], y[:256]) * 0 - taken).item()

    batches, optimiser = _batches(len(x), schedule.batch_size, x.device), _optimiser(module, schedule)
    step = taken = best_taken = stale = failures = 0
    best, lowest, seconds = _snapshot(module), math.inf, seconds_left()
    module.train()
    while step < schedule.steps and failures < _RECOVERIES:
        if seconds < math.inf:  # the second half of a time limit hurries through what is left of the schedule
            step = max(
                step, min(int(schedule.steps * (1 - 2 * seconds_left() / max(seconds, 1e-3))), schedule.steps - 1)
            )
        step, taken = step + 1, taken + 1
        is_sound = not math.isnan(_finite_or_nan(gradient))
        if is_sound:
            progress = step / (schedule.steps + 1)
            rate = min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
            optimiser.param_groups[0]["lr"] = schedule.lr * rate / 3**failures
            optimiser.step()
        if is_sound and (step == schedule.steps or not taken % max(10, schedule.steps // _CHECKS)):
            is_sound = not math.isnan(value := _finite_or_nan(check))
            stale += 1
            if value < lowest:
                best, lowest, best_taken, stale = _snapshot(module), value, taken, 0
            elif stale >= _PATIENCE and step < _COOLING * schedule.steps:
                module.load_state_dict(best)
                step = int(_COOLING * schedule.steps)
            module.train()
        if not is_sound:
            module.train().load_state_dict(best)
            optimiser, failures = _optimiser(module, schedule), failures + 1
    module.load_state_dict(best)
    module.eval()
    return best_taken
