"""The user's own data set objects, which give one sample at a time."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.determinism import deterministic, guarding, name_of
from trainkit.core.dtypes import NDArray, as_array
from trainkit.core.fingerprints import fingerprint
from trainkit.core.random import Generator, drawing_from
from trainkit.data.image_decoding import pixels_of
from trainkit.data.sources.base import Column, Position, Source, convert_parts, refuse_non_finite
from trainkit.errors import InputError
from trainkit.support.nested import Nested, leaves, leaves_by_path

_SAMPLES_IN_FINGERPRINT = 16


class Samples(Source):
    """Any object with `__len__` and `__getitem__`, which gives x or (x, y, ...).

    A tuple in x or y is one array, unless `tuple_columns` has that column's place: then it is several.
    """

    def __init__(self, dataset: Any, tuple_columns: Collection[int] = ()) -> None:
        self._dataset, self._tuple_columns, self.name = dataset, tuple_columns, f"the data set {name_of(dataset)}"
        classes = getattr(dataset, "classes", None)
        self.classes = list(map(str, classes)) if isinstance(classes, list | tuple) else None

    def __len__(self) -> int:
        return len(self._dataset)

    def read(self, index: Any, position: Position) -> Any:
        """Return a sample as the data set gives it, with `tk.rng()` keyed by `position`."""
        with drawing_from(Generator(*position)):
            return self._dataset[index]

    def guarded(self) -> guarding:
        """Return a block in which the data set must leave the global random generators alone."""
        return guarding("the data set {}", self._dataset)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        with self.guarded():
            samples = [self._columns(self.read(i, (*position, "sample", i)), i) for i in indices.tolist()]
        if len(set(map(len, samples))) > 1:
            raise InputError(f"{self.name} gives a target for some samples and not for others")
        return [list(column) for column in zip(*samples, strict=True)]

    def _columns(self, sample: Any, index: int) -> Sequence[Nested]:
        if isinstance(sample, Mapping):
            raise InputError(
                f"{self.name} gave a dict for sample {index}; return a tuple (x, y, ...), in which x and y may be dicts"
            )
        parts = sample if isinstance(sample, tuple | list) else (sample,)
        columns = [convert_parts(part, _as_values, place in self._tuple_columns) for place, part in enumerate(parts)]
        for path, value in leaves_by_path(columns).items():
            refuse_non_finite(value[None], [index], path, self.name)
        return columns

    def fingerprint(self) -> str:
        """Return a hash of a few samples only, as loading all may take as long as an epoch."""
        indices = np.unique(np.arange(_SAMPLES_IN_FINGERPRINT) * (len(self) - 1) // (_SAMPLES_IN_FINGERPRINT - 1))

        def read() -> str:
            return fingerprint({str(place): value for place, value in enumerate(leaves(self.fetch(indices, (0,))))})

        with deterministic(False):
            return first if (first := read()) == read() else "unknown"


def _as_values(value: Any) -> NDArray:
    values = pixels_of(value) if isinstance(value, Image.Image) else as_array(value)
    return values.copy()  # the data set may reuse its buffer


def batched(dataset: Any) -> Source | None:
    """Return a built-in data set as a source that makes whole batches, unless a subclass changes its samples."""
    for cls in type(dataset).__mro__:
        if "_as_source" in vars(cls):
            return dataset._as_source()
        if vars(cls).keys() & {"__getitem__", "__len__"}:
            break
    return None
