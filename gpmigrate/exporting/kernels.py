"""GPyTorch's kernels, between the graph's rows and fixed points."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gpytorch import kernels
from torch import Tensor

from gpmigrate.arrays import Floats


def array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy()


def between(kernel: Any, x: Any, points: Floats) -> Any:
    """As [row, point]."""
    if isinstance(kernel, kernels.ScaleKernel):
        return between(kernel.base_kernel, x, points) * array(kernel.outputscale)
    x, points = x / array(kernel.lengthscale), points / array(kernel.lengthscale)
    gaps = (x[:, [feature]] - column for feature, column in enumerate(points.T))
    squares = reduce(np.add, (gap * gap for gap in gaps))
    if isinstance(kernel, kernels.RBFKernel):
        return np.exp(squares / -2)
    distance = np.sqrt(squares) * math.sqrt(2 * kernel.nu)
    return np.exp(-distance) * {0.5: 1, 1.5: 1 + distance, 2.5: 1 + distance + distance * distance / 3}[kernel.nu]
