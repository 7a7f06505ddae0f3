"""The report's charts. Evidence arrives in batches, so each chart keeps counts and not policies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from markupsafe import Markup

from gpmigrate.arrays import Floats, Ints, spread_evenly
from gpmigrate.errors import InputError, suggest
from gpmigrate.formula import Formula, Program
from gpmigrate.formula.basis import commutations, mortality
from gpmigrate.pages import chart, label
from gpmigrate.tariff import Domain, Tariff
from gpmigrate.tariff.axes import Axes
from gpmigrate.tariff.columns import fold

_MOST_CELLS = 80
_MOST_TABLES, _OLDEST_SHOWN, _EDGES = 8, 101, 500
_BANDS = (0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 1, 2, 10, 100)
_GOOD, _BAD = "#3b78b5", "#b3261e"


def map_axes(tariff: Tariff, names: Sequence[str]) -> list[int]:
    """Unless named: the first two inputs that count years or the like, as age and duration do."""
    known = list(map(fold, tariff.domain.names))
    for name in names:
        if fold(name) not in known:
            raise InputError(f"There is no input '{name}'. {suggest(name, tariff.domain.names)}")
    if names and len(set(map(fold, names))) != 2:
        raise InputError("A map has two axes. Name two inputs, as in --axes A,B.")
    axes = Axes(tariff)
    return [known.index(fold(name)) for name in names] or [*dict.fromkeys([*axes.counts, *axes.varying, 0]), 0][:2]


class Map:
    """A grid over two inputs."""

    def __init__(self, tariff: Tariff, columns: list[int]) -> None:
        self._domain, self._columns = tariff.domain, columns
        self._widths = -(-tariff.domain.sizes[columns] // _MOST_CELLS)
        self._cells = np.full(-(-tariff.domain.sizes[columns] // self._widths), np.nan)

    def _places(self, levels: Ints) -> tuple[Ints, ...]:
        return tuple((levels[:, self._columns] // self._widths).T)

    def raise_to(self, levels: Ints, values: Floats) -> None:
        np.fmax.at(self._cells, self._places(levels), values)

    def count(self, levels: Ints) -> None:
        self.raise_to(levels, np.zeros(len(levels)))
        np.add.at(self._cells, self._places(levels), 1)

    def chart(self, title: str, **style: Any) -> Markup:
        ticks = []
        for column, width in zip(self._columns, self._widths, strict=True):
            spec = self._domain.inputs[column]
            starts = np.arange(0, spec.size, width)
            ticks.append([label(spec.show(level)) for level in starts] if spec.listed else spec.numbers(starts))
        figure = go.Figure(
            go.Heatmap(z=self._cells.T, x=ticks[0], y=ticks[1], colorbar_title=title, hoverongaps=False, **style)
        )
        for update, column in zip((figure.update_xaxes, figure.update_yaxes), self._columns, strict=True):
            update(type="category" if self._domain.inputs[column].listed else "linear", showgrid=False)
        across, up = (self._domain.names[column] for column in self._columns)
        return chart(figure, across, up, height=300)


class ErrorCharts:
    """Of one output."""

    def __init__(self, tariff: Tariff, columns: list[int]) -> None:
        self._map, self._counts, self._worst = Map(tariff, columns), np.zeros(len(_BANDS) + 1, dtype=np.int64), 0.0

    def add(self, levels: Ints, excess: Floats) -> None:
        self._map.raise_to(levels, excess := excess.clip(max=1e30))
        self._counts += np.bincount(np.searchsorted(_BANDS, excess), minlength=len(self._counts))
        self._worst = max(self._worst, excess.max(initial=0))

    def histogram(self) -> Markup:
        names = [*(f"≤ {band:g}" for band in _BANDS), f"> {_BANDS[-1]}"]
        colours = [_GOOD if band <= 1 else _BAD for band in (*_BANDS, np.inf)]
        figure = go.Figure(
            go.Bar(
                x=names,
                y=self._counts,
                marker_color=colours,
                text=[f"{n:,}" for n in self._counts],
                textposition="outside",
                cliponaxis=False,
            )
        )
        figure.add_vline(_BANDS.index(1) + 0.5, line_dash="dash", annotation_text="tolerance")
        return chart(figure, "error, in tolerances", "policies", height=230)

    def heat_map(self) -> Markup:
        """Blue is within tolerance, and red outside."""
        scale = [(0, "#dbe9f6"), (0.5, "#1f4e82"), (0.5001, "#f3a59e"), (1, _BAD)]
        if self._worst > 1:
            return self._map.chart("tolerances", colorscale=scale, zmin=0, zmax=2)
        return self._map.chart("tolerances", colorscale=[scale[0], (1, scale[1][1])], zmin=0, zmax=1)


def learning_curve(rounds: list[dict[str, Any]]) -> Markup:
    figure = go.Figure(layout={"showlegend": True}).update_yaxes(type="log")
    for name in rounds[0]["outputs"]:
        worst = [max(one["outputs"][name]["worst"], 1e-3) for one in rounds]
        figure.add_scatter(x=[one["answers"] for one in rounds], y=worst, name=label(name), mode="lines+markers")
    figure.add_hline(1, line_dash="dash")
    return chart(figure, "answers learned", "worst error, in tolerances", height=280)


def mortality_charts(domain: Domain, formula: Formula) -> Iterator[tuple[str, Markup]]:
    """Each life's tables with a caption, from its lowest age at entry. Of very many tables a few are drawn."""
    bases = commutations(formula.values.values())
    for rates in filter(None, map(mortality, dict.fromkeys(life for basis in bases for life in basis.log_rates))):
        assert rates.age
        entries = Program([rates.age])(domain.edges(_EDGES, np.random.default_rng(0)))
        ages = np.arange(int(entries.min()), min(rates.tables.shape[1], _OLDEST_SHOWN))
        figure = go.Figure(layout={"showlegend": bool(rates.inputs)}).update_yaxes(type="log")
        for table in spread_evenly(len(rates.tables), _MOST_TABLES):
            figure.add_scatter(
                x=ages, y=rates.tables[table, ages], name=label(rates.where(domain, table)), mode="lines"
            )
        caption = "The mortality in the formula" + ", after the select years" * rates.has_select_years
        yield caption, chart(figure, "attained age", "q", height=320)
