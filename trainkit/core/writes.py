"""This module notes when memory was last changed in place, so that backward can refuse values that are stale.

Memory is known by its owner's id, so all views share one entry. An entry that outlives its owner does no harm: it is
older than anything that can come to have the same id.
"""

import itertools

from trainkit.kernels.memory import NDArray, owner_of

tick = itertools.count(1).__next__
_ANYWHERE = 0
_last_write: dict[int, int] = {_ANYWHERE: 0}
_last_loan: dict[int, int] = {}


def note_write(array: NDArray, time: int = 0) -> None:
    """Record that the array's memory was changed, now or at an earlier `time`."""
    now = _last_write[_ANYWHERE] = tick()
    _last_write[id(owner_of(array))] = time or now


def any_written_since(time: int) -> bool:
    """Return whether any memory at all was changed after `time`. If not, no array need be looked up."""
    return _last_write[_ANYWHERE] > time


def written_since(array: NDArray, time: int) -> bool:
    """Return whether the array's memory was changed after `time`."""
    return _last_write.get(id(owner_of(array)), 0) > time


def note_loan(array: NDArray) -> None:
    """Record that the array is being handed to NumPy code, which may write to it unseen."""
    _last_loan[id(owner_of(array))] = tick()


def lent_since(array: NDArray, time: int) -> bool:
    """Return whether the array's memory was handed to NumPy code after `time`."""
    return _last_loan.get(id(owner_of(array)), 0) > time


def share_memory(a: NDArray, b: NDArray) -> bool:
    """Return whether the two arrays are views of the same block of memory, even if they do not overlap."""
    return owner_of(a) is owner_of(b)
