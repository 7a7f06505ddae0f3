"""Drops the parts that do not pay for themselves."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import torch

from gpmigrate.arrays import Ints
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.prices import part_price, roles_of
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import Part, Term, is_yearly


def _places(fit: Linearised, outputs: Collection[int]) -> dict[Part, Ints]:
    """Where the parts that may go stand among the active parameters."""
    active = fit.active.cpu().numpy()
    kept = set(fit.hypothesis.of_outputs(fit.hypothesis.noise.keys() - outputs).terms)
    if fit.unsettled:  # growth could not bring these back
        kept |= {term for term in fit.circuit.terms if is_yearly(term.place)}
    places: dict[Part, Ints] = {term: np.array([i]) for i, term in enumerate(fit.circuit.terms) if term not in kept}
    for effect, part in fit.circuit.parts.items():
        if not fit.hypothesis.is_needed(effect):
            places[effect] = np.flatnonzero((active >= part.start) & (active < part.stop))
    return places


def _is_benefit(part: Part) -> bool:
    """Of several terms that do one job, such a one reads best, and so is judged last."""
    return isinstance(part, Term) and len(part.benefits) == 1


def pruned(fit: Linearised, rate: float, outputs: Collection[int], reach: float) -> Hypothesis | None:
    """Parts are judged in turn: of two that do one job, one must stay. None if all stay."""
    hypothesis, places, dropped = fit.hypothesis, _places(fit, outputs), list[Part]()
    root, parameters = fit.inverse.cpu().numpy().copy(), fit.parameters
    w = first = (fit.parameters / fit.spreads)[fit.active].cpu().numpy()
    uses = Counter(role for part in hypothesis.parts for role in roles_of(part))

    def worth(part: Part) -> float:
        factor = np.linalg.qr(root[places[part]].T).R
        pull = np.linalg.solve(factor.T, w[places[part]])
        evidence = fit.answers / 2 * np.log1p(pull @ pull / fit.answers) + np.log(np.abs(factor.diagonal())).sum()
        alone = sum(price for role, price in roles_of(part).items() if uses[role] == 1)
        return float(evidence - part_price(part) - rate * fit.answers * alone)

    for _ in range(2):  # a part may lose its worth, or the sole claim to a role, only once others have gone
        worths = {part: worth(part) for part in places}
        for part in sorted(
            (part for part in places if worths[part] < 0), key=lambda part: (_is_benefit(part), worths[part])
        ):
            is_last = isinstance(part, Term) and part.is_value and part.place.output in hypothesis.noise
            is_last = is_last and sum(t.place == part[0] and t not in dropped for t in hypothesis.terms) == 1
            if is_last or worth(part) >= 0:
                continue
            index = places.pop(part)
            directions, factor = np.linalg.qr(root[index].T)
            moved = w - root @ (directions @ np.linalg.solve(factor.T, w[index]))
            evaluation = fit.circuit.evaluate(trial := fit.moved(fit.problem.policies.tensor(moved - first)))
            # The linearisation does not reach far: the table's level can seem to stand in for a whole term.
            allowed = torch.maximum(c.SAFE_MISFIT * fit.deviation, reach * fit.size)
            if (fit.errors_of(evaluation) / allowed).square().mean() < 1 and evaluation.values.is_clear_of_poles:
                w, parameters = moved, trial
                root -= (root @ directions) @ directions.T
                dropped.append(part)
                uses.subtract(roles_of(part).keys())
    spreads = (own.spread for own in hypothesis.effects.values())
    return fit.circuit.fitted(parameters, spreads).without(dropped) if dropped else None
