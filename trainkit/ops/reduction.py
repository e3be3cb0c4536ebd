"""These ops sum, average, find extremes and sort.

Where a function takes `dim` and `keepdim`, `dim` is one dim, several, or None for all. The result lacks those dims, or
has them with size 1 if `keepdim`.
"""

import builtins
import math
from typing import Any, NamedTuple, overload

import numpy as np

from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, cast, float32, int64
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.reduce import sum_over
from trainkit.ops.declaration import public
from trainkit.ops.indexing import gather
from trainkit.ops.inputs import Dims, axes_of, axis_of, floating, wide
from trainkit.ops.pointwise import maximum, minimum, where
from trainkit.ops.views import written_to

_LONGEST_FLOAT32_RUN = 1024


class ValuesAndIndices(NamedTuple):
    """This pair holds values that were picked along a dim, and their places along it."""

    values: Tensor
    indices: Tensor


class Sum(Op):
    """This op takes the sum or the mean over `axes`."""

    def forward(self, x: NDArray, axes: Shape, keepdim: bool, average: bool) -> NDArray:
        self.input_shape, self.divisor = x.shape, math.prod(x.shape[axis] for axis in axes) if average else 1
        total = sum_over(x, axes) if x.dtype in FLOATS else x.sum(axes, int64, keepdims=True)
        if average:
            with np.errstate(invalid="ignore"):
                total = np.asarray(total / np.float32(self.divisor))
        self.kept_shape = total.shape
        total = cast(total, x.dtype) if x.dtype in FLOATS else total
        return total if keepdim else total.squeeze(axes)

    def backward(self, grad: NDArray) -> Gradients:
        share = np.asarray(wide(grad) / np.float32(self.divisor)).reshape(self.kept_shape)
        return (np.broadcast_to(cast(share, grad.dtype), self.input_shape),)


class Peak(Op):
    """This op takes the largest or the smallest value over `axes`. Ties share the gradient."""

    def forward(self, x: NDArray, axes: Shape, keepdim: bool, largest: bool) -> NDArray:
        _check_not_empty(x, axes)
        values = wide(x)
        peak = np.asarray((values.max if largest else values.min)(axes, keepdims=True))
        peak = cast(np.asarray(peak + 0), x.dtype) if x.dtype in FLOATS else peak  # which zero wins varies by CPU
        self.saved, self.axes = (x, peak), axes
        return peak if keepdim else peak.squeeze(axes)

    def backward(self, grad: NDArray) -> Gradients:
        x, peak = self.saved
        winners = (x == peak) | (x != x)
        share = wide(grad).reshape(peak.shape) / winners.sum(self.axes, keepdims=True).astype(float32)
        return (np.where(winners, share, 0),)


class ArgPeak(Op):
    def forward(self, x: NDArray, axis: int | None, keepdim: bool, largest: bool) -> NDArray:
        _check_not_empty(x, axes_of(axis, x.ndim))
        return np.asarray((np.argmax if largest else np.argmin)(wide(x), axis, keepdims=keepdim), int64)


class RunningSum(Op):
    def forward(self, x: NDArray, axis: int) -> NDArray:
        self.axis = axis
        return cast(_running_totals(x, axis), x.dtype) if x.dtype in FLOATS else x.cumsum(axis, int64)

    def backward(self, grad: NDArray) -> Gradients:
        return (np.flip(_running_totals(np.flip(grad, self.axis), self.axis), self.axis),)


def _running_totals(x: NDArray, axis: int) -> NDArray:
    """Add floats one by one, which gives the same bits on every CPU. A long run would drift in float32."""
    with np.errstate(all="ignore"):
        totals = wide(x).cumsum(axis, float32 if x.shape[axis] <= _LONGEST_FLOAT32_RUN else np.float64)
        return totals.astype(float32, copy=False)


class Ranking(Op):
    """This op gives the indices that sort along an axis. Equal values keep their order, and NaN is the largest."""

    def forward(self, x: NDArray, axis: int, descending: bool) -> NDArray:
        if not descending:
            return np.argsort(wide(x), axis, kind="stable")
        return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(wide(x), axis), axis, kind="stable"), axis)


