"""The `@kernel` decorator: from a serial function to one that all threads share.

    @kernel
    def double(task: Task, x: Array, count: int) -> None:
        for at in vector_share(task, count):
            store(x, at, count - at, load(x, at, count - at) * 2)

    double(tasks_for(x.size), x, x.size)

The annotations (`Array`, `int`, `float` for float32, `bool`) are the compiled signature. A kernel is
compiled once for each combination of its arrays' dtypes. It has no bounds checks and cannot raise.
"""

import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numba import types

from trainkit.kernels.compiler import compile_cached, renamed
from trainkit.kernels.memory import dry_run
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array, Pointer
from trainkit.kernels.simd.threads import Task, fan_out
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.workers import pool, this_thread

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}
_VALUES_PER_TASK = 16384  # a few microseconds, which is what sharing out a task costs
_TASKS_PER_THREAD = 8
LAUNCH: Any = None  # each kernel's copy of `_entry` sees its own


def _entry(launcher: int, team: int, tasks: int, args: Any) -> None:
    if tasks:  # a call with none has only been compiled
        LAUNCH(launcher, team, tasks, args)


def _not_compiled(*args: Any) -> None:
    """Stands in before the first call, and refuses as an entry does that was compiled for other dtypes."""
    raise TypeError


class Kernel:
    """Call it with the number of tasks, then the function's arguments after `task`. With 0 it only compiles."""

    def __init__(self, function: Callable[..., None], name: str, annotations: Sequence[Any]) -> None:
        self._function, self._name, self._annotations = function, name, annotations
        self._is_array = [annotation is Array for annotation in annotations]
        self._by_dtypes: dict[tuple[Any, ...], Callable[..., None]] = {}
        self._by_name: dict[str, Any] = {}
        self._latest: Callable[..., None] = _not_compiled

    def __call__(self, tasks: int, *args: Any) -> None:
        if dry_run.active:
            return
        own = this_thread.pool
        with own.lock:
            team = own.team or own.start()
            try:
                self._latest(team.launcher, team.address, tasks, args)
            except TypeError:  # the dtypes are not those of the last call, or an argument is no array
                pass
            else:
                return
            # Arithmetic on an array with no axes gives a NumPy scalar, which has no memory to point to.
            args = tuple(
                [
                    np.asarray(arg) if is_array and arg is not None else arg
                    for arg, is_array in zip(args, self._is_array, strict=True)
                ]
            )
            dtypes = tuple([None if array is None else array.dtype for array in compress(args, self._is_array)])
            if dtypes not in self._by_dtypes:
                with pool.lock:  # one thread compiles at a time
                    self._by_dtypes[dtypes] = self._specialize(dtypes)
            self._latest = entry = self._by_dtypes[dtypes]
            entry(team.launcher, team.address, tasks, args)

    def _specialize(self, dtypes: tuple[Any, ...]) -> Callable[..., None]:
        names = ["float32" if dtype is None else dtype.name for dtype in dtypes]
        name = "_".join([self._name, *(name[0] + name.lstrip("abcdefghijklmnopqrstuvwxyz") for name in names)])
        if name not in self._by_name:
            pointers = map(Pointer, names)
            kinds = [next(pointers) if item is Array else _SCALARS[item] for item in self._annotations]
            entry = renamed(_entry, name, LAUNCH=fan_out(renamed(self._function, f"{name}_body")))
            signature = types.void(types.int64, types.int64, types.int64, types.Tuple(kinds))
            self._by_name[name] = compile_cached(entry, signature)
        entry_point: Callable[..., None] = self._by_name[name].entry_point
        return entry_point


def kernel(function: Callable[..., None], named_after: Any = None) -> Kernel:
    """Make a kernel. A factory passes the function that sets each of its kernels apart as `named_after`."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return Kernel(function, unique_name(named_after or function), [item.annotation for item in parameters])


def unique_name(function: Any) -> str:
    return f"{function.__module__.rpartition('.')[2]}_{function.__name__.lstrip('_')}"


def tasks_for(values: int) -> int:
    """How many tasks suit a pass over this many values. Results never depend on it."""
    if values < 2 * _VALUES_PER_TASK or pool.size == 1:
        return 1
    tasks = min(values // _VALUES_PER_TASK, _TASKS_PER_THREAD * pool.size)
    return tasks - tasks % pool.size if tasks > pool.size else tasks


@inline
def share(task: Task, count: int) -> range:
    """This task's part of range(count)."""
    return range(task.number * count // task.total, (task.number + 1) * count // task.total)


@inline
def vector_share(task: Task, count: int) -> range:
    """This task's part of range(0, count, 16)."""
    vectors = (count + LANES - 1) // LANES
    return range(task.number * vectors // task.total * LANES, (task.number + 1) * vectors // task.total * LANES, LANES)
