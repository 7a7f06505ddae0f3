"""One output of a fitted hypothesis: its formula, and its posterior from the model linearised in all its numbers."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpmigrate.arrays import Floats, among, places
from gpmigrate.formula import Node, Program, as_node
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.circuit import Circuit
from gpmigrate.surrogates.families.basis.describe import Description, sources, table_axes
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.intervals import narrowed
from gpmigrate.surrogates.families.basis.lowering import Lowering
from gpmigrate.surrogates.families.basis.problem import Problem, sizes
from gpmigrate.surrogates.families.basis.solver import Linearised
from gpmigrate.surrogates.families.basis.structure import Context, Reached
from gpmigrate.surrogates.families.basis.survival import Policies
from gpmigrate.surrogates.families.samples import Rows, Sample, amount_share, proportional_amount
from gpmigrate.surrogates.linalg import gram
from gpmigrate.tariff.axes import Axes, Axis


class Shared:
    """A hypothesis with the answers that it was fitted to. Its outputs share one basis, and one posterior."""

    def __init__(
        self, problem: Problem, hypothesis: Hypothesis, served: Hypothesis | None = None, *, is_final: bool = False
    ) -> None:
        self.problem, self.hypothesis, self.is_final = problem, hypothesis, is_final
        self.served = served or hypothesis  # the same, tidied up
        self.lowering = Lowering(problem.policies.tariff, self.served)

    @cached_property
    def outputs(self) -> Program:
        return Program([self.lowering.output(output) for output in range(len(self.problem.targets.y))])

    @cached_property
    def posterior(self) -> Linearised:
        return Linearised(self.problem, self.hypothesis)


class OnBasis(Fit):
    def __init__(self, shared: Shared, output: int, sample: Sample, axes: Axes) -> None:
        self._shared, self._output, self.sample, self._axes = shared, output, sample, axes
        self._own, self._noise = shared.served.of_outputs([output]), shared.hypothesis.noise[output]

    @cached_property
    def node(self) -> Node:
        return self._shared.lowering.output(self._output)

    @cached_property
    def rate(self) -> Rate:
        column = proportional_amount(self._axes, self.sample)
        share, amount = amount_share(self._axes.tariff.domain, column), self._amount(column)
        scale = float(np.linalg.norm(self.sample.y) / np.linalg.norm(self.sample.rows.evaluate(share))) or 1.0
        largest = self._axes.tariff.domain.span({column: 1})[1] if column is not None else 1.0
        return Rate(as_node(self._shared.lowering.output(self._output, amount) * (largest / scale)), share * scale)

    @staticmethod
    def _amount(column: int | None) -> Context | None:
        return None if column is None else Context(Axis(((column, 1),)))

    @property
    def sources(self) -> list[Axis]:
        return sources(self._own, self._axes.tariff.domain)

    def rough_axes(self) -> list[Axis]:
        return [axis for axis in table_axes(self._own) if axis in self._axes.all]

    @property
    def is_settled(self) -> bool:
        return self._output not in self._shared.posterior.unsettled

    @property
    def handicap(self) -> float:
        """A wrong formula is sure of itself, and so a poor guide to the next policies."""
        return 1.0 if self._shared.is_final or self.is_settled else c.HANDICAP

    def within(self, low: Floats, high: Floats) -> "OnBasis":
        problem, hypothesis = self._shared.problem, self._shared.hypothesis
        found = narrowed(problem, hypothesis, self._output, self.sample.rows.levels, low, high)
        fit = OnBasis(Shared(found.problem, found.hypothesis), self._output, self.sample, self._axes)
        fit._noise = found.blur / float(np.median(np.abs(self.sample.y)))
        return fit

    def _roots(self, rows: Rows) -> Iterator[Tensor]:
        """R with the covariance R·Rᵀ, a chunk of policies at a time."""
        posterior, hypothesis = self._shared.posterior, self._shared.hypothesis
        is_idle = torch.ones_like(posterior.spreads, dtype=torch.bool).index_fill(0, posterior.active, False)
        is_idle[: len(hypothesis.terms)] = False
        for start in range(0, len(rows.levels) or 1, c.CHUNK):
            levels = rows.levels[start : start + c.CHUNK]
            policies = Policies(self._axes.tariff, levels, posterior.problem.policies.device)
            if any(isinstance(factor, Reached) for factor in hypothesis.factors):
                policies.answers = policies.tensor(self._shared.outputs(levels))
            circuit = Circuit(hypothesis, policies)
            evaluation = circuit.evaluate(posterior.parameters, with_slopes=True)
            with torch.enable_grad():
                evaluation = evaluation._replace(outputs=evaluation.outputs[circuit.outputs.index(self._output)][None])
            jacobian = circuit.jacobian(circuit.slopes(evaluation))[0] * posterior.spreads
            idle = jacobian[:, is_idle]
            yield torch.cat([jacobian[:, posterior.active] @ posterior.inverse, idle], dim=1).nan_to_num(0, 0, 0)

    def variance(self, rows: Rows) -> Floats:
        return torch.cat([roots.square().sum(dim=1) for roots in self._roots(rows)]).cpu().numpy()

    def covariance(self, rows: Rows) -> Tensor:
        return gram(torch.cat(list(self._roots(rows))))

    def misfit(self, rows: Rows) -> Floats:
        return (self._noise * sizes(self._axes, self.sample, rows.levels, self.predict(rows))) ** 2

    @cached_property
    def _left_out(self) -> Estimate:
        posterior, (rows, y, _, _) = self._shared.posterior, self.sample
        own, levels = posterior.circuit.outputs.index(self._output), posterior.problem.policies.levels
        errors, variances = (part[own].cpu().numpy() for part in posterior.left_out)
        is_wanted = posterior.targets.wanted[own].cpu().numpy() > 0
        seen, (mean, variance) = among(rows.levels, levels[is_wanted]), np.zeros((2, len(y)))
        index = places(levels, rows.levels[seen])
        mean[seen], variance[seen] = y[seen] + errors[index], variances[index]
        if not seen.all():
            unseen = rows.take(~seen)
            mean[~seen], variance[~seen] = self.predict(unseen), self.variance(unseen) + self.misfit(unseen)
        return Estimate(mean, variance)

    def leave_one_out(self) -> Estimate:
        return self._left_out

    def statements(self) -> Iterator[str]:
        amounts = [Context(Axis(((column, 1),))) for column in self._axes.amounts]
        unit = float(np.median(self.sample.units))
        return Description(self._own, self._axes.tariff.domain, amounts, unit, is_settled=self.is_settled).statements()
