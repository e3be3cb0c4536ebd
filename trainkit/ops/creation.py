"""These functions make new tensors."""

import math
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import DType, NDArray, Shape, as_array, as_dtype, cast, float32, int64, promote
from trainkit.core.memory_format import check_memory_format
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Device, Tensor, around, listed_values, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.layout import canonical_order, empty_in_order, weight_order
from trainkit.kernels.memory import dry_run
from trainkit.ops.declaration import named, public
from trainkit.ops.inputs import operand, sizes_of
from trainkit.ops.pointwise import pow


class Options(TypedDict, total=False):
    """Every constructor takes these options. The device must be the CPU, and the last two have no effect."""

    device: str | None
    requires_grad: bool
    pin_memory: bool
    memory_format: Any


class OptionsWithDType(Options, total=False):
    """These are the options of constructors that take `dtype` by name only."""

    dtype: DType | None


def _finish(
    array: NDArray,
    dtype: DType | None = None,
    device: str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: Any = None,
) -> Tensor:
    check_memory_format(memory_format)
    Device(device or "cpu")
    return wrap(array if dtype is None else cast(array, as_dtype(dtype))).requires_grad_(requires_grad)


def _shape(sizes: tuple[Any, ...]) -> Shape:
    shape = sizes_of(sizes)
    if min(shape, default=0) < 0:
        raise ShapeError(f"a shape has no negative sizes, got {shape}")
    return shape


