"""This module finds the machine's memory, and lets a model be sized up before it is built."""

import contextlib
import functools
from collections.abc import Iterator

from trainkit.errors import InputError
from trainkit.kernels import memory
from trainkit.support.cgroups import memory_quota


class TooLarge(InputError, MemoryError):
    """A model or an array does not fit in this machine's memory."""


@functools.cache
def memory_limit() -> int:
    """Return the machine's memory in bytes, or the share of it that a container or a cluster's job has."""
    import psutil

    total: int = psutil.virtual_memory().total
    return min(total, memory_quota() or total)


def in_units(size: float) -> str:
    """Return a number of bytes as text, in MiB or GiB."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


@contextlib.contextmanager
def shapes_only() -> Iterator[None]:
    """Build layers and run them for their shapes alone: no kernel runs, and no memory is touched."""
    try:
        with memory.shapes_only(memory_limit()):
            yield
    except TooLarge:
        raise
    except MemoryError as error:
        raise TooLarge(
            f"the model does not fit in this machine's {in_units(memory_limit())} of memory: {error}. Make it smaller"
        ) from None
