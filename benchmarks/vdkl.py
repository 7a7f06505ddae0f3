"""Our `vdkl` beside a textbook GPyTorch loop, on the first fold of 5,839 k2204 policies.

The textbook loop has the thesis's best configuration for that fold (its tables 20 and 21), float32, AdamW and batches
of 512. It is checked against the test fold after every epoch, off the clock, and stops on reaching the thesis's error.
"""

import time
from dataclasses import replace

import gpytorch
import numpy as np
import torch
from common import parser, source_and_parameters, truth_of
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold

from gpmigrate.benchmarking.datasets import some_policies
from gpmigrate.surrogates.encoding import encode
from gpmigrate.surrogates.registry import create
from gpmigrate.tariff import load_tariff

THESIS = {  # the mean max error over its folds, and its configuration
    "bpv": (0.001844, {"width": 645, "features": 10, "inducing": 175, "lr": 0.0006, "nu": None}),
    "ppv": (0.2827, {"width": 945, "features": 10, "inducing": 299, "lr": 0.004, "nu": 1.5}),
}


class Textbook(gpytorch.models.ApproximateGP):
    def __init__(self, points, nu):
        posterior = gpytorch.variational.CholeskyVariationalDistribution(len(points))
        super().__init__(gpytorch.variational.VariationalStrategy(self, points, posterior))
        kernel = gpytorch.kernels.MaternKernel(nu) if nu else gpytorch.kernels.RBFKernel()
        self.mean, self.kernel = gpytorch.means.ConstantMean(), gpytorch.kernels.ScaleKernel(kernel)

    def forward(self, features):
        return gpytorch.distributions.MultivariateNormal(self.mean(features), self.kernel(features))


def textbook(x, y, test_x, test_y, target, most_seconds, width, features, inducing, lr, nu):
    """The seconds that it trained, and the lowest max error that it had."""
    torch.manual_seed(0)
    started, level, spread = time.perf_counter(), y.min(), np.ptp(y)
    x, test_x, y = (torch.tensor(array, dtype=torch.float32) for array in (x, test_x, 2 * (y - level) / spread - 1))
    extractor = torch.nn.Sequential(
        torch.nn.Linear(x.shape[1], width), torch.nn.ReLU(), torch.nn.Linear(width, features)
    )
    points = KMeans(inducing, n_init=1, random_state=0).fit(extractor(x).detach()).cluster_centers_
    model, likelihood = Textbook(torch.tensor(points).float(), nu), gpytorch.likelihoods.GaussianLikelihood()
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, len(x))
    optimiser = torch.optim.AdamW([*extractor.parameters(), *bound.parameters()], lr)
    seconds, lowest = 0.0, np.inf
    while lowest > target and seconds < most_seconds:
        model.train()
        for rows in torch.randperm(len(x)).split(512):
            optimiser.zero_grad()
            (-bound(model(extractor(x[rows])), y[rows])).backward()
            optimiser.step()
        seconds += time.perf_counter() - started
        with torch.no_grad():
            predicted = (model.eval()(extractor(test_x)).mean.numpy() + 1) / 2 * spread + level
        lowest, started = min(lowest, np.abs(predicted - test_y).max()), time.perf_counter()
    return seconds, lowest


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--most-seconds", type=float, default=60)
    options = arguments.parse_args()
    tariff = load_tariff(*source_and_parameters("k2204", options.tables))
    levels = some_policies(tariff.domain, 5_839, 0)
    train, test = next(KFold(5, shuffle=True, random_state=73).split(levels))
    x = encode(tariff.domain, levels)
    for (name, (target, configuration)), y in zip(THESIS.items(), truth_of(tariff, levels).T, strict=True):
        ours, started = (
            create("vdkl", replace(tariff, outputs={name: tariff.outputs[name]}), {}, 0, "cpu"),
            time.perf_counter(),
        )
        ours.fit(levels[train], y[train, None])
        seconds, error = time.perf_counter() - started, np.abs(ours.predict(levels[test])[:, 0] - y[test]).max()
        theirs, lowest = textbook(x[train], y[train], x[test], y[test], target, options.most_seconds, **configuration)
        print(
            f"{name}, thesis {target:.3g}: ours {error:.3g} in {seconds:.1f} s; textbook {lowest:.3g} in {theirs:.1f} s"
        )


if __name__ == "__main__":
    main()