@public("tk")
def tensor(data: Any, dtype: DType | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a new tensor with a copy of `data`: a number, nested lists, an array or a tensor.

    Without `dtype` it keeps the data's, except that float64 becomes float32.
    """
    result = _finish(np.array(listed_values(data, dtype), order="K"), dtype, **options)
    if isinstance(data, Tensor):
        return _laid_out_like(data, result)
    result._strides = strides.of_array(result._array)
    return result


def _laid_out_like(input: Tensor, result: Tensor) -> Tensor:
    """Give a new tensor the nominal strides that a clone of the input would have."""
    if input._strides is not None:
        result._strides = strides.like_operands(result.shape, [(input.shape, input._strides)])
    return result


@public("tk")
def from_numpy(array: NDArray) -> Tensor:
    """Return a tensor that shares the array's memory. An array of float64 is copied to float32."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, got {type(array).__name__}; use tk.tensor for other data")
    return around(as_array(array))


@public("tk")
def full(size: Any, fill_value: Any, dtype: DType | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of shape `size` that holds `fill_value` everywhere. The dtype defaults to the value's."""
    value, shape = operand(fill_value), _shape((size,))
    value = value.item() if isinstance(value, Tensor) else value
    out = empty_in_order(shape, tuple(range(len(shape))), as_dtype(dtype or promote(value)))
    if not dry_run.active:
        out.fill(value)
    return _finish(out, **options)


@public("tk")
def zeros(size: Any = (), *more: int, dtype: DType | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of zeros, float32 by default. Give the sizes one by one or as one sequence."""
    return full(_shape((size, *more)), 0.0, dtype, **options)


@public("tk")
def ones(size: Any = (), *more: int, dtype: DType | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of ones, float32 by default. Give the sizes one by one or as one sequence."""
    return full(_shape((size, *more)), 1.0, dtype, **options)


@public("tk")
def empty(*size: Any, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return zeros, as `zeros` does, because leftover memory could make a run differ from the last."""
    return zeros(*size, **options)


def empty_weight(*shape: int) -> Tensor:
    """Return a weight that is yet to be initialised, laid out as the kernels read it."""
    return wrap(empty_in_order(shape, weight_order(len(shape)) if len(shape) > 1 else canonical_order(1)))


@public("tk")
def eye(n: int, m: int | None = None, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return a matrix of shape (n, m) with ones on its diagonal and zeros elsewhere. `m` defaults to `n`."""
    return _finish(np.eye(n, m, dtype=float32), **options)


def _bounds(start: Any, end: Any, options: OptionsWithDType) -> tuple[Any, Any, bool]:
    """Return the ends of a range as Python numbers, and whether they were cut to whole ones because the dtype is."""
    start, end = np.asarray(start).item(), np.asarray(end).item()
    is_whole = as_dtype(options.get("dtype") or float32).kind in "iu"
    return (int(start), int(end), True) if is_whole else (start, end, False)


@public("tk")
def arange(start: Any, end: Any = None, step: Any = 1, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return the numbers from `start` up to, but not, `end`, `step` apart. `arange(n)` gives 0 to n - 1."""
    start, end, is_whole = _bounds(0, start, options) if end is None else _bounds(start, end, options)
    step = np.asarray(step).item()
    if step == 0:
        raise InputError("arange needs a step that is not 0")
    values = start + np.arange(max(0, math.ceil((end - start) / step))) * step
    return _finish(values.astype(int64 if is_whole else promote(start, end, step)), **options)


@public("tk")
def linspace(start: float, end: float, steps: int, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, is_whole = _bounds(start, end, options)
    if is_whole:
        return _finish((start + np.arange(steps) * (end - start) / max(steps - 1, 1)).astype(int64), **options)
    along = np.arange(steps) / max(steps - 1, 1)
    return _finish((start * (1 - along) + end * along).astype(float32), **options)


@public("tk")
def logspace(start: float, end: float, steps: int, base: float = 10.0, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return `base` to the power of each of `linspace(start, end, steps)`."""
    start, end, _ = _bounds(start, end, options)
    return tensor(pow(float(base), linspace(start, end, steps)), **options)


@public("tk")
def rand(size: Any = (), *more: int, generator: Generator | None = None, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return a tensor of the given sizes, drawn uniformly from 0 up to, but not, 1."""
    return _finish((generator or rng()).random(_shape((size, *more))), **options)


@public("tk")
def randn(
    size: Any = (), *more: int, generator: Generator | None = None, **options: Unpack[OptionsWithDType]
) -> Tensor:
    """Return a tensor of the given sizes, drawn from the normal distribution with mean 0 and variance 1."""
    return _finish((generator or rng()).normal(size=_shape((size, *more))), **options)


@public("tk")
def randint(
    *bounds: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[OptionsWithDType]
) -> Tensor:
    """Return whole numbers drawn uniformly from `low` up to, but not, `high`.

    Call it as `randint(low, high, size)`, or as `randint(high, size)` to start from 0.
    """
    if size is None:
        *limits, size = bounds
        bounds = tuple(limits)
    low, high = (0, *bounds)[-2:]  # a single bound is `high`, and `low` is then 0
    return _finish((generator or rng()).integers(low, high, _shape((size,))), **options)


@public("tk")
def randperm(n: int, generator: Generator | None = None, **options: Unpack[OptionsWithDType]) -> Tensor:
    """Return the whole numbers from 0 to n - 1 in a random order."""
    return _finish((generator or rng()).permutation(n).astype(int64), **options)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def make_like(input: Tensor, *args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        return _laid_out_like(input, make(input.shape, *args, dtype=dtype or input.dtype, **options))

    docstring = f"Call `{make.__name__}` with the input's shape and, unless `dtype` is given, its dtype."
    return public("tk")(named(make_like, f"{make.__name__}_like", docstring))


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def make_new(input: Tensor, *args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        return make(*args, dtype=dtype or input.dtype, **options)

    docstring = f"Call `tk.{make.__name__}` with this tensor's dtype, unless `dtype` is given."
    return public("Tensor")(named(make_new, f"new_{make.__name__}", docstring))


zeros_like, ones_like, empty_like, full_like = _like(zeros), _like(ones), _like(empty), _like(full)
rand_like, randn_like = _like(rand), _like(randn)
new_zeros, new_ones, new_full, new_tensor = _new(zeros), _new(ones), _new(full), _new(tensor)
new_empty = _new(empty)
