"""The sum of gradients over ranks, with the bits that one process would get.

An Allreduce adds in an order that depends on the ranks. Here each rank owns a slice of every bucket, receives that
slice of each micro-batch's gradient, and adds them in order. At the end, all collect the slices.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.distributed.gradient_sum import GradientSum
from trainkit.kernels.layout import empty_like, in_order, order_of
from trainkit.kernels.memory import empty
from trainkit.ops.gradients import add_scaled

if TYPE_CHECKING:
    from trainkit.distributed.mpi import MpiWorld

BUCKET_VALUES = 1 << 22  # far below MPI's limit of 2**31, and two buckets are on their way at a time
_NOTHING = -0.0  # adding it changes no float, not even a zero's sign


class _Piece(NamedTuple):
    """A run of one parameter's values, and where it lies in a bucket."""

    place: int
    in_parameter: slice
    in_bucket: slice


class _Bucket(NamedTuple):
    pieces: list[_Piece]
    used: int
    slice_size: int


def _buckets(sizes: list[int], ranks: int) -> list[_Bucket]:
    bounds, buckets = [0, *itertools.accumulate(sizes)], []
    for first in range(0, bounds[-1], BUCKET_VALUES):
        last = min(first + BUCKET_VALUES, bounds[-1])
        pieces = [
            _Piece(place, slice(low - start, high - start), slice(low - first, high - first))
            for place, (start, end) in enumerate(itertools.pairwise(bounds))
            if (low := max(start, first)) < (high := min(end, last))
        ]
        buckets.append(_Bucket(pieces, last - first, -(-(last - first) // ranks)))
    return buckets


def _flat(array: NDArray, like: Tensor) -> NDArray:
    order = order_of(like.array)
    return in_order(array, order).transpose(order).reshape(-1)


class SlicedSum(GradientSum):
    def __init__(self, world: MpiWorld, parameters: list[Tensor]) -> None:
        self._world, self._parameters = world, [parameter for parameter in parameters if parameter.requires_grad]
        self._buckets = _buckets([parameter.numel() for parameter in self._parameters], world.size)
        self._sums = [None] * len(self._buckets)
        self._had_gradient = np.zeros(len(self._parameters), bool)

    def add(self, share: float, ranks: int) -> None:
        world = self._world
        own = [None if item.grad is None else _flat(item.grad.numpy(), item) for item in self._parameters]
        shares, have = zip(*world.gather((share, [array is not None for array in own])), strict=True)
        self._had_gradient |= np.array(have, bool).any(0)

        def exchange(number: int, bucket: _Bucket) -> tuple[Any, NDArray, NDArray]:
            sent = empty((world.size * bucket.slice_size if world.rank < ranks else 0,))
            sent[bucket.used :] = 0
            for place, source, target in bucket.pieces if sent.size else ():
                sent[target] = _NOTHING if (array := own[place]) is None else array[source]
            received = empty((ranks, bucket.slice_size))
            return world.start_exchange(sent, received), received, sent

        for number, received in self._pipelined(exchange):
            for part, its_share in zip(received, shares, strict=False):
                self._sums[number] = add_scaled(self._sums[number], part, its_share)
        for parameter in self._parameters:
            parameter.grad = None

    def finish(self) -> None:
        def collect(number: int, bucket: _Bucket) -> tuple[Any, NDArray, Any]:
            whole = empty((self._world.size * bucket.slice_size,))
            return self._world.start_collecting(self._sums[number], whole), whole, None

        targets = {}
        for place in np.flatnonzero(self._had_gradient).tolist():
            parameter = self._parameters[place]
            parameter.grad = wrap(empty_like(parameter.array, float32))
            targets[place] = _flat(parameter.grad.array, parameter)
        for number, whole in self._pipelined(collect):
            for place, target, source in self._buckets[number].pieces:
                if place in targets:
                    targets[place][target] = whole[source]

    def _pipelined(self, start: Callable[[int, _Bucket], tuple[Any, NDArray, Any]]) -> Iterator[tuple[int, NDArray]]:
        """Each bucket once it has arrived, by when the next is on its way. `start` also gives what must stay alive."""
        transfers = itertools.starmap(start, enumerate(self._buckets))
        for number, (transfer, _) in enumerate(itertools.pairwise(itertools.chain(transfers, [None]))):
            assert transfer is not None
            self._world.wait(transfer[0])
            yield number, transfer[1]
