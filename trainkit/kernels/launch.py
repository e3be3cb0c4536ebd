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

from trainkit.errors import ShapeError
from trainkit.kernels import arguments
from trainkit.kernels.compiler import address_of
from trainkit.kernels.jobs import Job, declare, job_for
from trainkit.kernels.memory import dry_run
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import ELEMENTS, Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.workers import pool, spare_cores, this_thread

_VALUES_PER_TASK = 16384  # a few microseconds, which is what sharing out a task costs
_TASKS_PER_THREAD = 8


class Kernel:
    """Call it with the number of tasks, then the function's arguments after `task`. With 0 it only compiles."""

    def __init__(self, function: Callable[..., None], name: str, annotations: Sequence[Any]) -> None:
        self._declaration = declare(name, function, annotations)
        self._is_array = [annotation is Array for annotation in annotations]
        self._forms: dict[tuple[Any, ...], bytes] = {}
        self._latest = arguments.FITS_NOTHING

    def __call__(self, tasks: int, *args: Any) -> None:
        if dry_run.active:
            return
        own = this_thread.pool
        with own.lock:
            team = own.team or own.start()
            if team.run(team.address, self._latest, tasks, args):
                return
            # The dtypes are not those of the last call, or an argument is no array.
            # Arithmetic on an array with no axes gives a NumPy scalar, which has no memory to point to.
            args = tuple(
                [
                    np.asarray(arg) if is_array and arg is not None else arg
                    for arg, is_array in zip(args, self._is_array, strict=True)
                ]
            )
            dtypes = tuple([None if array is None else array.dtype for array in compress(args, self._is_array)])
            if dtypes not in self._forms:
                job = self.job_for_call(args)
                self._forms[dtypes] = arguments.form_of(address_of(job, spare_cores()), job.parameters or ())
            self._latest = form = self._forms[dtypes]
            if not team.run(team.address, form, tasks, args):
                raise TypeError(f"the kernel {self._declaration.name} cannot take arrays of {dtypes}")

    def job_for_call(self, args: Sequence[Any]) -> Job:
        """Return what must be compiled for a call with these arguments."""
        names = ["float32" if array is None else array.dtype.name for array in compress(args, self._is_array)]
        for name in names:
            if name not in ELEMENTS:
                raise ShapeError(f"this operation has no kernel for {name}; convert its inputs with .float()")
        return job_for(self._declaration, names)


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
