"""`Loader`: from a source's samples to a `Batch`.

A sample's values depend on the seed, the epoch and its number alone. So neither the batch that it falls in, nor a
resume, nor the number of ranks can change them. What a collate_fn makes of them depends on the micro-batch too.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.core.dtypes import FLOATS, NDArray, boolean, float32, int64, uint8
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.batch import Batch
from trainkit.data.batch_form import INPUTS
from trainkit.data.collate import collate
from trainkit.data.order import Batching, Ordering
from trainkit.data.read_ahead import Job, ReadAhead, WorkersPass
from trainkit.data.sources.base import Column, Position, Source
from trainkit.data.sources.collated import CollatedColumns
from trainkit.data.sources.samples import Samples, steady_fingerprint
from trainkit.data.transforms.applying import Rows, Transforms, transform_images, transform_whole_batch
from trainkit.data.transforms.base import scaled
from trainkit.data.transforms.fusing import takes_whole_batches
from trainkit.data.transforms.views import Views
from trainkit.errors import InputError
from trainkit.kernels import elementwise
from trainkit.kernels.workers import get_num_threads
from trainkit.support.nested import Path, from_paths, leaves_by_path

Parts = dict[Path, Rows]
"""A batch's arrays while it is being made. A path starts with the column's place, such as (0, "image") or (1,)."""

_PROBE_SAMPLES = 2  # the fewest that BatchNorm takes
_HASHED_SAMPLES = 16
_MOST_THREADS = 8  # each holds a batch in memory


class Loader:
    """Makes batches of any of a source's samples: it fetches them, transforms them and stacks them."""

    masks_keep_their_size = False  # set for a model whose output has its input's size from before any Resize

    def __init__(self, source: Source, transforms: Transforms, seed: int) -> None:
        self.source, self.transforms, self.seed = source, transforms, seed
        self._batching = source.batching or Batching()
        self.ordering = Ordering(self._batching, len(source), seed)
        self._reader = source._reader(transforms)
        self._ahead: ReadAhead | None = None
        self._workers: WorkersPass | None = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def probe_indices(self) -> NDArray:
        """The numbers of the samples in `probe`."""
        return self.ordering.first_batch[:_PROBE_SAMPLES]

    def for_views(self, views: Views | None) -> "Loader":
        """Return a loader of the same samples, whose batches hold what these views need."""
        if views is None or not views.has_crops:
            return self
        return Loader(self.source, views.transforms(self.transforms), self.seed)

    def order(self, epoch: int, shuffle: bool) -> NDArray:
        """Return the numbers of the samples in that epoch's order."""
        return np.concatenate(self.ordering.batches(epoch, len(self), shuffle))

    def load(self, indices: NDArray, epoch: int = 0) -> Batch:
        """Return the samples with these numbers as that epoch sees them, ready for the model."""
        columns, done = self._fetch(indices, epoch)
        if done == len(self.transforms) and type(columns) is list and set(map(type, columns)) == {np.ndarray}:
            # Plain arrays need no paths, and a small model's step is short enough for their cost to show.
            return Batch.from_columns([_as_tensor(column, (place,)) for place, column in enumerate(columns)])
        parts = self._parts(columns)
        if done < len(self.transforms):
            self._transform(parts, indices, epoch, done)
        if isinstance(columns, CollatedColumns):
            return self._batch_of_collated(columns, parts, indices)
        tensors = {path: _as_tensor(self._stacked(rows, indices), path) for path, rows in parts.items()}
        return Batch.from_columns(from_paths(tensors))

    def probe(self) -> Batch:
        """Return a batch of the first samples, on which a model can be tried."""
        return self.load(self.probe_indices)

    def untransformed_probe(self) -> Parts:
        """Return the first sample's arrays as the source gives them."""
        return self.untransformed(self.probe_indices[:1])

    def untransformed(self, indices: NDArray) -> Parts:
        """Return these samples' arrays as the source gives them."""
        return self._parts(self._from_source(indices, 0))

    def describe(self) -> dict[str, str]:
        """Describe what a DataLoader does to the order and the batches, for a resume to compare."""
        facts, collate_fn = self.ordering.describe(), self._batching.collate_fn
        if collate_fn is not None:
            digest = steady_fingerprint(
                functools.partial(self._from_source, self.ordering.first_batch[:_HASHED_SAMPLES], 0)
            )
            name = name_of(collate_fn.func if isinstance(collate_fn, functools.partial) else collate_fn)
            facts["collate_fn"] = f"{name}, whose first batch has the hash {digest[:12]}"
        return facts

    def read_as_given(self, indices: Sequence[Any], position: Position) -> list[Any]:
        """Return samples in the data set's own form and dtypes, for a hand-written loop.

        A source that makes whole batches gives their columns instead.
        """
        if not isinstance(self.source, Samples):
            return [wrap(np.asarray(column)) for column in self.source.fetch(np.asarray(indices), position)]
        with self.source.guarded():
            return [self.source.read(index, (*position, place)) for place, index in enumerate(indices)]

    @contextlib.contextmanager
    def reading_ahead(self, batches: Iterable[NDArray], epoch: int = 0) -> Iterator[None]:
        """Prepare batches on other threads, in a block that loads these batches in this order, or some of them."""
        plan = ((_key(indices, epoch), self._job(indices, epoch)) for indices in batches)
        outer = self._ahead, self._workers
        with contextlib.ExitStack() as threads:
            if self._reader is not None:
                self._reader.check_sizes()
                if self._reader.gains_from_threads():
                    count = min(get_num_threads(), _MOST_THREADS)
                    self._ahead = threads.enter_context(contextlib.closing(ReadAhead(plan, count, count + 1)))
            elif self._batching.workers is not None:
                self._workers = threads.enter_context(contextlib.closing(WorkersPass(self._batching.workers, plan)))
            try:
                yield
            finally:
                self._ahead, self._workers = outer

    def _job(self, indices: NDArray, epoch: int) -> Job:
        if self._reader is None:
            return functools.partial(self._from_source, indices, epoch)
        draws = self._draws(self._reader.steps, 0, indices, epoch)
        return functools.partial(self._reader.read, indices % len(self), draws)

    def _from_source(self, indices: NDArray, epoch: int) -> list[Column]:
        if self._batching.sampler is None or indices.max() < len(self):
            return self.source.fetch(indices, (self.seed, epoch))
        # Some of these samples have come before in this epoch, and the data set is to draw anew for them.
        return self.source.fetch(indices % len(self), (self.seed, epoch, "again", int(indices.max())))

    def _fetch(self, indices: NDArray, epoch: int) -> tuple[list[Column], int]:
        """Return the columns, and how many of the transforms they have been through."""
        if self._workers is not None:
            return self._workers.take(_key(indices, epoch), self._job(indices, epoch)), 0
        if self._reader is None:
            return self._from_source(indices, epoch), 0
        if len(indices) > 1:
            self._reader.check_sizes()
        columns = self._ahead and self._ahead.take(_key(indices, epoch))
        return columns or self._job(indices, epoch)(), len(self._reader.steps)

    def _transform(self, parts: Parts, indices: NDArray, epoch: int, done: int) -> None:
        """Apply the transforms after the first `done` to the images among the parts, and move their masks."""
        images, masks = images_and_masks(parts)
        if len(parts[images[0]]) != len(indices):  # a collate_fn has dropped samples, or made more
            indices = np.resize(indices, len(parts[images[0]]))
        while done < len(self.transforms):
            are_stacked = all(getattr(parts[path], "ndim", 0) == 4 for path in images)
            fused = list(itertools.takewhile(takes_whole_batches, self.transforms[done:])) if are_stacked else []
            draws, end = self._draws(fused, done, indices, epoch), done + max(len(fused), 1)
            for path in images:  # all get the same draws, so any one of them can tell how masks move
                rows = parts[path]
                if fused and isinstance(rows, np.ndarray):
                    parts[path], move = transform_whole_batch(fused, rows, draws, end == len(self.transforms))
                else:
                    position = self.seed, epoch, "transform", done
                    parts[path], move = transform_images(self.transforms[done], rows, indices, position)
            for path in masks:
                parts[path] = move(parts[path], self.masks_keep_their_size)
            done = end

    def _draws(self, steps: Sequence[Any], first: int, indices: NDArray, epoch: int) -> list[NDArray]:
        """Return the random numbers for some built-in transforms, which stand from place `first` on among all."""
        places = enumerate(steps, first)
        return [step._draws_for(indices, (self.seed, epoch, "transform", place)) for place, step in places]

    def _batch_of_collated(self, columns: CollatedColumns, parts: Parts, indices: NDArray) -> Batch:
        tensors = {}
        for path, rows in parts.items():
            array = self._stacked(rows, indices)
            is_mask_for_model = path[0] == INPUTS and array.dtype == boolean  # such as one that marks the padding
            tensors[path] = wrap(array) if is_mask_for_model else _as_tensor(array, path)
        if columns.is_for_step:
            return columns.batch_for_step(parts, tensors)
        return Batch.from_columns(from_paths(tensors))._replace(samples=columns.size)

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
        return collate(rows, self.source.name, (indices % len(self)).tolist()).array


