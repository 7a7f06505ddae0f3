"""Fits a hypothesis's numbers: damped Gauss-Newton steps, while the noise and the priors follow the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.circuit import Circuit, Evaluation
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis, Weights
from gpmigrate.surrogates.families.basis.problem import Problem, Targets
from gpmigrate.surrogates.families.basis.structure import PresentValue, Term
from gpmigrate.surrogates.linalg import factor_if_definite, gram


def factorised(rows: Tensor) -> Tensor:
    """R with RᵀR = rowsᵀ·rows + 1, by QR: the normal equations would lose the digits that exact answers have."""
    stacked = torch.cat([rows, torch.diag(rows.new_ones(rows.shape[1]))])
    return torch.geqrf(stacked)[0][: rows.shape[1]].triu()


def divided(rows: Tensor, factor: Tensor) -> Tensor:
    """rows · factor⁻¹"""
    quotient: Tensor = torch.linalg.solve_triangular(factor, rows, upper=True, left=False)
    return quotient


class Linearised:
    """The posterior around one point.

    The design has a row for each wanted answer, over its noise, and a column for each parameter, times its prior's
    spread. The residuals go on with one for each such prior.
    """

    def __init__(self, problem: Problem, hypothesis: Hypothesis, circuit: Circuit | None = None) -> None:
        self.problem, self.hypothesis = problem, hypothesis
        self.circuit = circuit = circuit or Circuit(hypothesis, problem.policies)
        self.parameters, terms, tensor = circuit.parameters(hypothesis), len(circuit.terms), problem.policies.tensor
        self.targets = Targets(*(part[tensor(circuit.outputs, np.int64)] for part in problem.targets))
        self.rows = self.targets.wanted.ravel().nonzero()[:, 0]
        self.size, self.floor = self.stacked(self.targets.size), self.stacked(self.targets.floor)
        self.is_of = self.rows // len(problem.policies) == tensor(range(len(circuit.outputs)), np.int64)[:, None]
        noise = tensor(list(hypothesis.noise.values())) @ self.is_of.double()
        self.deviation = ((noise * self.size) ** 2 + self.floor).sqrt()

        evaluation = circuit.evaluate(self.parameters, with_slopes=True)
        self.slopes = circuit.slopes(evaluation)
        jacobian = self.stacked(circuit.jacobian(self.slopes))
        spreads = [np.full(len(own.values), own.spread) for own in hypothesis.effects.values()]
        self.spreads = torch.cat(
            [self.term_spreads(jacobian[:, :terms], circuit.terms), tensor(np.concatenate(spreads))]
        )
        design = jacobian.mul_(self.spreads).div_(self.deviation[:, None])
        is_felt = design.square().sum(dim=0) > c.FELT
        is_felt[: terms + 1] = True
        self.active = is_felt.nonzero()[:, 0]
        self.design, self.errors = design[:, self.active], self.errors_of(evaluation)
        self.residuals = self._residuals(self.errors, self.parameters)
        self.factor = factorised(self.design)

    def stacked(self, values: Tensor) -> Tensor:
        """[output, policy, ...] as [row, ...]."""
        return values.flatten(0, 1)[self.rows]

    def term_spreads(self, columns: Tensor, terms: Sequence[Term]) -> Tensor:
        """A term beside a present value stays of its size, even while no answer feels it."""
        is_beside = [isinstance(getattr(term.place, "lead", None), PresentValue) for term in terms]
        least = self.problem.policies.tensor(np.where(is_beside, c.TERM_SPREAD / c.WIDEST_SHARE, 1e-100))
        return c.TERM_SPREAD / (columns / self.size[:, None]).square().mean(dim=0).sqrt().maximum(least)

    def errors_of(self, evaluation: Evaluation) -> Tensor:
        return self.stacked(evaluation.outputs.detach() - self.targets.y)

    def _residuals(self, errors: Tensor, parameters: Tensor) -> Tensor:
        return torch.cat([errors / self.deviation, (parameters / self.spreads)[self.active]])

    def _by_output(self, values: Tensor) -> np.ndarray:
        return (values @ self.is_of.double().T).cpu().numpy()

    @property
    def answers(self) -> float:
        """For each output, on average."""
        return len(self.rows) / len(self.circuit.outputs)

    @cached_property
    def evidence(self) -> float:
        fit = self.residuals @ self.residuals / 2 + self.deviation.log().sum()
        return -float((fit + self.factor.diagonal().abs().log().sum()).nan_to_num(nan=1e300))

    def _open(self, excess: Tensor) -> list[int]:
        """The outputs with an excess on average, unless they are close and only lack answers to get closer."""
        totals, noise = self._by_output(excess), self.hypothesis.noise
        outputs = [output for output, total in zip(self.circuit.outputs, totals, strict=True) if not total <= 0]
        return [output for output in outputs if not (noise[output] < c.CLOSE and output in self._starved)]

    @cached_property
    def _starved(self) -> list[int]:
        is_unforeseen = self.stacked(self.left_out[1]) > (c.STARVED * self.deviation) ** 2
        totals = self._by_output(is_unforeseen.double() - c.STARVED_SHARE)
        return [output for output, total in zip(self.circuit.outputs, totals, strict=True) if total > 0]

    @cached_property
    def inexact(self) -> list[int]:
        """The outputs whose misfit is well above its floor."""
        return self._open((self.deviation / self.floor.sqrt()).log() - np.log(c.EXACT))

    @cached_property
    def unsettled(self) -> list[int]:
        """The outputs whose misfit matters against the tolerance."""
        return self._open((self.deviation**2 - self.floor) / self.stacked(self.targets.unit) ** 2 - c.SETTLED**2)

    @cached_property
    def left_out(self) -> tuple[Tensor, Tensor]:
        """Errors and variances without each whole policy, as [output, policy]: outputs foretell each other."""
        count, (outputs, policies) = len(self.rows), self.targets.y.shape

        def by_policy(rows: Tensor) -> Tensor:
            spread = rows.new_zeros(outputs * policies, rows.shape[1]).index_put((self.rows,), rows[:count])
            return spread.view(outputs, policies, -1).transpose(0, 1)

        explained = by_policy(self.explained)
        free, directions = torch.linalg.eigh(torch.diag(self.floor.new_ones(outputs)) - explained @ explained.mT)
        inverse = directions / free.clamp(min=1e-15)[:, None] @ directions.mT
        errors = inverse @ by_policy(self.unexplained(self.residuals)[:, None])
        deviation = by_policy(self.deviation[:, None])[:, :, 0]
        return (errors[:, :, 0] * deviation).T, (inverse.diagonal(dim1=1, dim2=2) * deviation**2).T

    @cached_property
    def inverse(self) -> Tensor:
        """Its product with its own transpose is the posterior covariance."""
        return divided(torch.diag(torch.ones_like(self.factor[0])), self.factor)

    @cached_property
    def explained(self) -> Tensor:
        """An orthonormal basis of what the parameters can do to the residuals."""
        return torch.cat([divided(self.design, self.factor), self.inverse])

    def unexplained(self, columns: Tensor) -> Tensor:
        for _ in range(2):  # the second time removes the first one's rounding errors
            columns = columns - self.explained @ (self.explained.T @ columns)
        return columns

    @cached_property
    def _softness(self) -> Tensor:
        return gram(self.inverse.T)

    def _solver(self, damping: float) -> Callable[[Tensor], Tensor]:
        """The step that would undo some residuals. Damping goes between the factor's halves, which needs no new QR."""
        identity = torch.diag(torch.ones_like(self.factor[0]))
        between = factor_if_definite(damping * self._softness + identity) if damping else None

        def solve(residuals: Tensor) -> Tensor:
            pull = (residuals @ self.explained)[:, None]
            return -(self.inverse @ (pull if between is None else torch.cholesky_solve(pull, between)))[:, 0]

        return solve

    def moved(self, step: Tensor) -> Tensor:
        return self.parameters.index_put(
            (self.active,), self.parameters[self.active] + step * self.spreads[self.active]
        )

    def step(self, damping: float) -> tuple[Tensor, Tensor, float, float]:
        """The parameters and errors after a step, and its gain in log probability: as foretold, and as found.

        Exact answers make narrow, curved valleys. Corrections lead the step back to the valley's floor.
        """
        solve, rows = self._solver(damping), len(self.rows)
        step = solve(self.residuals)
        aim, before = self.residuals + torch.cat([self.design @ step, step]), float(self.residuals @ self.residuals)
        foretold, best, found = (before - float(aim @ aim)) / 2, (self.parameters, self.errors), -np.inf
        for _ in range(c.CORRECTIONS):
            evaluation = self.circuit.evaluate(parameters := self.moved(step))
            residuals = self._residuals(errors := self.errors_of(evaluation), parameters)
            gain = (before - float(residuals @ residuals)) / 2
            if not (gain > found and evaluation.values.is_clear_of_poles):
                break
            best, found = (parameters, errors) if gain > 0 else best, gain
            if gain > c.FULL_STEP * foretold:
                break
            residuals[rows:] = aim[rows:]
            step = step + solve(residuals - aim)
        return *best, foretold, found

    def reestimated(self, parameters: Tensor, errors: Tensor) -> Hypothesis:
        """MacKay's updates of the priors and the noise, for the parameters after a step."""
        leverage, rows = self.explained.square().sum(dim=1), len(self.rows)
        determined = torch.zeros_like(parameters).index_put((self.active,), 1 - leverage[rows:]).cpu().numpy()
        numbers, spreads = parameters.cpu().numpy() * (determined > 0), []
        for effect, own in self.hypothesis.effects.items():
            part, widest = self.circuit.parts[effect], Weights.first(effect).spread * c.WIDEST[effect.shape]
            # A tenth of a weight at the old spread keeps a table that no answer determines where it was.
            best = np.sqrt((numbers[part] @ numbers[part] + 0.1 * own.spread**2) / (determined[part].sum() + 0.1))
            least = Weights.first(effect).spread * c.NARROWEST[effect.shape]
            spreads.append(min(max(best, least), widest))
        relative, free = (self.size / self.deviation) ** 2, (1 - leverage[:rows]).clamp(min=1e-9)
        beyond = self._by_output(relative * (errors**2 - free * self.floor) / self.deviation**2)
        with np.errstate(divide="ignore", invalid="ignore"):  # a runaway fit gets an infinite noise, and loses
            levels = np.sqrt(np.maximum(beyond, 0) / self._by_output(relative**2 * free))
        levels = np.fmax(levels, np.maximum(np.array([*self.hypothesis.noise.values()]) / c.COOLING, c.LEAST_NOISE))
        noise = dict(zip(self.circuit.outputs, levels.tolist(), strict=True))
        return replace(self.circuit.fitted(parameters, map(float, spreads)), noise=noise)


