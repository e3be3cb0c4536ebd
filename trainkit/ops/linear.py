"""These ops multiply matrices."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, cast, float32
from trainkit.core.precision import product_dtype
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.kernels import matmul as kernels
from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.layout import contiguous
from trainkit.kernels.reduce import through_rectifier
from trainkit.ops.declaration import public
from trainkit.ops.inputs import check_shape, dense_floats, float_input
from trainkit.ops.shape import reshaped
from trainkit.ops.views import written_to


def _as_rows(x: NDArray) -> NDArray:
    return x if x.ndim == 2 else reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))


class Linear(Op):
    """This op computes x @ weight.T + bias, then applies the epilogue."""

    def forward(self, x: NDArray, weight: NDArray, bias: NDArray | None, epilogue: Epilogue) -> NDArray:
        self.input_shape, self.rectifier = x.shape, epilogue.rectifier
        rows = cast(_as_rows(x), product_dtype(x, weight))
        y = kernels.matmul(rows, weight.T, epilogue.with_bias(dense_floats(bias)))
        self.saved = (
            rows if self.needs[1] else None,
            weight if self.needs[0] else None,
            None if self.rectifier is None else y,
        )
        return y if x.ndim == 2 else y.reshape(*x.shape[:-1], len(weight))

    def backward(self, grad: NDArray) -> Gradients:
        rows, weight, y = self.saved
        grad, to_bias = through_rectifier(self.rectifier, y, _as_rows(contiguous(grad)), grad.shape[-1], self.needs[2])
        return (
            kernels.matmul(grad, weight).reshape(self.input_shape) if self.needs[0] else None,
            kernels.matmul(rows.T, grad, weight_gradient=True).T if self.needs[1] else None,
            to_bias,
        )


class MatMul(Op):
    """This op computes (..., m, k) @ (..., k, n), with the leading axes broadcast."""

    def forward(self, a: NDArray, b: NDArray) -> NDArray:
        if a.dtype not in FLOATS and b.dtype not in FLOATS:
            return a @ b
        dtype = product_dtype(a, b)
        a, b = cast(a, dtype), cast(b, dtype)
        self.saved = a if self.needs[1] else None, b if self.needs[0] else None
        return _batched(a, b)

    def backward(self, grad: NDArray) -> Gradients:
        a, b = self.saved
        return None if b is None else _batched(grad, b.mT), None if a is None else _batched(a.mT, grad)


def _batched(a: NDArray, b: NDArray) -> NDArray:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return kernels.matmul(a, b)


@public("F")
def linear(input: Any, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return input @ weight.T + bias, from (..., in_features) to (..., out_features).

    `weight` is (out_features, in_features), and `bias` is (out_features,).
    """
    return fused_linear(input, weight, bias, BARE)


def fused_linear(input: Any, weight: Tensor, bias: Tensor | None, epilogue: Epilogue) -> Tensor:
    """Compute `linear`, and apply the epilogue in the same pass."""
    input, shape = float_input("Linear", input), weight._array.shape
    if len(shape) != 2 or input._array.shape[-1:] != shape[1:]:
        hint = "; put Flatten before it" if input.ndim > 2 else ""
        takes = f"Linear with a weight of shape {shape} takes an input of shape (..., {shape[-1]})"
        raise ShapeError(f"{takes}, got ", input.shape, hint)
    check_shape("Linear", "bias", bias, shape[:1])
    return Linear.apply(input, weight if weight.dtype in FLOATS else weight.to(float32), bias, epilogue)


@public("tk", "Tensor", operator="matmul")
def matmul(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Multiply matrices (..., m, k) and (..., k, n) into (..., m, n), with the leading dims broadcast.

    A vector counts as a row on the left and as a column on the right, and the result lacks that dim.
    """
    if out is not None:
        return written_to(out, matmul(input, other))
    a, b = as_tensor(input), as_tensor(other)
    leading = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2:][0] or any(1 != m != n != 1 for m, n in leading):
        raise ShapeError(f"matmul takes shapes (..., m, k) and (..., k, n), got {a.shape} and {b.shape}")
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if b.ndim == 2 and a.dtype in FLOATS:
        return linear(a, b.t())
    return MatMul.apply(a.unsqueeze(0), b).squeeze(-2) if a.ndim == 1 else MatMul.apply(a, b)


def _of_rank(name: str, rank: int, a: Tensor, b: Tensor) -> Tensor:
    if a.ndim != rank or b.ndim != rank:
        raise ShapeError(f"{name} takes two tensors of {rank} dims, got {a.shape} and {b.shape}; use matmul")
    return matmul(a, b)


@public("tk", "Tensor")
def dot(input: Tensor, other: Tensor) -> Tensor:
    """Return the sum of the products of two vectors' values."""
    return _of_rank("dot", 1, input, other)


@public("tk", "Tensor")
def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Multiply matrices (m, k) and (k, n) into (m, n)."""
    return written_to(out, _of_rank("mm", 2, input, mat2))


@public("tk", "Tensor")
def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Multiply batches of matrices (b, m, k) and (b, k, n) into (b, m, n)."""
    return written_to(out, _of_rank("bmm", 3, input, mat2))


@public("F")
def bilinear(input1: Any, input2: Any, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return input1 @ weight[k] @ input2 + bias[k] for each k: (..., m) and (..., n) with (k, m, n) give (..., k)."""
    first, second = float_input("Bilinear", input1), float_input("Bilinear", input2)
    if weight.ndim != 3 or (first.shape, second.shape) != tuple((*first.shape[:-1], n) for n in weight.shape[1:]):
        shapes = f"{first.shape} and {second.shape} for a weight of shape {weight.shape}"
        raise ShapeError(f"Bilinear takes (..., in1_features) and (..., in2_features), got {shapes}")
    return linear((first.unsqueeze(-1) * second.unsqueeze(-2)).flatten(-2), weight.flatten(1), bias)
