"""Screens hundreds of thousands of terms, each a stem times a factor, without forming any of them."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from gpmigrate.formula.survival import Kind
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.prices import all_roles, factor_roles, novelty
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import Factor, Inverse, Place, PresentValue, Term
from gpmigrate.surrogates.families.basis.survival import Commutation, padded, products, reciprocal
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary


def _can_lead(value: PresentValue) -> bool:
    """Premiums divide by an annuity and accounts by an endowment, both valued at a fixed time."""
    is_fixed = not any(years.weights for years in value.start)
    return value.kind in (Kind.ANNUITY, Kind.ENDOWMENT) and bool(value.status.lives) and is_fixed


class Shortlist:
    def __init__(self, fit: Linearised, vocabulary: Vocabulary, depth: int, rng: np.random.Generator) -> None:
        self._fit, self._amounts = fit, set(vocabulary.amounts)
        self._bare = [(), *((amount,) for amount in vocabulary.amounts)]
        hypothesis, circuit, policies = fit.hypothesis, fit.circuit, fit.problem.policies
        contexts = vocabulary.contexts(hypothesis, is_last_resort=depth == len(c.RATES) - 1)
        values = vocabulary.present_values(hypothesis)
        leads = [place for place, value in enumerate(values) if _can_lead(value)]
        worked_out = Commutation(policies, circuit.paths_for(fit.parameters, values)).values(values)
        self._lead_values = worked_out[policies.tensor(leads, np.int64)]
        self._leads = [values[place] for place in leads]
        self._factors: list[Factor] = [*contexts, *values, *circuit.inverses]
        self._number = {factor: place for place, factor in enumerate(self._factors, 1)}
        self._ends = {"loading": len(contexts), "denominator": len(contexts) + len(values), "value": len(self._factors)}
        plain = torch.stack([policies.ones, *map(policies.context, contexts)])
        self._matrix = torch.cat([plain, worked_out, reciprocal(fit.denominators)])
        self._rate, known = c.SHORTLIST_PRICE * c.RATES[depth] * fit.answers, all_roles(hypothesis.parts)
        self._prices = policies.tensor([0, *(novelty(factor_roles(factor), known) for factor in self._factors)])
        self._lead_prices = self._prices[policies.tensor(leads, np.int64) + 1 + len(contexts)] + c.DENOMINATOR

        # The first probe is the misfit. The others are noise that the fit cannot follow either.
        draws = policies.tensor(rng.standard_normal((len(fit.residuals), c.PROBES)))
        probes = fit.unexplained(torch.cat([fit.residuals[:, None], draws], dim=1))[: len(fit.rows)]
        self._probes = probes.new_zeros(fit.targets.y.numel(), 1 + c.PROBES)
        self._probes[fit.rows] = probes / fit.deviation[:, None]

    def terms(self, outputs: Collection[int]) -> tuple[list[Term], Tensor]:
        """The most promising new terms of those outputs, with their columns of the Jacobian."""
        circuit, terms, columns = self._fit.circuit, [], [self._fit.design[:, :0]]
        theirs = [term for term in circuit.terms if term.is_value and term.place.output in outputs]
        inverses = {inverse for term in theirs for inverse in term.inverses}
        for place, slope in zip(circuit.places, self._fit.slopes.by_place.transpose(0, 1), strict=True):
            if place in inverses if isinstance(place, Inverse) else place.output in outputs:
                own, values = self._best(place, slope)
                terms += own
                columns.append(self._fit.stacked(slope[:, :, None] * values.T))
        return terms, torch.cat(columns, dim=1)

    def _stems(self, place: Place | Inverse) -> list[tuple[Factor, ...]]:
        """The present terms, each also less one factor. A reserve is made of its premium's parts, so outputs share."""
        is_value = Term(place).is_value
        stems: list[tuple[Factor, ...]] = list(self._bare) if is_value else [()]
        for term in self._fit.hypothesis.terms:
            if term.place == place or (is_value and term.is_value):
                stems += [term.factors[:i] + term.factors[i + 1 :] for i in range(len(term.factors) + 1)]
        return list(dict.fromkeys(stems))

    def _best(self, place: Place | Inverse, slope: Tensor) -> tuple[list[Term], Tensor]:
        fit, stems, tensor = self._fit, self._stems(place), self._fit.problem.policies.tensor
        role = "denominator" if isinstance(place, Inverse) else "loading" if place.is_loading else "value"
        known = 1 + self._ends[role]
        is_felt = ((slope != 0) & (fit.targets.wanted > 0)).any(dim=0)
        usable = ((self._lead_values[:, is_felt] > 0).all(dim=1) & (role == "value")).nonzero()[:, 0]
        factors = torch.cat([self._matrix[:known], reciprocal(self._lead_values[usable])])
        inverses = [Inverse(self._leads[lead], place.output) for lead in usable.tolist()]
        names: list[tuple[Factor, ...]] = [(), *((factor,) for factor in [*self._factors[: known - 1], *inverses])]
        values = products(self._matrix, tensor(padded([[self._number[f] for f in stem] for stem in stems]), np.int64))

        probes = (slope[:, :, None] * self._probes.view(*slope.shape, -1)).sum(dim=0).T
        pulls = ((values[:, None] * probes).flatten(0, 1) @ factors.T).view(len(stems), len(probes), -1).square_()
        gains = (pulls[:, 0] / pulls[:, 1:].mean(dim=1)).nan_to_num(-np.inf, 0).clamp(max=2 * fit.answers)
        gains -= self._rate * torch.cat([self._prices[:known], self._lead_prices[usable]])

        chosen: dict[Term, tuple[int, int]] = {}
        for index in gains.ravel().topk(min(4 * c.SHORTLISTS[role], gains.numel())).indices.tolist():
            stem, factor = divmod(index, len(names))
            term = Term.of(place, *stems[stem], *names[factor])
            is_in_use = factor >= known and names[factor][0] in self._number  # and has further terms by now
            if len(chosen) < c.SHORTLISTS[role] and not is_in_use and self._is_plausible(term):
                chosen.setdefault(term, (stem, factor))
        picks = tensor(list(chosen.values()), np.int64).view(-1, 2)
        return list(chosen), values[picks[:, 0]] * factors[picks[:, 1]]

    def _is_plausible(self, term: Term) -> bool:
        values, place = term.present_values, term.place
        contingent = sum(bool(value.status.lives) for value in values)
        if isinstance(place, Inverse) and (
            contingent > 1 or term.factors == (place.lead,) or any(v.start != place.lead.start for v in values)
        ):
            return False
        return (
            term not in self._fit.hypothesis.terms
            and sum(factor in self._amounts for factor in term.factors) <= term.is_value
            and len(term.inverses) <= 1
            and contingent <= 2
            and len(values) <= c.MOST_VALUES
            and len(term.factors) <= c.MOST_FACTORS
        )
