"""This module lists the dtypes that a tensor can have, which are NumPy's own, and says how they combine."""

from typing import Any, TypeAlias

import numpy as np

from trainkit.errors import InputError, brief
from trainkit.kernels import memory
from trainkit.kernels.layout import copy_into, empty_like
from trainkit.kernels.memory import NDArray as NDArray
from trainkit.kernels.memory import Shape as Shape

DType: TypeAlias = np.dtype[Any]

float32: DType = memory.FLOAT32
float16: DType = memory.FLOAT16
bfloat16: DType = memory.BFLOAT16
int64: DType = np.dtype(np.int64)
int32: DType = np.dtype(np.int32)
int16: DType = np.dtype(np.int16)
int8: DType = np.dtype(np.int8)
uint8: DType = np.dtype(np.uint8)
boolean: DType = np.dtype(np.bool_)

FLOATS: frozenset[DType] = memory.FLOATS
ALL = frozenset({*FLOATS, int64, int32, int16, int8, uint8, boolean})


def as_dtype(given: Any) -> DType:
    """Return the supported dtype that stands for `given`: other floats become float32, other integers int64."""
    try:
        dtype = np.dtype(given).newbyteorder("=")
    except TypeError:
        raise InputError(f"{brief(given)} is not a dtype; use one such as tk.float32 or tk.int64") from None
    if dtype in ALL:
        return np.dtype(dtype.name)
    if dtype.kind in "fiu":
        return float32 if dtype.kind == "f" else int64
    raise InputError(f"a tensor holds numbers or booleans, not {dtype}; convert the values to numbers first")


def as_array(data: Any, dtype: Any = None) -> NDArray:
    """Return `data` as an array that kernels can read, without a copy if it is one already.

    Given a `dtype`, the values go straight to it, because a float64 would lose digits on a way through float32.
    """
    array = np.asarray(data)
    if dtype is not None and array.dtype == np.float64:
        return cast(array, as_dtype(dtype))
    if array.dtype in ALL and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):
        return array.astype(as_dtype(array.dtype))


def cast(array: NDArray, dtype: DType) -> NDArray:
    """Return the array in another dtype, or the array itself if it has that dtype."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return copy_into(empty_like(array, dtype), array)


def promote(*operands: Any) -> DType:
    """Return the dtype of a result of these arrays and numbers, by PyTorch's rule.

    Floats beat integers, which beat booleans. Within a kind, arrays with axes decide, then those without, then numbers.
    """
    best, best_rank = boolean, (-1, -1)
    for operand in operands:
        if isinstance(operand, np.ndarray):
            dtype, weight = operand.dtype, 2 if operand.ndim else 1
        elif isinstance(operand, int):
            dtype, weight = boolean if isinstance(operand, bool) else int64, 0
        else:
            dtype, weight = float32, 0
        rank = (2 if dtype in FLOATS else int(dtype != boolean)), weight
        if rank > best_rank:
            best, best_rank = dtype, rank
        elif rank == best_rank and dtype != best:
            best = float32 if dtype in FLOATS else np.promote_types(best, dtype)
    return best
