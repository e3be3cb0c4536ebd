"""Making the next batches on other threads while the model works on this one."""

import collections
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from trainkit.core.determinism import global_generators, switch
from trainkit.data.hidden_state import DrawWatch, most_threads_for
from trainkit.support.notices import notify

Job = Callable[[], Any]
Plan = Iterable[tuple[Any, Job]]
"""The batches that will be asked for, in order. Each has a key by which it is recognised, and the job that makes it."""


class _ThisThread(threading.local):
    closed: threading.Event | None = None  # only threads that read ahead have one


_this_thread = _ThisThread()


def is_reading_ahead() -> bool:
    """Say whether this thread is one of those that read ahead."""
    return _this_thread.closed is not None


def leave_if_unwanted() -> None:
    """End this thread's job if nobody waits for it any more. Called between samples, it lets a loop end promptly."""
    if _this_thread.closed is not None and _this_thread.closed.is_set():
        raise CancelledError


class ReadAhead:
    """Keeps the next `depth` batches of a plan in the making, on `threads` threads."""

    def __init__(self, plan: Plan, threads: int, depth: int) -> None:
        self._plan, self._depth, self._closed = iter(plan), depth, threading.Event()
        self._pool = ThreadPoolExecutor(threads, "trainkit-data", setattr, (_this_thread, "closed", self._closed))
        self._pending: collections.deque[tuple[Any, Future[Any]]] = collections.deque()

    def take(self, key: Any) -> Any:
        """Return that batch, or None if it is not among the next. Any batches before it are dropped."""
        self.top_up()
        for place, (planned, future) in enumerate(self._pending):
            if planned == key:
                for _ in range(place):
                    self._pending.popleft()[1].cancel()
                self._pending.popleft()
                self.top_up()
                return future.result()
        return None

    def top_up(self) -> None:
        """Start on as many further batches as there is room for."""
        for key, job in itertools.islice(self._plan, self._depth - len(self._pending)):
            self._pending.append((key, self._pool.submit(job)))

    def close(self) -> None:
        """Drop the batches that are left, and wait until the threads have ended."""
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)


class Workers:
    """A DataLoader's `num_workers`: threads that run the user's code, where that gives the same bits as none.

    Draws from a shared generator depend on their order, which threads do not keep. So the first batch of each pass is
    made on the caller's thread, and the threads start only if it drew from no such generator.
    """

    def __init__(self, count: int, prefetch_factor: int | None, *user_code: Any) -> None:
        self.count, self._prefetch_factor, self._user_code = count, prefetch_factor or 2, user_code
        self._has_notified = False

    def start(self, first: Job, plan: Plan) -> tuple[Any, ReadAhead | None]:
        """Make the first batch. Return it, and what reads the plan's other batches ahead, if that is safe."""
        watch = DrawWatch(*self._user_code)
        batch, most = first(), most_threads_for(*self._user_code)
        if watch.has_drawn():
            self._explain("draws from a generator other than tk.rng(), so it is read in order and not ahead")
            return batch, None
        if most == 0:
            self._explain("holds a connection that other threads may not use, so it is not read ahead")
            return batch, None
        if most is not None and most < self.count:
            self._explain("keeps a file open, so one thread reads it ahead. For more, open the file in __getitem__")
        threads = min(self.count, most or self.count)
        jobs = ((key, _unless_it_draws(job)) for key, job in itertools.islice(plan, 1, None))
        return batch, ReadAhead(jobs, threads, threads * self._prefetch_factor)

    def _explain(self, reason: str) -> None:
        if not self._has_notified:
            notify(f"num_workers is {self.count}, but the data set {reason}.")
        self._has_notified = True


class WorkersPass:
    """One pass of a DataLoader's workers over a plan."""

    def __init__(self, workers: Workers, plan: Plan) -> None:
        self._workers, self._plan, self._has_started = workers, plan, False
        self._ahead: ReadAhead | None = None

    def take(self, key: Any, job: Job) -> Any:
        """Return the batch with this key. If no thread has made it, `job` does so now."""
        if self._has_started:
            batch = None if self._ahead is None else self._ahead.take(key)
            return job() if batch is None else batch
        self._has_started = True
        batch, self._ahead = self._workers.start(job, self._plan)
        if self._ahead is not None:
            self._ahead.top_up()
        return batch

    def close(self) -> None:
        """End the threads."""
        if self._ahead is not None:
            self._ahead.close()


def _unless_it_draws(job: Job) -> Job:
    """Make a job give None if a global generator moved meanwhile, which the determinism switch must hear of.

    Any thread may have moved it. The caller then makes the batch again under its guard, and that finds who did.
    """

    def run() -> Any:
        before = global_generators() if switch.enabled else None
        batch = job()
        return batch if before is None or before == global_generators() else None

    return run
