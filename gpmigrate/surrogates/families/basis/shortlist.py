"""Screens hundreds of thousands of terms, each a stem times a factor, without forming any of them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.novelties import Novelties
from gpmigrate.surrogates.families.basis.prices import all_roles, factor_roles, novelty
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import (
    Accrued,
    Context,
    Excess,
    Factor,
    Home,
    Inverse,
    Place,
    PresentValue,
    Reached,
    Result,
    Side,
    Term,
    is_running,
    is_yearly,
    sides,
)
from gpmigrate.surrogates.families.basis.survival import padded, products, reciprocal
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary

_Product = tuple[Factor, ...]


def _can_lead(value: PresentValue) -> bool:
    """Premiums divide by an annuity and accounts by an endowment, both valued at a fixed time."""
    return value.kind in (Kind.ANNUITY, Kind.ENDOWMENT) and bool(value.status.lives) and not is_running(value.start)


def _role(place: Home) -> str:
    return "denominator" if isinstance(place, Inverse) else "bend" if isinstance(place, Excess) else str(place.side)


class Shortlist:
    """For some outputs of a fit."""

    def __init__(
        self, fit: Linearised, vocabulary: Vocabulary, depth: int, rng: np.random.Generator, outputs: Collection[int]
    ) -> None:
        self._fit, self._vocabulary, self._outputs = fit, vocabulary, outputs
        hypothesis, policies, copies = fit.hypothesis, fit.problem.policies, fit.hypothesis.free_copies()
        self._copy = next(copies)
        self._contexts = vocabulary.contexts(hypothesis, is_last_resort=depth == len(c.RATES) - 1)
        self._conditions = {output: vocabulary.conditions(hypothesis.of_outputs([output])) for output in outputs}
        self._values = vocabulary.present_values(hypothesis)
        self._novelties = {output: Novelties(fit, vocabulary, output, copies) for output in outputs}
        self.inner = {term: number for own in self._novelties.values() for term, number in own.inner.items()}
        self._made = [f for f in hypothesis.factors if not (isinstance(f, Context | PresentValue) or is_yearly(f))]
        others: list[Factor] = [*self._contexts, *self._made, *(Place(output) for output in outputs)]
        others += [f for output in outputs for f in (*self._conditions[output], *self._novelties[output].factors)]
        others = list(dict.fromkeys(others))
        factors = [*self._values, *others]
        worth = fit.circuit.values_for(fit.parameters, factors, self.inner)
        self._matrix = torch.cat([policies.ones[None], worth.dated(self._values), worth.dated(others)])
        self._number = {factor: place for place, factor in enumerate(factors, 1)}
        self._rate, known = c.SHORTLIST_PRICE * c.RATES[depth] * fit.answers, all_roles(hypothesis.parts)
        self._prices = policies.tensor([0, *(novelty(factor_roles(factor), known) for factor in factors)])
        larger = replace(hypothesis, terms={**hypothesis.terms, **self.inner})
        self._inside = cache(lambda factor: larger.reached_from([factor]))

        # The first probe is the misfit. The others are noise that the fit cannot follow either.
        draws = policies.tensor(rng.standard_normal((len(fit.residuals), c.PROBES)))
        probes = fit.unexplained(torch.cat([fit.residuals[:, None], draws], dim=1))[: len(fit.rows)]
        self._probes = probes.new_zeros(fit.targets.y.numel(), 1 + c.PROBES)
        self._probes[fit.rows] = probes / fit.deviation[:, None]

    def terms(self) -> tuple[list[Term], Tensor]:
        """The most promising new terms, with their columns of the Jacobian."""
        fit, terms, columns = self._fit, [], [self._fit.design[:, :0]]
        owners = {f: o for o in self._outputs for f in fit.hypothesis.reached_from(sides(o))}
        owners |= {place: output for output in self._outputs for place in sides(output)}
        for place, slope in zip(fit.circuit.places, fit.slopes.by_place.transpose(0, 1), strict=True):
            if place in owners and not is_yearly(place) and (factors := self._factors(place, owners[place])):
                own, values = self._best(place, slope, self._stems(place, owners[place]), factors)
                terms += own
                columns.append(fit.stacked(slope[:, :, None] * values.T))
        return terms, torch.cat(columns, dim=1)

    def _factors(self, place: Home, output: int) -> list[Factor]:
        made = list(dict.fromkeys([*self._made, *self._novelties[output].factors]))
        rebates = [factor for factor in made if isinstance(factor, Reached) and factor.output == output]
        made = [factor for factor in made if not isinstance(factor, Reached | Place)]
        if isinstance(place, Place) and place not in [*sides(output), Place(place.output, Side.GROWTH)]:
            return []
        match _role(place):
            case "denominator":
                return [*self._contexts, *self._values, *rebates]
            case "loading":
                return [*self._contexts, *self._conditions[output], *rebates]
            case "waiver":
                return (
                    [*self._contexts, *self._conditions[output]]
                    if Place(output, Side.ADJUSTMENT) in self._fit.hypothesis.by_place
                    else []
                )
            case "value":
                return [*self._contexts, *self._values, *rebates, *(f for f in made if place not in self._inside(f))]
            case "adjustment":
                bends: list[Factor] = [
                    f for f in made if isinstance(f, Excess) and f.output == output and self._is_money(f)
                ]
                bends += [factor for factor in made if isinstance(factor, Accrued)]
                return [*self._contexts, *self._conditions[output], *bends] if self._conditions[output] else []
        return list(self._contexts)

    def _is_money(self, factor: Factor) -> bool:
        if isinstance(factor, Excess):
            return self._is_money(factor.lead)
        return isinstance(factor, Place | Result) or factor in self._vocabulary.amounts

    def _stems(self, place: Home, output: int) -> list[_Product]:
        """The present terms, each also less one factor. A reserve is made of its premium's parts, so outputs share."""
        role, hypothesis = _role(place), self._fit.hypothesis
        stems: list[_Product] = [()]
        stems += [(amount,) for amount in self._vocabulary.amounts] * (role in ("value", "adjustment"))
        stems += [(Place(output),)] * (role == "adjustment")
        if role == "loading" and self._conditions[output]:
            stems += [(group,) for group in self._vocabulary.free(hypothesis)[0]]
        stems += [(condition,) for condition in self._conditions[output]] * (role == "waiver")
        for term in hypothesis.terms:
            if term.place == place or (role == "value" and term.is_value):
                stems += [term.factors[:i] + term.factors[i + 1 :] for i in range(len(term.factors) + 1)]
            # Costs that are a share of the premium sum are a premium's terms times what its denominator loses.
            for inverse in term.inverses if role == "value" and term.is_value and self._conditions[output] else ():
                lost = (each.factors for each in hypothesis.by_place.get(inverse, ()))
                stems += [term.factors + each for each in lost if not any(map(_is_contingent, each))]
        made = (stem for stem in dict.fromkeys(stems) if all(factor in self._number for factor in stem))
        return [stem for stem in made if not any(f in self._made and place in self._inside(f) for f in stem)]

    def _best(
        self, place: Home, slope: Tensor, stems: list[_Product], known: list[Factor]
    ) -> tuple[list[Term], Tensor]:
        fit, role, tensor = self._fit, _role(place), self._fit.problem.policies.tensor
        is_felt = ((slope != 0) & (fit.targets.wanted > 0)).any(dim=0)
        leads = [value for value in self._values if role == "value" and _can_lead(value)]
        rows, lead_rows = (tensor([self._number[factor] for factor in some], np.int64) for some in (known, leads))
        is_usable = (self._matrix[lead_rows][:, is_felt] > 0).all(dim=1)
        rows, lead_rows = torch.cat([rows.new_zeros(1), rows]), lead_rows[is_usable]
        factors = torch.cat([self._matrix[rows], reciprocal(self._matrix[lead_rows])])
        inverses = [
            Inverse(v, place.output, self._copy) for v, is_so in zip(leads, is_usable.tolist(), strict=True) if is_so
        ]
        names: list[_Product] = [(), *((factor,) for factor in [*known, *inverses])]
        values = products(self._matrix, tensor(padded([[self._number[f] for f in stem] for stem in stems]), np.int64))

        probes = (slope[:, :, None] * self._probes.view(*slope.shape, -1)).sum(dim=0).T
        pulls = ((values[:, None] * probes).flatten(0, 1) @ factors.T).view(len(stems), len(probes), -1).square_()
        gains = (pulls[:, 0] / pulls[:, 1:].mean(dim=1)).nan_to_num(-np.inf, 0).clamp(max=2 * fit.answers)
        gains -= self._rate * torch.cat([self._prices[rows], self._prices[lead_rows] + c.DENOMINATOR])

        chosen: dict[Term, tuple[int, int]] = {}
        for index in gains.ravel().topk(min(4 * c.SHORTLISTS[role], gains.numel())).indices.tolist():
            stem, factor = divmod(index, len(names))
            term = Term.of(place, *stems[stem], *names[factor])
            if len(chosen) < c.SHORTLISTS[role] and self._is_plausible(term):
                chosen.setdefault(term, (stem, factor))
        picks = tensor(list(chosen.values()), np.int64).view(-1, 2)
        return list(chosen), values[picks[:, 0]] * factors[picks[:, 1]]

    def _is_plausible(self, term: Term) -> bool:
        values, place = term.present_values, term.place
        contingent = sum(map(_is_contingent, values))
        if isinstance(place, Inverse) and (
            contingent > 1 or term.factors == (place.lead,) or any(v.start != place.lead.start for v in values)
        ):
            return False
        is_money = _role(place) in ("value", "adjustment") or (isinstance(place, Excess) and self._is_money(place))
        return (
            term not in self._fit.hypothesis.terms
            and term.factors != (Place(place.output),)
            and bool(term.factors or _role(place) not in ("loading", "waiver"))  # that would only scale the others
            and sum(map(self._is_money, term.factors)) <= is_money
            and len(term.inverses) <= 1
            and not (
                any(isinstance(factor, Accrued) for factor in term.factors)
                and len(term.factors) > len(term.contexts) + 1
            )
            and contingent <= 2
            and len(values) <= c.MOST_VALUES
            and len(term.factors) <= c.MOST_FACTORS
        )


def _is_contingent(factor: Factor) -> bool:
    return isinstance(factor, PresentValue) and bool(factor.status.lives)
