"""Runs the loop on a tariff, and measures it beside `gp` and XGBoost trained on the same answers."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, source_and_parameters, test_policies, truth_of
from xgboost import XGBRegressor

import gpmigrate
from gpmigrate.files.labelled import read_labelled
from gpmigrate.run import Run
from gpmigrate.surrogates.encoding import encode
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.surrogates.registry import create


def predictions(run, levels, with_baselines):
    auto = Predictor.load(run, "cpu")
    yield "auto", auto.predict(levels)
    if with_baselines:
        trained, domain = auto.model.trained, run.tariff.domain
        answers = run.ledger.look_up(trained)
        gp = create("gp", run.tariff, {}, 0, "cpu")
        gp.fit(trained, answers)
        yield "gp", Predictor.of(gp).predict(levels)
        trees = XGBRegressor(n_estimators=1_000, learning_rate=0.05, max_depth=6, subsample=0.8)
        trees.fit(encode(domain, trained), answers)
        yield "xgboost", trees.predict(encode(domain, levels)).reshape(len(levels), -1).astype(float)


def report(run, levels, truth, with_baselines):
    rows = []
    for model, predicted in predictions(run, levels, with_baselines):
        errors, excess = np.abs(predicted - truth), run.tariff.excess(predicted, truth)
        for i, name in enumerate(run.tariff.outputs):
            relative = errors[truth[:, i] != 0, i] / np.abs(truth[truth[:, i] != 0, i])
            rows.append(
                {
                    "output": name,
                    "model": model,
                    "max error": errors[:, i].max(),
                    "in tolerances": excess[:, i].max(),
                    "misses": (excess[:, i] > 1).sum(),
                    "median relative": np.median(relative),
                    "99% relative": np.quantile(relative, 0.99),
                }
            )
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format), flush=True)


def with_calculator(name, options, seed, folder):
    source, parameters = source_and_parameters(name, options.tables)
    started = time.perf_counter()
    status = gpmigrate.migrate(source, parameters=parameters, budget=options.budget, seed=seed, run=folder)
    seconds, run = time.perf_counter() - started, Run(folder)
    print(f"\n{name}, seed {seed}: certificate {status.certificate_state}, {seconds:.0f} s, calls {status.calls}")
    levels = test_policies(run.tariff.domain)
    report(run, levels, truth_of(run.tariff, levels), not options.auto_only)


def from_data(path, options, seed, folder):
    """The last column is the output. Four fifths of the rows train, and draft the tariff file too."""
    rows = pd.read_csv(path, sep=None, engine="python").sample(frac=1, random_state=seed)
    train, test = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        (draft,) = gpmigrate.init(Path(scratch, "tariff.toml"), data=train, outputs=[rows.columns[-1]])
        gpmigrate.fit(draft, data=train, run=folder)
        seconds, run = time.perf_counter() - started, Run(folder)
    held_out = read_labelled(test, run.tariff, None)
    print(f"\n{path}, split {seed}: {len(train):,} rows, {seconds:.0f} s, refused test rows {held_out.refusals}")
    report(run, held_out.levels, held_out.outputs, not options.auto_only)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tasks", nargs="+", help="built-in tariffs, folders of examples/, or labelled CSV files")
    arguments.add_argument("--budget", type=int, default=10_000)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments.add_argument("--auto-only", action="store_true")
    arguments.add_argument("--keep", type=Path, help="keep the run folders here")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for task in options.tasks:
            for seed in options.seeds:
                folder = (options.keep or Path(scratch)) / f"{Path(task).name}-{seed}"
                (from_data if task.endswith(".csv") else with_calculator)(task, options, seed, folder)


if __name__ == "__main__":
    main()
