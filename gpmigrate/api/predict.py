"""Uses a fitted model. It needs neither the ledger nor the calculator."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from gpmigrate.certification.moved import unmoved
from gpmigrate.files.policies import Batch, Policies
from gpmigrate.files.reading import Source
from gpmigrate.files.source import chosen
from gpmigrate.files.writing import beside, check_table_destination, stepping_aside, table_writer, with_gaps
from gpmigrate.formula.explanation import Explanation
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.surrogates.predictor import Packed, Predictor
from gpmigrate.surrogates.spreading import predictions
from gpmigrate.workers import HERE, Workers, open_workers


class Written(BaseModel):
    out: str
    rows: int
    ok: int
    refused: int
    refusals: list[dict[str, Any]]
    sheet: str | None
    account: str  # what was read, and what else the file holds


class Model:
    """A run's model, loaded once for many predictions."""

    def __init__(self, run: Run, device: str) -> None:
        self.tariff = run.tariff
        self._packed = Packed.of(run, device)
        self._predictor = unmoved(run, Predictor.unpack(self._packed))

    def _new_columns(
        self, policies: Policies, std: bool, workers: Workers = HERE
    ) -> Iterator[tuple[Batch, dict[str, pa.Array]]]:
        for batch, results in predictions(self._predictor, self._packed, policies, workers, std=std):
            accepted = batch.reasons == 0
            columns = {
                f"{name}_{kind}": with_gaps(values[:, i], accepted)
                for kind, values in zip(("predicted", "std"), results, strict=True)
                if values is not None
                for i, name in enumerate(self.tariff.outputs)
            }
            yield batch, columns | {"status": pa.array(list(policies.reasons)).take(batch.reasons)}

    def predict(
        self,
        source: Source,
        *,
        std: bool = False,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """The input's columns, then `<output>_predicted` (and `<output>_std`), then `status`."""
        policies = Policies(chosen(source, sheet, encoding), self.tariff, decimal, with_outputs=False)
        if not isinstance(source, pd.DataFrame):
            return pd.DataFrame(
                pa.concat_tables(beside(b.table, new) for b, new in self._new_columns(policies, std)).to_pandas(
                    integer_object_nulls=True
                )
            )
        new = pa.concat_tables(pa.table(columns) for _, columns in self._new_columns(policies, std)).to_pandas()
        kept = source.set_axis(stepping_aside(list(source.columns), list(new.columns)), axis="columns")
        return kept.assign(**{name: new[name].array for name in new})

    def predict_file(
        self,
        source: Source,
        out: str | Path,
        *,
        std: bool = False,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        on_progress: Listener = unheard,
    ) -> Written:
        """As `predict`, but streamed to a CSV, xlsx or Parquet file in bounded memory."""
        check_table_destination(Path(out), source)
        check_outside_runs(Path(out))
        policies = Policies(chosen(source, sheet, encoding), self.tariff, decimal, with_outputs=False)
        with open_workers(workers, scheduler) as pool, table_writer(Path(out)) as write:
            for batch, new in self._new_columns(policies, std, pool):
                write(beside(batch.table, new))
                on_progress(Progress("rows", batch.last_row, policies.table.rows))
        rows, refused = policies.rows_read, policies.rows_refused
        return Written(
            out=str(out),
            rows=rows,
            ok=rows - refused,
            refused=refused,
            refusals=policies.refusal_summary(),
            sheet=policies.table.sheet.name if policies.table.sheet else None,
            account=policies.account(),
        )

    def explain(self) -> Explanation:
        return self._predictor.explain()

    def botorch(self) -> Any:
        """The surrogate as a BoTorch model, with a `posterior`."""
        from gpmigrate.surrogates.botorch_model import BotorchModel

        return BotorchModel(self._predictor.model)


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
