"""These reductions are composed of those in `reduction.py`, whose `dim` and `keepdim` they share."""

import math
from typing import Annotated, Any, NamedTuple, overload

from trainkit.core.dtypes import FLOATS, DType, float32, int64
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError, brief
from trainkit.ops import reduction
from trainkit.ops.composed_arithmetic import lerp
from trainkit.ops.counting import searchsorted
from trainkit.ops.creation import arange
from trainkit.ops.declaration import public
from trainkit.ops.inputs import Dims, axis_of, check_shape, floating
from trainkit.ops.pointwise import where
from trainkit.ops.reduction import ValuesAndIndices, with_indices
from trainkit.ops.shape import cat
from trainkit.support.arguments import one_of

Interpolation = Annotated[str, one_of("linear", "lower", "higher", "nearest", "midpoint")]


class MinAndMax(NamedTuple):
    """This pair holds the smallest values and the largest."""

    min: Tensor
    max: Tensor


def _lines(input: Tensor, dim: int | None) -> Tensor:
    """Return the input with `dim` as its last dim, or flattened if there is none."""
    axis = axis_of(dim or 0, input.ndim)
    return input.reshape(-1) if dim is None or not input.ndim else input.movedim(axis, -1)


def _reduced_shape(input: Tensor, dim: int | None, keepdim: bool) -> list[int]:
    axes = range(input.ndim) if dim is None else [axis_of(dim, input.ndim)]
    return [1 if axis in axes else size for axis, size in enumerate(input.shape) if keepdim or axis not in axes]


def _restored(lines: Tensor, input: Tensor, dim: int) -> Tensor:
    """Undo `_lines`, for a result in the input's shape."""
    return lines.movedim(-1, dim).reshape(input.shape).contiguous()


def _wide_lines(input: Tensor, dim: int | None, dtype: DType | None) -> tuple[Tensor, DType]:
    """Return a copy of the lines as float32 or int64, and the dtype of a result that is computed from them."""
    input = as_tensor(input, dtype)
    is_float = input.dtype in FLOATS
    return _lines(input, dim).to(float32 if is_float else int64).clone(), input.dtype if is_float or dtype else int64


@public("tk", "Tensor")
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Multiply the values along `dim`, or all of them. Booleans and whole numbers give int64."""
    factors, dtype = _wide_lines(input, dim, dtype)
    while (length := factors.shape[-1]) != 1:  # neighbours are multiplied, in an order that the length alone decides
        if length % 2 or not length:
            factors = cat([factors, factors.new_ones(*factors.shape[:-1], 1)], -1)
        if length:
            factors = factors[..., ::2] * factors[..., 1::2]
    return factors.reshape(_reduced_shape(input, dim, keepdim)).to(dtype).contiguous()


@public("tk", "Tensor")
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Return the running products along `dim`, in the input's shape."""
    products, dtype = _wide_lines(input, dim, dtype)
    for reach in _doublings(products.shape[-1]):
        products = cat([products[..., :reach], products[..., reach:] * products[..., :-reach]], -1)
    return _restored(products, input, dim).to(dtype)


def _doublings(length: int) -> list[int]:
    """Return 1, 2, 4 and so on. A running result that reaches back by each in turn has covered the whole length."""
    return [1 << power for power in range(max(length - 1, 0).bit_length())]


def _running_peaks(input: Tensor, dim: int, largest: bool) -> ValuesAndIndices:
    lines = _lines(input.detach(), dim)
    places = arange(lines.shape[-1]).expand(lines.shape).clone()
    for reach in _doublings(lines.shape[-1]):
        peaks = lines.gather(-1, places)
        later, earlier = peaks[..., reach:], peaks[..., :-reach]
        later_wins = later.isnan() | (later >= earlier if largest else later <= earlier)
        places = cat([places[..., :reach], where(later_wins, places[..., reach:], places[..., :-reach])], -1)
    return with_indices(input, dim, True, _restored(places, input, dim))


@public("tk", "Tensor")
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """Return (values, indices) of the largest value so far along `dim`. The latest of equal values counts."""
    return _running_peaks(input, dim, True)


@public("tk", "Tensor")
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """Return (values, indices) of the smallest value so far along `dim`. The latest of equal values counts."""
    return _running_peaks(input, dim, False)


def _sorting_order(owner: str, input: Tensor, dim: int | None) -> Tensor:
    lines = _lines(input, dim)
    if not lines.shape[-1]:
        raise ShapeError(f"{owner} needs at least one value, got shape {input.shape} and dim={dim}")
    return lines.argsort(-1)


