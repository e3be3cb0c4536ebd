"""Updates to running statistics. A `Trainer` collects them, to apply them in a fixed order or not at all."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

from trainkit.core.dtypes import FLOATS, NDArray, float32
from trainkit.core.journal import note_change
from trainkit.core.tensor import Tensor
from trainkit.kernels.channel_statistics import move_towards


class RunningUpdate(NamedTuple):
    """An update moves `mean` and `variance` towards one batch's. With no momentum, all batches count equally."""

    mean: Tensor
    variance: Tensor
    batches: Tensor | None
    momentum: float | None
    batch_statistics: tuple[NDArray, NDArray]  # the batch's mean and its biased variance
    values_per_channel: int

    def commit(self) -> None:
        """Change the running statistics, and count the batch."""
        note_change(self.mean)
        if self.batches is not None:
            self.batches._array += 1
        share = self.momentum
        if share is None:
            share = 0.0 if self.batches is None else 1 / int(self.batches)
        unbiasing = self.values_per_channel / (self.values_per_channel - 1)
        _move(self.mean._array, self.batch_statistics[0], 1, share)
        _move(self.variance._array, self.batch_statistics[1], unbiasing, share)


def _move(running: NDArray, new: NDArray, correction: float, share: float) -> None:
    values = running if running.flags.carray and running.dtype in FLOATS else running.astype(float32)
    move_towards(values, new, correction, share)
    if values is not running:
        running[...] = values


class _Collector(threading.local):
    updates: list[RunningUpdate] | None = None


_collector = _Collector()


def submit(update: RunningUpdate) -> None:
    """Apply the update now, or hold it back if a `collecting` block is open."""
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
