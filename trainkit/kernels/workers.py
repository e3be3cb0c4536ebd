"""The threads that run kernels.

The calling thread is worker 0. A launch deals the tasks out in equal, adjacent shares, so that a thread
meets the same data in one kernel after another; a thread that runs out takes over what others have not
started. So a sleeping or descheduled worker delays nobody. Idle workers poll briefly, then sleep.
"""

import atexit
import ctypes
import os
import threading

import numpy as np

from trainkit.kernels import arguments
from trainkit.kernels.compiler import address_of
from trainkit.kernels.jobs import Job
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.python_api import (
    as_builtin,
    bytes_of,
    has_failed,
    python_bool,
    release_gil,
    stack_of,
    take_gil,
)
from trainkit.kernels.simd.threads import (
    atomic_add,
    atomic_read,
    atomic_swap,
    call_address,
    pause,
    sleep_on,
    wake,
    words_at,
    yield_core,
)
from trainkit.support.cgroups import cpu_quota

SCRATCH_FLOATS = 1 << 22  # only the pages that kernels touch take memory
MAX_THREADS = 1024

# The team shares an array of words: two lines for the job, then one for each worker.
_LINE = 16
_SIZE, _FUNCTION, _ARGUMENTS, _TASKS, _STOP, _UNFINISHED = 0, 1, 2, 3, 4, _LINE
_UNCLAIMED, _END, _ASLEEP, _LOCK, _SCRATCH = range(5)
_POLLS_BEFORE_SLEEP, _POLLS_FOR_EACH_YIELD = 50_000, 256
_room_for_arguments = stack_of(arguments.MOST_ARGUMENTS)


@inline
def _line_of(team: Array, worker: int) -> Array:
    return team + (2 + worker) * _LINE


@inline
def _work(team: Array, worker: int) -> None:
    scratch, finished = _line_of(team, worker)[_SCRATCH], 0
    for turn in range(team[_SIZE]):
        share = _line_of(team, (worker + turn) % team[_SIZE])
        while atomic_read(share, _UNCLAIMED) > 0:
            left = atomic_add(share, _UNCLAIMED, -1)
            if left > 0:  # the job cannot end, nor its words change, before this task is counted
                call_address(team[_FUNCTION], share[_END] - left, team[_TASKS], scratch, team[_ARGUMENTS])
                finished += 1
    atomic_add(team, _UNFINISHED, -finished)


@inline
def _rest(polls: int) -> None:
    if polls % _POLLS_FOR_EACH_YIELD:
        pause()
    else:
        yield_core()


@inline
def _launch(address: int, function: int, packed: int, tasks: int) -> None:
    """Run function(task, tasks, scratch, packed) for every task. With no function, dismiss the workers."""
    team = words_at(address)
    size = team[_SIZE]
    if tasks == 1:
        call_address(function, 0, 1, _line_of(team, 0)[_SCRATCH], packed)
        return
    team[_FUNCTION], team[_ARGUMENTS], team[_TASKS] = function, packed, tasks
    atomic_swap(team, _STOP, function == 0)
    atomic_swap(team, _UNFINISHED, tasks)
    for worker in range(size):
        share = _line_of(team, worker)
        first, end = (worker * tasks + size - 1) // size, ((worker + 1) * tasks + size - 1) // size
        share[_END] = end
        atomic_swap(share, _UNCLAIMED, end - first)
        if (end > first or function == 0) and atomic_swap(share, _ASLEEP, 0):
            wake(share[_LOCK])
    _work(team, 0)
    polls = 0
    while atomic_read(team, _UNFINISHED) > 0:
        polls += 1
        _rest(polls)


def _run(module: int, given: int, count: int) -> int:
    """This is the C function behind `Team.run`. Its arguments and its result are Python objects, by their addresses."""
    objects, packed = words_at(given), _room_for_arguments()
    address, form = arguments.as_integer(objects[0]), words_at(bytes_of(objects[1]))
    tasks = arguments.as_integer(objects[2])
    fits = not has_failed() and arguments.pack(form, objects[3], words_at(packed))
    if has_failed():
        return 0
    is_dismissal = form[arguments.FUNCTION] == 0
    if fits and (tasks or is_dismissal):  # a kernel with no tasks has only been compiled
        thread_state = release_gil()
        _launch(address, form[arguments.FUNCTION], packed, tasks)
        take_gil(thread_state)
    return python_bool(fits)


