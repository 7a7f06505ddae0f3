"""Time and peak memory at the usual size, and at ten times that."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import command, parser, truth_of

from gpmigrate.run import Run
from gpmigrate.tariff import load_tariff

HOPELESS = """
[calculator]
python = "hopeless.py:price"
[inputs]
sex = { values = ["male", "female"] }
age = { min = 18, max = 70 }
term = { min = 1, max = 50 }
amount = { min = 5000.0, max = 500000.0, step = 0.01 }
[outputs]
premium = { abs = 0.02, rel = 1e-6, round = 0.01 }
"""
CALCULATOR = """
import numpy as np

def price(p):
    scatter = np.sin(p.amount * 12.9898 + p.age * 78.233)
    return (p.amount * (0.01 + 1e-4 * 1.07 ** (p.age + p.term)) * (1 + 0.001 * scatter)).round(2).to_frame("premium")
"""


def show(what, seconds, gigabytes, _):
    print(f"{what}: {seconds:.0f} s, {gigabytes:.2f} GB", flush=True)


def predict(folder, run):
    domain, rng = Run(run).tariff.domain, np.random.default_rng(0)
    for millions in (7.5, 75):
        schema = pa.table(domain.native(domain.sample(1, rng))).schema
        with pq.ParquetWriter(folder / "in.parquet", schema) as writer:
            for _ in range(int(2 * millions)):
                writer.write_table(pa.table(domain.native(domain.sample(500_000, rng))))
        arguments = ("predict", folder / "in.parquet", "--out", folder / "out.parquet", "--run", run)
        show(f"predict, {millions} million rows", *command(*arguments))


def labelled(folder, _):
    tariff = load_tariff("klv")
    for rows in (10_000, 100_000):
        levels = tariff.domain.sample(rows, np.random.default_rng(0))
        truth = dict(zip(tariff.outputs, truth_of(tariff, levels).T, strict=True))
        pd.DataFrame(tariff.domain.native(levels) | truth).to_csv(folder / "in.csv", index=False)
        show(
            f"fit --data, {rows:,} rows",
            *command("fit", "klv", "--data", folder / "in.csv", "--run", folder / str(rows)),
        )


def hopeless(folder, _):
    (folder / "tariff.toml").write_text(HOPELESS)
    (folder / "hopeless.py").write_text(CALCULATOR)
    command("fit", folder / "tariff.toml", "--run", folder / "run")
    for budget in (10_000, 100_000):
        result = command("refine", "--budget", budget, "--run", folder / "run", "--json")
        show(f"refine, on to {json.loads(result[2])['calls']['total']:,} calls", *result)


def main():
    jobs = {job.__name__: job for job in (predict, labelled, hopeless)}
    arguments = parser(__doc__)
    arguments.add_argument("jobs", nargs="+", choices=jobs)
    arguments.add_argument("--run", type=Path, help="the run to predict with")
    options = arguments.parse_args()
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch), options.run)


if __name__ == "__main__":
    main()
