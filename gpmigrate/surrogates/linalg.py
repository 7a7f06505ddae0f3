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


def factor_if_definite(matrix: Tensor) -> Tensor | None:
    """The lower Cholesky factor. CUDA reports success on NaN, which reaches the diagonal from wherever it stands."""
    factor: Tensor
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return factor if (failed == 0).all() & factor.diagonal(dim1=-2, dim2=-1).isfinite().all() else None


def factor_of(matrix: Tensor) -> Tensor:
    """As `torch.linalg.cholesky`, which has the same blind spot."""
    if (factor := factor_if_definite(matrix)) is None:
        raise torch.linalg.LinAlgError("the matrix is not positive definite")  # type: ignore[attr-defined]
    return factor


def cholesky(matrix: Tensor, jitter: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, and how much had to be added to the diagonal (in place) to get it."""
    diagonal = matrix.diagonal().clone()
    for _ in range(14):
        matrix.diagonal().copy_(diagonal + jitter)
        if (factor := factor_if_definite(matrix)) is not None:
            return factor, jitter
        jitter = jitter * 10
    raise FloatingPointError("the matrix is not positive definite")
