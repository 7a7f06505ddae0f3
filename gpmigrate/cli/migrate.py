"""`gpmigrate migrate`."""

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli.fit import start
from gpmigrate.cli.terminal import warn
from gpmigrate.places import DEFAULT_RUN, REPORT


def migrate(
    budget: o.Budget,
    tariff: o.TariffArgument = None,
    acquisition: o.Acquisition = "risk",
    keep_going: o.KeepGoing = False,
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
    """Run fit, refine and report in one, within one budget."""
    status = start(gpmigrate.migrate, locals())
    warn(f"Report: {run / REPORT}")
    o.finish_with_status(as_json, status, success=status.certified)
