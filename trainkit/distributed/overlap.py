"""A second thread sends the finished gradients, while backward works out the rest."""

from __future__ import annotations

import concurrent.futures
import functools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from trainkit.core.dtypes import NDArray
from trainkit.core.tape import Op, accumulate, propagate
from trainkit.core.tensor import Tensor
from trainkit.kernels.workers import work_alone
from trainkit.ops.creation import ones_like

if TYPE_CHECKING:  # importing it would start MPI
    from trainkit.distributed.mpi_transport import MpiTransport


class Readiness:
    """Tells the sending thread which parameters' gradients backward has finished. Once `complete`, it has all."""

    def __init__(self, complete: bool) -> None:
        self._complete, self._whole, self._changed = complete, set[int](), threading.Condition()

    def has(self, parameters: Sequence[Tensor]) -> bool:
        """Return whether the gradients of all these parameters are finished."""
        return self._complete or self._whole.issuperset(map(id, parameters))

    def wait_for(self, parameters: Sequence[Tensor]) -> None:
        """Block until the gradients of all these parameters are finished."""
        with self._changed:
            self._changed.wait_for(lambda: self.has(parameters))

    def deliver(self, leaf: Tensor, gradient: NDArray, unshared: bool) -> None:
        """Add a leaf's finished gradient to its `.grad`, and wake the thread that waits for it."""
        accumulate(leaf, gradient, unshared)
        with self._changed:
            self._whole.add(id(leaf))
            self._changed.notify()

    def complete(self) -> None:
        """Note that backward has ended, so that no more gradients will come."""
        with self._changed:
            self._complete = True
            self._changed.notify()


def during_backward(world: MpiTransport, loss: Tensor, move: Callable[[Readiness], None]) -> None:
    """Run loss.backward(), and `move` beside it. This thread makes no MPI call meanwhile."""
    last_uses = _last_uses(loss)
    if last_uses is None:
        loss.backward()
        move(Readiness(complete=True))
        return
    readiness = Readiness(complete=False)
    moving = _mover().submit(move, readiness)
    try:
        with world.sharing_the_cores():
            propagate(loss, ones_like(loss).array, False, readiness.deliver, last_uses)
    finally:
        # Even after an error the round is finished, so that ranks which all catch it are still in step.
        readiness.complete()
        _wait(world, moving)
    moving.result()


def _wait(world: MpiTransport, moving: concurrent.futures.Future[None]) -> None:
    try:
        concurrent.futures.wait([moving])
    except BaseException:  # the user will not wait any longer
        world.give_up(moving)
        concurrent.futures.wait([moving])
        raise


@functools.cache
def _mover() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(1, "gradients", initializer=work_alone)


def _last_uses(loss: Tensor) -> dict[Op, list[Tensor]] | None:
    """Return for each op the leaves whose gradients are finished once it has run backward.

    The result is None if the user's code runs in backward, as that may read any gradient, or add to it.
    """
    earliest: dict[int, tuple[Tensor, Op]] = {}
    seen, waiting = set(), [loss.grad_fn] if loss.grad_fn else []
    while waiting:
        op = waiting.pop()
        if op.runs_user_code or op._hooks:
            return None
        for parent in op.parents:
            if isinstance(parent, Tensor):
                if parent._hooks:
                    return None
                if id(parent) not in earliest or op.time < earliest[id(parent)][1].time:
                    earliest[id(parent)] = parent, op
            elif parent is not None and parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    by_op: dict[Op, list[Tensor]] = {}
    for leaf, op in earliest.values():
        by_op.setdefault(op, []).append(leaf)
    return by_op
