"""Finds the published table that each group's fitted mortality is most like."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, spread_evenly
from gpmigrate.mortality import AGES, MAX_SELECT_YEARS, OLDEST, LifeTable
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Anchor, Hypothesis
from gpmigrate.surrogates.families.basis.solver import Linearised, divided, factorised
from gpmigrate.surrogates.families.basis.structure import Context, Effect, Shape, Years
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary


def _with_years(table: LifeTable, years: int) -> Floats:
    select: Floats = table.ultimate[np.minimum(AGES[:, None] + np.arange(years), OLDEST)]
    select[:, : table.select.shape[1]] = table.select
    return select


def _shifted(table: LifeTable, shift: int) -> LifeTable:
    ages = np.clip(AGES + shift, 0, OLDEST)
    name = f"{table.name}, {abs(shift)} years {'older' if shift > 0 else 'younger'}" if shift else table.name
    return LifeTable(name, table.ultimate[ages], table.select[ages])


def _blended(one: LifeTable, other: LifeTable, share: float) -> LifeTable:
    years = max(one.select.shape[1], other.select.shape[1])
    return LifeTable(
        f"{share:.0%} of {one.name} and {1 - share:.0%} of {other.name}",
        share * one.ultimate + (1 - share) * other.ultimate,
        share * _with_years(one, years) + (1 - share) * _with_years(other, years),
    )


class Library:
    """The tariff's own candidates come first, and so win a tie."""

    def __init__(self, own: Sequence[LifeTable], others: Sequence[LifeTable], device: torch.device) -> None:
        self.tables, self._own, self._device = [*own, *others], len(own), device
        self.has_select = torch.tensor([table.select.shape[1] > 0 for table in self.tables], device=device)

    @cached_property
    def ultimate(self) -> Tensor:
        """As [age, table]."""
        return torch.as_tensor(np.array([table.ultimate for table in self.tables]).T, device=self._device)

    @cached_property
    def selection(self) -> Tensor:
        """What select years add to q, as [entry age, year, table that has some]."""
        selected = [table for table in self.tables if table.select.shape[1]]
        later = np.minimum(AGES[:, None] + np.arange(MAX_SELECT_YEARS), OLDEST)
        added = [_with_years(table, MAX_SELECT_YEARS) - table.ultimate[later] for table in selected]
        return (
            torch.as_tensor(np.array(added).reshape(-1, *later.shape), device=self._device)
            .permute(1, 2, 0)
            .contiguous()
        )

    @cached_property
    def pairs(self) -> Tensor:
        """The tables that might be blended, as [2, pair]."""
        numbers = np.arange(len(self.tables))
        gaps = numbers - numbers[:, None]
        is_near = (gaps <= c.NEIGHBOURS) | ((numbers < self._own) & (gaps <= c.NEIGHBOURS**2))
        return torch.as_tensor(np.array(np.nonzero((gaps > 0) & is_near)), device=self._device)


