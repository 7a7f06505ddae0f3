"""Times `predict` on a large portfolio, Parquet to Parquet, beside a small VDKL that predicts in memory."""

import argparse
import tempfile
import time
from pathlib import Path

import gpytorch
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from common import command, truth_of

import gpmigrate
from gpmigrate.run import Run

CHUNK = 1_000_000


class Vdkl(gpytorch.models.ApproximateGP):
    """A 503-wide extractor and 95 inducing points, in float32. Its speed does not depend on training."""

    def __init__(self, inputs):
        distribution = gpytorch.variational.CholeskyVariationalDistribution(95)
        super().__init__(gpytorch.variational.VariationalStrategy(self, torch.randn(95, 6), distribution))
        layers = [torch.nn.Linear(a, b) for a, b in ((inputs, 503), (503, 251), (251, 6))]
        self.extractor = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
        self.mean, self.kernel = (
            gpytorch.means.ConstantMean(),
            gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel()),
        )

    def forward(self, features):
        return gpytorch.distributions.MultivariateNormal(self.mean(features), self.kernel(features))


@torch.no_grad()
def vdkl_rows_a_second(inputs):
    """At its best batch size."""
    model, rows, rates = Vdkl(inputs).eval(), torch.rand(400_000, inputs), []
    for size in (512, 1_024, 2_048, 4_096, 8_192):
        started = time.perf_counter()
        means = [model(model.extractor(batch)).mean for batch in rows.split(size)]
        rates.append(sum(map(len, means)) / (time.perf_counter() - started))
    return max(rates)


def portfolio(domain, rows):
    rng = np.random.default_rng(7)
    for start in range(0, rows, CHUNK):
        yield domain.sample(min(CHUNK, rows - start), rng)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("--rows", type=int, default=7_496_192)
    options = arguments.parse_args()
    tariff, rows = Run(options.run).tariff, options.rows
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "in.parquet"), Path(scratch, "out.parquet")
        pq.write_table(
            pa.concat_tables(pa.table(tariff.domain.native(part)) for part in portfolio(tariff.domain, rows)), source
        )
        peer = vdkl_rows_a_second(len(tariff.domain.names))
        print(f"VDKL, one output, in memory: {peer:,.0f} rows/s")

        seconds, peak, _ = command("predict", source, "--out", out, "--run", options.run)
        rate = rows / seconds
        print(f"command line, start-up included: {rate:,.0f} rows/s, {rate / peer:.1f} times, peak {peak:.2f} GB")

        started = time.perf_counter()
        gpmigrate.predict_file(source, out, run=options.run)
        rate = rows / (time.perf_counter() - started)
        print(f"predict_file: {rate:,.0f} rows/s, {rate / peer:.1f} times")

        predicted = pd.read_parquet(out, columns=[f"{name}_predicted" for name in tariff.outputs]).to_numpy()
        excess = tariff.excess(
            predicted, np.vstack([truth_of(tariff, part) for part in portfolio(tariff.domain, rows)])
        )
        print(f"misses {(excess > 1).sum(axis=0)}, worst error in tolerances {excess.max(axis=0).round(2)}")


if __name__ == "__main__":
    main()
