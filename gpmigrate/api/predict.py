"""Uses a fitted model. It needs neither the ledger nor the calculator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel

from gpmigrate.api.arguments import open_project
from gpmigrate.certification.moved import unmoved
from gpmigrate.files.policies import Batch
from gpmigrate.files.reading import Source, Table
from gpmigrate.files.source import as_date, chosen
from gpmigrate.files.writing import beside, check_table_destination, stepping_aside, with_gaps
from gpmigrate.formula.explanation import Explanation
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.contracts import Contracts, read_contracts
from gpmigrate.portfolio.output import Columns, Output, Rows
from gpmigrate.portfolio.project import Project
from gpmigrate.portfolio.roster import Refusals
from gpmigrate.portfolio.routing import Routed
from gpmigrate.portfolio.terms import Terms
from gpmigrate.run import Run
from gpmigrate.run.folder import check_outside_runs
from gpmigrate.surrogates.predictor import Packed, Predictor
from gpmigrate.surrogates.spreading import predictions
from gpmigrate.workers import HERE, Workers, open_workers

if TYPE_CHECKING:
    import pandas as pd


class Written(BaseModel):
    out: str
    rows: int
    ok: int
    refused: int
    refusals: list[dict[str, Any]]
    sheet: str | None
    account: str  # what was read, and what else the file holds
    valuation_dates: list[date]
    tariffs: dict[str, int]  # the rows of each


class _Job(NamedTuple):
    """The pricing of one file. Its counts are complete once its rows have been gone through."""

    table: Table
    rows: Iterator[tuple[Batch | Rows, Columns]]
    refusals: Refusals
    parts: dict[str, Contracts]


class _Pricer(ABC):
    """What a run's model and a project's models both offer."""

    @abstractmethod
    def _job(self, source: Source, terms: Terms, std: bool, workers: Workers, on_progress: Listener) -> _Job: ...

    def predict(
        self,
        source: Source,
        *,
        std: bool = False,
        valuation_date: str | date | None = None,
        contract_column: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> "pd.DataFrame":
        """The input's columns, then `<output>_predicted` (and `<output>_std`), then `status`."""
        import pandas as pd

        terms = Terms(decimal, as_date(valuation_date), contract_column)
        parts = self._job(chosen(source, sheet, encoding), terms, std, HERE, unheard).rows
        if not isinstance(source, pd.DataFrame):
            whole = pa.concat_tables(beside(rows.table, new) for rows, new in parts)
            return pd.DataFrame(whole.to_pandas(integer_object_nulls=True))
        new = pa.concat_tables(pa.table(columns) for _, columns in parts).to_pandas()
        kept = source.set_axis(stepping_aside(list(source.columns), list(new.columns)), axis="columns")
        return kept.assign(**{name: new[name].array for name in new})

    def predict_file(
        self,
        source: Source,
        out: str | Path,
        *,
        std: bool = False,
        valuation_date: str | date | None = None,
        contract_column: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        on_progress: Listener = unheard,
    ) -> Written:
        """As `predict`, but written to a CSV, xlsx or Parquet file. One run's model does so in bounded memory."""
        check_table_destination(Path(out), source)
        check_outside_runs(Path(out))
        terms, rows = Terms(decimal, as_date(valuation_date), contract_column), 0
        with open_workers(workers, scheduler) as pool:
            job = self._job(chosen(source, sheet, encoding), terms, std, pool, on_progress)
            with Output(Path(out), job.table) as write:
                for part, new in job.rows:
                    write(part, new)
                    rows += len(part.table)
        refused, first = sum(refusal["rows"] for refusal in job.refusals.summary), next(iter(job.parts.values()))
        return Written(
            out=str(out),
            rows=rows,
            ok=rows - refused,
            refused=refused,
            refusals=job.refusals.summary,
            sheet=job.table.sheet.name if job.table.sheet else None,
            account=job.table.account(rows) if first.part else first.account(),
            valuation_dates=sorted({day for part in job.parts.values() if (day := part.valuation_date)}),
            tariffs={name: part.rows_read for name, part in job.parts.items()},
        )


