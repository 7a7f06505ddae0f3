"""`gpmigrate fit`."""

from collections.abc import Callable
from typing import Any

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli.terminal import live_progress, warn
from gpmigrate.places import DEFAULT_RUN


def start(verb: Callable[..., "gpmigrate.Status"], given: dict[str, Any]) -> "gpmigrate.Status":
    """`given` holds the command's arguments, by name."""
    from gpmigrate.tariff.file import LOCAL_FILE, default_tariff

    options = {key: value for key, value in given.items() if key not in ("as_json", "set_")}
    if options["tariff"] is None and (tariff := default_tariff()) != str(LOCAL_FILE):
        warn(f"No tariff is named and there is no ./{LOCAL_FILE}, so this uses the built-in tariff {tariff}.")
    options |= {"hp": o.pairs_of("--hp", given["hp"]), "parameters": o.pairs_of("--set", given["set_"])}
    with live_progress() as listener:
        return verb(**options, on_progress=listener)


def fit(
    tariff: o.TariffArgument = None,
    model: o.ModelOption = "auto",
    hp: o.Hp = None,
    tune: o.Tune = 0,
    data: o.Data = None,
    set_: o.Set = None,
    seed: o.Seed = 0,
    valuation_date: o.ValuationDate = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    run: o.RunOption = DEFAULT_RUN,
    device: o.Device = "auto",
    workers: o.WorkerCount = None,
    scheduler: o.Scheduler = None,
    as_json: o.AsJson = False,
) -> None:
    """Start a run: buy a first design, or read labelled rows, and fit."""
    o.finish_with_status(as_json, start(gpmigrate.fit, locals()))
