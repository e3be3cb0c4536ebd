"""Making the next batches on other threads while the model works on this one."""

import collections
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.sources import Column
from trainkit.kernels.workers import get_num_threads

_MOST_THREADS = 8  # each holds a batch in memory

Job = Callable[[], list[Column]]


class ReadAhead:
    """Keeps the next few batches in the making."""

    def __init__(self, batches: Iterable[NDArray], epoch: int, job_for: Callable[[NDArray, int], Job]) -> None:
        self._batches, self._epoch, self._job_for = iter(batches), epoch, job_for
        self._threads = min(get_num_threads(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "trainkit-data")
        self._pending: collections.deque[tuple[NDArray, Future[list[Column]]]] = collections.deque()

    def take(self, indices: NDArray, epoch: int) -> list[Column] | None:
        """Return that batch, or None if it is not among the next. Any batches before it are dropped."""
        self._top_up()
        for place, (planned, future) in enumerate(self._pending):
            if epoch == self._epoch and np.array_equal(planned, indices):
                for _ in range(place):
                    self._pending.popleft()[1].cancel()
                self._pending.popleft()
                self._top_up()
                return future.result()
        return None

    def _top_up(self) -> None:
        for indices in itertools.islice(self._batches, self._threads + 1 - len(self._pending)):
            self._pending.append((indices, self._pool.submit(self._job_for(indices, self._epoch))))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
