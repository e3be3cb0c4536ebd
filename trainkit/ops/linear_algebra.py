"""These are the norms and the cross product of `trainkit.linalg`, whose arguments differ from those under `tk`."""

import math
from collections.abc import Sequence

from trainkit.core.dtypes import DType
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.ops import products, reduction
from trainkit.ops.inputs import Dims, axes_of, axis_of, floating


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Return the norm of the values along `dim`, taken as one vector. `ord` is the `p` of `tk.norm`."""
    return reduction.norm(x, ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Return a norm of the matrices whose rows and columns lie along the two dims `dim`.

    "fro" is the root of the sum of squares. 1 is the largest of the columns' sums of absolute values, and inf the
    largest of the rows'. -1 and -inf give the smallest.
    """
    A = floating(as_tensor(A, dtype))
    if A.ndim < 2 or len(axes := axes_of(dim, A.ndim)) != 2:
        raise ShapeError(f"a matrix norm takes two dims, got {tuple(dim)} of shape {A.shape}")
    if ord == "fro":
        return reduction.norm(A, 2, axes, keepdim)
    if ord not in (1, -1, math.inf, -math.inf):
        raise InputError(f"a matrix norm's ord must be 'fro', 1, -1, inf or -inf, got {ord!r}; there is no SVD")
    sums = A.abs().sum(axis_of(dim[0 if ord in (1, -1) else 1], A.ndim), True)
    return sums.amax(axes, keepdim) if ord in (1, math.inf) else sums.amin(axes, keepdim)


def norm(
    A: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Return `vector_norm` along one dim, or `matrix_norm` along two. Without `ord` it is always the 2-norm."""
    if ord is None:
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    dims = range(as_tensor(A).ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    if len(dims) == 1 and not isinstance(ord, str):
        return vector_norm(A, ord, dims, keepdim, dtype=dtype)
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross products of the vectors of 3 values along `dim`, with broadcasting."""
    return products.cross(input, other, dim)
