"""`Source`, which every data set becomes before it is loaded, and what its subclasses share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray
from trainkit.core.fingerprints import fingerprint
from trainkit.data.order import Batching
from trainkit.data.sources.split_rule import SplitRule
from trainkit.data.transforms.base import Transform
from trainkit.errors import InputError, brief
from trainkit.support.nested import Nested, Path, map_leaves

Column: TypeAlias = Any
"""A value for each of some samples: an array, a dict or tuple of arrays, or a list with an item for each sample."""
Position = tuple[Any, ...]
"""The seed and the place in the run, which together key the random numbers for a sample."""


class Reader(Protocol):
    """A faster way to a source's batches, which applies the first transforms itself and may run on any thread."""

    steps: list[Transform]  # the transforms that it applies

    def check_sizes(self) -> None:
        """Refuse samples that would come out in different sizes."""

    def gains_from_threads(self) -> bool:
        """Say whether there is slow work to do. If not, threads would only keep the step waiting for Python's lock."""

    def read(self, indices: NDArray, draws: list[NDArray]) -> list[Column]:
        """Return these samples' columns. `draws` holds the random numbers for each of the steps."""


class Source:
    """Samples by number. The first column is the input, and the second, if there is one, is the target.

    A subclass defines `__len__`, `fetch` and `fingerprint`.
    """

    name = "the data"
    classes: list[str] | None = None
    targets: Nested = None  # those of all samples, if they are known without loading the samples
    labels_are_names = False
    preprocessing: dict[str, Any] | None = None  # as JSON, what other files must go through to look like these
    batching: Batching | None = None  # the settings of the DataLoader that it came in
    split: SplitRule | None = None  # how a share of it is to be set aside, if not by the run's seed
    set_aside_by: SplitRule | None = None  # the rule that made it a validation share
    cells: Any = None  # if it is a table that was opened for a model: all its columns as text, a row for each sample

    def __len__(self) -> int:
        raise NotImplementedError

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        """Return the columns of the samples with these numbers."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Return a hash that changes when the samples do."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuse data that cannot be trained on."""

    def _drop_outdated(self) -> None:
        """Forget what is cached of files that have changed since, so that they are read again."""

    def extremes(self, place: int) -> NDArray:
        """Return the numbers of the samples with a column's lowest and highest values, if those are cheap to find."""
        return np.arange(0)

    def number_classes(self, classes: list[str]) -> None:
        """Number the labels as the training set does, if they were given by name."""

    def parts(self, kept: NDArray, held: NDArray) -> tuple["Source", "Source"]:
        """Return the samples to train on and those to validate on. Whatever is fitted sees the first alone."""
        return self._subset(kept), self._subset(held)

    def __getitem__(self, index: int) -> Any:
        columns = self.fetch(np.array([range(len(self))[index]]), (0,))
        sample = tuple(
            column[0] if isinstance(column, list) else map_leaves(lambda rows: rows[0], column) for column in columns
        )
        return sample if len(sample) > 1 else sample[0]

    def _subset(self, indices: NDArray) -> "Source":
        return Subset(self, indices)

    def _first_input(self) -> NDArray:
        """Return the first sample's input, for data that has one input."""
        return self.fetch(np.arange(1), (0,))[0][0]

    def sample_names(self) -> Iterator[str]:
        """Name each sample for the rows that `predict` writes. By default that is its place, from 0."""
        return (str(place) if self.name == Source.name else f"{self.name}[{place}]" for place in range(len(self)))

    def _reader(self, transforms: Sequence[Any], rows: NDArray | None = None) -> Reader | None:
        """Return a reader of all samples or of these rows, if this source has one."""
        return None

    def _check_against_training(self, input_shape: tuple[int, ...], transforms: Sequence[Any]) -> None:
        """Name samples that do not suit a model which was trained on this shape, after these transforms."""


class Subset(Source):
    """Some samples of another source."""

    def __init__(self, source: Source, indices: NDArray) -> None:
        self.source, self.indices, self.name = source, indices, source.name
        self.preprocessing, self.batching = source.preprocessing, source.batching
        self._take_labels()

    def _take_labels(self) -> None:
        source = self.source
        self.classes, self.labels_are_names = source.classes, source.labels_are_names
        self.targets = None if source.targets is None else map_leaves(lambda rows: rows[self.indices], source.targets)

    def __len__(self) -> int:
        return len(self.indices)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return self.source.fetch(self.indices[indices], position)

    def fingerprint(self) -> str:
        return fingerprint({self.source.fingerprint(): self.indices})

    def check(self) -> None:
        self.source.check()

    def _drop_outdated(self) -> None:
        self.source._drop_outdated()

    def extremes(self, place: int) -> NDArray:
        return np.flatnonzero(np.isin(self.indices, self.source.extremes(place)))

    def number_classes(self, classes: list[str]) -> None:
        self.source.number_classes(classes)
        self._take_labels()

    def _reader(self, transforms: Sequence[Any], rows: NDArray | None = None) -> Reader | None:
        return self.source._reader(transforms, self.indices if rows is None else self.indices[rows])


def convert_parts(value: Any, convert: Callable[[Any], NDArray], splits_tuple: bool) -> Nested:
    """Convert an input or a target to an array, or each of its parts if it has several.

    A dict always has several. A tuple has if `splits_tuple` is set, or inside a dict if it holds more than numbers.
    """

    def inner(item: Any) -> Nested:
        return convert_parts(item, convert, isinstance(item, tuple) and not all(map(np.isscalar, item)))

    if isinstance(value, Mapping):
        if not value or not all(isinstance(key, str) for key in value):
            raise InputError(f"a dict of inputs or targets needs names as its keys, got {brief(list(value))}")
        return {key: inner(item) for key, item in value.items()}
    return tuple(map(inner, value)) if isinstance(value, tuple) and splits_tuple else convert(value)


def refuse_non_finite(rows: NDArray, indices: Sequence[int] | NDArray, path: Path, owner: str) -> None:
    """Name the first of these samples that holds NaN or infinity. `path` starts with the column's place."""
    if rows.dtype in FLOATS and not (finite := np.isfinite(rows)).all():
        where = np.unravel_index(finite.argmin(), rows.shape)
        found = "NaN" if np.isnan(rows[where]) else "an infinite value, or one too large for float32,"
        place, *keys = path
        column = {0: "x", 1: "y"}.get(int(place), f"array {place}") + "".join(f"[{key!r}]" for key in keys)
        raise InputError(
            f"{owner} has {found} in {column}, first in sample {indices[int(where[0])]} (counting from 0); "
            "remove those samples or fill the values in"
        )
