"""What a benchmark found."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from gpmigrate.tuning.scores import Scores

MEASURES = ["mse", "mae", "max_abs_error", "nll", "coverage", "fit_seconds", "rows_per_second"]


class Result(BaseModel):
    """One model on one target in one fold. The times are those of all targets that were fitted together."""

    dataset: str
    model: str
    target: str
    fold: int
    calls: int | None = None  # inside the loop
    mse: float | None = None
    mae: float | None = None
    max_abs_error: float | None = None
    nll: float | None = None
    coverage: float | None = None
    fit_seconds: float | None = None
    rows_per_second: float | None = None
    hyperparameters: dict[str, Any] = {}
    history: list[float | None] = []  # each trial's inner MSE as a share of the variance; None if pruned or failed
    importance: dict[str, float] = {}
    error: str | None = None
    residuals: list[tuple[float, float]] = Field(default=[], exclude=True)

    @staticmethod
    def of(scores: "Scores", target: str, **labels: Any) -> "Result":
        errors = dict(scores.outputs[target]) if scores.outputs else {}
        return Result(target=target, **errors, **scores.model_dump(exclude={"outputs"}), **labels)


class Benchmark(BaseModel):
    results: list[Result] = []
    rounds: list[Result] = []  # inside the loop: every round, of which `results` has the last
    notices: list[str] = []
    files: list[str] = []

    def summary(self) -> pd.DataFrame:
        """Means over the folds, the lowest max error first. A model that failed in any fold has no figures."""
        rows = pd.DataFrame([result.model_dump() for result in self.results]).astype(dict.fromkeys(MEASURES, float))
        groups = rows.groupby(["dataset", "target", "model"], sort=False)
        table = groups[MEASURES].mean(skipna=False).assign(folds=groups.size(), error=groups["error"].first())
        if self.rounds:
            table["calls"] = groups["calls"].max().astype(float)
        table["place"] = table.groupby(["dataset", "target"], sort=False).ngroup()
        return table.sort_values(["place", "max_abs_error"]).drop(columns="place").reset_index()

    def tables(self) -> dict[str, list[list[str]]]:
        """The summary as text: for each target a header, and a row for each model."""
        columns = {"mse": ".3g", "mae": ".3g", "max_abs_error": ".3g", "nll": ".3g", "coverage": ".1%"}
        columns |= {"fit_seconds": ".1f", "rows_per_second": ",.0f", "calls" if self.rounds else "folds": ",.0f"}
        tables: dict[str, list[list[str]]] = {}
        for row in self.summary().to_dict("records"):
            header = ["model", "MSE", "MAE", "max error", "NLL", "95% cover", "fit (s)", "rows/s", list(columns)[-1]]
            failed = isinstance(row["error"], str)
            cells = [f"failed: {row['error']}"] if failed else [format(row[key], spec) for key, spec in columns.items()]
            tables.setdefault(f"{row['dataset']}: {row['target']}", [header]).append([row["model"], *cells])
        return tables