class Truth(Op):
    def forward(self, x: NDArray, axes: Shape, keepdim: bool, of_all: bool) -> NDArray:
        return np.asarray((np.all if of_all else np.any)(x != 0, axes, keepdims=keepdim))


def _check_not_empty(x: NDArray, axes: Shape) -> None:
    if 0 in [x.shape[axis] for axis in axes]:
        raise ShapeError(f"a tensor of shape {x.shape} has no largest or smallest value along dims {axes}")


@public("tk", "Tensor")
def sum(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Add up the values along `dim`, which is one dim, several, or None for all.

    The result lacks those dims, or has them with size 1 if `keepdim`. The input is first converted to `dtype`, if that
    is given. Booleans and whole numbers give int64.
    """
    input = as_tensor(input, dtype)
    return Sum.apply(input, axes_of(dim, input.ndim), keepdim, False)


@public("tk", "Tensor")
def mean(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Return the mean along `dim`. The arguments are those of `sum`."""
    input = floating(as_tensor(input, dtype))
    return Sum.apply(input, axes_of(dim, input.ndim), keepdim, True)


@public("tk", "Tensor")
def var(
    input: Any, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """Return the variance along `dim`: sum((input - mean) ** 2) / (count - correction).

    `correction` defaults to 1 if `unbiased`, and to 0 otherwise. `dim` and `keepdim` are as in `sum`.
    """
    if isinstance(dim, bool):  # PyTorch's older var(input, unbiased)
        return var(input, None, dim, keepdim, correction=correction)
    input = floating(input)
    count = math.prod(input.shape[axis] for axis in axes_of(dim, input.ndim))
    freedom = builtins.max(0, count - (int(unbiased) if correction is None else correction))
    values = input.to(float32)
    return (sum((values - mean(values, dim, True)).square(), dim, keepdim) / freedom).to(input.dtype)


@public("tk", "Tensor")
def std(
    input: Any, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """Return the standard deviation along `dim`, which is the square root of `var` with the same arguments."""
    return root_of(var(input, dim, unbiased, keepdim, correction=correction), 2)


@public("tk", "Tensor")
def norm(
    input: Any, p: float | str | None = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Return sum(|input| ** p) ** (1 / p) along `dim`, after a conversion to `dtype` if that is given.

    inf gives max(|input|), -inf gives min(|input|), 0 counts the nonzero values, and "fro" or None means 2.
    """
    order = 2 if p is None or p == "fro" else p
    if isinstance(order, str) or math.isnan(order):
        raise InputError(f"norm: p must be a number or 'fro', got {p!r}")
    input = floating(as_tensor(input, dtype))
    sizes = input.to(float32).abs()
    if order == 0:
        result = sum(where(sizes == 0, sizes, 1.0), dim, keepdim)
    elif math.isinf(order):
        result = (amax if order > 0 else amin)(sizes, dim, keepdim)
    elif order < 0:  # a single zero makes it 0, and would make its gradient NaN
        total = sum(where(sizes == 0, 1.0, sizes).pow(order), dim, keepdim)
        result = where(any(sizes == 0, dim, keepdim), 0.0, total.pow(1 / order))
    else:
        powers = sizes.pow(order) if order >= 1 else where(sizes == 0, 0.0, where(sizes == 0, 1.0, sizes).pow(order))
        result = root_of(sum(powers, dim, keepdim), order)
    return result.to(input.dtype)


def root_of(x: Tensor, order: float) -> Tensor:
    """Return x ** (1 / order), with a gradient of 0 at 0, where it would be infinite."""
    zero = x.eq(0)
    return x if order == 1 else where(zero, 0.0, where(zero, 1.0, x).pow(1 / order))


@public("tk", "Tensor")
def logsumexp(input: Any, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return log(sum(exp(input))) along `dim`, computed so that large values do not overflow."""
    input = floating(input)
    if not input.numel():  # it has no peak
        return sum(input, dim, keepdim).log()
    peak = amax(input, dim, True)
    peak = where(peak.isfinite(), peak, 0.0).detach()
    result = sum((input - peak).exp(), dim, True).log() + peak
    return result if keepdim else result.squeeze(axes_of(dim, input.ndim))


@public("tk", "Tensor")
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Return the running totals along `dim`, in the input's shape. The input is first converted to `dtype`."""
    if not input.ndim:
        return cumsum(input.unsqueeze(0), dim, dtype=dtype).squeeze(0)
    return as_tensor(RunningSum.apply(as_tensor(input, dtype), axis_of(dim, input.ndim)), dtype)


@public("tk", "Tensor")
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the largest value along `dim`, which is one dim, several, or None for all. Ties share the gradient."""
    return Peak.apply(input, axes_of(dim, input.ndim), keepdim, True)


@public("tk", "Tensor")
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the smallest value along `dim`, which is one dim, several, or None for all. Ties share the gradient."""
    return Peak.apply(input, axes_of(dim, input.ndim), keepdim, False)


@public("tk", "Tensor")
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the index of the first largest value along `dim`, or in the flattened input if `dim` is None."""
    return ArgPeak.apply(input, None if dim is None else axis_of(dim, input.ndim), keepdim, True)


@public("tk", "Tensor")
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the index of the first smallest value along `dim`, or in the flattened input if `dim` is None."""
    return ArgPeak.apply(input, None if dim is None else axis_of(dim, input.ndim), keepdim, False)


def with_indices(input: Tensor, dim: int, keepdim: bool, indices: Tensor) -> ValuesAndIndices:
    found = gather(input, dim, indices), indices
    return ValuesAndIndices(*(item if keepdim else item.squeeze(dim) for item in found))


@overload
def max(input: Tensor, dim: Tensor | None = None, *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@public("tk", "Tensor")
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False, *, out: Tensor | None = None) -> Any:
    """Return the largest value, or (values, indices) along `dim`. Given a second tensor, return their `maximum`."""
    if isinstance(dim, Tensor):
        return maximum(input, dim, out=out)
    if dim is None:
        return written_to(out, amax(input))
    if out is not None:
        raise TypeError("max along a dim takes no `out`; use the (values, indices) that it returns")
    return with_indices(input, dim, keepdim, argmax(input, dim, True))


@overload
def min(input: Tensor, dim: Tensor | None = None, *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@public("tk", "Tensor")
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False, *, out: Tensor | None = None) -> Any:
    """Return the smallest value, or (values, indices) along `dim`. Given a second tensor, return their `minimum`."""
    if isinstance(dim, Tensor):
        return minimum(input, dim, out=out)
    if dim is None:
        return written_to(out, amin(input))
    if out is not None:
        raise TypeError("min along a dim takes no `out`; use the (values, indices) that it returns")
    return with_indices(input, dim, keepdim, argmin(input, dim, True))


@public("tk", "Tensor")
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
    """Return the indices that sort the input along `dim`.

    NaN is the largest. Equal values keep their order, whatever `stable` says.
    """
    if not input.ndim:
        return argsort(input.unsqueeze(0), dim).squeeze(0)
    return Ranking.apply(input, axis_of(dim, input.ndim), descending)


@public("tk", "Tensor")
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> ValuesAndIndices:
    """Sort along `dim` as `argsort` does, and return (values, indices)."""
    return with_indices(input, dim, True, argsort(input, dim, descending))


@public("tk", "Tensor")
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """Return (values, indices) of the `k` largest values along `dim`, or of the smallest. They are always sorted."""
    axis = axis_of(dim, input.ndim)
    if not 0 <= k <= (input.shape or (1,))[axis]:
        raise ShapeError(f"topk cannot take {k} values along dim {dim} of shape {input.shape}")
    if not input.ndim:
        return sort(input)
    first = (slice(None),) * axis + (slice(k),)
    return with_indices(input, dim, True, argsort(input, dim, largest)[first].contiguous())


@public("tk", "Tensor")
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether any value along `dim` is nonzero. `dim` and `keepdim` are as in `sum`."""
    return Truth.apply(input, axes_of(dim, input.ndim), keepdim, False)


@public("tk", "Tensor")
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether every value along `dim` is nonzero. `dim` and `keepdim` are as in `sum`."""
    return Truth.apply(input, axes_of(dim, input.ndim), keepdim, True)
