"""Making tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, NDArray, Shape, as_array, as_dtype, cast, float32, int64, promote
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Device, Tensor, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.layout import canonical_order, empty_in_order, weight_order
from trainkit.kernels.memory import dry_run
from trainkit.ops.inputs import operand, sizes_of


def _finish(
    array: NDArray, dtype: DType | None = None, device: str | None = None, requires_grad: bool = False
) -> Tensor:
    """Every constructor takes these three options."""
    Device(device or "cpu")
    return wrap(array if dtype is None else cast(array, as_dtype(dtype))).requires_grad_(requires_grad)


def _shape(sizes: tuple[Any, ...]) -> Shape:
    shape = sizes_of(sizes)
    if min(shape, default=0) < 0:
        raise ShapeError(f"a shape has no negative sizes, got {shape}")
    return shape


def tensor(data: Any, dtype: DType | None = None, **options: Any) -> Tensor:
    """A copy of the data. float64 becomes float32."""
    values = np.asarray(data)
    if dtype is None or values.dtype != np.float64:  # going through float32 would round twice
        values = np.array(as_array(values), order="K")
    return _finish(values, dtype, **options)


def from_numpy(array: NDArray) -> Tensor:
    """A tensor in the array's own memory. float64 is copied to float32."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, got {type(array).__name__}; use tk.tensor for other data")
    return wrap(as_array(array))


def full(size: Any, fill_value: Any, dtype: DType | None = None, **options: Any) -> Tensor:
    value, shape = operand(fill_value), _shape((size,))
    value = value.item() if isinstance(value, Tensor) else value
    out = empty_in_order(shape, tuple(range(len(shape))), as_dtype(dtype or promote(value)))
    if not dry_run.active:
        out.fill(value)
    return _finish(out, **options)


def zeros(size: Any = (), *more: int, dtype: DType | None = None, **options: Any) -> Tensor:
    return full(_shape((size, *more)), 0.0, dtype, **options)


def ones(size: Any = (), *more: int, dtype: DType | None = None, **options: Any) -> Tensor:
    return full(_shape((size, *more)), 1.0, dtype, **options)


def empty(*size: Any, **options: Any) -> Tensor:
    """Zeros: leftover memory could make a run differ from the last."""
    return zeros(*size, **options)


def empty_weight(*shape: int) -> Tensor:
    """A weight to be initialised, laid out as the kernels read it."""
    return wrap(empty_in_order(shape, weight_order(len(shape)) if len(shape) > 1 else canonical_order(1)))


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    return _finish(np.eye(n, m, dtype=float32), **options)


def arange(start: Any, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    start, end = (0, start) if end is None else (start, end)
    start, end, step = (np.asarray(value).item() for value in (start, end, step))
    if step == 0:
        raise InputError("arange needs a step that is not 0")
    values = start + np.arange(max(0, math.ceil((end - start) / step))) * step
    return _finish(values.astype(promote(start, end, step)), **options)


def linspace(start: float, end: float, steps: int, **options: Any) -> Tensor:
    along = np.arange(steps) / max(steps - 1, 1)
    return _finish((start * (1 - along) + end * along).astype(float32), **options)


def rand(size: Any = (), *more: int, generator: Generator | None = None, **options: Any) -> Tensor:
    return _finish((generator or rng()).random(_shape((size, *more))), **options)


def randn(size: Any = (), *more: int, generator: Generator | None = None, **options: Any) -> Tensor:
    return _finish((generator or rng()).normal(size=_shape((size, *more))), **options)


def randint(*bounds: Any, size: Any = None, generator: Generator | None = None, **options: Any) -> Tensor:
    """randint(high, size) or randint(low, high, size)."""
    if size is None:
        *limits, size = bounds
        bounds = tuple(limits)
    low, high = (0, *bounds)[-2:]
    return _finish((generator or rng()).integers(low, high, _shape((size,))), **options)


def randperm(n: int, generator: Generator | None = None, **options: Any) -> Tensor:
    return _finish((generator or rng()).permutation(n).astype(int64), **options)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def make_like(input: Tensor, *args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        return make(input.shape, *args, dtype=dtype or input.dtype, **options)

    make_like.__name__ = make_like.__qualname__ = f"{make.__name__}_like"
    return make_like


zeros_like, ones_like, empty_like, full_like = _like(zeros), _like(ones), _like(empty), _like(full)
rand_like, randn_like = _like(rand), _like(randn)