class Model(_Pricer):
    """A run's model, loaded once for many predictions."""

    def __init__(self, run: Run, device: str) -> None:
        self.tariff = run.tariff
        self._packed = Packed.of(run, device)
        self._predictor = unmoved(run, Predictor.unpack(self._packed))

    def _job(self, source: Source, terms: Terms, std: bool, workers: Workers, on_progress: Listener) -> _Job:
        contracts = read_contracts(source, self.tariff, terms, to_check=False)
        refusals = Refusals(contracts.roster)
        rows = self._new_columns(contracts, refusals, std, workers, on_progress)
        return _Job(contracts.table, rows, refusals, {self.tariff.name: contracts})

    def _new_columns(
        self, contracts: Contracts, refusals: Refusals, std: bool, workers: Workers, on_progress: Listener
    ) -> Iterator[tuple[Batch, Columns]]:
        for batch, results in predictions(self._predictor, self._packed, contracts, workers, std=std):
            accepted = batch.reasons == 0
            columns = {
                f"{name}_{kind}": with_gaps(values[:, i], accepted)
                for kind, values in zip(("predicted", "std"), results, strict=True)
                if values is not None
                for i, name in enumerate(self.tariff.outputs)
            }
            refusals.add(contracts.rows(batch), batch.reasons, contracts.reasons)
            yield batch, columns | {"status": pa.array(list(contracts.reasons)).take(batch.reasons)}
            on_progress(Progress("rows", batch.last_row, contracts.table.rows))

    def explain(self) -> Explanation:
        return self._predictor.explain()

    def botorch(self) -> Any:
        """The surrogate as a BoTorch model, with a `posterior`."""
        from gpmigrate.surrogates.botorch_model import BotorchModel

        return BotorchModel(self._predictor.model)


class _Models(_Pricer):
    """A project's. Each is loaded when a file has contracts for it."""

    def __init__(self, project: Project, device: str) -> None:
        self._project, self._device = project, device

    def _job(self, source: Source, terms: Terms, std: bool, workers: Workers, on_progress: Listener) -> _Job:
        terms = self._project.terms(terms)._replace(exceptions=None, totals=None)  # which are for a check
        routed = Routed(source, self._project, terms, to_check=False)
        parts, refusals = routed.contracts(), Refusals(routed.roster)
        refusals.add(routed.unclaimed, routed.reason_codes, routed.reasons)
        for name, contracts in parts.items():
            model, keep = Model(self._project.runs[name], self._device), routed.keeping(contracts)
            for batch, new in model._new_columns(contracts, refusals, std, workers, on_progress):
                keep(batch, new)
        rows = routed.merged({"status": pa.array(routed.reasons).take(routed.reason_codes)})
        return _Job(routed.table, rows, refusals, parts)


def load(run: str | Path = DEFAULT_RUN, *, device: str = "auto") -> Model:
    return Model(Run(Path(run)), device)


def _pricer(run: str | Path, project: str | Path | None, device: str) -> _Pricer:
    return load(run, device=device) if project is None else _Models(open_project(project, run), device)


def predict(
    policies: Source,
    *,
    run: str | Path = DEFAULT_RUN,
    project: str | Path | None = None,
    device: str = "auto",
    **options: Any,
) -> "pd.DataFrame":
    """See `Model.predict`. With a `project`, each contract goes to the run of its tariff."""
    return _pricer(run, project, device).predict(policies, **options)


def predict_file(
    policies: Source,
    out: str | Path,
    *,
    run: str | Path = DEFAULT_RUN,
    project: str | Path | None = None,
    device: str = "auto",
    **options: Any,
) -> Written:
    """See `Model.predict_file`."""
    return _pricer(run, project, device).predict_file(policies, out, **options)
