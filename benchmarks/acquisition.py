"""Plots the true maximum error against learning calls on k2204, for each way of choosing policies."""

import tempfile
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import parser, source_and_parameters, truth_of

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.tariff import load_tariff


class WithinToleranceError(Exception):
    """Ends a run at the first model that is right everywhere."""


def curve(acquisition, seed, source, parameters):
    tariff = load_tariff(source, parameters)
    everything = tariff.domain.enumerate()
    truth, points = truth_of(tariff, everything), []
    with tempfile.TemporaryDirectory() as scratch, suppress(WithinToleranceError):
        folder = Path(scratch, "run")

        def measure(progress):
            if progress.round:
                predicted = Predictor.load(Run(folder), "cpu").predict(everything)
                points.append((progress.round.answers, tariff.excess(predicted, truth).max()))
                if points[-1][1] <= 1:
                    raise WithinToleranceError

        # Too little for any certificate, whose checks would choose policies in their own way.
        options = {"acquisition": acquisition, "seed": seed, "run": folder, "on_progress": measure}
        gpmigrate.migrate(source, parameters=parameters, budget=4_600, **options)
    return np.array(points)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--out", type=Path, default=Path("acquisition.png"))
    options = arguments.parse_args()
    figure, plot = plt.subplots(figsize=(7, 4), layout="constrained")
    for colour, acquisition in enumerate(["risk", "variance", "random"]):
        curves = [
            curve(acquisition, seed, *source_and_parameters("k2204", options.tables)) for seed in range(options.seeds)
        ]
        needed = [f"{calls:.0f}" if error <= 1 else f"over {calls:.0f}" for calls, error in (c[-1] for c in curves)]
        print(f"{acquisition}: within tolerance after {', '.join(needed)} calls", flush=True)
        for seed, points in enumerate(curves):
            plot.loglog(*points.T, ".-", color=f"C{colour}", alpha=0.8, label=None if seed else acquisition)
    plot.axhline(1, color="black", linewidth=0.8)
    plot.set(
        xlabel="learning calls", ylabel="max error over all policies, in tolerances", title="k2204, one line a seed"
    )
    plot.set_xticks([200, 500, 1_000, 2_000, 4_000], labels=["200", "500", "1,000", "2,000", "4,000"])
    plot.minorticks_off()
    plot.legend()
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()
