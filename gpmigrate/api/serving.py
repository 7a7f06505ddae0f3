"""The verbs that use a fitted model. They never consult the ledger, and never load the calculator."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from gpmigrate.api import DEFAULT_RUN
from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError
from gpmigrate.files.policies import Batch, Policies
from gpmigrate.files.reading import Source
from gpmigrate.files.writing import check_destination, write_tables
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.tariff.columns import fold


class Written(BaseModel):
    out: str
    rows: int
    ok: int
    refused: int
    refusals: list[dict[str, Any]]


class Model:
    """A run's model, loaded once for many predictions."""

    def __init__(self, run: Run, device: str) -> None:
        self.tariff = run.tariff
        self._predictor = Predictor.load(run, device)

    def _new_columns(self, policies: Policies, batch: Batch, std: bool) -> dict[str, pa.Array]:
        refused = batch.reasons > 0 if len(batch.levels) < len(batch.reasons) else None

        def column(values: Floats) -> pa.Array:
            if refused is None:
                return pa.array(values)
            spread = np.zeros(len(refused))
            spread[~refused] = values
            return pa.array(spread, mask=refused)

        results = {"predicted": self._predictor.predict(batch.levels)}
        if std:
            results["std"] = self._predictor.std(batch.levels)
        columns = {
            f"{name}_{kind}": column(values[:, i])
            for kind, values in results.items()
            for i, name in enumerate(self.tariff.outputs)
        }
        return columns | {"status": pa.array(policies.reasons).take(batch.reasons)}

    def _tables(self, policies: Policies, std: bool, on_progress: Listener) -> Iterator[pa.Table]:
        for batch in policies:
            new = self._new_columns(policies, batch, std)
            names = _stepping_aside(batch.table.column_names, list(new))
            yield pa.table([*batch.table.columns, *new.values()], names=[*names, *new])
            on_progress(Progress("rows", batch.last_row, policies.table.rows))

    def predict(self, source: Source, *, std: bool = False, decimal: str | None = None) -> pd.DataFrame:
        """The input's columns, then `<output>_predicted` (and `<output>_std`), then `status`."""
        policies = Policies(source, self.tariff, decimal, with_outputs=False)
        if not isinstance(source, pd.DataFrame):
            return pd.DataFrame(pa.concat_tables(self._tables(policies, std, unheard)).to_pandas())
        new = pa.concat_tables(pa.table(self._new_columns(policies, batch, std)) for batch in policies).to_pandas()
        kept = source.set_axis(_stepping_aside(list(source.columns), list(new.columns)), axis="columns")
        return kept.assign(**{name: new[name].array for name in new})

    def predict_file(
        self,
        source: Source,
        out: str | Path,
        *,
        std: bool = False,
        decimal: str | None = None,
        on_progress: Listener = unheard,
    ) -> Written:
        """As `predict`, but streamed to a CSV or Parquet file in bounded memory."""
        check_destination(Path(out))
        policies = Policies(source, self.tariff, decimal, with_outputs=False)
        if not isinstance(source, pd.DataFrame) and Path(out).exists() and Path(out).samefile(source):
            raise InputError(f"{out} is the input file. Name another file with --out.")
        with self._predictor.sharing_cores(std=std):
            write_tables(Path(out), self._tables(policies, std, on_progress))
        rows, refused = policies.rows_read, policies.rows_refused
        return Written(out=str(out), rows=rows, ok=rows - refused, refused=refused, refusals=policies.refusal_summary())

    def explain(self) -> dict[str, list[str]]:
        return self._predictor.model.explain()

    def botorch(self) -> Any:
        """The surrogate as a BoTorch model, with a `posterior`."""
        from gpmigrate.surrogates.botorch_model import BotorchModel

        return BotorchModel(self._predictor.model)


def _stepping_aside(names: list[Any], new: list[str]) -> list[Any]:
    """An input column that has a new column's name, such as `status`, becomes `status_input`."""
    taken, wanted, result = set(map(fold, [*names, *new])), set(map(fold, new)), []
    for name in names:
        if fold(name) in wanted:
            while fold(name) in taken:
                name = f"{name}_input"
            taken.add(fold(name))
        result.append(name)
    return result


def load(run: str | Path = DEFAULT_RUN, *, device: str = "auto") -> Model:
    return Model(Run(Path(run)), device)


def predict(policies: Source, *, run: str | Path = DEFAULT_RUN, device: str = "auto", **options: Any) -> pd.DataFrame:
    """See `Model.predict`."""
    return load(run, device=device).predict(policies, **options)


def predict_file(
    policies: Source, out: str | Path, *, run: str | Path = DEFAULT_RUN, device: str = "auto", **options: Any
) -> Written:
    """See `Model.predict_file`."""
    return load(run, device=device).predict_file(policies, out, **options)


def explain(run: str | Path = DEFAULT_RUN, *, device: str = "auto") -> dict[str, list[str]]:
    """For each output, what the model has learned about it."""
    return load(run, device=device).explain()
