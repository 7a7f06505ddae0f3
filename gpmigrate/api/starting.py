"""The verbs that start a run and make it learn."""

import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpmigrate.api import ASKING
from gpmigrate.api.state import Status, status
from gpmigrate.errors import InputError, require_extra, suggest
from gpmigrate.files.defined_names import names_cells
from gpmigrate.files.source import WORKBOOK, chosen
from gpmigrate.learning.progress import Listener, unheard
from gpmigrate.mortality import candidates_of
from gpmigrate.places import DEFAULT_RUN, REPORT
from gpmigrate.run import Run, Setup
from gpmigrate.storage import replacing
from gpmigrate.surrogates.registry import check_name, create
from gpmigrate.tariff import Tariff, load_tariff, parse_tariff
from gpmigrate.tariff.file import LOCAL_FILE, default_tariff
from gpmigrate.workers import Workers, open_workers

if TYPE_CHECKING:
    from gpmigrate.files.reading import Source

ACQUISITIONS = ("risk", "variance", "random", "integrated")


def init(
    path: str | Path = LOCAL_FILE,
    *,
    data: "Source | None" = None,
    outputs: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[Path]:
    """Write a tariff file: drafted from `data`, or else a commented one with an example calculator.

    `data` is labelled rows, or a workbook that calculates. For that, `outputs` may be left out, or name its cells.
    """
    path, outputs = Path(path), [outputs] if isinstance(outputs, str) else outputs
    workbook = _calculating_workbook(data, outputs)
    if (data is None) != (not outputs) and not workbook:
        raise InputError(
            "A draft needs both the data and its output columns: --from FILE --outputs A,B. "
            "A workbook that calculates needs no --outputs, once it is saved as .xlsx or .xlsm."
        )
    templates = files("gpmigrate.api") / "templates"
    if data is None:
        names = {path: "tariff.toml", path.with_name("calculator.py"): "calculator.txt"}
        texts = {target: (templates / name).read_text(encoding="utf-8") for target, name in names.items()}
    else:
        from gpmigrate.files.draft import draft_tariff

        if workbook and (decimal or sheet or encoding):
            raise InputError("--decimal, --sheet and --encoding are for labelled rows, whose columns --outputs names.")
        source = chosen(data, sheet, encoding)
        texts = {path: _draft_around(workbook, path, outputs) if workbook else draft_tariff(source, outputs, decimal)}
        try:
            parse_tariff(texts[path])
        except InputError as error:
            raise InputError(f"These columns make no tariff: {error}") from None
    if existing := [target for target in texts if target.exists()]:
        raise InputError(f"{existing[0]} already exists. Move it, or run init in another folder.")
    for target, text in texts.items():
        with replacing(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return list(texts)


def _calculating_workbook(data: "Source | None", outputs: Sequence[str]) -> Path | None:
    is_workbook = isinstance(data, str | Path) and Path(data).suffix.lower() in WORKBOOK
    return Path(str(data)) if is_workbook and names_cells(Path(str(data)), outputs) else None


def _draft_around(workbook: Path, tariff: Path, outputs: Sequence[str]) -> str:
    require_extra("workbook", "Without --outputs that name its columns, a workbook is taken for the calculator. That")
    from gpmigrate.files.formulas import Book
    from gpmigrate.files.workbook_draft import draft_from_workbook

    folder, whole = tariff.resolve().parent, workbook.resolve()
    place = Path(os.path.relpath(whole, folder)) if whole.drive == folder.drive else whole
    return draft_from_workbook(Book(workbook), place.as_posix(), outputs)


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
    labelled = None if data is None else read_given(chosen(data, sheet, encoding), loaded, decimal)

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


def refine(
    budget: int,
    *,
    run: str | Path = DEFAULT_RUN,
    acquisition: str = "risk",
    keep_going: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> Status:
    """Learn until the model certifies, the run has made `budget` calls in all, or (unless `keep_going`) it stalls."""
    _check_refining(budget, acquisition)
    folder = Run(Path(run))
    folder.tariff.require_calculator()

    with open_workers(workers, scheduler, ASKING) as pool, Run.lock(folder.path):
        warm_up_calculator(pool, folder.tariff)
        from gpmigrate.learning.loop import Loop

        loop = Loop(folder, device, budget, on_progress, pool)
        loop.refine(acquisition, keep_going=keep_going)
        loop.certifier().judge().uphold()
    return status(run)


def migrate(
    tariff: str | Path | None = None,
    *,
    budget: int,
    acquisition: str = "risk",
    keep_going: bool = False,
    **options: Any,
) -> Status:
    """`fit`, `refine` and `report`, within one budget. Takes the options of `fit`. The report goes into the run."""
    from gpmigrate.api.auditing import report

    _check_refining(budget, acquisition)
    started = fit(tariff, budget=budget, **options)
    shared = {key: options[key] for key in ("run", "device", "workers", "scheduler", "on_progress") if key in options}
    refined = refine(budget, acquisition=acquisition, keep_going=keep_going, **shared)
    report(Path(refined.run, REPORT), run=refined.run, device=options.get("device", "auto"))
    return refined.model_copy(update={"refusals": started.refusals, "account": started.account})


def warm_up_calculator(workers: Workers, tariff: Tariff) -> None:
    from gpmigrate.calculators.kinds import warm_up

    warm_up(workers, tariff)


def check_budget(budget: int | None) -> None:
    if budget is not None and (budget < 0 or not isinstance(budget, int)):
        raise InputError(f"The budget {budget} cannot be used. Give a whole number of calculator calls.")


def check_count(name: str, value: int, least: int = 0) -> None:
    if not isinstance(value, int) or not least <= value < 2**63:
        raise InputError(f"The {name} {value} cannot be used. Give a whole number from {least} upwards.")


def _check_refining(budget: int, acquisition: str) -> None:
    check_budget(budget)
    if acquisition not in ACQUISITIONS:
        raise InputError(f"There is no acquisition '{acquisition}'. {suggest(acquisition, ACQUISITIONS)}")
