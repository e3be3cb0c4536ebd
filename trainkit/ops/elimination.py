"""These ops invert matrices, solve with them, and take their determinants. All take batches, (..., n, n).

LAPACK's bits differ between machines, so they are composed of our own ops, with one step for each row. That suits
small matrices.
"""

import math
from typing import NamedTuple

from trainkit.core.dtypes import int64
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.ops.creation import arange, eye, full, zeros
from trainkit.ops.declaration import public
from trainkit.ops.inputs import broadcast_shape, floating
from trainkit.ops.pointwise import where
from trainkit.ops.shape import cat


class LinAlgError(InputError, RuntimeError):
    """A matrix has no inverse, or no Cholesky factor."""


class SignAndLogarithm(NamedTuple):
    """This pair holds a determinant's sign, and the logarithm of its absolute value."""

    sign: Tensor
    logabsdet: Tensor


class _Elimination(NamedTuple):
    """The determinant is `sign` times the product of the `pivots`. If one of those is 0, `solution` means nothing."""

    solution: Tensor
    pivots: Tensor
    sign: Tensor


def _square(owner: str, matrices: Tensor) -> Tensor:
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ShapeError(f"{owner} takes square matrices (..., n, n), got shape {matrices.shape}")
    return floating(matrices)


def _eliminate(matrices: Tensor, right_sides: Tensor | None = None) -> _Elimination:
    """Run Gauss-Jordan elimination in float32, on right sides (..., n, k) of the same batch if there are any.

    Each pivot is the largest value that is left. So zeros come last, and a singular matrix's determinant has the right
    gradient.
    """
    *batch, n, _ = matrices.shape
    table = (matrices if right_sides is None else cat([matrices, right_sides], -1)).float()
    across, down = arange(n), arange(n).unsqueeze(1)
    is_free_row, is_free_column = full((*batch, n, 1), True), full((*batch, 1, n), True)
    row_of_unknown, swaps = zeros(*batch, n, 1, dtype=int64), zeros(batch, dtype=int64)
    pivots = [table[..., :0, :0].sum(-1)]
    for _ in range(n):
        sizes = where(is_free_row & is_free_column, table.detach()[..., :n].abs(), -1.0)
        place = sizes.flatten(-2).argmax(-1).view(*batch, 1, 1)
        row, column = place // n, place % n
        pivot_row, pivot_column = table.take_along_dim(row, -2), table.take_along_dim(column, -1)
        pivot = pivot_row.gather(-1, column)
        scaled = pivot_row / where(pivot == 0, 1.0, pivot)
        table = where(down == row, scaled, table - pivot_column * scaled)
        pivots.append(pivot.squeeze(-1))
        row_of_unknown = where(down == column, row, row_of_unknown)
        swaps = swaps + (is_free_row & (down < row)).sum((-2, -1)) + (is_free_column & (across < column)).sum((-2, -1))
        is_free_row, is_free_column = is_free_row & (down != row), is_free_column & (across != column)
    solution = table[..., n:].take_along_dim(row_of_unknown, -2)
    return _Elimination(solution, cat(pivots, -1), 1.0 - 2 * (swaps % 2))


def solve(A: Tensor, B: Tensor) -> Tensor:
    """Return X such that A @ X = B. B is (..., n, k), or has vectors: (n,), or the shape of A less its last dim."""
    A = _square("solve", A)
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        vectors = _solution("solve", A, B.unsqueeze(-1)).squeeze(-1)
        return _by_columns(vectors) if vectors.ndim > 1 else vectors
    return _solution("solve", A, B)


def _solution(owner: str, A: Tensor, B: Tensor) -> Tensor:
    if B.shape[-2:-1] != A.shape[-1:]:
        raise ShapeError(f"{owner} takes shapes (..., n, n) and (..., n, k), got {A.shape} and {B.shape}")
    batch = broadcast_shape(A._array[..., :0, :0], B._array[..., :0, :0])[:-2]
    solution, pivots, _ = _eliminate(A.expand(*batch, -1, -1), B.expand(*batch, -1, -1))
    if (pivots._values() == 0).any():
        raise LinAlgError(f"{owner}: a matrix is singular; add a small multiple of tk.eye(n) to it")
    return _by_columns(solution.to(A.dtype))


def _by_columns(matrices: Tensor) -> Tensor:
    """Return the matrices with the strides that LAPACK gives PyTorch's."""
    return matrices.mT.contiguous().mT


@public("tk.inverse", "Tensor.inverse")
def inv(A: Tensor) -> Tensor:
    """Return the inverse of each matrix."""
    return _solution("inv", _square("inv", A), eye(A.shape[-1]))


@public("tk", "Tensor")
def det(A: Tensor) -> Tensor:
    """Return the determinant of each matrix."""
    _, pivots, sign = _eliminate(A := _square("det", A))
    return (sign * pivots.prod(-1)).to(A.dtype)


@public("tk", "Tensor")
def slogdet(A: Tensor) -> SignAndLogarithm:
    """Return each determinant as its sign and the logarithm of its size, which does not overflow."""
    _, pivots, sign = _eliminate(A := _square("slogdet", A))
    return SignAndLogarithm((sign * pivots.sign().prod(-1)).to(A.dtype), pivots.abs().log().sum(-1).to(A.dtype))


@public("tk", "Tensor")
def logdet(input: Tensor) -> Tensor:
    """Return the logarithm of each determinant, which is NaN for a negative one."""
    sign, logarithm = slogdet(input)
    return where(sign < 0, math.nan, logarithm)


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """Return the lower triangular L with L @ L.mT = A, or with `upper` its transpose. A is positive definite.

    Only that triangle of A is read. As A stands for a symmetric matrix, its gradient is symmetric.
    """
    A = _square("cholesky", A)
    given = (A.mT if upper else A).float()
    mirrored = (given.tril() + given.tril(-1).mT).detach()
    evened = (given + given.mT) / 2
    rest, down = mirrored + (evened - evened.detach()) if A.requires_grad else mirrored, arange(A.shape[-1])
    columns = [rest[..., :0]]
    for place in range(A.shape[-1]):
        pivot = rest[..., place : place + 1, place : place + 1]
        if not (pivot._values() > 0).all():
            raise LinAlgError("cholesky: a matrix is not positive definite; add a small multiple of tk.eye(n) to it")
        columns.append(where(down.unsqueeze(1) >= place, rest[..., place : place + 1], 0.0) / pivot.sqrt())
        rest = rest - columns[-1] * columns[-1].mT
    lower = cat(columns, -1).to(A.dtype)
    return _by_columns(lower.mT if upper else lower)
