"""These ops pick values by indices or a mask, and write or add values there. Repeated places are added in order."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, boolean, float32, int64, uint8
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.kernels.layout import contiguous
from trainkit.kernels.scatter import scatter_rows
from trainkit.ops.creation import arange
from trainkit.ops.declaration import public
from trainkit.ops.indexing import check_index, first_outside, gather, scatter_, whole_numbers
from trainkit.ops.inputs import axis_of, broadcast_shape
from trainkit.ops.pointwise import where
from trainkit.ops.shape import cat
from trainkit.support.arguments import one_of

Combination = Annotated[str, one_of("sum", "mean", "amax", "amin")]


class SumAtRows(Op):
    """This op adds row i of `values`, which are float32 or int64, to row places[i] of a matrix of zeros."""

    def forward(self, values: NDArray, places: NDArray, rows: int) -> NDArray:
        self.saved = (places,)
        if values.dtype == float32 and values.size:
            return scatter_rows(contiguous(values), contiguous(places), rows, values.shape[1])
        out = np.zeros((rows, values.shape[1]), values.dtype)
        np.add.at(out, places, values)
        return out

    def backward(self, grad: NDArray) -> Gradients:
        return (grad.take(self.saved[0], axis=0),)


def sums_at(values: Tensor, places: Tensor, count: int) -> Tensor:
    """Return `count` slices along dim 0, each the sum of the slices of `values` that name it in `places`.

    The caller has checked the places. The result is float32 or int64.
    """
    rows = values.to(float32 if values.dtype in FLOATS else int64).reshape(len(values), math.prod(values.shape[1:]))
    return SumAtRows.apply(rows, places, count).reshape(count, *values.shape[1:])


def _positions(input: Tensor) -> Tensor:
    """Return each value's place in the flattened input."""
    return arange(input.numel()).view(input.shape)


def _check_dtype(owner: str, input: Tensor, source: Tensor) -> None:
    if source.is_floating_point() and not input.is_floating_point():
        raise ShapeError(f"{owner} cannot put {source.dtype} values into a tensor of {input.dtype}; convert one first")


def _places_and_values(owner: str, input: Tensor, dim: int, index: Any, src: Tensor) -> tuple[Tensor, Tensor]:
    """Return the places in the flattened input that a scatter reaches, and the value that it brings to each."""
    index = whole_numbers(owner, "indices", index)
    index, src = _with_a_dim(index), _with_a_dim(src)
    if index.ndim != src.ndim or any(wanted > there for wanted, there in zip(index.shape, src.shape, strict=True)):
        raise ShapeError(f"{owner} needs a value for each place of an index of shape {index.shape}, got {src.shape}")
    _check_dtype(owner, input, src)
    check_index(owner, input.shape or (1,), dim, index._values())
    places = gather(_positions(input), dim, index)
    return places.reshape(-1), (src if src.shape == index.shape else src[tuple(map(slice, index.shape))]).reshape(-1)


