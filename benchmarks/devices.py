"""Learns and certifies the built-in tariffs on each device, in one process, and checks them on fresh policies."""

import cProfile
import pstats
import tempfile
import time
from pathlib import Path

from common import parser, source_and_parameters, test_policies, truth_of

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


def measured(name, tables, device, seed, folder):
    source, parameters = source_and_parameters(name, tables)
    started = time.perf_counter()
    status = gpmigrate.migrate(source, parameters=parameters, budget=10_000, seed=seed, device=device, run=folder)
    seconds, run = time.perf_counter() - started, Run(folder)
    levels = test_policies(run.tariff.domain)
    excess = run.tariff.excess(Predictor.load(run, "cpu").predict(levels), truth_of(run.tariff, levels))
    return (
        f"{name}, seed {seed}, {device}: {status.certificate_state}, {status.calls['learning']} learning calls, "
        f"{seconds:.1f} s, {(excess > 1).any(axis=1).sum()} misses among {len(levels):,}"
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tasks", nargs="+", help="built-in tariffs, or folders of examples/")
    arguments.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments.add_argument("--profile", action="store_true", help="also show where the time goes")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for device in options.devices:
            gpmigrate.fit(device=device, run=Path(scratch, device))  # loads the libraries
            with cProfile.Profile() as profile:
                if not options.profile:
                    profile.disable()
                for task in options.tasks:
                    for seed in options.seeds:
                        folder = Path(scratch, f"{task}-{device}-{seed}")
                        print(measured(task, options.tables, device, seed, folder), flush=True)
            if options.profile:
                pstats.Stats(profile).sort_stats("tottime").print_stats(20)


if __name__ == "__main__":
    main()
