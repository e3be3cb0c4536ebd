"""From samples to the tensors of a batch. A sample's values depend on the seed, the epoch and its number alone."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from trainkit.core.determinism import guarding
from trainkit.core.dtypes import NDArray, as_array, boolean, float32, int64, uint8
from trainkit.core.random import Generator
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.kinds.images.reading import ImageReader, Job, ReadAhead
from trainkit.data.sources import Column, Position, Source, for_each_sample
from trainkit.data.transforms.base import CenterCrop, Normalize, Transform, scaled
from trainkit.errors import InputError, brief
from trainkit.kernels import elementwise
from trainkit.kernels import random as random_kernels

Batch = tuple[Tensor, ...]
Transforms = Sequence[Callable[..., Any]]


def checked_transforms(given: Any, owner: str) -> list[Any]:
    transforms = [given] if callable(given) else list(given or ())
    for item in transforms:
        if not callable(item) or isinstance(item, type):
            raise InputError(f"{owner} takes transforms such as tk.data.Normalize(0.5, 0.2), got {brief(item)}")
    return transforms


def with_augmentation(transforms: Transforms, augment: Transforms) -> list[Any]:
    """Augmentation goes before Normalize, and a random crop takes CenterCrop's place."""
    if any(getattr(item, "_is_crop", False) for item in augment):
        transforms = [item for item in transforms if not isinstance(item, CenterCrop)]
    place = next((i for i, item in enumerate(transforms) if isinstance(item, Normalize)), len(transforms))
    return [*transforms[:place], *augment, *transforms[place:]]


def pieces(indices: NDArray, size: int) -> list[NDArray]:
    return [indices[first : first + size] for first in range(0, len(indices), size)]


class Loader:
    def __init__(self, source: Source, transforms: Transforms, seed: int) -> None:
        self.source, self._transforms, self.seed = source, transforms, seed
        self._reader = ImageReader.of(source, transforms)
        self._ahead: ReadAhead | None = None

    def __len__(self) -> int:
        return len(self.source)

    def order(self, epoch: int, shuffle: bool) -> NDArray:
        return Generator(self.seed, "shuffle", epoch).permutation(len(self)) if shuffle else np.arange(len(self))

    @contextlib.contextmanager
    def reading_ahead(self, batches: Iterable[NDArray], epoch: int = 0) -> Iterator[None]:
        """In this block, `load` is asked for these batches in this order, though perhaps not for all."""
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

    def _job(self, reader: ImageReader, indices: NDArray, epoch: int) -> Job:
        steps = enumerate(reader.steps)
        draws = [_draws(indices, step._draws, (self.seed, epoch, "transform", place)) for place, step in steps]
        return functools.partial(reader.read, indices, draws)

    def _fetch(self, indices: NDArray, epoch: int) -> tuple[list[Column], int]:
        """The columns, and how many of the transforms they have been through."""
        if self._reader is None:
            return self.source.fetch(indices, (self.seed, epoch)), 0
        if len(indices) > 1:
            self._reader.check_sizes()
        columns = self._ahead and self._ahead.take(indices, epoch)
        return columns or self._job(self._reader, indices, epoch)(), len(self._reader.steps)

    def load(self, indices: NDArray, epoch: int = 0) -> Batch:
        position = self.seed, epoch
        (inputs, *others), done = self._fetch(indices, epoch)
        for place, transform in enumerate(self._transforms[done:], done):
            inputs = _transformed(inputs, transform, indices, (*position, "transform", place))
        x = self._stacked(inputs, indices)
        x = elementwise.divide(x, 255, dtype=float32) if x.dtype == uint8 else x  # as `scaled`, on all threads
        rest = [self._stacked(column, indices) for column in others]
        rest = [column.astype(int64, copy=False) if column.dtype.kind in "biu" else column for column in rest]
        return tuple(map(wrap, [x.astype(float32) if x.dtype == boolean else x, *rest]))

    def _stacked(self, column: Column, indices: NDArray) -> NDArray:
        if not isinstance(column, list):
            return column
        for value, index in zip(column, indices, strict=True):
            if value.shape != column[0].shape:
                raise InputError(
                    f"{self.source.name} has samples of different shapes: {column[0].shape} for sample {indices[0]} "
                    f"and {value.shape} for sample {index}. Bring them to one size with Resize or CenterCrop"
                )
        if len({value.dtype for value in column}) > 1:
            column = [scaled(value) if value.ndim > 1 else value for value in column]
        return as_array(np.stack(column))


def _transformed(inputs: Column, transform: Any, indices: NDArray, position: Position) -> Column:
    if isinstance(transform, Transform) and type(transform).__call__ is Transform.__call__:
        draws = _draws(indices, transform._draws, position)
        if isinstance(inputs, list):
            return [transform._apply(value[None], own[None])[0] for value, own in zip(inputs, draws, strict=True)]
        return transform._apply(inputs, draws)

    def call(value: NDArray) -> NDArray:
        result = transform(wrap(np.array(scaled(value))))
        if result is None or isinstance(result, tuple):
            raise InputError(f"a transform takes one sample's input and returns the new input, got {brief(result)}")
        return as_array(result)

    with guarding("the transform {}", transform):
        return for_each_sample(call, inputs, indices, position)


def _draws(indices: NDArray, count: int, position: Position) -> NDArray:
    """`count` uniform numbers from 0 up to 1 for each sample."""
    if not count:
        return np.empty((len(indices), 0))
    bits = random_kernels.bits(Generator(*position).stream(), indices[:, None] * count + np.arange(count))
    return (bits >> np.uint64(11)) / float(1 << 53)
