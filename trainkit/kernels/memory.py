"""Where arrays come from. Large ones are reused, because fresh memory costs page faults on every step."""

import bisect
import contextlib
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

NDArray: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT32, FLOAT16, BFLOAT16 = np.dtype(np.float32), np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
FLOATS: frozenset[np.dtype[Any]] = frozenset({FLOAT32, FLOAT16, BFLOAT16})
_SMALLEST_POOLED = 32 * 1024
_ALIGNMENT = 64
_SIZES_REMEMBERED = 1024


class _DryRun(threading.local):
    active = False
    requested_bytes = 0
    limit = 0


dry_run = _DryRun()


@contextlib.contextmanager
def shapes_only(limit: int) -> Iterator[None]:
    """Skip kernels and leave new arrays untouched, to learn a model's shapes and size at no cost.

    Raises MemoryError once more than `limit` bytes have been asked for.
    """
    outer = dry_run.active
    if not outer:
        dry_run.active, dry_run.requested_bytes, dry_run.limit = True, 0, limit
    try:
        yield
    finally:
        dry_run.active = outer


class _Block:
    __slots__ = ("memory", "offset")

    def __init__(self, size: int) -> None:
        self.memory = np.empty(size + _ALIGNMENT, np.uint8)
        self.offset = -self.memory.ctypes.data % _ALIGNMENT

    def references(self) -> int:
        """Every view of the memory, however it was derived, holds one."""
        return sys.getrefcount(self.memory)


class BufferPool:
    """Hands out memory that no array refers to any more."""

    _IDLE = _Block(0).references()

    def __init__(self) -> None:
        self.poison = False  # tests set it, so that reading memory that was never written shows as NaN
        self.forget()

    def forget(self) -> None:
        """Start afresh. Arrays in use keep their memory."""
        self._sizes: list[int] = []
        self._blocks: list[_Block] = []
        self._fitting: dict[int, list[_Block]] = {}
        self._dropped: deque[int] = deque(maxlen=_SIZES_REMEMBERED)
        self._peak_in_use = self._missed_bytes = 0
        self._lock = threading.Lock()

    def take(self, shape: Shape, dtype: np.dtype[Any], size: int) -> NDArray:
        with self._lock:
            for block in self._fitting.get(size) or self._find_fitting(size):
                if sys.getrefcount(block.memory) == self._IDLE:  # `references`, without the cost of a call
                    break
            else:
                block = self._grow(size)
            return np.ndarray(shape, dtype, block.memory, block.offset)

    def _find_fitting(self, size: int) -> list[_Block]:
        if len(self._fitting) >= _SIZES_REMEMBERED:
            self._fitting.clear()
        first = bisect.bisect_left(self._sizes, size)
        self._fitting[size] = self._blocks[first : bisect.bisect_right(self._sizes, 2 * size, first)]
        return self._fitting[size]

    def is_only_view(self, array: NDArray) -> bool:
        """Whether the array lies in a block that no other array refers to."""
        return any(block.memory is array.base and block.references() == self._IDLE + 1 for block in self._blocks)

    def held_bytes(self) -> int:
        return sum(self._sizes)

    def _grow(self, size: int) -> _Block:
        """Add a block, first dropping idle ones until the pool is within half again of its peak use.

        A dropped size that keeps coming back shows that a step needs more. It raises the limit, to at most three peaks.
        """
        self._fitting.clear()
        idle = [i for i, block in enumerate(self._blocks) if block.references() == self._IDLE]
        held = self.held_bytes() + size
        self._peak_in_use = peak = max(self._peak_in_use, held - sum(self._sizes[i] for i in idle))
        self._missed_bytes += size if self._dropped.count(size) > 2 else 0
        while idle and held > min(1.5 * peak + self._missed_bytes, 3 * peak):
            largest = idle.pop()
            self._dropped.append(self._sizes.pop(largest))
            held -= self._dropped[-1]
            del self._blocks[largest]
        block, at = _Block(size), bisect.bisect_right(self._sizes, size)
        self._sizes.insert(at, size)
        self._blocks.insert(at, block)
        return block


buffers = BufferPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=buffers.forget)  # another thread may have held the lock


def empty(shape: Shape, dtype: np.dtype[Any] = FLOAT32) -> NDArray:
    """An array with any contents, in C order."""
    size = math.prod(shape) * dtype.itemsize
    if dry_run.active:
        dry_run.requested_bytes += size
        if dry_run.requested_bytes > dry_run.limit:
            raise MemoryError(f"an array of shape {shape} brings it to {dry_run.requested_bytes / 2**30:,.1f} GiB")
        return np.zeros(shape, dtype)
    array = np.empty(shape, dtype) if size < _SMALLEST_POOLED else buffers.take(shape, dtype, size)
    if buffers.poison:
        array.reshape(-1).view(np.uint8).fill(0xFF)
    return array


def owner_of(array: NDArray) -> NDArray:
    """The first array that held this memory. It is the same for all views."""
    while (base := array.base) is not None and isinstance(base, np.ndarray):
        array = base
    return array
