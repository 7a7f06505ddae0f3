"""Compares the models."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpmigrate.api.arguments import check_count
from gpmigrate.errors import InputError, suggest
from gpmigrate.learning.progress import Listener, Progress, unheard
from gpmigrate.places import DEFAULT_BENCHMARK
from gpmigrate.surrogates.registry import MODELS, check_name, model_type, resolve_device, settings_of
from gpmigrate.tariff import load_tariff
from gpmigrate.tariff.file import default_tariff
from gpmigrate.workers import open_workers

if TYPE_CHECKING:
    from gpmigrate.benchmarking.results import Benchmark
    from gpmigrate.files.reading import Source

_POLICIES, _LOOP_POLICIES, _MOST_POLICIES = 1_000, 5_000, 10_000_000
_FOLDS, _QUICK_FOLDS = 5, 2
_SECONDS = 600.0


def benchmark(
    dataset: "Source | None" = None,
    *,
    models: Sequence[str] | None = None,
    target: str | Sequence[str] = (),
    size: int | None = None,
    folds: int | None = None,
    first: int | None = None,
    trials: int | None = None,
    time_limit: float | None = None,
    loop: int | None = None,
    preset: str | None = None,
    hp: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    seed: int = 0,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    out: str | Path = DEFAULT_BENCHMARK,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Listener = unheard,
) -> "Benchmark":
    """Compare models by nested resampling or, with `loop` calls each, inside the loop. Repeating it resumes it."""
    plan, out = _preset(preset), Path(out)
    names = list(dict.fromkeys([models] if isinstance(models, str) else models or plan.get("models", MODELS)))
    targets = [target] if isinstance(target, str) else list(target)
    trials = plan.get("trials", 0) if trials is None else trials
    if folds in (None, 1):  # one fold is the first of the usual five
        folds, first = _FOLDS, first or folds or (_QUICK_FOLDS if dataset is None and not preset else None)
    assert folds is not None
    for name in names:
        check_name(name)
    numbers = {"number of folds": folds, "number of first folds": first, "size": size, "budget": loop}
    for what, number in numbers.items():
        check_count(what, 1 if number is None else number, least=1)
    check_count("number of trials", trials)
    check_count("seed", seed)
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"The time limit {time_limit} cannot be used. Give seconds above 0.")
    if size and size > _MOST_POLICIES:
        raise InputError(f"A benchmark takes at most {_MOST_POLICIES:,} policies. Lower --size.")
    if loop and trials:
        raise InputError("Inside the loop, models are not tuned. Leave out --trials and --preset, or else --loop.")
    sources = [dataset] if dataset is not None else list(plan["datasets"]) or [default_tariff()]

    from gpmigrate.benchmarking import asking, datasets
    from gpmigrate.benchmarking.output import write_benchmark
    from gpmigrate.benchmarking.resampling import Protocol, resample
    from gpmigrate.benchmarking.results import Benchmark, Result
    from gpmigrate.files.reading import is_table
    from gpmigrate.files.source import chosen as with_choices
    from gpmigrate.tuning.scores import Scorer

    resolve_device(device)
    usable, missing = _fixed_settings(names, hp or {})
    found, fits = Benchmark(), count(1)
    with open_workers(workers, scheduler) as pool:
        for source in sources:
            own = plan["datasets"].get(source, {}) if isinstance(source, str) else {}
            rows, seconds = size or own.get("size"), time_limit or own.get("time_limit", _SECONDS)
            protocol = Protocol(usable, folds, first or folds, trials, seconds, seed, device)
            data: datasets.Priced | datasets.Tabled
            if is_table(source) or source in datasets.OPENML:
                if loop or parameters:
                    raise InputError("--loop and --set need a tariff with a calculator. Name one, or leave them out.")
                table, usual = (source, []) if is_table(source) else datasets.fetch(str(source))
                if not (targets or usual):
                    raise InputError("A labelled file needs --target COLUMN, to say what is predicted.")
                name = Path(source).stem if isinstance(source, str | Path) else "data"
                table = with_choices(table, sheet, encoding)
                data = datasets.from_table(name, table, targets or usual, decimal, rows, seed)
                found.notices += data.notices
                chosen = datasets.named_targets(data.targets, targets)
            else:
                tariff = load_tariff(str(source), parameters)
                chosen = datasets.named_targets(list(tariff.outputs), targets)
                rows = rows or (_LOOP_POLICIES if loop else _POLICIES)
                data = asking.price(tariff, rows, seed, out / "runs", pool, on_progress)
            if loop and isinstance(data, datasets.Priced):
                for model in usable:
                    rounds = asking.in_the_loop(data, model, loop, protocol, out / "runs", pool, on_progress)
                    found.rounds += (result for result in rounds if result.target in chosen)
                    found.results += found.rounds[-len(chosen) :]
            else:
                score = Scorer(pool, out / "scores", lambda: on_progress(Progress("fits", next(fits), None)))
                found.results += resample(data, chosen, protocol, score)
            for model, error in missing.items():
                found.results += (Result(dataset=data.name, model=model, target=t, fold=1, error=error) for t in chosen)
            found.files = list(map(str, write_benchmark(found, out)))
    return found


def _preset(name: str | None) -> dict[str, Any]:
    if name is None:
        return {"datasets": {}}
    if name != "thesis":
        raise InputError(f"There is no preset '{name}'. {suggest(name, ['thesis'])}")
    return tomllib.loads((files("gpmigrate.benchmarking") / "thesis.toml").read_text(encoding="utf-8"))


def _fixed_settings(names: list[str], hp: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """For each model, those of the hyperparameters that it has; and for each that is not installed, why."""
    usable, missing = {}, {}
    for name in names:
        try:
            known = model_type(name).settings_type.model_fields
        except InputError as error:
            missing[name] = str(error)
            continue
        usable[name] = {key: value for key, value in hp.items() if key in known}
        settings_of(name, usable[name])
    for key in hp:
        if not any(key in fixed for fixed in usable.values()):
            raise InputError(f"None of these models has the hyperparameter '{key}'. See `gpmigrate models NAME`.")
    return usable, missing