@public("tk", "Tensor")
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """Return (values, indices) of the `k`th smallest value along `dim`, counted from 1."""
    order = _sorting_order("kthvalue", input, dim)
    if not 1 <= k <= order.shape[-1]:
        raise ShapeError(f"kthvalue: k must be from 1 to {order.shape[-1]} for shape {input.shape}, got {k}")
    return with_indices(input, dim, keepdim, order[..., k - 1].reshape(_reduced_shape(input, dim, True)).clone())


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@public("tk", "Tensor")
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the median of all values, or (values, indices) along `dim`. Of two in the middle, it is the lower.

    Any NaN makes it NaN.
    """
    order, lines = _sorting_order("median", input, dim), _lines(input, dim)
    is_nan = lines.isnan()
    places = where(is_nan.any(-1), is_nan.argmax(-1), order[..., (order.shape[-1] - 1) // 2])
    if dim is not None:
        return with_indices(input, dim, keepdim, places.reshape(_reduced_shape(input, dim, True)).contiguous())
    middle = lines.gather(0, places)
    if not input.requires_grad:
        return middle
    return where((lines == middle) | is_nan, lines, -math.inf).amax()  # so that equal values share the gradient


@public("tk", "Tensor")
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """Return (values, indices) of the commonest value along `dim`: the smallest such value, at its last place."""
    order = _sorting_order("mode", input, dim)
    ordered = _lines(input.detach(), dim).gather(-1, order)
    equal_ones_before = arange(order.shape[-1]) - searchsorted(ordered, ordered)
    places = order.gather(-1, equal_ones_before.argmax(-1, True))
    return with_indices(input, dim, keepdim, places.reshape(_reduced_shape(input, dim, True)).contiguous())


@public("tk", "Tensor")
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: Interpolation = "linear"
) -> Tensor:
    """Return the value that a share `q` of those along `dim` lie below. A vector of shares adds a first dim.

    Between two values it interpolates linearly, or takes the "lower", "higher", "nearest" or "midpoint".
    """
    input, q = floating(input), as_tensor(q, float32)
    if q.ndim > 1 or not ((q._values() >= 0) & (q._values() <= 1)).all():
        raise InputError(f"quantile: q must be a number from 0 to 1 or a vector of them, got {brief(q)}")
    ordered = _lines(input, dim).gather(-1, _sorting_order("quantile", input, dim))
    last = ordered.shape[-1] - 1
    ranks = where(ordered[..., -1:].isnan(), float(last), q.reshape(-1) * last)  # NaN is sorted last, and wins
    lower, nearest, higher = (
        ordered.gather(-1, rounded.long().clamp(max=last)) for rounded in (ranks.floor(), ranks.round(), ranks.ceil())
    )
    if interpolation in ("linear", "midpoint"):
        result = lerp(lower, higher, ranks - ranks.floor() if interpolation == "linear" else 0.5).to(input.dtype)
    else:
        result = {"lower": lower, "nearest": nearest, "higher": higher}[interpolation]
    return result.movedim(-1, 0).reshape([*q.shape, *_reduced_shape(input, dim, keepdim)])


@public("tk")
def var_mean(
    input: Any, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    """Return `var` with these arguments, and the mean."""
    variance = reduction.var(input, dim, unbiased, keepdim, correction=correction)
    return variance, reduction.mean(input, None if isinstance(dim, bool) else dim, keepdim)


@public("tk")
def std_mean(
    input: Any, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    """Return `std` with these arguments, and the mean."""
    variance, mean = var_mean(input, dim, unbiased, keepdim, correction=correction)
    return reduction.root_of(variance, 2), mean


@public("tk", "Tensor")
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """Return the smallest and the largest values along `dim`."""
    return MinAndMax(input.amin(dim, keepdim), input.amax(dim, keepdim))


@public("tk", "Tensor")
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Return the number of values along `dim` that are not 0."""
    return (input != 0).sum(dim)


@public("tk", "Tensor")
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Return the sum of the values along `dim` that are not NaN."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype=dtype)


@public("tk", "Tensor")
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """Return the mean of the values along `dim` that are not NaN."""
    input = floating(as_tensor(input, dtype))
    return (nansum(input, dim, keepdim, dtype=float32) / (~input.isnan()).sum(dim, keepdim)).to(input.dtype)


@public("tk", "Tensor")
def cov(
    input: Tensor, *, correction: float = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """Return the covariance matrix of the variables in the rows of (variables, observations), or a vector's `var`.

    `fweights` says how many times each observation occurred, and `aweights` how much each matters.
    """
    if input.ndim > 2:
        raise ShapeError(f"cov takes (variables, observations), got shape {input.shape}")
    rows = floating(input).float().reshape((1, 1, *input.shape)[-2:])
    check_shape("cov", "vector fweights", fweights, rows.shape[1:])
    check_shape("cov", "vector aweights", aweights, rows.shape[1:])
    importance = 1.0 if aweights is None else aweights
    weights = rows.new_ones(rows.shape[1]) * (1.0 if fweights is None else fweights) * importance
    total = weights.sum()
    deviations = rows - (rows * weights).sum(1, True) / total
    freedom = total - correction * (weights * importance).sum() / total
    return ((deviations * weights) @ deviations.T / freedom.clamp(min=0)).squeeze().to(floating(input).dtype)


@public("tk", "Tensor")
def corrcoef(input: Tensor) -> Tensor:
    """Return Pearson's correlation for each pair of the rows of (variables, observations)."""
    covariances = cov(input)
    spreads = covariances.diag().sqrt() if covariances.ndim else covariances.sqrt()
    return (covariances / spreads.unsqueeze(-1) / spreads).clamp(-1, 1).reshape(covariances.shape)
