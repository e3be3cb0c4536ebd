"""`autocast` chooses the dtype in which convolutions and matrix products are computed."""

import contextlib
import threading
from typing import Any

from trainkit.core.dtypes import DType, NDArray, as_dtype, bfloat16, float16, promote
from trainkit.core.tensor import Device
from trainkit.errors import InputError


class _Autocast(threading.local):
    dtype: DType | None = None


_autocast = _Autocast()


class autocast(contextlib.ContextDecorator):
    """In this block, convolutions and matrix products round their operands and their results to `dtype`."""

    def __init__(self, device_type: str = "cpu", dtype: Any = None, enabled: bool = True) -> None:
        Device(device_type)
        self._dtype = (bfloat16 if dtype is None else as_dtype(dtype)) if enabled else None
        if enabled and self._dtype not in (float16, bfloat16):
            raise InputError(f"autocast takes tk.float16 or tk.bfloat16, got {self._dtype}; or pass enabled=False")
        self._outer: list[DType | None] = []

    def __enter__(self) -> None:
        self._outer.append(_autocast.dtype)
        _autocast.dtype = self._dtype

    def __exit__(self, *error: object) -> None:
        _autocast.dtype = self._outer.pop()


def is_autocast_enabled(device_type: str = "cpu") -> bool:
    """Return whether this thread is inside an enabled `autocast` block."""
    return _autocast.dtype is not None


def product_dtype(a: NDArray, b: NDArray) -> DType:
    """Return the dtype of a convolution's or a matrix product's operands and result."""
    if _autocast.dtype is not None:
        return _autocast.dtype
    return a.dtype if a.dtype == b.dtype else promote(a, b)
