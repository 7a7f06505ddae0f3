"""Dense linear algebra that the surrogates share."""

import torch
from torch import Tensor


def gram(rows: Tensor) -> Tensor:
    """rows @ rows.T, computing each off-diagonal half only once."""
    if len(rows) < 400:
        return rows @ rows.T
    half = len(rows) // 2
    result = rows.new_empty(len(rows), len(rows))
    result[:half, :half], result[half:, half:] = gram(rows[:half]), gram(rows[half:])
    result[half:, :half] = rows[half:] @ rows[:half].T
    result[:half, half:] = result[half:, :half].T
    return result


def cholesky(matrix: Tensor, jitter: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, and how much had to be added to the diagonal (in place) to get it."""
    diagonal = matrix.diagonal().clone()
    for _ in range(14):
        matrix.diagonal().copy_(diagonal + jitter)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed:
            return factor, jitter
        jitter = jitter * 10
    raise FloatingPointError("the matrix is not positive definite")
