"""Runs the loop on seeded random tariffs, and says how many certify, from how many calls, and which kinds do worst.

For the smooth ones it also checks each statement of `explain`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import command, truth_of
from composed import composed
from rough import rough
from statements import Checker

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def misses(run):
    """Among 22,000 fresh policies."""
    domain, rng = run.tariff.domain, np.random.default_rng(20_27)
    levels = np.vstack([domain.sample(20_000, rng), domain.edges(2_000, rng)])
    excess = run.tariff.excess(Predictor.load(run, "cpu").predict(levels), truth_of(run.tariff, levels))
    return int((excess > 1).any(axis=1).sum())


def measured(tariff, options, folder):
    run = folder / "run"
    seconds, gigabytes, _ = command(
        "migrate", tariff.write(folder), "--budget", options.budget, "--run", run, seconds=options.seconds
    )
    status = gpmigrate.status(run)
    is_checked = status.certified and tariff.module == "composed"
    false = Checker(tariff, Run(run)).false_statements(gpmigrate.explain(run)) if is_checked else []
    return {
        "seed": tariff.seed,
        "certified": status.certified,
        "calls": status.calls["learning"],
        "seconds": round(seconds),
        "GB": round(gigabytes, 1),
        "misses": misses(Run(run)) if status.certified else 0,
        "false": false,
        "kinds": [tariff.product, *tariff.features],
    }


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("first", type=int, help="the first seed")
    arguments.add_argument("--count", type=int, default=30)
    arguments.add_argument("--budget", type=int, default=10_000)
    arguments.add_argument("--rough", action="store_true", help="tariffs with parts that are not smooth")
    arguments.add_argument("--seconds", type=float, default=300, help="after which a run counts as failed")
    arguments.add_argument("--keep", type=Path, help="keep the tariffs and their runs here")
    options, rows = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.first, options.first + options.count):
            tariff = (rough if options.rough else composed)(seed)
            rows.append(measured(tariff, options, (options.keep or Path(scratch)) / str(seed)))
            print(*(f"{key} {value}" for key, value in rows[-1].items()), sep=", ", flush=True)
    runs = pd.DataFrame(rows)
    summary = {"tariffs": ("seed", "size"), "certified": ("certified", "sum")}
    summary |= {f"{name} {how}": (name, how) for name in ("calls", "seconds") for how in ("median", "max")}
    print(runs.explode("kinds").groupby("kinds").agg(**summary).sort_values("seconds median").to_string())
    print(runs.assign(kinds="all").groupby("kinds").agg(**summary, misses=("misses", "sum")).to_string())
    if not options.rough:
        print(f"explain made a false statement about {runs['false'].map(bool).sum()} of them")


if __name__ == "__main__":
    main()
