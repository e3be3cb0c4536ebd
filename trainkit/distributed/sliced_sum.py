"""This module sums gradients over ranks, with the bits that one process would get.

An Allreduce adds in an order that depends on the ranks. Here each rank owns a slice of every bucket, receives that
slice of each micro-batch's gradient, and adds them in order. In the last round, all collect the slices, into the
memory that they sent their own gradients from.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from trainkit.core.dtypes import NDArray, cast, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.distributed.buckets import Piece, buckets_of
from trainkit.distributed.gradient_sum import GradientSum
from trainkit.distributed.overlap import Readiness, during_backward
from trainkit.kernels.layout import in_order, inverse, order_of
from trainkit.kernels.memory import empty
from trainkit.ops.gradients import add_scaled

if TYPE_CHECKING:  # importing it would start MPI
    from trainkit.distributed.mpi_transport import MpiTransport

_NOTHING = -0.0  # adding it changes no float, not even a zero's sign


class SlicedSum(GradientSum):
    """Adds up the gradients of `micro_batches` micro-batches over the ranks, each of which adds its own slices."""

    def __init__(self, ranks: MpiTransport, parameters: list[Tensor], micro_batches: int) -> None:
        super().__init__([parameter for parameter in parameters if parameter.requires_grad])
        self._world, self._buckets = ranks, buckets_of([parameter.numel() for parameter in self._parameters])
        self._slice_sums: list[NDArray | None] = [None] * len(self._buckets)
        self._had_gradient = bytearray(len(self._parameters))
        self._micro_batches_left = micro_batches
        self._is_weighted = micro_batches > 1  # one process takes a lone gradient as it is
        self._flat: dict[int, NDArray] = {}  # by the parameter's place
        self._from_backward: set[int] = set()  # other gradients are the user's memory, which must not change
        self._added_during_backward = False

    def backward(self, loss: Tensor, share: float) -> None:
        """Compute this round's gradients, and send them meanwhile if the ranks overlap the two."""
        self._from_backward = {place for place, item in enumerate(self._parameters) if item.grad is None}
        self._added_during_backward = self._world.overlaps
        if self._world.overlaps:
            during_backward(self._world, loss, functools.partial(self._round, share))
        else:
            loss.backward()

    def add(self, share: float) -> None:
        """End the round by exchanging and adding its gradients, unless `backward` has done that."""
        if not self._added_during_backward:
            self._round(share, Readiness(complete=True))
        self._from_backward, self._added_during_backward = set(), False

    def finish(self) -> None:
        """Put the float32 sums in `.grad`, where any rank had a gradient."""
        everywhere = self._world.gather(self._had_gradient)
        for place, parameter in enumerate(self._parameters):
            if any(had[place] for had in everywhere):
                shape, order = parameter._array.shape, order_of(parameter._array)
                parameter.grad = wrap(self._flat[place].reshape([shape[a] for a in order]).transpose(inverse(order)))

    def _round(self, own_share: float, readiness: Readiness) -> None:
        """Exchange and add one micro-batch from each rank, bucket by bucket as the gradients become ready."""
        ranks, collecting = self._world, None
        shares = ranks.gather(own_share if self._is_weighted else 1.0)[: self._micro_batches_left]
        self._micro_batches_left -= len(shares)
        for number, bucket in enumerate(self._buckets):
            needed = [self._parameters[piece.place] for piece in bucket]
            if collecting is not None and not readiness.has(needed):  # nothing travels while nobody waits for it
                ranks.wait(collecting)
                collecting = None
            readiness.wait_for(needed)
            values = self._values(bucket)
            exchange, parts = ranks.start_exchange(values, len(shares))
            if collecting is not None:
                ranks.wait(collecting)
            ranks.wait(exchange)
            self._add_in_order(number, parts, shares, ranks.own_slice(values))
            collecting = None if self._micro_batches_left else ranks.start_collecting_slices(values)
        if collecting is not None:
            ranks.wait(collecting)
        if self._micro_batches_left:
            self._flat.clear()

    def _add_in_order(self, number: int, parts: list[NDArray], shares: list[float], own: NDArray) -> None:
        """Add each rank's part to this rank's sum for a bucket. The update's very last term puts the sum in `own`."""
        for part, share in zip(parts, shares, strict=True):
            out = own if part is parts[-1] and not self._micro_batches_left else None
            self._slice_sums[number] = add_scaled(self._slice_sums[number], part, share, out)

    def _values(self, bucket: list[Piece]) -> NDArray:
        """Return a bucket's gradients as one flat array. A lone piece stays in place, and several are copied."""
        for place, _ in bucket:
            if place not in self._flat:
                self._flat[place] = self._take_gradient(place)
        if len(bucket) == 1:
            return self._flat[bucket[0].place][bucket[0].values]
        packed, start = empty((sum(self._flat[place].size for place, _ in bucket),)), 0
        for place, _ in bucket:
            end = start + self._flat[place].size
            packed[start:end] = self._flat[place]
            self._flat[place], start = packed[start:end], end
        return packed

    def _take_gradient(self, place: int) -> NDArray:
        """Take a gradient out of `.grad` as a flat float32 array, in the parameter's own order in memory."""
        parameter = self._parameters[place]
        gradient, parameter.grad = parameter.grad, None
        if gradient is None:
            return np.full(parameter.numel(), _NOTHING, float32)
        self._had_gradient[place], order = True, order_of(parameter._array)
        flat = in_order(cast(gradient.numpy(), float32), order).transpose(order).reshape(-1)
        return flat if place in self._from_backward and flat.flags.writeable else flat.copy()
