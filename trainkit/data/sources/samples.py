"""The user's own data set objects, which give one sample at a time."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.determinism import deterministic, guarding, name_of, switch
from trainkit.core.dtypes import NDArray, as_array
from trainkit.core.fingerprints import fingerprint
from trainkit.core.random import Generator, drawing_from
from trainkit.data.batch_form import TARGET_NAMES, BatchForm
from trainkit.data.collate import collate, default_collate
from trainkit.data.hidden_state import torch_generator
from trainkit.data.image_decoding import pixels_of, upright
from trainkit.data.read_ahead import is_reading_ahead, leave_if_unwanted
from trainkit.data.sources.base import Column, Position, Source, Subset, convert_parts, refuse_non_finite
from trainkit.data.sources.collated import CollatedColumns
from trainkit.errors import InputError, listing
from trainkit.support.nested import Nested, is_container, leaves, leaves_by_path
from trainkit.support.notices import notify, warn

_MASK_KEYS = *TARGET_NAMES, "mask", "masks"
_SAMPLES_IN_FINGERPRINT = 16
_DEPTH_IN_FINGERPRINT = 6  # a sample that is an object may refer to itself


class Samples(Source):
    """Any object with `__len__` and `__getitem__`, which gives x, (x, y, ...) or a dict.

    A tuple in x or y is one array, unless the form's `tuple_columns` has that column's place: then it is several.
    With a `collate_fn`, a sample may be anything.
    """

    def __init__(
        self, dataset: Any, form: BatchForm | None = None, collate_fn: Callable[..., Any] | None = None
    ) -> None:
        self._dataset, self._form, self._collate_fn = dataset, form or BatchForm(), collate_fn
        self.name = f"the data set {name_of(dataset)}"
        classes = getattr(dataset, "classes", None)
        self.classes = list(map(str, classes)) if isinstance(classes, list | tuple) else None
        self._has_warned_of_torch = self._has_named_unused_keys = False

    def __len__(self) -> int:
        return len(self._dataset)

    def number_classes(self, classes: list[str]) -> None:
        for source in named_sources_in(self):
            source.number_classes(classes)

    def read(self, index: Any, position: Position) -> Any:
        """Return a sample as the data set gives it, with `tk.rng()` keyed by `position`."""
        leave_if_unwanted()
        with drawing_from(Generator(*position)):
            return self._dataset[index]

    @contextlib.contextmanager
    def guarded(self, place: str = "the data set {}", code: Any = None) -> Iterator[None]:
        """In this block the data set, or other `code`, must leave the global random generators alone."""
        if not switch.enabled or is_reading_ahead():  # there, the draws of other threads would count as its own
            yield
            return
        code, before = self._dataset if code is None else code, torch_generator()
        with guarding(place, code):
            yield
        if not self._has_warned_of_torch and before is not None and before != torch_generator():
            self._has_warned_of_torch = True
            warn(
                f"{place.format(name_of(code))} draws from PyTorch's generator, which no checkpoint holds, so a "
                "resumed run will differ from an unbroken one. Draw from tk.rng(), and use trainkit.transforms."
            )

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        numbers = indices.tolist()
        samples = self._read_all(numbers, position)
        if self._collate_fn not in (None, default_collate):
            generator = Generator(*position, "collate", numbers[0])
            with self.guarded("the collate_fn {}", self._collate_fn), drawing_from(generator):
                batch = self._collate_fn(samples)
            return self._columns_of(batch, len(samples))
        if self._collate_fn is None and all(isinstance(sample, _Columns) for sample in samples):
            return self._transposed(samples)
        if len({frozenset(sample) if isinstance(sample, Mapping) else None for sample in samples}) > 1:
            raise InputError(f"{self.name} gives dicts that differ in their keys; give a DataLoader a collate_fn")
        columns = self._columns_of(collate(samples, self.name, numbers, keeps_unequal=True), len(samples))
        if not self._form.has_step:
            for path, rows in leaves_by_path(list(columns)).items():
                if isinstance(rows, np.ndarray):
                    refuse_non_finite(rows, numbers, path, self.name)
        return columns

    def _read_all(self, numbers: list[int], position: Position) -> list[Any]:
        """Return these samples. Unless a collate_fn is to get them, their numbers are turned into arrays."""
        with self.guarded():
            samples = ((self.read(number, (*position, "sample", number)), number) for number in numbers)
            return [sample if self._collate_fn else self._converted(sample, number) for sample, number in samples]

    def _converted(self, sample: Any, index: int) -> Any:
        if isinstance(sample, Mapping):
            return _with_arrays(sample, _as_values)
        parts = sample if isinstance(sample, tuple | list) else (sample,)
        if any(map(_holds_text, parts)):
            found = tuple(_with_arrays(part, _as_target if place else _as_values) for place, part in enumerate(parts))
            return found if parts is sample else found[0]
        splits = self._form.tuple_columns
        columns = [
            convert_parts(part, _as_target if place else _as_values, place in splits)
            for place, part in enumerate(parts)
        ]
        for path, value in leaves_by_path(columns).items():
            refuse_non_finite(value[None], [index], path, self.name)
        return _Columns(columns)

    def _transposed(self, samples: list[Sequence[Nested]]) -> list[Column]:
        if len(set(map(len, samples))) > 1:
            raise InputError(f"{self.name} gives a target for some samples and not for others")
        return [list(column) for column in zip(*samples, strict=True)]

    def _columns_of(self, batch: Any, size: int) -> CollatedColumns:
        is_own = self._collate_fn not in (None, default_collate)
        owner = f"the collate_fn {name_of(self._collate_fn)}" if is_own else self.name
        columns = CollatedColumns(batch, size, self._form, owner)
        if columns.left_out and not self._has_named_unused_keys:
            self._has_named_unused_keys = True
            notify(
                f"{owner} gives {listing(map(repr, columns.left_out))}, which neither the model nor the loss takes. "
                "Sample weights go under the key 'sample_weight'."
            )
        return columns

    def fingerprint(self) -> str:
        """Return a hash of a few samples only, as loading all may take as long as an epoch."""
        indices = np.unique(np.arange(_SAMPLES_IN_FINGERPRINT) * (len(self) - 1) // (_SAMPLES_IN_FINGERPRINT - 1))
        return steady_fingerprint(functools.partial(self._values_of, indices.tolist()))

    def _values_of(self, numbers: list[int]) -> list[Any]:
        samples = self._read_all(numbers, (0,))
        are_columns = all(isinstance(sample, _Columns) for sample in samples)
        return leaves(self._transposed(samples)) if are_columns else samples


class _Columns(list[Nested]):
    """A sample of the plain form (x, y, ...), in which all is arrays."""


def steady_fingerprint(read: Callable[[], Any]) -> str:
    """Return a hash of the numbers and the text that `read` returns, or "unknown" if a second call gives others."""

    def once() -> str:
        return fingerprint({str(place): array for place, array in enumerate(_arrays_in(read(), _DEPTH_IN_FINGERPRINT))})

    with deterministic(False):
        return first if (first := once()) == once() else "unknown"


def _arrays_in(value: Any, depth: int) -> Iterator[NDArray]:
    if isinstance(value, str | bytes):
        yield np.frombuffer(value.encode(errors="backslashreplace") if isinstance(value, str) else value, np.uint8)
    elif isinstance(value, Image.Image):
        yield pixels_of(value)
    elif isinstance(value, int | float) or hasattr(value, "__array__"):
        array = np.asarray(value)
        yield from _arrays_in(str(array.tolist()), 0) if array.dtype.kind in "OSUMm" else [array]
    elif depth:
        items = value if isinstance(value, Mapping | list | tuple) else getattr(value, "__dict__", ())
        for item in items.values() if isinstance(items, Mapping) else items:
            yield from _arrays_in(item, depth - 1)


def _holds_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_text, value.values()))
    return isinstance(value, str | bytes) or (is_container(value) and any(map(_holds_text, value[:1])))


def _with_arrays(value: Any, convert: Callable[[Any], NDArray]) -> Any:
    """Turn the numbers in a part of a sample into arrays, and keep its dicts and its text."""
    if isinstance(value, Mapping):
        return {key: _with_arrays(item, _as_target if key in _MASK_KEYS else convert) for key, item in value.items()}
    if _holds_text(value):
        return value
    return convert_parts(value, convert, isinstance(value, tuple) and not all(map(np.isscalar, value)))


def _as_values(value: Any) -> NDArray:
    values = pixels_of(value) if isinstance(value, Image.Image) else as_array(value)
    return values.copy()  # the data set may reuse its buffer


def _as_target(value: Any) -> NDArray:
    """Return a target's values. A Pillow image of one band is a mask or a depth map, whose numbers are no colours."""
    if not isinstance(value, Image.Image) or len(value.getbands()) > 1:
        return _as_values(value)
    return as_array(np.array(upright(value), np.uint8 if value.mode == "1" else None)[None])


def named_sources_in(data: Any) -> list[Source]:
    """Return the sources with named classes that give this data its labels, such as the folder of a random split."""
    if isinstance(data, Samples):
        inside = [data._dataset]
    elif isinstance(data, Subset):
        inside = [data.source]
    elif isinstance(data, Source):
        return [data] if data.labels_are_names else []
    else:
        inside = data._wrapped_datasets() if hasattr(type(data), "_wrapped_datasets") else []
    return [source for part in inside for source in named_sources_in(part)]


def batched(dataset: Any) -> Source | None:
    """Return a built-in data set as a source that makes whole batches, unless a subclass changes its samples."""
    for cls in type(dataset).__mro__:
        if "_as_source" in vars(cls):
            return dataset._as_source()
        if vars(cls).keys() & {"__getitem__", "__len__"}:
            break
    return None
