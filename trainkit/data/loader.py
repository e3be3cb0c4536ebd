"""`Loader`: from a source's samples to a `Batch`.

A sample's values depend on the seed, the epoch and its number alone. So neither the batch that it falls in, nor a
resume, nor the number of ranks can change them.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, boolean, float32, int64, uint8
from trainkit.core.random import Generator
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.batch import Batch
from trainkit.data.collate import collate
from trainkit.data.read_ahead import Job, ReadAhead
from trainkit.data.sources.base import Column, Position, Reader, Source
from trainkit.data.sources.samples import Samples
from trainkit.data.transforms.applying import Rows, Transforms, draws_for, transform_images
from trainkit.data.transforms.base import scaled
from trainkit.errors import InputError
from trainkit.kernels import elementwise
from trainkit.support.nested import Path, from_paths, leaves_by_path

Parts = dict[Path, Rows]
"""A batch's arrays while it is being made. A path starts with the column's place, such as (0, "image") or (1,)."""

_PROBE_SAMPLES = 2  # the fewest that BatchNorm takes


def pieces(indices: NDArray, size: int) -> list[NDArray]:
    """Cut sample numbers into batches of `size`. The last one may be shorter."""
    return [indices[first : first + size] for first in range(0, len(indices), size)]


class Loader:
    """Makes batches of any of a source's samples: it fetches them, transforms them and stacks them."""

    masks_keep_their_size = False  # set for a model whose output has its input's size from before any Resize

    def __init__(self, source: Source, transforms: Transforms, seed: int) -> None:
        self.source, self.transforms, self.seed = source, transforms, seed
        self.probe_indices = np.arange(min(_PROBE_SAMPLES, len(source)))
        self._reader = source._reader(transforms)
        self._ahead: ReadAhead | None = None

    def __len__(self) -> int:
        return len(self.source)

    def order(self, epoch: int, shuffle: bool) -> NDArray:
        """Return the numbers of the samples in that epoch's order."""
        return Generator(self.seed, "shuffle", epoch).permutation(len(self)) if shuffle else np.arange(len(self))

    def load(self, indices: NDArray, epoch: int = 0) -> Batch:
        """Return the samples with these numbers as that epoch sees them, ready for the model."""
        columns, done = self._fetch(indices, epoch)
        parts = self._parts(columns)
        if done < len(self.transforms):
            images, masks = images_and_masks(parts)
            for place, transform in enumerate(self.transforms[done:], done):
                position = self.seed, epoch, "transform", place
                for path in images:  # all get the same draws, so any one of them can tell how masks move
                    parts[path], move = transform_images(transform, parts[path], indices, position)
                for path in masks:
                    parts[path] = move(parts[path], self.masks_keep_their_size)
        tensors = {path: _as_tensor(self._stacked(rows, indices), path) for path, rows in parts.items()}
        return Batch.from_columns(from_paths(tensors))

    def probe(self) -> Batch:
        """Return a batch of the first samples, on which a model can be tried."""
        return self.load(self.probe_indices)

    def untransformed_probe(self) -> Parts:
        """Return the first sample's arrays as the source gives them."""
        return self._parts(self.source.fetch(np.arange(1), (self.seed, 0)))

    def load_as_given(self, indices: Sequence[Any], position: Position, collate_fn: Callable[..., Any]) -> Any:
        """Return samples in the data set's own form and dtypes, for a hand-written loop."""
        if not isinstance(self.source, Samples):
            return [wrap(np.asarray(column)) for column in self.source.fetch(np.asarray(indices), position)]
        with self.source.guarded():
            samples = [self.source.read(index, (*position, place)) for place, index in enumerate(indices)]
        return collate_fn(samples)

    @contextlib.contextmanager
    def reading_ahead(self, batches: Iterable[NDArray], epoch: int = 0) -> Iterator[None]:
        """Prepare batches on other threads, in a block that loads these batches in this order, or some of them."""
        if self._reader is None:
            yield
            return
        self._reader.check_sizes()
        outer = self._ahead
        with contextlib.closing(ReadAhead(batches, epoch, functools.partial(self._job, self._reader))) as self._ahead:
            try:
                yield
            finally:
                self._ahead = outer

    def _job(self, reader: Reader, indices: NDArray, epoch: int) -> Job:
        steps = enumerate(reader.steps)
        draws = [draws_for(step, indices, (self.seed, epoch, "transform", place)) for place, step in steps]
        return functools.partial(reader.read, indices, draws)

    def _fetch(self, indices: NDArray, epoch: int) -> tuple[list[Column], int]:
        """Return the columns, and how many of the transforms they have been through."""
        if self._reader is None:
            return self.source.fetch(indices, (self.seed, epoch)), 0
        if len(indices) > 1:
            self._reader.check_sizes()
        columns = self._ahead and self._ahead.take(indices, epoch)
        return columns or self._job(self._reader, indices, epoch)(), len(self._reader.steps)

    def _parts(self, columns: list[Column]) -> Parts:
        parts: Parts = {}
        for place, column in enumerate(columns):
            if not isinstance(column, list):
                parts |= leaves_by_path(column, (place,))
                continue
            samples = [leaves_by_path(sample, (place,)) for sample in column]
            if any(sample.keys() != samples[0].keys() for sample in samples):
                raise InputError(f"{self.source.name} gives dicts or tuples that differ in their keys or lengths")
            parts |= {path: [sample[path] for sample in samples] for path in samples[0]}
        return parts

    def _stacked(self, rows: Rows, indices: NDArray) -> NDArray:
        if not isinstance(rows, list):
            return rows
        if len({row.dtype for row in rows}) > 1:
            rows = [scaled(row) if row.ndim > 1 else row for row in rows]
        return collate(rows, self.source.name, indices.tolist()).array


def _as_tensor(array: NDArray, path: Path) -> Tensor:
    """Give an array the dtype that a model or a loss takes. Input bytes are pixels, and other bytes are labels."""
    if path[0] != 0:
        return wrap(array.astype(int64, copy=False) if array.dtype.kind in "biu" else array)
    if array.dtype == uint8:
        return wrap(elementwise.divide(array, 255, dtype=float32))  # as `scaled` does, but on all threads
    return wrap(array.astype(float32) if array.dtype == boolean else array)


def images_and_masks(parts: Parts) -> tuple[list[Path], list[Path]]:
    """Return the paths of the inputs that get the transforms, and of the arrays that must move with them.

    A lone input gets them. Among several, they go to pixels or floats of shape (C, H, W), or else of shape (H, W).
    Any other array with such an input's height and width is a mask.
    """
    images = [path for path in parts if path[0] == 0]
    if len(images) > 1:
        pixels = [path for path in images if parts[path][0].dtype in (uint8, *FLOATS)]
        images = [path for path in pixels if parts[path][0].ndim == 3]
        images = images or [path for path in pixels if parts[path][0].ndim == 2]
    if not images:
        raise InputError("transforms act on the images among several inputs, and none has the shape (C, H, W)")
    sizes = {parts[path][0].shape[-2:] for path in images}
    others = {path: rows[0].shape for path, rows in parts.items() if path not in images}
    return images, [path for path, shape in others.items() if len(shape) in (2, 3) and shape[-2:] in sizes]
