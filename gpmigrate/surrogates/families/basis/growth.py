"""Chooses the terms and effects that would explain most of what a fit leaves over."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.furnishing import with_reserve_costs
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, Weights
from gpmigrate.surrogates.families.basis.prices import all_roles, novelty, part_price, roles_of
from gpmigrate.surrogates.families.basis.shortlist import Shortlist
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import Effect, Part, Shape
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary

_SPREADS = np.logspace(-4, 0, 9)[:, None]  # of an effect's first one


class _Option(NamedTuple):
    gain: float
    parts: list[Part]
    spread: float = 1.0


class _Choice:
    """The gains of candidates, given those already taken. This is small and sequential, and runs on the host."""

    def __init__(self, fit: Linearised, vocabulary: Vocabulary, depth: int, shortlist: Shortlist) -> None:
        self._terms, columns = shortlist.terms()
        effects = vocabulary.effects(fit.hypothesis, depth) if len(fit.active) < c.MOST_WEIGHTS else []
        blocks = [fit.stacked(block) for block in fit.circuit.effect_columns(fit.slopes, effects)]
        blocks = [block[:, block.any(dim=0)] for block in blocks]
        design = torch.cat([columns * fit.term_spreads(columns, self._terms), *blocks], dim=1) / fit.deviation[:, None]
        design = fit.unexplained(torch.nn.functional.pad(design.nan_to_num(0, 0, 0), (0, 0, 0, len(fit.active))))
        self._curvature, self._pulls = (design.T @ design).cpu().numpy(), (fit.residuals @ design).cpu().numpy()
        self._curvature[np.diag_indices(len(self._pulls))] *= 1 + 1e-12
        ends = pairwise(accumulate([1] * len(self._terms) + [block.shape[1] for block in blocks], initial=0))
        parts: list[Part] = [*self._terms, *effects]
        self._open = {part: slice(a, b) for part, (a, b) in zip(parts, ends, strict=True) if b > a}
        self._answers, self._rate = fit.answers, c.RATES[depth] * fit.answers
        self._known = all_roles(fit.hypothesis.parts)

    def _price(self, part: Part) -> float:
        return part_price(part) + self._rate * novelty(roles_of(part), self._known) if part in self._open else np.inf

    def _gain(self, explained: Floats) -> Floats:
        """The noise is refitted too, so a gain counts relative to the misfit that is left."""
        share = explained / self._answers
        most = np.minimum(share, c.LINEAR_SHARE)
        return self._answers / 2 * ((share - most) / (1 - c.LINEAR_SHARE) - np.log1p(-most))

    def options(self) -> Iterator[_Option]:
        yield from self._term_options() if self._terms else ()
        for effect, place in self._open.items():
            if isinstance(effect, Effect):
                strengths, directions = np.linalg.eigh(self._curvature[place, place])
                spreads = Weights.first(effect).spread * _SPREADS ** (effect.shape != Shape.LEVEL)
                ratios = spreads**2 * strengths.clip(min=1e-14 * abs(strengths[-1]))
                explained = ((self._pulls[place] @ directions) ** 2 * spreads**2 / (1 + ratios)).sum(axis=1)
                gains = self._gain(explained) - np.log1p(ratios).sum(axis=1) / 2
                yield _Option(gains.max() - self._price(effect), [effect], float(spreads[gains.argmax(), 0]))

    def _term_options(self) -> Iterator[_Option]:
        """The best term, and the best two: some pay only together."""
        count, prices = len(self._terms), np.array([self._price(term) for term in self._terms])
        cross, pulls = self._curvature[:count, :count], self._pulls[:count]
        strengths = 1 + cross.diagonal().clip(min=0)
        singles = self._gain(pulls**2 / strengths) - np.log(strengths) / 2 - prices
        yield _Option(singles.max(), [self._terms[singles.argmax()]])
        rest = (strengths - cross**2 / strengths[:, None]).clip(min=1 + 1e-11 * strengths)
        both = (pulls**2 / strengths)[:, None] + (pulls - cross * (pulls / strengths)[:, None]) ** 2 / rest
        pairs = self._gain(both) - np.log(rest * strengths[:, None]) / 2 - prices - prices[:, None]
        np.fill_diagonal(pairs, -np.inf)
        if pairs.max() > c.PAIR_EDGE * singles.max():
            yield _Option(pairs.max(), [self._terms[place] for place in divmod(int(pairs.argmax()), count)])

    def take(self, part: Part, spread: float) -> None:
        place = self._open.pop(part)
        self._known |= roles_of(part)
        strengths, directions = np.linalg.eigh(self._curvature[place, place])
        whiten = (directions / np.sqrt(strengths.clip(min=0) + spread**-2)).T
        link = whiten @ self._curvature[place]
        self._pulls = self._pulls - (whiten @ self._pulls[place]) @ link
        self._curvature -= link.T @ link


def grown(
    fit: Linearised, vocabulary: Vocabulary, depth: int, rng: np.random.Generator, outputs: Collection[int]
) -> Hypothesis:
    """With the parts that are worth adding for those outputs."""
    shortlist = Shortlist(fit, vocabulary, depth, rng, outputs)
    choice = _Choice(fit, vocabulary, depth, shortlist)
    hypothesis, least = fit.hypothesis, 1.0
    for _ in range(c.CHOICES):
        gain, parts, spread = max(choice.options(), key=lambda option: option.gain, default=_Option(0, []))
        larger = replace(hypothesis, terms={**shortlist.inner, **hypothesis.terms})
        larger = larger.with_parts(parts, {part: spread for part in parts if isinstance(part, Effect)})
        if not gain > least or len(larger.lives) > 2:
            break
        hypothesis, least = larger, max(least, c.LEAST_SHARE * gain)
        for part in parts:
            choice.take(part, spread)
    # One group's rough table gains little while the others' roughness is the noise, so they come together.
    is_rough = any(effect.shape == Shape.ROUGH for effect in hypothesis.effects.keys() - fit.hypothesis.effects)
    if (is_rough or depth == 1) and len(fit.active) < c.MOST_WEIGHTS:
        rough = [
            effect._replace(shape=Shape.ROUGH) for effect in fit.hypothesis.effects if effect.shape == Shape.SMOOTH
        ]
        rough = rough[: c.MOST_WEIGHTS // 100]
        hypothesis = hypothesis.with_parts(rough)
    hypothesis = with_reserve_costs(hypothesis, vocabulary) if depth else hypothesis
    if depth == 1:  # a narrow prior and a large noise can keep each other so
        wider = {
            e: w._replace(spread=c.WIDENING * w.spread) for e, w in hypothesis.effects.items() if e.shape == Shape.ROUGH
        }
        return replace(hypothesis, effects={**hypothesis.effects, **wider})
    return hypothesis
