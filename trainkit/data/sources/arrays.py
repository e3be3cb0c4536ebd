"""Arrays in memory as a data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, as_array
from trainkit.core.fingerprints import fingerprint
from trainkit.data.sources.base import Column, Position, Source, convert_parts, refuse_non_finite
from trainkit.data.sources.class_numbers import are_names_of, in_class_order, renumbered
from trainkit.errors import InputError, brief, listing
from trainkit.support.nested import Nested, leaves, leaves_by_path, map_leaves
from trainkit.support.notices import notify

_VALUES_PER_SCAN = 1 << 22


class Arrays(Source):
    """Arrays with a row for each sample, such as `Arrays(x, y)`. They are not copied.

    Labels may be text. Several inputs or targets come as a dict or a tuple of arrays.
    """

    _is_checked = False

    def __init__(self, *columns: Any, name: str = "the data", classes: Sequence[str] | None = None) -> None:
        self.name, self.classes = name, None if classes is None else list(classes)
        splits_tuples = not _are_zipped_samples(columns)
        self._columns = [convert_parts(column, self._as_rows, splits_tuples) for column in columns]
        lengths = [len(array) for array in leaves(self._columns)]
        if len(set(lengths)) != 1:
            raise InputError(f"{name} needs arrays with one row for each sample, and they have {listing(lengths)} rows")
        self._length = lengths[0]
        labels = self._columns[1] if len(columns) > 1 else None
        if isinstance(labels, np.ndarray) and labels.dtype.kind in "SU":
            texts = np.char.decode(labels, "utf-8", "backslashreplace") if labels.dtype.kind == "S" else labels
            self._name_labels(texts)
        for array in leaves(self._columns):
            if array.dtype.kind not in "biuf" and array.dtype not in FLOATS:
                found = "text" if array.dtype.kind in "SU" else f"values of type {array.dtype}"
                raise InputError(f"{name} holds {found} where numbers belong; convert with .astype('float32')")
            if len(array) and not array.size:
                raise InputError(f"{name} is empty: an array has the shape {array.shape}, with no values in it")
        self.targets = self._columns[1] if len(columns) > 1 else None

    def _name_labels(self, labels: NDArray) -> None:
        """Make a class of each label's text."""
        found, places = np.unique(labels, return_inverse=True)
        names = [
            np.format_float_positional(label, trim="-") if found.dtype.kind == "f" else str(label) for label in found
        ]
        self.classes, self.labels_are_names = in_class_order(names), True
        self.targets = self._columns[1] = renumbered(places.reshape(labels.shape), names, self.classes, self.name)

    def _as_rows(self, values: Any) -> NDArray:
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(f"the samples of {self.name} differ in shape; give them all one shape") from None
        if not array.ndim:
            raise InputError(f"{self.name} needs arrays with one row for each sample, got {brief(values)}")
        return np.asarray(array.tolist()) if array.dtype == object else array

    @property
    def arrays(self) -> tuple[Nested, ...]:
        """The columns, such as (x, y), as they are stored."""
        return tuple(self._columns)

    def __len__(self) -> int:
        return self._length

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        def rows_of(array: NDArray) -> NDArray:
            return as_array(array.take(indices, 0) if array.flags.c_contiguous else array[indices])

        return [map_leaves(rows_of, column) for column in self._columns]

    def fingerprint(self) -> str:
        return fingerprint({".".join(map(str, path)): array for path, array in leaves_by_path(self._columns).items()})

    def check(self) -> None:
        if self._is_checked:
            return
        for path, array in leaves_by_path(self._columns).items():
            if array.dtype.kind not in "biu":
                count = max(1, _VALUES_PER_SCAN * len(array) // max(array.size, 1))
                for first in range(0, len(array), count):
                    refuse_non_finite(as_array(array[first : first + count]), range(first, len(array)), path, self.name)
        self._is_checked = True

    def extremes(self, place: int) -> NDArray:
        found = [
            position // (array.size // len(array))
            for array in leaves(self._columns[place : place + 1])
            for position in (array.argmin(), array.argmax())
        ]
        return np.unique(np.array(found, np.int64))

    def number_classes(self, classes: list[str]) -> None:
        labels = self.targets
        are_numbers = isinstance(labels, np.ndarray) and labels.dtype.kind in "iu" and labels.size == len(labels)
        if self.classes is None and are_numbers and are_names_of(labels, classes):
            notify(f"The labels of {self.name} are read as the names of the classes {listing(classes, 5)}.")
            self._name_labels(labels)
        if self.labels_are_names and self.classes is not None:
            self.targets = self._columns[1] = renumbered(self._columns[1], self.classes, classes, self.name)
            self.classes = classes


def _are_zipped_samples(columns: Sequence[Any]) -> bool:
    """Say whether the tuples among these columns list samples, as `zip(*samples)` makes them, and not whole arrays."""
    tuples = [column for column in columns if isinstance(column, tuple)]
    items = [item for column in tuples for item in column]
    if not items or any(isinstance(item, Mapping) for item in (*columns, *items)):
        return False
    if any(np.isscalar(item) for item in items):
        return True
    count = len(tuples[0])
    if len(columns) == 1 or any(not hasattr(column, "__len__") or len(column) != count for column in columns):
        return False
    # Both readings remain only if all the arrays have as many rows. A model has fewer inputs than its data has rows.
    others = [column for column in columns if not isinstance(column, tuple)]
    rows = {np.shape(array)[:1] for array in (*leaves(items), *others)}
    return len(rows) > 1 or rows.pop() < (count,)
