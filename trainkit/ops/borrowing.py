"""An op may borrow an input for its gradient instead of copying it, and gets a copy only if that input is to change."""

import weakref

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tape import Op
from trainkit.core.writes import note_write, share_memory
from trainkit.kernels.layout import clone
from trainkit.kernels.memory import owner_of

Borrowers = weakref.WeakSet[Op]
_by_memory: weakref.WeakValueDictionary[int, Borrowers] = weakref.WeakValueDictionary()


def borrow(op: Op, array: NDArray) -> Borrowers:
    """Note that the op has saved this array. The note lasts for as long as the op keeps what this returns."""
    borrowers = _by_memory.setdefault(id(owner_of(array)), weakref.WeakSet())
    borrowers.add(op)
    return borrowers


def end_loans(array: NDArray) -> None:
    """Give each op that borrows this array's memory a copy of its own."""
    for op in _by_memory.pop(id(owner_of(array)), ()):
        if type(op.saved) is tuple:  # backward has not freed it, and `utils.checkpoint` has not dropped it
            op.saved = tuple(_kept(item, array, op.time) for item in op.saved)


def _kept(item: object, changing: NDArray, time: int) -> object:
    if not isinstance(item, np.ndarray) or not share_memory(item, changing):
        return item
    copy = clone(item)
    note_write(copy, time)  # its id may be that of an array that was changed after the op ran
    return copy
