"""A hypothesis's outputs on fixed policies, as a differentiable function of its numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpmigrate.mortality import AGES
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, Weights, functions
from gpmigrate.surrogates.families.basis.structure import Effect, Factor, Home, PresentValue, Result, Term, Years, sides
from gpmigrate.surrogates.families.basis.survival import Paths, Policies
from gpmigrate.surrogates.families.basis.values import Values, sums_of


class Evaluation(NamedTuple):
    outputs: Tensor  # [output, policy]
    values: Values
    coefficients: Tensor  # [term, policy]: a copy for each policy, for its slopes
    sums: Tensor  # [place, policy]: zeros that are added to each sum of terms, likewise


class Slopes(NamedTuple):
    """How the outputs move."""

    by_year: dict[Years | None, Tensor]  # with a life's log q, or with the force of interest: [output, policy, year]
    by_place: Tensor  # with a sum of terms: [output, place, policy]
    by_term: Tensor  # with a coefficient: [output, term, policy]


class Circuit:
    """Its parameters are the terms' coefficients, and then the effects' weights."""

    def __init__(self, hypothesis: Hypothesis, policies: Policies) -> None:
        self.hypothesis, self.policies, self.outputs = hypothesis, policies, list(hypothesis.noise)
        self.terms = [term for terms in hypothesis.by_place.values() for term in terms]
        ends = accumulate((len(own.values) for own in hypothesis.effects.values()), initial=len(self.terms))
        self.parts = {effect: slice(*pair) for effect, pair in zip(hypothesis.effects, pairwise(ends), strict=True)}
        self.places: list[Home] = list(
            dict.fromkeys([*hypothesis.by_place, *(p for o in self.outputs for p in sides(o))])
        )
        self._years = hypothesis.horizon(policies.tariff.domain, hypothesis.factors) + 1
        self._sums = sums_of(hypothesis, policies)
        self._functions = {effect: policies.tensor(functions(effect.shape, effect.years)) for effect in self.parts}
        self._weighting = {effect: policies.product(effect.contexts, centred=True) for effect in self.parts}
        self._anchored: dict[tuple[Years, int], tuple[Tensor, Tensor]] = {}

    def parameters(self, hypothesis: Hypothesis) -> Tensor:
        """The numbers of a hypothesis with this structure."""
        weights = (hypothesis.effects[effect].values for effect in self.parts)
        return self.policies.tensor(np.concatenate([[hypothesis.terms[term] for term in self.terms], *weights]))

    def fitted(self, parameters: Tensor, spreads: Iterable[float]) -> Hypothesis:
        numbers, parts = parameters.cpu().numpy(), zip(self.parts.items(), spreads, strict=True)
        effects = {effect: Weights(numbers[part], spread) for (effect, part), spread in parts}
        return replace(self.hypothesis, terms=dict(zip(self.terms, numbers.tolist(), strict=False)), effects=effects)

    def _anchor(self, life: Years, years: int) -> tuple[Tensor, Tensor]:
        """The life's ages, and its log q before any effect."""
        if (life, years) not in self._anchored:
            policies, ages = self.policies, self.policies.ages(life, years)
            rates = policies.ones.new_zeros(ages.shape)
            for anchor in self.hypothesis.anchors(life):
                (ultimate, select), share = map(policies.tensor, anchor.log_rates), policies.product(anchor.group)
                rates += share[:, None] * ultimate[ages]
                rates[:, : select.shape[1]] += share[:, None] * select[ages[:, 0], :years]
            self._anchored[life, years] = ages, rates
        return self._anchored[life, years]

    def _sum(self, parameters: Tensor, effects: list[Effect]) -> Tensor:
        """As [policy, age or year]."""
        tables = torch.stack([parameters[self.parts[effect]] @ self._functions[effect] for effect in effects])
        return torch.stack([self._weighting[effect] for effect in effects], dim=1) @ tables

    def log_rates(self, parameters: Tensor, life: Years, years: int, effects: Iterable[Effect]) -> Tensor:
        """With those of the `effects` that are the life's."""
        ages, rates = self._anchor(life, years)
        own = [effect for effect in effects if effect.life == life]
        if by_age := [effect for effect in own if effect.is_by_age]:
            rates = rates + self._sum(parameters, by_age).gather(1, ages)
        if by_year := [effect for effect in own if not effect.is_by_age]:
            rates = rates + self._sum(parameters, by_year)[:, :years]
        return rates.clamp(max=1).masked_fill_(ages >= self.hypothesis.last_age, 1)

    def paths(self, parameters: Tensor, lives: Iterable[Years], years: int) -> Paths:
        force = c.USUAL_FORCE + self._sum(parameters, [effect for effect in self.parts if not effect.life])[:, :years]
        return Paths({life: self.log_rates(parameters, life, years, self.parts) for life in lives}, force)

    def values_for(self, parameters: Tensor, factors: Sequence[Factor], further: Mapping[Term, float]) -> Values:
        """For other factors than its own, with the `further` terms inside them. A new life has the usual table."""
        numbers = dict(zip(self.terms, parameters.tolist(), strict=False))
        larger = replace(self.hypothesis, terms={**numbers, **further})
        used = [*larger.reached_from(factors)]
        lives = dict.fromkeys(life for each in used if isinstance(each, PresentValue) for life in each.status.lives)
        paths = self.paths(parameters, lives, larger.horizon(self.policies.tariff.domain, used) + 1)
        coefficients = self.policies.tensor([larger.terms[t] for terms in larger.by_place.values() for t in terms])
        return Values(self.policies, paths, sums_of(larger, self.policies), coefficients[:, None], {})

    def evaluate(self, parameters: Tensor, *, with_slopes: bool = False) -> Evaluation:
        paths, count = self.paths(parameters, self.hypothesis.lives, self._years), len(self.policies)
        sums, coefficients = parameters.new_zeros(len(self.places), count), parameters[: len(self.terms), None]
        coefficients = coefficients.expand(-1, count).clone() if with_slopes else coefficients
        for start in (*paths.log_rates.values(), paths.force, sums, coefficients):
            start.requires_grad_(with_slopes)
        with torch.set_grad_enabled(with_slopes):
            values = Values(self.policies, paths, self._sums, coefficients, dict(zip(self.places, sums, strict=True)))
            values.prepare(self.hypothesis.present_values)
            return Evaluation(values.dated([Result(output) for output in self.outputs]), values, coefficients, sums)

    def slopes(self, evaluation: Evaluation) -> Slopes:
        """Policies are independent, so one backward pass for each output gives the slopes of them all."""
        paths = evaluation.values.paths
        starts = [*paths.log_rates.values(), paths.force, evaluation.sums, evaluation.coefficients]
        with torch.enable_grad():
            totals = list(evaluation.outputs.sum(dim=1))
            each = [torch.autograd.grad(total, starts, retain_graph=True, materialize_grads=True) for total in totals]
        *by_year, by_place, by_term = map(torch.stack, zip(*each, strict=True))
        return Slopes(dict(zip([*self.hypothesis.lives, None], by_year, strict=True)), by_place, by_term)

    def by_age(self, by_year: Tensor, life: Years) -> Tensor:
        """[..., policy, year] as [..., policy, age]."""
        years = self.policies.tensor(AGES, np.int64) - self.policies.time((life,))[:, None]
        inside = (years >= 0) & (years < by_year.shape[-1])
        return by_year.gather(-1, (years * inside).expand(*by_year.shape[:-1], -1)) * inside

    def effect_columns(self, slopes: Slopes, effects: Iterable[Effect]) -> list[Tensor]:
        """For each effect, how the outputs move with its weights, as [output, policy, weight]."""
        by_age = {life: self.by_age(slopes.by_year[life], life) for life in self.hypothesis.lives}
        plain: dict[Effect, Tensor] = {}
        columns = []
        for effect in effects:
            if (key := effect._replace(contexts=())) not in plain:
                along = by_age[effect.life] if effect.life and effect.is_by_age else slopes.by_year[effect.life]
                plain[key] = along @ self.policies.tensor(functions(effect.shape, effect.years)[:, : along.shape[2]].T)
            columns.append(plain[key] * self.policies.product(effect.contexts, centred=True)[:, None])
        return columns

    def jacobian(self, slopes: Slopes) -> Tensor:
        """As [output, policy, parameter]."""
        return torch.cat([slopes.by_term.transpose(1, 2), *self.effect_columns(slopes, self.parts)], dim=2)
