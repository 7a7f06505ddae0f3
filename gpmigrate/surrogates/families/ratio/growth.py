"""Chooses the blocks that would raise the evidence most."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block, Frame, Side
from gpmigrate.surrogates.families.ratio.system import System, totals
from gpmigrate.surrogates.linalg import gram

_SCREENING_CHUNK = 40  # blocks


@dataclass(frozen=True)
class Space:
    """The dimensions that each side may use. `doubted` ones contradict the survey, and are tried last."""

    dimensions: Mapping[int, list[int]]
    doubted: set[int]

    @property
    def all(self) -> set[int]:
        return {number for numbers in self.dimensions.values() for number in numbers}


def closure(frame: Frame, priors: dict[Block, float]) -> dict[Block, float]:
    """The blocks together with every smoother block below them."""
    closed, waiting = dict(priors), list(priors)
    while waiting:
        block = waiting.pop()
        for lower in frame.lower(block):
            if closed.get(lower, 0.0) < closed[block]:
                closed[lower] = closed[block]
                waiting.append(lower)
    return closed


def _core(least_bands: list[float], block: Block) -> tuple[int, ...]:
    """An amount to the first power only scales a table, and so is no more a part of its core than sex is."""
    return tuple(number for number, band in block.bands if band >= least_bands[number])


class Growth:
    """One choice of new blocks.

    A block's *core* is the set of its dimensions, contexts aside. Almost any core can mimic the smooth
    part of an output, and would then hide the true one. So new cores are dear, and familiar ones cheap.
    """

    def __init__(self, system: System, space: Space, depth: int, rng: np.random.Generator) -> None:
        self._system, self._frame, self._space, self._depth, self._rng = system, system.frame, space, depth, rng
        self._present = set(system.blocks)
        self._used = {number for block in system.blocks for number, _ in block.bands}
        self._hidden = space.doubted - self._used if depth < c.DOUBTED_DEPTH else set()
        # Caching a method would make a cycle, and keep the system's matrices until the collector runs.
        least_bands = [np.inf if d.is_context else 1 if d.centred else 2 for d in self._frame.dimensions]
        self._core = cache(partial(_core, least_bands))
        self._cores = {self._core(block) for block in system.blocks}

    def _involvement(self, block: Block) -> int:
        """The depth at which a block is first tried: 0 for one table, more for each dimension crossed with it."""
        core = self._core(block)
        splits = sum(self._frame.dimensions[n].is_comparison for n, _ in block.bands if n not in self._used)
        if core in self._cores:
            return splits
        derived = sum(self._frame.dimensions[number].is_derived for number in core)
        return min(splits + len(core) - 1 + c.DERIVED_CROSSING * max(derived - 1, 0), c.MAX_DEPTH)

    def _neighbours(self) -> list[Block]:
        """Blocks one step from the present ones; those whose smoother blocks are all present come first."""
        frame, dimensions = self._frame, self._frame.dimensions
        sides = {s: [n for n in numbers if n not in self._hidden] for s, numbers in self._space.dimensions.items()}
        found = {Block(side) for side in sides if side == Side.OFFSET}
        for side, numbers in sides.items():
            found.update(
                Block(side, ((n, band + 1),))
                for n in numbers
                for band in range(min(c.FIRST_BANDS, dimensions[n].band_count))
            )
        partners = {s: [n for n in sides[s] if n in self._used or not dimensions[n].is_derived] for s in sides}
        for block in self._present:
            bands = dict(block.bands)
            for number in partners.get(block.side, []):
                band = bands.get(number, 0)
                last = min(band + (c.LEAP if band >= c.LEAP_FROM else 1), dimensions[number].band_count)
                found.update(block.with_band(number, higher + 1) for higher in range(band, last))
            if block.side <= Side.DENOMINATOR and Side.DENOMINATOR in sides:
                found.add(Block(1 - block.side, block.bands))
        blocks = sorted(
            block
            for block in found - self._present
            if len(block.bands) <= c.MAX_ORDER
            and self._involvement(block) <= self._depth
            and frame.size(block) <= c.MAX_BLOCK
        )
        gaps = np.array([sum(lower not in self._present for lower in frame.lower(block)) for block in blocks])
        order = np.argsort(self._rng.exponential(size=len(blocks)) * c.GAP_ODDS**gaps)
        return self._first([blocks[i] for i in order], c.SCREENED)

    def _first(self, blocks: list[Block], functions: int) -> list[Block]:
        return sorted(block for block, part in self._frame.parts(blocks).items() if part.stop <= functions)

    def _evaluate(self, blocks: list[Block]) -> tuple[Tensor, Tensor, slice, Tensor]:
        """New functions' design rows, their barrier rows and where those stand, and the objective's slope."""
        system = self._system
        design = system.features(blocks)
        sides = self._frame.sides(blocks)
        barrier = design[sides[Side.DENOMINATOR]] / system.denominator
        for side, factor in zip(sides, system.factors, strict=True):
            design[side] *= factor
        slope = design @ self._pull
        slope[sides[Side.DENOMINATOR]] += barrier @ self._push
        return design, barrier, sides[Side.DENOMINATOR], slope

    def _shortlist(self, blocks: list[Block]) -> list[Block]:
        """The blocks whose slope most exceeds their slopes on residuals simulated from the model."""
        system = self._system
        draw = self._frame.tensor(self._rng.standard_normal((system.rows + len(system.w), c.SKETCHES)))
        noise, prior = (
            draw[: system.rows] / system.level**0.5,
            draw[system.rows :] * system.ridge.sqrt()[:, None],
        )
        fitted = system.design.T @ torch.cholesky_solve(system.design @ noise + prior, system.factor)
        simulated = noise - fitted / system.level
        ratios = []
        for start in range(0, len(blocks), _SCREENING_CHUNK):
            parts = self._frame.parts(blocks[start : start + _SCREENING_CHUNK])
            design, _, _, slope = self._evaluate(list(parts))
            chance = (design @ simulated).square().mean(dim=1)
            ratios.append(totals(slope**2, parts) / (totals(chance, parts) + 1e-300))
        ratio = np.maximum(np.concatenate(ratios), 1.0)
        gains = np.array([self._frame.size(block) for block in blocks]) / 2 * (ratio - 1 - np.log(ratio))
        gains /= [1 if self._core(block) in self._cores else c.STRANGER_DISCOUNT for block in blocks]
        ranked = [blocks[i] for i in np.argsort(-gains)[: min(c.SHORTLISTED_BLOCKS, int((gains > 1).sum()))]]
        return self._first(ranked, max(c.SHORTLIST, int(c.SHORTLIST_SHARE * len(system.w))))

    def _exact(self, blocks: list[Block]) -> "_Choice":
        system = self._system
        design, barrier, below, slope = self._evaluate(blocks)
        cross = system.design @ design.T / system.level
        cross[system.below, below] += system.barrier_curvature(system.barrier, barrier)
        curvature = gram(design) / system.level
        curvature[below, below] += system.barrier_curvature(barrier, barrier)
        floor = c.ROUNDING_FLOOR * c.JITTER * curvature.diagonal() + 1e-300
        curvature -= gram(torch.linalg.solve_triangular(system.factor, cross, upper=False).T)
        # What is left is small and sequential, which suits the host better than any device.
        return _Choice(curvature.cpu().numpy(), slope.cpu().numpy(), floor.cpu().numpy(), system.rows)

    def _price(self, block: Block) -> float:
        new = {number for number, _ in block.bands} - self._used
        gaps = {lower: 1.0 for lower in self._frame.lower(block) if lower not in self._present}
        absent = closure(self._frame, gaps).keys() - self._present
        missing = sum(c.GAP_PRICE + c.GAP_RATE * self._frame.size(lower) for lower in absent)
        doubt = (c.DOUBT_PRICE + c.DOUBT_RATE * self._system.rows) * len(new & self._space.doubted)
        novelty = c.DIMENSION_PRICE * len(new) + doubt
        return c.BLOCK_PRICE + missing + novelty + c.CROSSING_RATE * self._system.rows * self._involvement(block)

    def choose(self) -> dict[Block, float]:
        """The blocks worth adding, each with its best prior variance."""
        system = self._system
        # Slopes are taken one Newton step on, or a block would get credit for what present ones can do.
        step = system.newton_step()
        self._pull = system.residuals(system.w - step) / -system.level
        change = system.relative_denominator(step)
        self._push = 1 / system.relative_denominator(system.w) + change + c.SPRING * change.mean()
        room = min(c.MAX_WEIGHTS, c.FREE_WEIGHTS + int(c.WEIGHTS_PER_ANSWER * system.rows)) - len(system.w)
        blocks = self._neighbours() if room > 0 else []
        blocks = blocks and self._shortlist(blocks)
        if not blocks:
            return {}
        choice, parts = self._exact(blocks), self._frame.parts(blocks)
        added: dict[Block, float] = {}
        best = 0.0
        for turn in range(2):  # a block may pay only once others are in
            if turn and not added:
                break
            queue = sorted((self._price(b) - choice.gain(parts[b])[0], b) for b in blocks if b not in added)
            while queue and -queue[0][0] > c.FAMILIAR_SHARE * best and room > 0:
                block = heapq.heappop(queue)[1]
                gain, prior = choice.gain(parts[block])
                profit = gain - self._price(block)
                if queue and profit < -c.STALE_GAIN * queue[0][0]:
                    heapq.heappush(queue, (-profit, block))
                elif profit > best * (c.FAMILIAR_SHARE if self._core(block) in self._cores else c.STRANGER_SHARE):
                    choice.take(parts[block], prior)
                    added[block], best = prior, max(best, profit)
                    new = closure(self._frame, {block: 1.0}).keys() - self._present
                    room -= sum(map(self._frame.size, new))
                    self._present |= new
                    self._used |= {number for number, _ in block.bands}
                    self._cores |= {self._core(block) for block in new}
        return added


class _Choice:
    """The evidence that shortlisted blocks would add, given those already taken."""

    _GRID = np.logspace(*c.PRIOR_GRID)

    def __init__(self, curvature: np.ndarray, slope: np.ndarray, floor: np.ndarray, rows: int) -> None:
        self._curvature, self._slope, self._floor = curvature + np.diag(floor), slope, floor
        self._taken = np.empty_like(curvature)
        self._count, self._gains = 0, dict[tuple[int, int], tuple[float, float]]()
        self._rows = self._misfit = float(rows)

    def _remaining(self, part: slice, against: slice) -> np.ndarray:
        taken = self._taken[: self._count]
        return np.asarray(self._curvature[part, against] - taken[:, part].T @ taken[:, against])

    def gain(self, part: slice) -> tuple[float, float]:
        """The gain at the block's best prior variance, and that variance."""
        if (key := (part.start, self._count)) not in self._gains:
            self._gains[key] = self._gain(part)
        return self._gains[key]

    def _gain(self, part: slice) -> tuple[float, float]:
        remaining = self._remaining(part, part)
        strengths, directions = (remaining[0], np.ones((1, 1))) if len(remaining) == 1 else np.linalg.eigh(remaining)
        if strengths[0] <= self._floor[part].min() / 2:  # nothing but rounding error is left of it
            return 0.0, 0.0
        priors = np.minimum(self._GRID[:, None] / strengths.mean(), c.MAX_PRIOR)
        explained = ((self._slope[part] @ directions) ** 2 * priors / (1 + priors * strengths)).sum(axis=1)
        # The noise level is refitted too, so a gain counts relative to the misfit that is left.
        share = np.minimum(explained / self._misfit, c.MOST_EXPLAINED)
        gains = -self._rows / 2 * np.log1p(-share) - np.log1p(priors * strengths).sum(axis=1) / 2
        return float(gains.max()), float(priors[gains.argmax(), 0])

    def take(self, part: slice, prior: float) -> None:
        strengths, directions = np.linalg.eigh(self._remaining(part, part))
        whiten = (directions / np.sqrt(np.maximum(strengths, 0) + 1 / prior)).T
        link, pull = whiten @ self._remaining(part, slice(None)), whiten @ self._slope[part]
        self._slope = self._slope - pull @ link
        self._misfit = max(self._misfit - pull @ pull, c.LEAST_LEFT * self._rows)
        self._taken[self._count : self._count + len(link)] = link
        self._count += len(link)
