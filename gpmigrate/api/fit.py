"""Starts a run."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpmigrate.api import ASKING
from gpmigrate.api.arguments import check_budget, check_count
from gpmigrate.api.status import Status, status
from gpmigrate.errors import InputError
from gpmigrate.files.source import as_date, chosen
from gpmigrate.learning.progress import Listener, unheard
from gpmigrate.mortality import candidates_of
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run, Setup
from gpmigrate.surrogates.registry import check_name, create
from gpmigrate.tariff import Tariff, load_tariff
from gpmigrate.tariff.file import default_tariff
from gpmigrate.workers import Workers, open_workers

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source


def fit(
    tariff: str | Path | None = None,
    *,
    run: str | Path = DEFAULT_RUN,
    model: str = "auto",
    hp: Mapping[str, Any] | None = None,
    data: "Source | None" = None,
    parameters: Mapping[str, Any] | None = None,
    seed: int = 0,
    tune: int = 0,
    valuation_date: str | date | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    budget: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Status:
    """Start a run: buy a first design, or take labelled rows from `data`, and fit. Repeating it resumes it."""
    path, hp = Path(run), dict(hp or {})
    check_budget(budget)
    check_count("seed", seed)
    check_count("number of trials", tune)
    check_name(model)
    loaded = load_tariff(default_tariff() if tariff is None else tariff, parameters)
    if not loaded.calculator and data is None:
        raise InputError(f"{loaded.path} has no [calculator]. Add one, or give labelled rows with --data FILE.")

    from gpmigrate.api.given import read_given

    candidates_of(loaded)  # a table that cannot be read is named before any call is paid for
    labelled = (
        None if data is None else read_given(chosen(data, sheet, encoding), loaded, decimal, as_date(valuation_date))
    )

    choices = {"model": model, "hyperparameters": hp, "seed": seed, "tune": tune}
    setup = Setup.of(loaded, path, data_sha256=labelled and labelled.sha256, **choices)
    with open_workers(workers, scheduler, ASKING) as pool:
        if not labelled:
            warm_up_calculator(pool, loaded)
        from gpmigrate.learning.loop import Loop

        create(model, loaded, hp, seed, device)  # a wrong setting must not leave a run behind
        with Run.lock(path, create=True):
            folder = Run.begin(path, setup, loaded)
            if labelled:
                folder.ledger.start_from(labelled.parts)
            if not folder.model():
                Loop(folder, device, budget, on_progress, pool).start()
    return status(run).model_copy(
        update={"refusals": labelled.refusals, "account": labelled.account} if labelled else {}
    )


def warm_up_calculator(workers: Workers, tariff: Tariff) -> None:
    from gpmigrate.calculators.kinds import warm_up

    warm_up(workers, tariff)
