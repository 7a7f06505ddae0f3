"""GPyTorch's kernels, between the graph's rows and fixed points."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gpytorch import kernels
from torch import Tensor

from gpmigrate.arrays import Floats
from gpmigrate.surrogates.exact import ExactGP


def array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy()


def between(kernel: Any, x: Any, points: Floats) -> Any:
    """As [row, point]."""
    if isinstance(kernel, kernels.AdditiveKernel | kernels.ProductKernel):
        combine = np.add if isinstance(kernel, kernels.AdditiveKernel) else np.multiply
        return reduce(combine, (between(part, x, points) for part in kernel.kernels))
    if isinstance(kernel, kernels.ScaleKernel):
        return between(kernel.base_kernel, x, points) * array(kernel.outputscale)
    if kernel.active_dims is not None:
        x, points = x.take(columns := kernel.active_dims.tolist()), points[:, columns]
    x, points = x / array(kernel.lengthscale), points / array(kernel.lengthscale)
    gaps = (x.take([feature]) - column for feature, column in enumerate(points.T))
    squares = reduce(np.add, (gap * gap for gap in gaps))
    if isinstance(kernel, kernels.RBFKernel):
        return np.exp(squares / -2)
    distance = np.sqrt(squares) * math.sqrt(2 * kernel.nu)
    return np.exp(-distance) * {0.5: 1, 1.5: 1 + distance, 2.5: 1 + distance + distance * distance / 3}[kernel.nu]


def exact_gp(model: ExactGP, x: Any) -> Any:
    level, spread = array(model.moments)
    return between(model.kernel, x, array(model.support)) @ (array(model.weights) * spread) + level