def _warmed(problem: Problem, circuit: Circuit) -> Hypothesis:
    """With each output's noise raised towards its present misfit, so that the fit cools down from there."""
    outputs, noise = circuit.evaluate(circuit.parameters(circuit.hypothesis)).outputs, dict(circuit.hypothesis.noise)
    for output, values in zip(circuit.outputs, outputs, strict=True):
        is_wanted = problem.targets.wanted[output] > 0
        y, size, floor, *_ = (part[output, is_wanted] for part in problem.targets)
        beyond = ((values[is_wanted] - y).square() - c.EXACT**2 * floor).clamp(min=0)
        noise[output] = max(noise[output], float((beyond / size**2).mean().sqrt().nan_to_num(1, 1).clamp(max=1)) / 2)
    return replace(circuit.hypothesis, noise=noise)


def settled(problem: Problem, hypothesis: Hypothesis) -> Linearised:
    """Steps until the evidence stands still."""
    circuit = Circuit(hypothesis, problem.policies)
    now, damping = Linearised(problem, _warmed(problem, circuit), circuit), 0.0
    best = now
    for _ in range(c.STEPS):
        for _ in range(c.DAMPING_TRIES):
            parameters, errors, foretold, found = now.step(damping)
            if found > c.POOR_STEP * foretold or not foretold > c.NEGLIGIBLE_GAIN:
                break
            damping = c.DAMPING_STEP * max(damping, 1.0)
        if found > c.GOOD_STEP * foretold:
            damping = damping / c.DAMPING_STEP if damping > c.DAMPING_STEP else 0.0
        before, now = now.evidence, Linearised(problem, now.reestimated(parameters, errors), circuit)
        best = now if now.evidence > best.evidence - c.SETTLED_GAIN * now.answers else best
        is_free = damping <= c.DAMPING_STEP or found < c.NEGLIGIBLE_GAIN
        if (is_free and abs(now.evidence - before) < c.SETTLED_GAIN * now.answers) or seconds_left() < 0:
            break
    return best
