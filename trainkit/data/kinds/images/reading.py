"""This module decodes and transforms image files ahead of their use, in a way that any thread can do."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.sources import Column
from trainkit.data.transforms.base import Size, Transform
from trainkit.data.transforms.geometry import CenterCrop
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import ShapeError
from trainkit.support.registry import kind_of


class Images(Protocol):
    """This is the part of `ImageFiles` that the reader needs."""

    name: str
    first_of_size: dict[Size, Path]

    def labels(self, indices: NDArray) -> list[Column]: ...
    def resized(self, indices: NDArray, steps: Sequence[Transform]) -> Iterable[NDArray]: ...


class ImageReader:
    """Applies the leading built-in transforms. The user's own stay on the main thread, as they may hold state."""

    def __init__(self, images: Images, rows: NDArray | None, transforms: Sequence[Any]) -> None:
        self._images, self._rows = images, rows
        self.steps: list[Transform] = list(itertools.takewhile(_is_ours, transforms))
        self._does_all = len(self.steps) == len(transforms)
        self._cached = len(list(itertools.takewhile(lambda step: isinstance(step, Resize | CenterCrop), self.steps)))
        # Up to here images go one by one, so that a batch of large photos is never in memory at once.
        self._singly = max((place + 1 for place, step in enumerate(self.steps) if hasattr(step, "size")), default=0)
        self._are_sizes_checked = False

    def check_sizes(self) -> None:
        """Check that every image gets through the transforms, and that all come out in one size."""
        if self._are_sizes_checked:
            return
        examples = {}
        for size, path in self._images.first_of_size.items():
            try:
                examples[self._size_after(size)] = path
            except ShapeError as error:
                raise ShapeError(f"{path}: {error}") from None
        if len(examples) > 1 and self._does_all:
            shown = " and ".join(f"{path} is {h} x {w}" for (h, w), path in sorted(examples.items())[:2])
            side, when = min(224, *map(min, examples)), " after the transforms" if self._singly else ""
            raise ShapeError(
                f"the images of {self._images.name} differ in size{when}: "
                f"{shown}. Bring them to one with the transform {{type: Resize, size: [{side}, {side}]}}, "
                "or with Resize and then CenterCrop"
            )
        self._are_sizes_checked = True

    def _size_after(self, size: Size) -> Size:
        for step in self.steps:
            size = step._size_after(size)
        return size

    def read(self, indices: NDArray, draws: list[NDArray]) -> list[Column]:
        """Return these samples' columns. This launches no kernel, so any thread may call it."""
        indices = indices if self._rows is None else self._rows[indices]
        singly = self._singly if self._does_all else len(self.steps)
        images = []
        for row, image in enumerate(self._images.resized(indices, self.steps[: self._cached])):
            for place in range(self._cached, singly):
                image = self.steps[place]._apply(image[None], draws[place][row : row + 1])[0]
            images.append(image)
        if not self._does_all:
            return [images, *self._images.labels(indices)]
        if len({image.shape for image in images}) > 1:
            raise ShapeError(f"the images of {self._images.name} changed in size since they were checked; start again")
        batch = np.stack(images)
        for place in range(singly, len(self.steps)):
            batch = self.steps[place]._apply(batch, draws[place])
        return [batch, *self._images.labels(indices)]


def _is_ours(transform: Any) -> bool:
    return isinstance(transform, Transform) and kind_of(type(transform)) is not None
