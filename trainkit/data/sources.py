"""Data sets, as the loop sees them: a length, and columns of values for any samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core import fingerprints
from trainkit.core.determinism import deterministic, guarding, name_of
from trainkit.core.dtypes import FLOATS, NDArray, as_array, int64
from trainkit.core.random import Generator, drawing_from
from trainkit.data.image_decoding import pixels_of
from trainkit.errors import InputError, brief, listing

Column = NDArray | list[NDArray]
"""One value for each sample of a batch. It is a list while their shapes may still differ."""
Position = tuple[Any, ...]
"""The seed, and where in the run samples are drawn."""

_SAMPLES_IN_FINGERPRINT = 16
_VALUES_PER_SCAN = 1 << 22


class Source:
    """Samples by number. The first column is the input and the second, if there is one, the target."""

    name = "the data"
    classes: list[str] | None = None
    targets: NDArray | None = None  # all of them, if they are known without loading the samples
    labels_are_names = False
    preprocessing: dict[str, Any] | None = None  # as JSON, what other files must go through to look like these

    def __len__(self) -> int:
        raise NotImplementedError

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Changes when the samples do."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuse data that cannot be trained on."""

    def extremes(self, place: int) -> NDArray:
        """The samples with a column's lowest and highest value, if those are known without loading all."""
        return np.arange(0)

    def number_classes(self, classes: list[str]) -> None:
        """Number the labels as the training set does, if they were given by name."""

    def parts(self, kept: NDArray, held: NDArray) -> tuple["Source", "Source"]:
        """These samples to train on and those to validate on. Whatever is fitted sees the first alone."""
        return Subset(self, kept), Subset(self, held)

    def __getitem__(self, index: int) -> Any:
        sample = tuple(column[0] for column in self.fetch(np.array([range(len(self))[index]]), (0,)))
        return sample if len(sample) > 1 else sample[0]


def renumbered(labels: NDArray, own: list[str], wanted: list[str], owner: str) -> NDArray:
    """Labels that are places in `own`, as places in `wanted`."""
    places = {name: place for place, name in enumerate(wanted)}
    if unknown := [brief(name) for name in own if name not in places]:
        raise InputError(
            f"{owner} has classes that the training set lacks: {listing(unknown)}. "
            f"Rename or remove them; the model's classes are {listing(map(brief, wanted), 20)}"
        )
    return np.array([places[name] for name in own], int64)[labels]


class Arrays(Source):
    """Arrays with a row for each sample. They are not copied. Labels may be text."""

    _is_checked = False

    def __init__(self, *columns: Any, name: str = "the data", classes: Sequence[str] | None = None) -> None:
        self.name, self.classes = name, None if classes is None else list(classes)
        self._columns = [_as_column(column, name) for column in columns]
        lengths = [len(column) for column in self._columns]
        if len(set(lengths)) != 1:
            raise InputError(f"{name} needs arrays with one row for each sample, and they have {listing(lengths)} rows")
        self.labels_are_names = len(columns) > 1 and self._columns[1].dtype.kind in "SU"
        if self.labels_are_names:
            texts = self._columns[1]
            texts = np.char.decode(texts, "utf-8", "backslashreplace") if texts.dtype.kind == "S" else texts
            names, labels = np.unique(texts, return_inverse=True)
            self.classes, self._columns[1] = names.tolist(), labels
        for column in self._columns:
            if column.dtype.kind not in "biuf" and column.dtype not in FLOATS:
                found = "text" if column.dtype.kind in "SU" else f"values of type {column.dtype}"
                raise InputError(f"{name} holds {found} where numbers belong; convert with .astype('float32')")
            if len(column) and not column.size:
                raise InputError(f"{name} is empty: an array has the shape {column.shape}, with no values in it")
        self.targets = self._columns[1] if len(columns) > 1 else None

    @property
    def arrays(self) -> tuple[NDArray, ...]:
        """(x, y), as they are stored."""
        return tuple(self._columns)

    def __len__(self) -> int:
        return len(self._columns[0])

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return [
            as_array(column.take(indices, 0) if column.flags.c_contiguous else column[indices])
            for column in self._columns
        ]

    def fingerprint(self) -> str:
        return fingerprints.fingerprint({str(place): column for place, column in enumerate(self._columns)})

    def check(self) -> None:
        for place, column in enumerate([] if self._is_checked else self._columns):
            for first, rows in _pieces(column) if column.dtype.kind not in "biu" else ():
                refuse_non_finite(as_array(rows), range(first, first + len(rows)), place, self.name)
        self._is_checked = True

    def extremes(self, place: int) -> NDArray:
        return _extremes(self._columns[place]) if place < len(self._columns) else np.arange(0)

    def number_classes(self, classes: list[str]) -> None:
        if self.labels_are_names and self.classes is not None:
            self.targets = self._columns[1] = renumbered(self._columns[1], self.classes, classes, self.name)
            self.classes = classes