class _Matching:
    """One life's table, replaced group by group in the linearised model. Whatever else is fitted may make up for it."""

    def __init__(self, fit: Linearised, life: Years, library: Library) -> None:
        self._fit, self._library, circuit = fit, library, fit.circuit
        own = [effect for effect in circuit.parts if effect.life == life and effect.is_of_groups]
        self.tables = [effect for effect in own if effect.is_by_age]
        self.select = [effect for effect in own if not effect.is_by_age]
        self._is_selected = any(anchor.table.select.size for anchor in fit.hypothesis.anchors(life))
        slopes = fit.slopes.by_year[life]
        self._policy = fit.rows % slopes.shape[1]
        self._entry = circuit.policies.time((life,))[self._policy]
        self._level = fit.stacked(slopes.sum(dim=2)) / fit.deviation
        # A table with select years of its own also takes the place of the fitted ones.
        by_year = [
            slopes / circuit.log_rates(fit.parameters, life, slopes.shape[2], effects).exp()
            for effects in (self.tables, own)
        ]
        self._by_age = [fit.stacked(circuit.by_age(each, life)) / fit.deviation[:, None] for each in by_year]
        self._early = fit.stacked(by_year[1])[:, :MAX_SELECT_YEARS] / fit.deviation[:, None]
        is_kept = torch.ones_like(fit.parameters, dtype=torch.bool)
        for effect in self.tables:
            is_kept[circuit.parts[effect]] = effect.shape == Shape.LEVEL
        self._nuisance = fit.design[:, is_kept[fit.active]]

    def _columns(self, rows: Tensor, mixing: Tensor, shift: int) -> Tensor:
        """What each table gives in place of the `_level`, as [mixture of rows, table]."""
        library, early = self._library, self._early[rows]
        ultimate = library.ultimate[(self._fit.problem.policies.tensor(AGES, np.int64) + shift).clamp(0, OLDEST)]
        columns = (mixing @ self._by_age[0][rows]) @ ultimate
        if shift and not self._is_selected:  # this is the dear part, and it waits until select tables look likely
            return columns.masked_fill_(library.has_select, torch.nan)
        selection = library.selection[(self._entry[rows] + shift).clamp(0, OLDEST), : early.shape[1]]
        later = self._by_age[1][rows] @ ultimate[:, library.has_select]
        columns[:, library.has_select] = mixing @ (later + (early[:, None] @ selection)[:, 0])
        return columns

    def best(self, group: tuple[Context, ...]) -> LifeTable | None:
        fit, library, policies = self._fit, self._library, self._fit.problem.policies
        rows = policies.product(group)[self._policy].nonzero()[:, 0]
        if len(rows) < c.LEAST_MATCHED:
            return None
        rows = rows[policies.tensor(spread_evenly(len(rows), c.MATCHED_ROWS), np.int64)]
        level = self._level[rows]
        # It whitens the noise, with all that the other parameters can add to it.
        whitening = divided(torch.diag(torch.ones_like(level)), factorised(self._nuisance[rows].T)).T
        mixing, aim = torch.cat([level[None], whitening]), whitening @ (level - fit.residuals[rows])

        def residuals(shift: int) -> tuple[Tensor, Tensor]:
            columns = self._columns(rows, mixing, shift)
            multiples = (level @ level / columns[0]).clamp(*c.MULTIPLES)
            return ((columns[1:] * multiples).T - aim).nan_to_num_(1e100), multiples

        options: list[tuple[float, LifeTable]] = []
        for shift in c.SHIFTS:
            misfit, table = residuals(shift)[0].square().sum(dim=1).min(dim=0)
            options.append((float(misfit) * c.SHIFT_PRICE ** bool(shift), _shifted(library.tables[table], shift)))
        (left, multiples), (one, other) = residuals(0), library.pairs
        gap = left[one] - left[other]
        shares = (-(gap * left[other]).sum(dim=1) / gap.square().sum(dim=1)).nan_to_num(0).clamp(0, 1)
        misfit, pair = (left[other] + shares[:, None] * gap).square().sum(dim=1).min(dim=0)
        parts = float(shares[pair] * multiples[one[pair]]), float((1 - shares[pair]) * multiples[other[pair]])
        if 0 < (share := round(parts[0] / sum(parts), c.BLEND_DECIMALS)) < 1:
            blend = _blended(library.tables[one[pair]], library.tables[other[pair]], share)
            options.append((float(misfit) * c.BLEND_PRICE, blend))
        return min(options, key=lambda option: option[0])[1]


def _groups(
    hypothesis: Hypothesis, life: Years, effects: list[Effect], vocabulary: Vocabulary
) -> Iterator[tuple[Context, ...]]:
    known = [context for anchor in hypothesis.anchors(life) for context in anchor.group]
    axes = sorted({context.axis for context in [*known, *(context for e in effects for context in e.contexts)]})
    return product(*(vocabulary.groups[axis] for axis in axes))


def matched(fit: Linearised, life: Years, library: Library, vocabulary: Vocabulary) -> Hypothesis | None:
    """With a published table in place of each group's fitted one, and a multiple for each. None if rows are too few."""
    noise = {output: max(level, c.MATCHING_NOISE) for output, level in fit.hypothesis.noise.items()}
    fit = Linearised(fit.problem, hypothesis := replace(fit.hypothesis, noise=noise))
    matching, anchors = _Matching(fit, life, library), []
    for group in _groups(hypothesis, life, matching.tables, vocabulary):
        if not (table := matching.best(group)):
            return None
        anchors.append(Anchor(group, table))
    has_select = any(anchor.table.select.shape[1] for anchor in anchors)
    hypothesis = replace(hypothesis, published={**hypothesis.published, life: tuple(anchors)}, last_age=OLDEST)
    hypothesis = hypothesis.without([*matching.tables, *matching.select * has_select])
    return hypothesis.with_parts(Effect(life, anchor.group) for anchor in anchors[1:])
