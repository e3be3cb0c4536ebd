"""These ops find and count values: which ones occur, how often, and between which bounds each lies."""

from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import NDArray, int32, int64
from trainkit.core.tensor import Tensor, around, as_tensor, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.ops.creation import full, zeros
from trainkit.ops.declaration import public
from trainkit.ops.indexing import whole_numbers
from trainkit.ops.inputs import axis_of, floating, wide
from trainkit.ops.pointwise import where
from trainkit.ops.scattering import sums_at
from trainkit.support.arguments import Count, one_of

Side = Annotated[str | None, one_of("left", "right", None)]


def _distinct(input: Tensor, dim: int | None, sort: bool, return_inverse: bool, return_counts: bool) -> Any:
    """Keep the first of each run of equal values, or of equal slices along `dim`, perhaps after sorting them."""
    values, axis = input._read("unique"), axis_of(dim or 0, input.ndim)
    items = values.reshape(-1) if dim is None else np.moveaxis(np.atleast_1d(values), axis, 0)
    rows: NDArray = wide(items).reshape(len(items), items.size // max(len(items), 1))
    order = np.lexsort(rows.T[::-1]) if sort and rows.size else np.arange(len(rows))
    starts_run = np.ones(len(rows), bool)
    starts_run[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    inverse = np.empty(len(rows), int64)
    inverse[order] = starts_run.cumsum() - 1
    found = [np.moveaxis(np.ascontiguousarray(items[order[starts_run]]), 0, axis)]
    if return_inverse:
        found.append(inverse.reshape(values.shape) if dim is None else inverse)
    if return_counts:
        found.append(np.bincount(inverse).astype(int64))
    return tuple(map(around, found)) if len(found) > 1 else around(found[0])


@public("tk", "Tensor")
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct values, or the distinct slices along `dim`. They are always sorted, and need no gradient.

    `return_inverse` adds each value's place among them, and `return_counts` adds how often each occurs.
    """
    return _distinct(input, dim, True, return_inverse, return_counts)


@public("tk", "Tensor")
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Return one value for each run of equal neighbours. The options are those of `unique`."""
    return _distinct(input, dim, False, return_inverse, return_counts)


@public("tk", "Tensor")
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Count how often each of 0, 1, 2 and so on occurs in a vector, or add up the `weights` of its places."""
    bins = whole_numbers("bincount", "values", input)
    values = bins._read("bincount")
    if values.ndim != 1 or (weights is not None and weights.shape != values.shape):
        raise ShapeError(f"bincount takes a vector, and weights of the same shape; got shape {values.shape}")
    if (lowest := min(int(values.min(initial=0)), minlength)) < 0:
        raise InputError(f"bincount takes values and a minlength of 0 or more, got {lowest}")
    if weights is None:
        return wrap(np.bincount(values, minlength=minlength).astype(int64, copy=False))
    return sums_at(floating(weights), bins, max(int(values.max(initial=-1)) + 1, minlength))


@public("tk", "Tensor")
def histc(input: Tensor, bins: Count = 100, min: float = 0, max: float = 0) -> Tensor:
    """Count the values in each of `bins` equal parts of the range from `min` to `max`, which default to the data's."""
    values = wide(floating(input)._read("histc")).reshape(-1)
    low, high = np.array([values.min(), values.max()] if min == max and values.size else [min, max], np.float32)
    if not (low <= high and np.isfinite([low, high]).all()):
        raise InputError(f"histc needs a finite range that rises, got {low} to {high}")
    low, high = (low - 1, high + 1) if low == high else (low, high)
    inside = values[(values >= low) & (values <= high)]
    places = ((inside - low) * bins / (high - low)).astype(int64).clip(max=bins - 1)
    return as_tensor(np.bincount(places, minlength=bins), floating(input).dtype)


@public("tk")
def searchsorted(
    sorted_sequence: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Side = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return the place along the sorted last dim at which each value would have to go in to keep the order.

    That is before any equal values, or after them if `right` or `side="right"`. The sequence is a vector, or has the
    values' leading dims. One that is not sorted needs its `argsort` as `sorter`.
    """
    lines, values = sorted_sequence.detach(), as_tensor(values)
    if not lines.ndim or (lines.ndim > 1 and lines.shape[:-1] != values.shape[:-1]):
        raise ShapeError(f"searchsorted cannot look for values of shape {values.shape} in sequences of {lines.shape}")
    if right and side == "left":
        raise InputError("searchsorted was given right=True and side='left'; give one of them")
    lines = lines if sorter is None else lines.gather(-1, sorter)
    wanted, length = values.reshape(-1) if lines.ndim == 1 else values, lines.shape[-1]
    low, high = zeros(wanted.shape, dtype=int64), full(wanted.shape, length)
    for _ in range(length.bit_length()):  # all values are bisected at once
        middle = (low + high) // 2
        bound = lines.gather(-1, middle.clamp(max=length - 1))
        is_before = (low == high) | (bound > wanted if right or side == "right" else bound >= wanted)
        low, high = where(is_before, low, middle + 1), where(is_before, middle, high)
    return low.reshape(values.shape).contiguous().to(int32 if out_int32 else int64)


@public("tk")
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """Return how many of the rising `boundaries` lie below each value. With `right`, equal ones count too."""
    if boundaries.ndim != 1:
        raise ShapeError(f"bucketize takes a vector of boundaries, got shape {boundaries.shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@public("tk")
def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Return whether each of `elements` is among `test_elements`, or with `invert` whether it is not.

    The result is right with repeated values too, whatever `assume_unique` says.
    """
    elements, known = as_tensor(elements), as_tensor(test_elements).detach().reshape(-1).sort().values
    if not len(known):
        return full(elements.shape, invert)
    wanted = elements.reshape(-1)
    at_or_above = known.nan_to_num(np.inf, np.inf, -np.inf)
    is_known = known.gather(0, searchsorted(at_or_above, wanted).clamp(max=len(known) - 1)) == wanted
    return (~is_known if invert else is_known).view(elements.shape)


@public("tk", "Tensor")
def argwhere(input: Tensor) -> Tensor:
    """Return the indices of the nonzero values, as (count, ndim)."""
    return input.nonzero()
