"""Updates to running statistics. A `Trainer` collects them, to apply them in a fixed order or not at all."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor


class RunningUpdate(NamedTuple):
    """Move `mean` and `variance` towards one batch's. With no momentum, all batches count equally."""

    mean: Tensor
    variance: Tensor
    batches: Tensor | None
    momentum: float | None
    batch_statistics: NDArray  # the batch's mean and its unbiased variance

    def commit(self) -> None:
        if self.batches is not None:
            self.batches.array += 1
        share = self.momentum
        if share is None:
            share = 0.0 if self.batches is None else 1 / int(self.batches)
        with np.errstate(all="ignore"):
            for running, new in zip((self.mean, self.variance), self.batch_statistics, strict=True):
                running.array[...] = running.array.astype(np.float32) * np.float32(1 - share) + new * np.float32(share)


class _Collector(threading.local):
    updates: list[RunningUpdate] | None = None


_collector = _Collector()


def submit(update: RunningUpdate) -> None:
    if _collector.updates is None:
        update.commit()
    else:
        _collector.updates.append(update)


@contextlib.contextmanager
def collecting() -> Iterator[list[RunningUpdate]]:
    """Hold back the updates made in this block."""
    updates: list[RunningUpdate] = []
    outer, _collector.updates = _collector.updates, updates
    try:
        yield updates
    finally:
        _collector.updates = outer
