"""Runs the loop on calculators that other people wrote, and checks each model on fresh policies."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import command, truth_of

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor

FRESH_POLICIES = 1_000  # some of these calculators price only a few hundred in a second


def measured(tariff_file, seed, folder):
    seconds, gigabytes, _ = command("migrate", tariff_file, "--budget", 10_000, "--seed", seed, "--run", folder)
    status, run, rng = gpmigrate.status(folder), Run(folder), np.random.default_rng(20_27)
    levels = np.vstack([run.tariff.domain.sample(FRESH_POLICIES, rng), run.tariff.domain.edges(FRESH_POLICIES, rng)])
    excess = run.tariff.excess(Predictor.load(run, "cpu").predict(levels), truth_of(run.tariff, levels))
    outcome = "certified" if status.certified else "stalled" if status.stall else "not certified"
    return (
        f"{tariff_file.parent.name}, seed {seed}: {outcome}, {status.calls['learning']} learning calls, "
        f"{seconds:.0f} s, {gigabytes:.1f} GB, {(excess > 1).any(axis=1).sum()} misses among {len(levels):,}"
    )


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folders", type=Path, nargs="+", help="each with a tariff.toml")
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments.add_argument("--keep", type=Path, help="keep the run folders here")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.folders:
            for seed in options.seeds:
                run = (options.keep or Path(scratch)) / f"{folder.name}-{seed}"
                print(measured(folder / "tariff.toml", seed, run), flush=True)


if __name__ == "__main__":
    main()