def _as_column(values: Any, owner: str) -> NDArray:
    try:
        column = np.asarray(values)
    except ValueError:
        raise InputError(f"the samples of {owner} differ in shape; give them all one shape") from None
    if not column.ndim:
        raise InputError(f"{owner} needs arrays with one row for each sample, got {brief(values)}")
    return np.asarray(column.tolist()) if column.dtype == object else column


def _extremes(column: NDArray) -> NDArray:
    return np.unique(np.array([column.argmin(), column.argmax()]) // (column.size // len(column)))


def _pieces(column: NDArray) -> Iterator[tuple[int, NDArray]]:
    rows = max(1, _VALUES_PER_SCAN * len(column) // max(column.size, 1))
    return ((first, column[first : first + rows]) for first in range(0, len(column), rows))


def refuse_non_finite(rows: NDArray, indices: Sequence[int] | NDArray, place: int, owner: str) -> None:
    if rows.dtype in FLOATS and not (finite := np.isfinite(rows)).all():
        where = np.unravel_index(finite.argmin(), rows.shape)
        found = "NaN" if np.isnan(rows[where]) else "an infinite value, or one too large for float32,"
        column = ("x", "y", f"array {place}")[min(place, 2)]
        raise InputError(
            f"{owner} has {found} in {column}, first in sample {indices[int(where[0])]} (counting from 0); "
            "remove those samples or fill the values in"
        )


class Samples(Source):
    """Any object with `__len__` and `__getitem__`, which gives x or (x, y, ...)."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.name = dataset, f"the data set {name_of(dataset)}"
        classes = getattr(dataset, "classes", None)
        self.classes = list(map(str, classes)) if isinstance(classes, list | tuple) else None

    def __len__(self) -> int:
        return len(self._dataset)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        with guarding("the data set {}", self._dataset):
            samples = for_each_sample(self._sample, indices.tolist(), indices, (*position, "sample"))
        if len(set(map(len, samples))) > 1:
            raise InputError(f"{self.name} gives a target for some samples and not for others")
        return [list(column) for column in zip(*samples, strict=True)]

    def _sample(self, index: int) -> list[NDArray]:
        sample = self._dataset[index]
        if isinstance(sample, Mapping):
            raise InputError(f"{self.name} gave a dict for sample {index}; return x, or a tuple (x, y, ...)")
        parts = sample if isinstance(sample, tuple | list) else (sample,)
        values = [pixels_of(part) if isinstance(part, Image.Image) else as_array(part) for part in parts]
        for place, value in enumerate(values):
            refuse_non_finite(value[None], [index], place, self.name)
        return [value.copy() for value in values]  # the data set may reuse its buffer

    def fingerprint(self) -> str:
        """Of a few samples only, as loading all may take as long as an epoch."""
        indices = np.unique(np.arange(_SAMPLES_IN_FINGERPRINT) * (len(self) - 1) // (_SAMPLES_IN_FINGERPRINT - 1))

        def read() -> str:
            values = [value for column in self.fetch(indices, (0,)) for value in column]
            return fingerprints.fingerprint({str(place): value for place, value in enumerate(values)})

        with deterministic(False):
            return first if (first := read()) == read() else "unknown"


def batched(dataset: Any) -> Source | None:
    """A built-in data set as a source that makes whole batches at once, unless a subclass changes its samples."""
    for cls in type(dataset).__mro__:
        if "_as_source" in vars(cls):
            return dataset._as_source()
        if vars(cls).keys() & {"__getitem__", "__len__"}:
            break
    return None


def for_each_sample(function: Callable[[Any], Any], values: Any, indices: NDArray, position: Position) -> list[Any]:
    """Call user code on each value, with `tk.rng()` keyed by the sample."""
    results = []
    for value, index in zip(values, indices.tolist(), strict=True):
        with drawing_from(Generator(*position, index)):
            results.append(function(value))
    return results


class Subset(Source):
    """Some samples of another source."""

    def __init__(self, source: Source, indices: NDArray) -> None:
        self.source, self.indices, self.name, self.classes = source, indices, source.name, source.classes
        self.targets = None if source.targets is None else source.targets[indices]
        self.preprocessing = source.preprocessing

    def __len__(self) -> int:
        return len(self.indices)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return self.source.fetch(self.indices[indices], position)

    def fingerprint(self) -> str:
        return fingerprints.fingerprint({self.source.fingerprint(): self.indices})

    def check(self) -> None:
        self.source.check()

    def extremes(self, place: int) -> NDArray:
        """Those of the whole source, as far as they are here."""
        return np.flatnonzero(np.isin(self.indices, self.source.extremes(place)))
