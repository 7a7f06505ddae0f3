"""Writes a benchmark as Parquet and as a page."""

import json
from collections import defaultdict
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gpmigrate.benchmarking.results import MEASURES, Benchmark, Result
from gpmigrate.pages import chart, label, write_page
from gpmigrate.storage import replacing

ByModel = dict[str, list[Result]]


def write_benchmark(benchmark: Benchmark, folder: Path) -> list[Path]:
    table, page, results = folder / "results.parquet", folder / "benchmark.html", benchmark.rounds or benchmark.results
    rows = pd.DataFrame([result.model_dump() for result in results]).astype(dict.fromkeys(MEASURES, float))
    with replacing(table) as temporary:
        rows.assign(**{name: rows[name].map(json.dumps) for name in ("hyperparameters", "importance")}).to_parquet(
            temporary
        )
    grouped: dict[str, ByModel] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if not result.error:
            grouped[f"{result.dataset}: {result.target}"][result.model].append(result)
    charts = {title: _curves(own) if benchmark.rounds else _folds(own) for title, own in grouped.items()}
    write_page(page, "benchmark.html", tables=benchmark.tables(), charts=charts, notices=benchmark.notices)
    return [table, page]


def _curves(models: ByModel) -> dict[str, Markup]:
    lines = [
        go.Scatter(x=[r.calls for r in own], y=[r.max_abs_error for r in own], name=name)
        for name, own in models.items()
    ]
    figure = chart(go.Figure(lines).update_yaxes(type="log"), "calculator calls", "max error", height=420)
    return {"Max error against calls": figure, "Residuals of the last round": _residuals(models, -1)}


def _folds(models: ByModel) -> dict[str, Markup]:
    charts = {}
    for measure, title in (("max_abs_error", "max error"), ("mse", "MSE"), ("nll", "NLL")):
        boxes = [
            go.Box(y=[getattr(r, measure) for r in own], name=name, boxpoints="all", pointpos=0)
            for name, own in models.items()
        ]
        figure = go.Figure(boxes, {"showlegend": False}).update_yaxes(type="linear" if measure == "nll" else "log")
        charts[f"The {title} in each fold"] = chart(figure, y=title)
    charts["Residuals of the first fold: a sample, with the worst. Click a name to show it"] = _residuals(models, 0)
    tuned = {name: own[0] for name, own in models.items() if own[0].history}
    if tuned:
        best = {name: pd.Series(r.history, dtype=float).cummin().ffill() for name, r in tuned.items()}
        lines = [go.Scatter(x=so_far.index + 1, y=so_far, name=name, line_shape="hv") for name, so_far in best.items()]
        figure = go.Figure(lines, {"showlegend": True}).update_yaxes(type="log")
        charts["Optimisation history of the first fold"] = chart(figure, "trial", "best inner MSE / variance")
    for name, result in tuned.items():
        if result.importance:
            bars = go.Figure(go.Bar(x=list(map(label, result.importance)), y=list(result.importance.values())))
            charts[f"Hyperparameter importance for {name}, first fold"] = chart(bars, y="share", height=220)
    return charts


def _residuals(models: ByModel, which: int) -> Markup:
    figure = go.Figure(layout={"showlegend": True})
    for rank, (name, own) in enumerate(sorted(models.items(), key=lambda item: item[1][which].max_abs_error or 0)):
        truth, errors = zip(*own[which].residuals, strict=True)
        visible = True if rank < 4 else "legendonly"
        figure.add_scatter(x=truth, y=errors, name=name, mode="markers", marker_size=4, visible=visible)
    return chart(figure, "true value", "prediction − truth", height=380)
