"""Applying a run of common transforms to a whole batch with one kernel, to the bits that each one's `_apply` gives.

Crops, borders and flips only choose rows and columns. So they are applied to the rows' and columns' numbers, which is
cheap, and the pixels move once, on the way to being scaled and normalized.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32, uint8
from trainkit.data.transforms.base import Transform, scaled
from trainkit.data.transforms.colour import ColorNoise, Normalize
from trainkit.data.transforms.conversion import ToTensor
from trainkit.data.transforms.erasing import RandomErasing
from trainkit.data.transforms.geometry import (
    AlternatingFlip,
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    four_sides,
)
from trainkit.kernels.images import BORDER, Scaling, pick

_DOWN, _ACROSS = -2, -1
_ZERO, _ONE = np.zeros(1, float32), np.ones(1, float32)


def takes_whole_batches(transform: Any) -> bool:
    """Say whether a transform is so quick on a whole batch that threads would gain nothing. A subclass may not be."""
    return type(transform) in _RECORDERS


def apply_fused(steps: Sequence[Transform], batch: NDArray, draws: Sequence[NDArray], as_floats: bool) -> NDArray:
    """Apply the steps to a batch, each with its draws. With `as_floats`, bytes are then scaled to 0-1."""
    work = _PendingWork(batch)
    for step, own in zip(steps, draws, strict=True):
        if work.suits_kernel and takes_whole_batches(step):
            _RECORDERS[type(step)](work, step, own)
        else:
            work.apply_alone(step, own)
    if as_floats and work.suits_kernel:
        work.scale()
    return scaled(work.finish()) if as_floats else work.finish()


class _PendingWork:
    """A batch, and what the kernel has yet to do to it. A step that cannot be added has the rest done first."""

    def __init__(self, batch: NDArray) -> None:
        self._start(batch)

    def _start(self, batch: NDArray) -> None:
        self._batch, self._has_moved, self._is_normalized = batch, False, False
        holds_images = batch.ndim == 4 and batch.size > 0
        self.suits_kernel = holds_images and batch.dtype in (uint8, float32) and batch.flags.aligned
        # For each axis, the places in the batch that the result shows: a line for each image, or one for all.
        self._lines = [np.arange(length)[None] for length in batch.shape[-2:]]
        self._fill: float | None = None
        self._scaling: Scaling | None = None

    @property
    def _shape(self) -> tuple[int, ...]:
        """The shape that a sample has by now."""
        return self._batch.shape[1], self._lines[_DOWN].shape[1], self._lines[_ACROSS].shape[1]

    def finish(self) -> NDArray:
        """Do the work, and return the batch."""
        if self._has_moved or self._scaling:
            self._start(pick(self._batch, self._lines[_DOWN], self._lines[_ACROSS], self._fill or 0, self._scaling))
        return self._batch

    def apply_alone(self, step: Transform, draws: NDArray) -> None:
        self._start(step._apply(self.finish(), draws))

    def flip(self, step: RandomHorizontalFlip, draws: NDArray) -> None:
        lines = self._lines[step._axis]
        self._move(step._axis, np.where(draws < step.p, lines[:, ::-1], lines))

    def pad(self, step: Pad, draws: NDArray) -> None:
        self._add_border(four_sides(step.padding), step)

    def crop_at_random(self, step: RandomCrop, draws: NDArray) -> None:
        shape = self._shape
        self._add_border(four_sides(step.padding), step)
        self._add_border(step._missing_margins(self._shape), step)
        self._cut(step._corners(self._shape, draws, shape), step.size)

    def crop_centre(self, step: CenterCrop, draws: NDArray) -> None:
        if step.size[0] > self._shape[_DOWN] or step.size[1] > self._shape[_ACROSS]:
            self.apply_alone(step, draws)  # its border may have a value for each channel
        else:
            self._cut(np.array([step._corner(self._shape)]), step.size)

    def scale(self, *_: Any) -> None:
        if self._batch.dtype == uint8:
            self._scaling = self._scaling or self._plain_scaling()

    def add_colour_noise(self, step: ColorNoise, draws: NDArray) -> None:
        if self._scaling:
            self.finish()
        self._scaling = self._plain_scaling()._replace(shifts=-step._noise_for(self._shape, draws))

    def normalize(self, step: Normalize, draws: NDArray) -> None:
        if self._is_normalized:
            self.finish()
        means, stds = step._statistics_for(self._shape)
        self._scaling = (self._scaling or self._plain_scaling())._replace(means=means, stds=stds)
        self._is_normalized = True

    def _plain_scaling(self) -> Scaling:
        return Scaling(255 if self._batch.dtype == uint8 else 1, _ZERO, _ZERO, _ONE)

    def _move(self, axis: int, lines: NDArray) -> None:
        self._lines[axis], self._has_moved = lines, True

    def _cut(self, corners: NDArray, size: tuple[int, int]) -> None:
        for axis in _DOWN, _ACROSS:
            lines, places = self._lines[axis], corners[:, axis, None] + np.arange(size[axis])
            self._move(axis, lines[np.arange(len(lines))[:, None], places])

    def _add_border(self, margins: tuple[int, ...], step: Pad | RandomCrop) -> None:
        if not any(margins):
            return
        if step.padding_mode == "constant":
            if self._fill is not None or self._scaling:  # the kernel has one fill, and scales it with the pixels
                self.finish()
            self._fill = float(min(max(int(step.fill), 0), 255) if self._batch.dtype == uint8 else step.fill)
        left, top, right, bottom = margins
        for axis, ends in (_DOWN, (top, bottom)), (_ACROSS, (left, right)):
            places = _padded_places(self._shape[axis], ends, step.padding_mode)
            self._move(axis, np.where(places == BORDER, BORDER, self._lines[axis][:, places]))


@functools.lru_cache(256)
def _padded_places(length: int, ends: tuple[int, int], mode: Any) -> NDArray:
    places = np.arange(length)
    return np.pad(places, ends, constant_values=BORDER) if mode == "constant" else np.pad(places, ends, mode)


_RECORDERS: dict[type, Any] = {
    AlternatingFlip: _PendingWork.flip,
    RandomHorizontalFlip: _PendingWork.flip,
    RandomVerticalFlip: _PendingWork.flip,
    Pad: _PendingWork.pad,
    RandomCrop: _PendingWork.crop_at_random,
    CenterCrop: _PendingWork.crop_centre,
    RandomErasing: _PendingWork.apply_alone,
    ToTensor: _PendingWork.scale,
    ColorNoise: _PendingWork.add_colour_noise,
    Normalize: _PendingWork.normalize,
}
