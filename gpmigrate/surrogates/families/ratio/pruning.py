"""Drops the blocks that no longer raise the evidence."""

import heapq
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block
from gpmigrate.surrogates.families.ratio.system import CONSTANTS, System
from gpmigrate.surrogates.linalg import factor_if_definite


class _Posterior:
    """The weights' posterior, given that the blocks dropped so far are zero."""

    def __init__(self, system: System, covariance: Tensor) -> None:
        self._system, self._covariance = system, covariance
        self.w = system.w.clone()
        self._taken = covariance[:0]

    def _whitened(self, blocks: list[Block]) -> tuple[Tensor, Tensor, Tensor] | None:
        parts = [self._system.parts[block] for block in blocks]
        index = self._system.frame.tensor(np.concatenate([np.arange(p.start, p.stop) for p in parts]))
        taken = self._taken[:, index]
        factor = factor_if_definite(self._covariance[index[:, None], index] - taken.T @ taken)
        if factor is None:
            return None
        return index, factor, torch.linalg.solve_triangular(factor, self.w[index, None], upper=False)[:, 0]

    def worth(self, blocks: list[Block]) -> float:
        """The log evidence lost without these blocks."""
        if not (whitened := self._whitened(blocks)):
            return np.inf
        index, factor, pull = whitened
        occam = factor.diagonal().log().sum() + self._system.ridge[index].log().sum() / 2
        return float(pull @ pull / 2 + occam)

    def drop(self, blocks: list[Block]) -> bool:
        """Refuses where the denominator would change so much that the linearisation no longer holds."""
        whitened = self._whitened(blocks)
        assert whitened
        index, factor, pull = whitened
        remaining = self._covariance[index] - self._taken[:, index].T @ self._taken
        link = torch.linalg.solve_triangular(factor, remaining, upper=False)
        w = self.w - pull @ link
        if self._system.relative_denominator(w).min() < c.SAFE_DENOMINATOR:
            return False
        self.w, self._taken = w, torch.cat([self._taken, link])
        return True


def prune(system: System, covariance: Tensor, needed: Collection[Block]) -> dict[Block, Tensor]:
    """The weights of the blocks that stay. They are judged in turn: of two that do one job, one must stay."""
    posterior, kept = _Posterior(system, covariance), set(system.blocks)
    # A whole table can be useless although each of its bands is needed to cancel the others.
    for group in _groups(system):
        group = [block for block in group if block in kept]
        is_free = group and not any(block in needed for block in group)
        is_small = sum(map(system.frame.size, group)) <= c.MAX_GROUP
        if is_free and is_small and posterior.worth(group) < c.KEEP_GROUP and posterior.drop(group):
            kept.difference_update(group)

    above = dict.fromkeys(kept, 0)
    for block in kept:
        for lower in system.frame.lower(block):
            above[lower] += 1
    pinned = {*needed, *CONSTANTS}
    queue = sorted((posterior.worth([block]), block) for block in kept - pinned if not above[block])
    while queue and queue[0][0] < c.KEEP_GAIN:
        block = heapq.heappop(queue)[1]
        if posterior.worth([block]) < c.KEEP_GAIN and posterior.drop([block]):
            kept.remove(block)
            for lower in system.frame.lower(block):
                above[lower] -= 1
                if not above[lower] and lower not in pinned:
                    heapq.heappush(queue, (posterior.worth([lower]), lower))
    return {block: posterior.w[system.parts[block]] for block in system.blocks if block in kept}


def _groups(system: System) -> list[list[Block]]:
    """The blocks that share one dimension or one pair of them, on both sides of the ratio or on one."""
    groups: dict[tuple[int, int, int], list[Block]] = defaultdict(list)
    for block in system.blocks:
        numbers = [n for n, _ in block.bands if not system.frame.dimensions[n].is_context]
        for key in ((side, a, b) for side in (-1, block.side) for a in numbers for b in numbers if a <= b):
            groups[key].append(block)
    unique = {tuple(group) for group in groups.values() if len(group) > 1}
    return [list(group) for group in sorted(unique, key=lambda group: (-len(group), group))]
