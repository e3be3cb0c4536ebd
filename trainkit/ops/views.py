"""This module keeps a view tied to the tensor that it came from, and changes tensors in place.

A change in place is the ordinary op followed by `_overwrite`, which hands the result's values and history
to the target, and to every tensor that the target is a view of.
"""

import sys
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from trainkit.core import observers
from trainkit.core.dtypes import FLOATS, boolean
from trainkit.core.journal import note_change
from trainkit.core.strides import Strides
from trainkit.core.tape import Op, is_grad_enabled, set_grad_enabled
from trainkit.core.tensor import Tensor, View, wrap
from trainkit.core.writes import note_write, share_memory, tick
from trainkit.errors import ShapeError
from trainkit.kernels.layout import clone, copy_into
from trainkit.kernels.memory import buffers
from trainkit.ops.borrowing import end_loans


def tied(
    parent: Tensor,
    derive: Callable[[Tensor], Tensor],
    merge: Callable[[Tensor, Tensor], Tensor],
    strides: Strides,
    derived: Tensor | None = None,
) -> Tensor:
    """Return derive(parent) as a view of `parent`. Pass it as `derived` if it has been computed already.

    `merge(parent, value)` is what the parent becomes if the view is set to `value`. `strides` are its nominal ones.
    """
    recording = is_grad_enabled()

    def derive_again(source: Tensor) -> Tensor:
        with set_grad_enabled(recording):
            return tied(source, derive, merge, strides)

    result = derive(parent) if derived is None else derived
    result._view = View(parent, _root_of(parent), derive_again, merge, tick(), parent.grad_fn, parent._array.shape)
    result._strides = strides
    return result


def become_view(target: Tensor, reshape: Callable[[Tensor], Tensor]) -> Tensor:
    """Change a tensor's own dims of size 1. Its former self lives on as its parent, for the views taken before."""
    if target.requires_grad and target.is_leaf:
        raise RuntimeError("a leaf that requires a gradient cannot change its shape; use the method without `_`")
    former = wrap(target._values())
    vars(former).update(vars(target))
    with set_grad_enabled(True):
        fresh = reshape(former)
    note_change(target)
    target._array, target._view, target._strides = fresh._array, fresh._view, fresh._strides
    target._take_history(fresh)
    return target


def _root_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._view is None else tensor._view.root


def is_plain_write(target: Tensor, value: object) -> bool:
    """Return whether writing to the target's memory is all there is to do."""
    if _needs_history(target, value) or (observers.active and not observers.may_write_directly()):
        return False
    target._catch_up()
    return not target._is_tied_copy()


def _needs_history(target: Tensor, value: object) -> bool:
    return is_grad_enabled() and (target.requires_grad or (isinstance(value, Tensor) and value.requires_grad))


def refuse_write(*_: Tensor) -> NoReturn:
    """Raise the error for a tensor that cannot change in place."""
    raise RuntimeError("this tensor is expanded or read-only, so it cannot change in place; .clone() it first")


def writable(target: Tensor) -> np.ndarray:
    """Return the target's array, and record that it is about to be changed."""
    array = target._values()
    if not array.flags.writeable:
        refuse_write()
    end_loans(array)
    note_write(array)
    note_change(_root_of(target)._array)
    return array


def in_place(target: Tensor, compute: Callable[[], Tensor]) -> Tensor:
    """Overwrite `target` with what `compute` returns, which must be in memory of its own."""
    if target._is_tied_copy() and not target.requires_grad:
        target._catch_up(always=True)  # NumPy may have written to the root unseen, which the merge would undo
    start = tick()
    result = compute()
    if result.shape != target.shape:
        raise ShapeError(f"a result of shape {result.shape} cannot be written in place of one of {target.shape}")
    if target.dtype not in FLOATS and (result.dtype in FLOATS or target.dtype == boolean != result.dtype):
        raise ShapeError(f"a {result.dtype} result cannot be written in place of {target.dtype}; convert it first")
    _overwrite(target, result if result.dtype == target.dtype else result.to(target.dtype), start)
    target._catch_up()  # a view takes its new history from its parent
    return target


def written_to(out: Tensor | None, result: Tensor) -> Tensor:
    """Return the result, or `out` after it has taken the result's values. An empty `out` also takes its shape."""
    if out is None:
        return result
    if not out.numel():
        out.data = wrap(np.zeros(result.shape, out.dtype))
    return in_place(out, lambda: result)


def _overwrite(target: Tensor, result: Tensor, start: int) -> None:
    through_copy = target._is_tied_copy()
    while not is_plain_write(target, result) and (view := target._view) is not None:
        target = view.source()
        result = view.merge(target, result).to(target.dtype).clone()
    needs_history = _needs_history(target, result)
    if needs_history and target.requires_grad and target.is_leaf:
        raise RuntimeError("a leaf that requires a gradient cannot change in place; do it under tk.no_grad()")
    if not (target.requires_grad and target.is_leaf) and _holds_memory_alone(target):
        target._array = result._array  # nobody can tell this from a copy
        note_write(result._array, start)  # after any view was taken, and before the op saved its result
        note_change(target)
    else:
        # A layer may have saved its output, and a change to that output's flattened copy need not spoil it.
        maker = [target.grad_fn] if through_copy and target.grad_fn is not None else []
        _spare_saved_values([*_ops_since(result, start), *maker], target)
        copy_into(writable(target), result._array)
    if needs_history:
        target._take_history(result)
    if observers.active and not observers.may_write_directly():
        observers.send("changed_in_place", target, result)


def _references(tensor: Tensor) -> int:
    return sys.getrefcount(tensor._array)


_ONE_REFERENCE = _references(wrap(np.empty(0)))


def _holds_memory_alone(tensor: Tensor) -> bool:
    return _references(tensor) == _ONE_REFERENCE and buffers.is_only_view(tensor._array)


def _ops_since(result: Tensor, start: int) -> list[Op]:
    found, waiting = [], [result.grad_fn]
    while waiting:
        op = waiting.pop()
        if isinstance(op, Op) and op.time > start and op not in found:
            found.append(op)
            waiting += op.parents
    return found


def _spare_saved_values(ops: list[Op], target: Tensor) -> None:
    """Give the ops their own copy of whatever they saved in the target's memory, which is about to be overwritten."""
    for op in ops:
        op.saved = op.saved and [
            clone(item) if isinstance(item, np.ndarray) and share_memory(item, target._array) else item
            for item in op.saved
        ]
