"""One family's fit, plus another's fit to what that leaves over."""

from collections.abc import Iterator
from functools import cached_property

from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.formula import Node
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Fit, Rate
from gpmigrate.surrogates.families.constants import REMAINDER_HANDICAP
from gpmigrate.surrogates.families.samples import Rows, Sample, Source
from gpmigrate.tariff.axes import Axis


def left_over(main: Fit) -> Sample:
    """It keeps the whole output's tolerances."""
    return main.sample._replace(y=main.sample.y - main.predict(main.sample.rows))


class WithRemainder(Fit):
    """The parts count as independent, which overstates the variance where the second makes up for the first."""

    def __init__(self, main: Fit, rest: Fit) -> None:
        self._main, self._rest, self.sample = main, rest, main.sample

    @cached_property
    def node(self) -> Node:
        node: Node = self._main.node + self._rest.node
        return node

    @property
    def rate(self) -> Rate | None:
        return self._main.rate

    @property
    def sources(self) -> list[Source]:
        return [*self._main.sources, *self._rest.sources]

    def rough_axes(self) -> list[Axis]:
        return list(dict.fromkeys([*self._main.rough_axes(), *self._rest.rough_axes()]))

    @property
    def handicap(self) -> float:
        return REMAINDER_HANDICAP * max(self._main.handicap, self._rest.handicap)

    def variance(self, rows: Rows) -> Floats:
        return self._main.variance(rows) + self._rest.variance(rows)

    def misfit(self, rows: Rows) -> Floats:
        return self._rest.misfit(rows)

    def covariance(self, rows: Rows) -> Tensor:
        return self._main.covariance(rows) + self._rest.covariance(rows)

    def leave_one_out(self) -> Estimate:
        main, rest = self._main.leave_one_out(), self._rest.leave_one_out()
        return Estimate(main.mean + rest.mean, main.variance + rest.variance)

    def statements(self) -> Iterator[str]:
        yield from (f"has a main part that {statement}" for statement in self._main.statements())
        yield from (f"has a remainder that {statement}" for statement in self._rest.statements())
