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
    """In this block, convolutions and matrix products round their operands and their results to `dtype`.

    A block for "cuda" concerns CUDA's tensors alone, so it changes nothing. No cache of casts is kept.
    """

    def __init__(
        self, device_type: str = "cpu", dtype: Any = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        self._is_for_cpu = device_type not in ("cuda", "mps", "xpu") and bool(Device(device_type))
        self._dtype = (bfloat16 if dtype is None else as_dtype(dtype)) if enabled else None
        if enabled and self._is_for_cpu and self._dtype not in (float16, bfloat16):
            raise InputError(f"autocast takes tk.float16 or tk.bfloat16, got {self._dtype}; or pass enabled=False")
        self._outer: list[DType | None] = []

    def __enter__(self) -> None:
        self._outer.append(_autocast.dtype)
        if self._is_for_cpu:
            _autocast.dtype = self._dtype

    def __exit__(self, *error: object) -> None:
        _autocast.dtype = self._outer.pop()


def autocast_as_now() -> autocast:
    """Return a context that brings back this thread's present setting."""
    return autocast(dtype=_autocast.dtype, enabled=_autocast.dtype is not None)


def is_autocast_enabled(device_type: str = "cpu") -> bool:
    """Return whether this thread is inside an enabled `autocast` block."""
    return _autocast.dtype is not None


def product_dtype(a: NDArray, b: NDArray) -> DType:
    """Return the dtype of a convolution's or a matrix product's operands and result."""
    if _autocast.dtype is not None:
        return _autocast.dtype
    return a.dtype if a.dtype == b.dtype else promote(a, b)
