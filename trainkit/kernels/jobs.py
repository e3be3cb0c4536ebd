"""What there is to compile: each kernel that was declared, for any dtypes of its arrays."""

import contextlib
import gc
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trainkit.kernels import cache
from trainkit.kernels.simd.pointer import ELEMENTS, Array

_SHORT_NAMES = {name: name[0] + name.lstrip(string.ascii_lowercase) for name in ELEMENTS}  # "f32" for "float32"
_DTYPES = {short: name for name, short in _SHORT_NAMES.items()}


class Declaration(NamedTuple):
    """This is a kernel as it was written. The annotations are those after `task`."""

    name: str
    function: Callable[..., None]
    annotations: Sequence[Any]


class Job(NamedTuple):
    """This is one function to compile. A kernel has `parameters`, each "int", "float", "bool" or a dtype."""

    name: str
    function: Callable[..., Any]
    parameters: tuple[str, ...] | None = None


_declared: dict[str, Declaration] = {}


def declare(name: str, function: Callable[..., None], annotations: Sequence[Any]) -> Declaration:
    """Record a kernel, so that `job_named` can find it."""
    _declared[name] = Declaration(name, function, annotations)
    return _declared[name]


def job_for(kernel: Declaration, dtypes: Sequence[str]) -> Job:
    """Return the job of compiling a kernel for arrays of these dtypes. Its name is like "layout_copy.f32.u8"."""
    remaining = iter(dtypes)
    parameters = tuple(next(remaining) if item is Array else item.__name__ for item in kernel.annotations)
    return Job(".".join([kernel.name, *map(_SHORT_NAMES.__getitem__, dtypes)]), kernel.function, parameters)


def job_named(name: str) -> Job | None:
    """Return the job that has this name, or None if no kernel that was declared so far fits it."""
    kernel_name, *dtypes = name.split(".")
    kernel = _declared.get(kernel_name)
    if kernel is None or len(dtypes) != sum(item is Array for item in kernel.annotations):
        return None
    return job_for(kernel, [_DTYPES[short] for short in dtypes]) if set(dtypes) <= set(_DTYPES) else None


def compile_unless_claimed(job: Job) -> bytes | None:
    """Return the job's code, which is compiled and kept unless the cache has it. None says another process is at it."""
    with cache.claiming(job.name) as is_ours:
        code = cache.read(job.name)
        return compile_into_cache(job) if code is None and is_ours else code


def compile_into_cache(job: Job) -> bytes:
    """Compile a job whatever other processes are doing, and return its code."""
    with _garbage_left_for_later():
        from trainkit.kernels.simd.c_functions import compile_function  # this imports Numba

        code = compile_function(job.name, job.function, job.parameters)
    cache.write(job.name, code)
    return code


@contextlib.contextmanager
def _garbage_left_for_later() -> Iterator[None]:
    """Numba makes so many objects that Python would search all of its memory for garbage over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