def describe_loaders(sources: dict[str, Source], seed: int) -> dict[str, str]:
    """Describe the DataLoaders among a run's "train" and "val" data, under the keys that a run's setup has for them."""
    setup: dict[str, str] = {}
    for part, source in sources.items():
        if source.batching is not None:
            setup |= {f"{part}_loader.{key}": text for key, text in Loader(source, (), seed).describe().items()}
            if part == "val" and source.batching.batch_size is not None:  # that of training is among fit's settings
                setup["val_loader.batch_size"] = str(source.batching.batch_size)
    return setup


def _key(indices: NDArray, epoch: int) -> tuple[int, bytes]:
    return epoch, indices.tobytes()


def _as_tensor(array: NDArray, path: Path) -> Tensor:
    """Give an array the dtype that a model or a loss takes. Input bytes are pixels, and other bytes are labels."""
    if path[0] != INPUTS:
        return wrap(array.astype(int64, copy=False) if array.dtype.kind in "biu" else array)
    if array.dtype == uint8:
        return wrap(elementwise.divide(array, 255, dtype=float32))  # as `scaled` does, but on all threads
    return wrap(array.astype(float32) if array.dtype == boolean else array)


def images_and_masks(parts: Parts) -> tuple[list[Path], list[Path]]:
    """Return the paths of the inputs that get the transforms, and of the arrays that must move with them.

    A lone input gets them. Among several, they go to pixels or floats of shape (C, H, W), or else of shape (H, W).
    Any other array with such an input's height and width is a mask.
    """
    images = [path for path in parts if path[0] == INPUTS]
    if len(images) > 1:
        pixels = [path for path in images if parts[path][0].dtype in (uint8, *FLOATS)]
        images = [path for path in pixels if parts[path][0].ndim == 3]
        images = images or [path for path in pixels if parts[path][0].ndim == 2]
    if images and not parts[images[0]][0].size:
        raise InputError("transforms act on a batch's inputs, and this batch shows none; apply them in the data set")
    if not images:
        raise InputError("transforms act on the images among several inputs, and none has the shape (C, H, W)")
    sizes = {parts[path][0].shape[-2:] for path in images}
    others = {path: rows[0].shape for path, rows in parts.items() if path not in images}
    return images, [path for path, shape in others.items() if len(shape) in (2, 3) and shape[-2:] in sizes]
