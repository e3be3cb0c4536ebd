"""These functions check and convert what ops are given: tensors, dims, sizes and shapes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, DType, NDArray, Shape, boolean, cast, float32, promote
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.layout import contiguous

Dims = int | Sequence[int] | None


def operand(value: Any) -> Any:
    """Return a tensor, or else a Python number, which will take its dtype from the tensor beside it."""
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, Tensor | int | float) else as_tensor(value)


def whole_value(number: float, dtype: DType) -> int:
    """Return a Python number as a dtype of whole numbers or booleans holds it, and refuse one that does not fit."""
    if dtype == boolean:
        return bool(number)
    limits = np.iinfo(dtype)
    if not limits.min <= number <= limits.max:
        raise InputError(f"{number} does not fit in {dtype}; convert the tensor first, with .long() or .float()")
    return int(number)


def floating(x: Any) -> Tensor:
    """Return `x` as a tensor of floats. Whole numbers become float32."""
    tensor = as_tensor(x)
    return tensor if tensor._array.dtype in FLOATS else tensor.to(float32)


def common_dtype(*operands: Any) -> DType:
    """Return the dtype of a result of these tensors and numbers."""
    return promote(*(item._array if isinstance(item, Tensor) else item for item in map(operand, operands)))


def in_float32(formula: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Call a formula of several ops on float32 tensors, so that a 16-bit result is rounded only once."""
    dtype = common_dtype(*operands)
    result = formula(*(as_tensor(item, float32) for item in operands))
    return result.to(dtype) if dtype in FLOATS else result


def float_input(owner: str, x: Any, *ranks: int, layout: str = "") -> Tensor:
    """Return a layer's input as a tensor. It must be floats already, so that 0-255 pixels are never taken by mistake.

    If `ranks` are given, it must have one of those numbers of dims. An error names `owner` and the wanted `layout`.
    """
    x = x if isinstance(x, Tensor) else as_tensor(x)
    if x._array.dtype not in FLOATS:
        raise ShapeError(f"{owner} takes floats, got {x.dtype}; convert with .float(), and scale pixels to 0-1")
    if ranks and x._array.ndim not in ranks:
        raise ShapeError(f"{owner} takes an input of shape {layout}, got ", x.shape)
    return x


def wide(array: NDArray) -> NDArray:
    """Return 16-bit floats as float32, which arithmetic is done in, and any other array as it is."""
    return cast(array, working_dtype(array.dtype))


def dense_floats(array: NDArray | None) -> NDArray | None:
    """Return an optional bias or weight as kernels read it: float32, with no gaps."""
    if array is None or (array.dtype is float32 and array.flags.c_contiguous):
        return array
    return contiguous(cast(array, float32))


def working_dtype(dtype: DType) -> DType:
    """Return the dtype in which a result of this dtype is computed."""
    return float32 if dtype in FLOATS else dtype


def axis_of(dim: int, ndim: int) -> int:
    """Return the axis, counted from 0, that `dim` names. A negative `dim` counts from the end."""
    if isinstance(dim, bool):
        raise TypeError(f"a dim is a whole number, got {dim}; pass flags by name, as in keepdim={dim}")
    limit = max(ndim, 1)
    if not -limit <= operator.index(dim) < limit:
        raise IndexError(f"dim {dim} is out of range for {ndim} dimensions; use {-limit} to {limit - 1}")
    return operator.index(dim) % limit


def axes_of(dims: Dims, ndim: int) -> Shape:
    """Return the axes that `dims` name, in rising order. None, or no dims, means all of them."""
    if dims is None:
        return tuple(range(ndim))
    listed = dims if isinstance(dims, Sequence) else [dims]
    axes = sorted(axis_of(dim, ndim) for dim in listed)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"dims {tuple(listed)} name one dimension twice")
    return tuple(axes) if axes and ndim else tuple(range(ndim))


def listed_axes(dims: Dims, ndim: int) -> Shape:
    """Return the axes that `dims` name, as `axes_of` does, except that an empty list names none."""
    return () if isinstance(dims, Sequence) and not dims else axes_of(dims, ndim)


def sizes_of(sizes: tuple[Any, ...]) -> Shape:
    """Return the shape for sizes that were given one by one, or as one sequence."""
    listed = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes
    return tuple([operator.index(size) for size in listed])


def broadcast_shape(*operands: Any) -> Shape:
    """Return the shape that the operands broadcast to. Numbers and None are passed over."""
    shapes = [item.shape for item in operands if isinstance(item, np.ndarray | Tensor)]
    if all(shape == shapes[0] for shape in shapes):
        return tuple(shapes[0]) if shapes else ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ShapeError(f"shapes {listed} do not broadcast: from the right, sizes must be equal or 1") from None


def check_shape(owner: str, name: str, tensor: Tensor | None, shape: Shape) -> None:
    """Refuse `owner`'s optional argument `name` if it does not have this shape."""
    if tensor is not None and tensor._array.shape != shape:
        raise ShapeError(f"{owner} needs a {name} of shape {shape} for this input, got {tensor.shape}")