def _serve(address: int, worker: int) -> None:
    team = words_at(address)
    share, polls = _line_of(team, worker), 0
    while not atomic_read(team, _STOP):
        polls += 1
        if atomic_read(share, _UNCLAIMED) > 0:
            _work(team, worker)
            polls = 0
        elif polls < _POLLS_BEFORE_SLEEP:
            _rest(polls)
        else:
            atomic_swap(share, _ASLEEP, 1)
            called = atomic_read(share, _UNCLAIMED) > 0 or atomic_read(team, _STOP) > 0
            # If a launch has cleared the flag first, it also opens the lock, and that must be used up.
            if not (called and atomic_swap(share, _ASLEEP, 0)):
                sleep_on(share[_LOCK])
            polls = 0


_TWO_WORDS = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))


class Team:
    """A running set of workers.

    `run(address, form, tasks, args)` runs the kernel that `form` describes, unless the tuple `args` does not fit it.
    It returns whether it did.
    """

    def __init__(self, size: int) -> None:
        self.run = as_builtin(address_of(Job("workers_run", _run), spare_cores()))
        serve = _TWO_WORDS(address_of(Job("workers_serve", _serve), spare_cores())) if size > 1 else None
        self._words = np.zeros((2 + size, _LINE), np.int64)
        self._scratch = [np.empty(SCRATCH_FLOATS + 16, np.float32) for _ in range(size)]
        self._words[0, _SIZE] = size
        for line, scratch in zip(self._words[2:], self._scratch, strict=True):
            line[_SCRATCH] = -(-scratch.ctypes.data // 64) * 64
            line[_LOCK] = lock = _new_lock()
            _take_lock(lock, 1)
        self.address: int = self._words.ctypes.data
        self._threads: list[threading.Thread] = []
        try:
            for worker in range(1, size):
                name = f"trainkit-kernels-{worker}"
                thread = threading.Thread(target=serve, args=(self.address, worker), name=name, daemon=True)
                thread.start()
                self._threads.append(thread)
        except BaseException:
            self.dismiss()  # or those that started would go on reading freed memory
            raise

    def dismiss(self) -> None:
        self.run(self.address, arguments.form_of(0, ()), 0, ())
        for thread in self._threads:
            thread.join()


class _Pool:
    """A team, started on first use. Hold `lock` while using it."""

    def __init__(self, size: int | None = None) -> None:
        chosen = size or _size_from_environment()
        self.size, self.is_chosen = chosen or _default_size(), chosen is not None
        self.forget()

    def forget(self) -> None:
        self.lock = threading.RLock()
        self.team: Team | None = None

    def start(self) -> Team:
        self.team = Team(self.size)
        return self.team

    def stop(self) -> None:
        with self.lock:
            if self.team is not None:
                self.team.dismiss()
                self.team = None


def _size_from_environment() -> int | None:
    for variable in "TRAINKIT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        value = os.environ.get(variable, "")
        if value.isdecimal() and int(value) > 0:
            return min(int(value), MAX_THREADS)
    return None


def _default_size() -> int:
    """Return a thread for each core, or fewer under a quota: threads that overrun one are all stopped for a while."""
    cores = len(usable_cores())
    return min(cores, cpu_quota() or cores)


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


pool = _Pool()
atexit.register(pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)  # a child has none of the threads, and starts its own


class _ThisThread(threading.local):
    pool = pool


this_thread = _ThisThread()


def work_alone() -> None:
    """From now on this thread runs its kernels itself, and so never waits for another thread's."""
    this_thread.pool = _Pool(1)
    this_thread.pool.start()


def get_num_threads() -> int:
    """How many threads run kernels."""
    return pool.size


def spare_cores() -> int:
    """Return how many cores this process may use beside the one that it is on."""
    return min(pool.size, _default_size()) - 1


def set_num_threads(count: int) -> None:
    """Run kernels on `count` threads, which may exceed the cores. Results do not depend on it."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be a whole number from 1 to {MAX_THREADS}, got {count!r}")
    with pool.lock:
        pool.is_chosen = True
        if count != pool.size:
            pool.stop()
            pool.size = int(count)


def share_cores(processes: int) -> None:
    """This many processes run on this one's cores. It changes nothing if the user has chosen a number of threads."""
    if not pool.is_chosen:
        set_num_threads(max(1, _default_size() // processes))
