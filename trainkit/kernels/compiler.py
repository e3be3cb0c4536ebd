"""Getting a kernel's machine code on its first use: from the cache, from another process, or by compiling it here."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from trainkit.kernels import cache
from trainkit.kernels.helper_processes import helpers
from trainkit.kernels.jobs import Job, compile_into_cache, compile_unless_claimed, job_named
from trainkit.kernels.lookahead import likely_with
from trainkit.kernels.simd import machine
from trainkit.support.notices import notify, shows_bars

_SECONDS_BETWEEN_TRIES = 0.02
_MOST_SECONDS_TO_WAIT = 15  # a process that holds a kernel for longer has probably been suspended
_BAR = "Compiling kernels {percentage:3.0f}%|{bar:30}| {n}/{total}"

_lock = threading.RLock()
_addresses: dict[str, int] = {}
_wanted: dict[str, None] = {}  # in order, the names that the cache lacked when they were needed or guessed

if hasattr(os, "register_at_fork"):
    # A child has only the thread that forked, and would wait for ever for the locks of one that was compiling.
    # Hooks run last to first, so filelock and logging must be imported before this: theirs hold what compiling needs.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def renamed(function: Any, name: str, **global_values: Any) -> Any:
    """A copy with a name of its own: Numba confuses functions from one factory that share a name."""
    copy = FunctionType(function.__code__, {**function.__globals__, **global_values}, name, None, function.__closure__)
    copy.__qualname__ = name
    return copy


def address_of(job: Job, spare_cores: int) -> int:
    """Return where the job's function lies in memory. If it must be compiled, spare cores start on the next ones."""
    with _lock:
        if job.name not in _addresses:
            code = cache.read(job.name) or _code_of_missing(job, spare_cores)
            _addresses[job.name] = machine.load(code, job.name)
        return _addresses[job.name]


def names_in_use() -> list[str]:
    """Return the names of the functions that this process has needed, in the order of their first use."""
    return list(_addresses)


def _code_of_missing(job: Job, spare_cores: int) -> bytes:
    """Compile a job. If another process is at it, compile likely ones until that one has finished."""
    is_kept = cache.is_writable()
    _announce_once(is_kept)
    _wanted[job.name] = None
    if is_kept:
        _wanted.update(dict.fromkeys(name for name in likely_with(job.name) if not cache.has(name)))
        helpers.ask_for([name for name in _outstanding() if name != job.name], spare_cores)
    deadline = time.monotonic() + _MOST_SECONDS_TO_WAIT
    with _progress_bar() as show_progress:
        while (code := compile_unless_claimed(job)) is None:
            if time.monotonic() > deadline:
                return compile_into_cache(job)
            # With several ranks this is what shares out the work, since all of them need the same kernel at once.
            if not _compile_a_guess():
                time.sleep(_SECONDS_BETWEEN_TRIES)
            show_progress()
    return code


def _outstanding() -> list[str]:
    return [name for name in _wanted if name not in _addresses and not cache.has(name)]


def _compile_a_guess() -> bool:
    """Try the first outstanding kernel that no other process has claimed. Return whether there was one."""
    for name in _outstanding():
        with contextlib.suppress(Exception):  # a guess must not end the program; if it is needed, it fails again then
            if (job := job_named(name)) and compile_unless_claimed(job) is None:
                continue
        if not cache.has(name):  # another try would be no better
            del _wanted[name]
        return True
    return False


@functools.cache
def _announce_once(is_kept: bool) -> None:
    where = f"They are kept in {cache.cache_folder()} for later runs."
    if not is_kept:
        where = f"{cache.cache_root()} is not writable; set TRAINKIT_CACHE to a folder that is, to keep them."
    notify(f"Compiling kernels for this CPU as they are first used. {where}")


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[], None]]:
    """Yield a function that redraws the bar. The bar goes after each kernel, as the program may print in between."""
    if not shows_bars():
        yield lambda: None
        return
    from tqdm import tqdm

    def finished() -> int:
        return len(_wanted) - len(_outstanding())

    def redraw() -> None:
        bar.total, bar.n = len(_wanted), finished()
        bar.refresh()

    # Without a size, tqdm draws nothing on a terminal that does not report its own.
    with tqdm(total=len(_wanted), initial=finished(), bar_format=_BAR, leave=False, ncols=70, nrows=24) as bar:
        yield redraw
