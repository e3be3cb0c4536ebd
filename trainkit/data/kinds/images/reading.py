"""Batches of image files, decoded and transformed on threads ahead of their use."""

import collections
import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.sources import Column, Source, Subset
from trainkit.data.transforms.base import CenterCrop, Size, Transform
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import ShapeError
from trainkit.kernels.workers import get_num_threads

_MOST_THREADS = 8  # each holds a batch in memory

Job = Callable[[], list[Column]]


class ImageReader:
    """Does the leading built-in transforms, `steps`. The user's own stay on the main thread, as they may hold state."""

    def __init__(self, images: ImageFiles, subsets: list[Subset], transforms: Sequence[Any]) -> None:
        self._images, self._subsets = images, subsets
        self.steps: list[Transform] = list(itertools.takewhile(_is_ours, transforms))
        self._does_all = len(self.steps) == len(transforms)
        self._cached = len(list(itertools.takewhile(lambda step: isinstance(step, Resize | CenterCrop), self.steps)))
        # Up to here images go one by one, so that a batch of large photos is never in memory at once.
        self._singly = max((place + 1 for place, step in enumerate(self.steps) if hasattr(step, "size")), default=0)
        self._are_sizes_checked = False

    @classmethod
    def of(cls, source: Source, transforms: Sequence[Any]) -> "ImageReader | None":
        subsets = []
        while isinstance(source, Subset):
            subsets.append(source)
            source = source.source
        is_plain = isinstance(source, ImageFiles) and type(source).fetch is ImageFiles.fetch
        return cls(source, subsets, transforms) if isinstance(source, ImageFiles) and is_plain else None

    def check_sizes(self) -> None:
        """That every image gets through the transforms, and that all come out in one size."""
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
            side = min(224, *map(min, examples))
            raise ShapeError(
                f"the images of {self._images.name} differ in size{' after the transforms' * bool(self._singly)}: "
                f"{shown}. Bring them to one with the transform {{type: Resize, size: [{side}, {side}]}}, "
                "or with Resize and then CenterCrop"
            )
        self._are_sizes_checked = True

    def _size_after(self, size: Size) -> Size:
        for step in self.steps:
            size = step._size_after(size)
        return size

    def read(self, indices: NDArray, draws: list[NDArray]) -> list[Column]:
        """`draws` has those of each step. This launches no kernel, so any thread may call it."""
        for subset in self._subsets:
            indices = subset.indices[indices]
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
    return isinstance(transform, Transform) and type(transform).__module__.startswith("trainkit.")


class ReadAhead:
    """Keeps the next few batches in the making."""

    def __init__(self, batches: Iterable[NDArray], epoch: int, job_for: Callable[[NDArray, int], Job]) -> None:
        self._batches, self._epoch, self._job_for = iter(batches), epoch, job_for
        self._threads = min(get_num_threads(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "trainkit-images")
        self._pending: collections.deque[tuple[NDArray, Future[list[Column]]]] = collections.deque()

    def take(self, indices: NDArray, epoch: int) -> list[Column] | None:
        """None if that batch is not among the next. Those before it are dropped."""
        self._top_up()
        for place, (planned, future) in enumerate(self._pending if epoch == self._epoch else ()):
            if np.array_equal(planned, indices):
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
