"""This module decodes and transforms image files ahead of their use, in a way that any thread can do."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.sources import Column
from trainkit.data.transforms.base import Size, Transform
from trainkit.data.transforms.fusing import takes_whole_batches
from trainkit.data.transforms.geometry import CenterCrop
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import ShapeError
from trainkit.support.registry import kind_of

_MOST_PIXELS_TO_STACK = 320 * 320  # of an image before its random crop
_ROWS_TO_LOOK_UP = 256  # if these are all in the cache, too few are missing for threads to pay


class Images(Protocol):
    """This is the part of `ImageFiles` that the reader needs."""

    name: str
    first_of_size: dict[Size, Path]

    def __len__(self) -> int: ...
    def labels(self, indices: NDArray) -> list[Column]: ...
    def resized(self, indices: NDArray, steps: Sequence[Transform]) -> Iterable[NDArray]: ...
    def are_cached(self, indices: NDArray, steps: Sequence[Transform]) -> bool: ...


class ImageReader:
    """Applies the leading built-in transforms. The user's own stay on the main thread, as they may hold state.

    Those at the end that take whole batches stay there too, since only the main thread's kernels have all the cores.
    """

    def __init__(self, images: Images, rows: NDArray | None, transforms: Sequence[Any]) -> None:
        self._images, self._rows = images, rows
        ours: list[Transform] = list(itertools.takewhile(_is_ours, transforms))
        self._ours, self._stacks = ours, len(ours) == len(transforms)
        self._cached = len(list(itertools.takewhile(lambda step: isinstance(step, Resize | CenterCrop), ours)))
        self._resizing = self._without_idle(ours[: self._cached])
        # Up to here images go one by one, so that a batch of large photos is never in memory at once.
        self._singly = max((place + 1 for place, step in enumerate(ours) if hasattr(step, "size")), default=0)
        if not self._stacks:
            self._singly = len(ours)
        elif self._singly > self._cached and self._are_cached_small_and_alike():
            self._singly = self._cached
        left_to_loader = len(list(itertools.takewhile(takes_whole_batches, reversed(ours[self._singly :]))))
        self.steps = ours[: len(ours) - left_to_loader]
        self._are_sizes_checked = False

    def _without_idle(self, steps: list[Transform]) -> list[Transform]:
        """Return no steps if they change no image, so that images which were cached as they were checked will do."""
        sizes = self._images.first_of_size
        return [] if all(step._size_after(size) == size for step in steps for size in sizes) else steps

    def _are_cached_small_and_alike(self) -> bool:
        sizes = (_size_after(self._resizing, size) for size in self._images.first_of_size)
        first = next(sizes)
        return first[0] * first[1] <= _MOST_PIXELS_TO_STACK and all(size == first for size in sizes)

    def gains_from_threads(self) -> bool:
        """Say whether there is more to do than to stack images from the cache."""
        rows = np.arange(len(self._images)) if self._rows is None else self._rows
        some = rows[:: max(1, len(rows) // _ROWS_TO_LOOK_UP)]
        return len(self.steps) > self._cached or not self._images.are_cached(some, self._resizing)

    def check_sizes(self) -> None:
        """Check that every image gets through the transforms, and that all come out in one size."""
        if self._are_sizes_checked:
            return
        examples = {}
        for size, path in self._images.first_of_size.items():
            try:
                examples[_size_after(self._ours, size)] = path
            except ShapeError as error:
                raise ShapeError(f"{path}: {error}") from None
        if len(examples) > 1 and self._stacks:
            shown = " and ".join(f"{path} is {h} x {w}" for (h, w), path in sorted(examples.items())[:2])
            side, when = min(224, *map(min, examples)), " after the transforms" if self._singly else ""
            raise ShapeError(
                f"the images of {self._images.name} differ in size{when}: "
                f"{shown}. Bring them to one with the transform {{type: Resize, size: [{side}, {side}]}}, "
                "or with Resize and then CenterCrop"
            )
        self._are_sizes_checked = True

    def read(self, indices: NDArray, draws: list[NDArray]) -> list[Column]:
        """Return these samples' columns. Any thread may call it."""
        indices = indices if self._rows is None else self._rows[indices]
        images = []
        for row, image in enumerate(self._images.resized(indices, self._resizing)):
            # Steps that were idle when the files were checked are needed for one that has changed in size since.
            is_resized = self._resizing or image.shape[1:] in self._images.first_of_size
            for place in range(self._cached if is_resized else 0, self._singly):
                image = self.steps[place]._apply(image[None], draws[place][row : row + 1])[0]
            images.append(image)
        if not self._stacks:
            return [images, *self._images.labels(indices)]
        if len({image.shape for image in images}) > 1:
            raise ShapeError(f"the images of {self._images.name} changed in size since they were checked; start again")
        batch = np.array(images)
        for place in range(self._singly, len(self.steps)):
            batch = self.steps[place]._apply(batch, draws[place])
        return [batch, *self._images.labels(indices)]


def _size_after(steps: Sequence[Transform], size: Size) -> Size:
    for step in steps:
        size = step._size_after(size)
    return size


def _is_ours(transform: Any) -> bool:
    return isinstance(transform, Transform) and kind_of(type(transform)) is not None
