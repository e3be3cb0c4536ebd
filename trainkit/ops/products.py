"""These products and distances of vectors and matrices are composed of `matmul` and arithmetic."""

import math
from typing import Annotated, Any

from trainkit.core.precision import autocast
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.ops.declaration import public
from trainkit.ops.einsum import tensordot
from trainkit.ops.inputs import axis_of, broadcast_shape, in_float32
from trainkit.ops.linear import bmm, matmul, mm
from trainkit.ops.reduction import root_of
from trainkit.ops.shape import stack
from trainkit.support.arguments import one_of

ComputeMode = Annotated[
    str, one_of("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
]
_MOST_ROWS_TO_SUBTRACT = 25


@public("tk", "Tensor", "tk.ger")
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Multiply each value of one vector by each of another, from (m,) and (n,) to (m, n)."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise ShapeError(f"outer takes two vectors, got shapes {input.shape} and {vec2.shape}")
    return input.unsqueeze(1) * vec2


@public("tk", "Tensor")
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sum the products along the last dim of both. The result has the other dims of `input`, then those of `other`."""
    if not (input.ndim and other.ndim):
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise ShapeError(f"inner takes last dims of one size, got shapes {input.shape} and {other.shape}")
    return tensordot(input, other, ([-1], [-1]))


@public("tk", "Tensor")
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """Multiply a matrix (m, k) and a vector (k,) into (m,)."""
    if input.ndim != 2 or vec.ndim != 1:
        raise ShapeError(f"mv takes a matrix and a vector, got shapes {input.shape} and {vec.shape}; use matmul")
    return matmul(input, vec)


def _added_to(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """Return beta * input + alpha * product. With a beta of 0, even a NaN in the input is left out."""
    input = input.expand(product.shape).to(product.dtype)
    if not product.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    scaled = product if alpha == 1 else product * alpha
    return scaled.add(input, alpha=beta) if beta else scaled


@public("tk", "Tensor", in_place=True)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return beta * input + alpha * mm(mat1, mat2). The input is broadcast."""
    return _added_to(input, mm(mat1, mat2), beta, alpha)


@public("tk", "Tensor")
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return beta * input + alpha * mv(mat, vec). The input is broadcast."""
    return _added_to(input, mv(mat, vec), beta, alpha)


@public("tk", "Tensor")
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return beta * input + alpha * bmm(batch1, batch2). The input is broadcast."""
    return _added_to(input, bmm(batch1, batch2), beta, alpha)


@public("tk", "Tensor")
def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product, in which each value of `input` becomes a block: that value times `other`."""
    rank = max(input.ndim, other.ndim)
    blocks, block = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    spread = input.reshape([n for size in blocks for n in (size, 1)])
    tile = other.reshape([n for size in block for n in (1, size)])
    return (spread * tile).reshape([math.prod(pair) for pair in zip(blocks, block, strict=True)])


@public("tk", "Tensor")
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Return the cross products of the vectors along `dim`, which by default is the first dim of size 3."""
    axis = input.shape.index(3) if dim is None and 3 in input.shape else axis_of(dim or 0, input.ndim)
    if input.ndim != other.ndim or not input.shape[axis : axis + 1] == other.shape[axis : axis + 1] == (3,):
        raise ShapeError(f"cross takes vectors of 3 values along dim {axis}, got {input.shape} and {other.shape}")
    (ax, ay, az), (bx, by, bz) = input.unbind(axis), other.unbind(axis)
    return stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis)


@public("tk", "Tensor")
def dist(input: Any, other: Any, p: float = 2) -> Tensor:
    """Return the p-norm of input - other, as one number."""
    return in_float32(lambda a, b: (a - b).norm(p), input, other)


@public("tk")
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: ComputeMode = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """Return the p-norm distance from each row of (..., m, k) to each row of (..., n, k), as (..., m, n).

    For p = 2 and n above 25 it goes by a matrix product, which is quick and small, but loses the digits of distances
    that are tiny beside the rows' norms. `compute_mode` can ask for that always, or never.
    """
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError(f"cdist takes shapes (..., m, k) and (..., n, k), got {x1.shape} and {x2.shape}")
    if not p >= 0:
        raise InputError(f"cdist: p must be 0 or more, got {p}")
    broadcast_shape(x1.unsqueeze(-2), x2.unsqueeze(-3))
    is_large = x2.shape[-2] > _MOST_ROWS_TO_SUBTRACT and compute_mode != "donot_use_mm_for_euclid_dist"
    if not x1.shape[-1] or (p == 2 and (is_large or compute_mode == "use_mm_for_euclid_dist")):
        return in_float32(_distances_by_product, x1, x2)
    return in_float32(lambda a, b: (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1).contiguous(), x1, x2)


def _distances_by_product(a: Tensor, b: Tensor) -> Tensor:
    with autocast("cpu", enabled=False):
        squares = matmul(a * -2, b.mT) + a.square().sum(-1, True) + b.square().sum(-1).unsqueeze(-2)
    return root_of(squares.clamp(min=0), 2)