@public("tk", "Tensor")
def scatter(input: Tensor, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Tensor:
    """Return a copy with `src`, a tensor or a number, at `index` along `dim`, as `scatter_` writes it."""
    return scatter_(input.clone(), dim, index, src, value=value)


@public("tk", "Tensor", in_place=True)
def scatter_add(input: Tensor, dim: int, index: Any, src: Tensor) -> Tensor:
    """Return a copy to which `src` is added at `index` along `dim`.

    result[i, index[i, j]] += src[i, j]  # for a matrix and dim=1
    """
    places, values = _places_and_values("scatter_add", input, dim, index, src)
    return (input + sums_at(values, places, input.numel()).view(input.shape)).to(input.dtype)


@public("tk", "Tensor", in_place=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Any, src: Tensor, reduce: Combination, *, include_self: bool = True
) -> Tensor:
    """Do as `scatter_add` does, but combine the values at each place by "sum", "mean", "amax" or "amin".

    The input's own value there counts too if `include_self`. Places that get nothing keep theirs.
    """
    places, values = _places_and_values("scatter_reduce", input, dim, index, src)
    size, own = input.numel(), input.reshape(-1)
    if include_self:
        places, values = cat([arange(size), places]), cat([own, values])
    if reduce in ("amax", "amin"):
        combined = _peaks_at(values, places, size, reduce == "amax")
    else:
        combined = sums_at(values, places, size)
    counts = sums_at(places.new_ones(places.shape), places, size)
    if reduce == "mean":
        combined = combined.div(counts.clamp(min=1), rounding_mode=None if input.is_floating_point() else "floor")
    return where(counts > 0, combined, own).to(input.dtype).view(input.shape)


def _peaks_at(values: Tensor, places: Tensor, count: int, largest: bool) -> Tensor:
    """Return the largest or smallest of the values at each place. NaN wins, and ties share the gradient."""
    turned = values.is_floating_point() and not largest  # NaN sorts as the largest
    order = (-values if turned else values).argsort(0, descending=largest or turned)
    order = order[places[order].argsort(0)]  # by place, and the winner first in each
    in_order = places[order]
    is_first = cat([in_order[:1] >= 0, in_order[1:] != in_order[:-1]])
    peaks = sums_at(where(is_first, values.detach()[order], 0), in_order, count)
    if not values.requires_grad:
        return peaks
    is_winner = values == peaks[places]
    zeros = where(is_winner & values.isfinite(), values - values.detach(), 0.0)  # these only carry the gradient
    return peaks + sums_at(zeros, places, count) / sums_at(is_winner, places, count).clamp(min=1)


def _listed_slices(owner: str, input: Tensor, dim: int, index: Any, source: Tensor | None = None) -> tuple[int, Tensor]:
    """Return the axis and the vector of indices, once it is sure that `source` has a slice of the input's for each."""
    axis, index = axis_of(dim, input.ndim), whole_numbers(owner, "indices", index)
    if index.ndim > 1:
        raise ShapeError(f"{owner} takes a vector of indices, got shape {index.shape}")
    if source is not None:
        wanted = (*input.shape[:axis], index.numel(), *input.shape[axis + 1 :])
        if (source.shape or (1,)) != wanted:
            raise ShapeError(f"{owner} needs a source of shape {wanted} for these indices, got {source.shape}")
        if (bad := first_outside(index._values(), (input.shape or (1,))[axis])) is not None:
            raise IndexError(f"{owner}: index {bad} is outside dim {dim} of shape {input.shape}")
        _check_dtype(owner, input, source)
    return axis, index.reshape(-1)


def _with_a_dim(x: Tensor) -> Tensor:
    return x if x.ndim else x.unsqueeze(0)


@public("tk", "Tensor", in_place=True)
def index_add(input: Tensor, dim: int, index: Any, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Return a copy in which alpha times slice i of `source` along `dim` is added to slice index[i]."""
    axis, index = _listed_slices("index_add", input, dim, index, source)
    sums = sums_at(_with_a_dim(source).movedim(axis, 0), index, _with_a_dim(input).shape[axis]).movedim(0, axis)
    alpha = alpha if input.is_floating_point() else int(alpha)
    return input.add(sums.reshape(input.shape), alpha=alpha).to(input.dtype).contiguous()


@public("Tensor")
def index_copy_(input: Tensor, dim: int, index: Any, source: Tensor) -> Tensor:
    """Overwrite slice index[i] along `dim` with slice i of `source`, and return this tensor."""
    axis, index = _listed_slices("index_copy", input, dim, index, source)
    _with_a_dim(input)[(slice(None),) * axis + (index,)] = source
    return input


@public("tk", "Tensor")
def index_copy(input: Tensor, dim: int, index: Any, source: Tensor) -> Tensor:
    """Return a copy in which slice index[i] along `dim` is slice i of `source`."""
    return index_copy_(input.clone(), dim, index, source)


@public("tk", "Tensor", in_place=True)
def index_fill(input: Tensor, dim: int, index: Any, value: Any) -> Tensor:
    """Return a copy in which the slices along `dim` that `index` lists hold the number `value`."""
    axis, index = _listed_slices("index_fill", input, dim, index)
    is_listed = input.new_zeros(_with_a_dim(input).shape[axis], dtype=boolean)
    is_listed[index] = True
    return input.masked_fill(is_listed.view([-1 if i == axis else 1 for i in range(input.ndim)]), value)


@public("Tensor")
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Set self[indices] to `values`, or with `accumulate` add them there, and return this tensor."""
    if not accumulate:
        input[tuple(indices)] = values
        return input
    _check_dtype("index_put", input, values)
    places = _positions(input)[tuple(indices)]
    sums = sums_at(values.expand(places.shape).reshape(-1), places.reshape(-1), input.numel())
    return input.add_(sums.view(input.shape).to(input.dtype))


@public("tk", "Tensor")
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Return a copy with `values` at `indices`, or with `accumulate` added there."""
    return index_put_(input.clone(), indices, values, accumulate)


def _with_mask(owner: str, input: Tensor, mask: Any) -> tuple[Tensor, Tensor]:
    """Return the input and a boolean mask, broadcast to one shape."""
    mask = as_tensor(mask)
    if mask.dtype not in (boolean, uint8):
        raise ShapeError(f"{owner} takes a mask of booleans, got {mask.dtype}; compare first, as in x > 0")
    shape = broadcast_shape(input, mask)
    return input.expand(shape), mask.bool().expand(shape)


@public("tk", "Tensor")
def masked_select(input: Tensor, mask: Any) -> Tensor:
    """Return a vector of the values where the boolean `mask` is true, with broadcasting."""
    input, mask = _with_mask("masked_select", input, mask)
    return input[mask]


@public("tk", "Tensor", in_place=True)
def masked_scatter(input: Tensor, mask: Any, source: Tensor) -> Tensor:
    """Return a copy in which the places where `mask` is true take the first values of `source`, in order."""
    input, mask = _with_mask("masked_scatter", input, mask)
    _check_dtype("masked_scatter", input, source)
    if (count := np.count_nonzero(mask._values())) > source.numel():
        raise ShapeError(f"masked_scatter needs {count} values for its mask, got {source.numel()}")
    turns = mask.reshape(-1).cumsum(0).view(mask.shape)  # from 1, so a spare value goes first
    return where(mask, cat([input.new_zeros(1), source.reshape(-1).to(input.dtype)])[turns], input).contiguous()


@public("tk", "Tensor")
def take(input: Tensor, index: Any) -> Tensor:
    """Return the values at the places `index` of the flattened input, in the shape of `index`."""
    index = whole_numbers("take", "indices", index)
    return input.reshape(-1)[index.reshape(-1)].reshape(index.shape)


@public("tk", "Tensor")
def take_along_dim(input: Tensor, indices: Any, dim: int | None = None) -> Tensor:
    """Return `gather` along `dim`, with the other dims broadcast. Without `dim`, both are flattened first."""
    indices = whole_numbers("take_along_dim", "indices", indices)
    if dim is None:
        return take(input, indices.reshape(-1))
    axis = axis_of(dim, input.ndim)
    if indices.ndim != input.ndim:
        raise ShapeError(f"take_along_dim needs as many dims in both, got shapes {input.shape} and {indices.shape}")
    if not input.ndim:
        return gather(input, dim, indices)
    first = (slice(None),) * axis + (slice(0),)
    shape = broadcast_shape(input._array[first], indices._array[first])
    indices = where(indices < 0, indices + input.shape[axis], indices)
    input, indices = (x.expand(*shape[:axis], -1, *shape[axis + 1 :]) for x in (input, indices))
    return gather(input, dim, indices)
