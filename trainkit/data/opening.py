"""Turning whatever the user gives as data into a `Source`."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.data.batch_form import BatchForm
from trainkit.data.kinds import ArrayKind, DataKind, ImageKind, ListedImageKind, TableKind, kind_at, kind_of_model
from trainkit.data.kinds.arrays.kind import BUILT_IN_NAMES
from trainkit.data.kinds.base import Location, Preprocessing
from trainkit.data.kinds.listed_images.later_tables import images_like
from trainkit.data.kinds.tables.formats import is_frame, unpacked
from trainkit.data.kinds.tables.formats.records import are_records, record_cells
from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.data.kinds.tables.text.strings import open_strings
from trainkit.data.sources import Arrays, Samples, Source, batched
from trainkit.data.sources.from_loader import FromLoader
from trainkit.errors import InputError, brief, closest, suggestion
from trainkit.support.notices import notify, warn


def load(location: str | os.PathLike[str]) -> Source:
    """Open an image folder, a table, a .npz or .npy file, or a built-in data set such as "fashion-mnist:train"."""
    location = as_location(location)
    kind = kind_to_train_on(location)
    return not_empty(kind.open(location, kind.default_settings()))


def as_source(data: Any, form: BatchForm | None = None) -> Source:
    """Open (x, y), x alone, a location, a DataFrame, a DataLoader, or an object with `__len__` and `__getitem__`.

    `form` says what the model and its losses expect, which decides how a sample's tuples and dicts are read.
    """
    if isinstance(data, Source):
        source = data
    elif hasattr(type(data), "_batching"):
        source = FromLoader.open(data._batching(), form or BatchForm())
    elif any(cls.__module__.startswith("torch.") and cls.__name__ == "DataLoader" for cls in type(data).__mro__):
        raise InputError(
            "this is PyTorch's DataLoader, whose order no checkpoint can hold. Take trainkit's, which has the same "
            "arguments: from trainkit.utils.data import DataLoader"
        )
    elif isinstance(data, str | os.PathLike):
        return load(data)
    elif is_frame(data):
        source = read_table(data)
        target = brief(source.preprocessing["target"]["name"])
        notify(f"The DataFrame's target is {target}. For another, give tk.data.read_table(frame, target=...).")
    elif isinstance(data, np.ndarray | Tensor | dict):
        source = Arrays(data)
    elif isinstance(data, tuple) and data:
        source = Arrays(*(data if form is None or form.has_step else _with_float_weights(data)))
    elif isinstance(data, list) and _are_columns(data):
        raise InputError("a list is read as samples, and this one seems to hold x and y; give a tuple: (x, y)")
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__") and not hasattr(data, "keys"):
        source = batched(data) or Samples(data, form)
    else:
        raise InputError(
            "data is (x, y), x alone, a path, a DataFrame, a DataLoader, or an object with __len__ and __getitem__; "
            f"got {type(data).__name__}"
        )
    source._drop_outdated()
    return not_empty(source)


def _with_float_weights(columns: tuple[Any, ...]) -> tuple[Any, ...]:
    """Turn a third array of whole numbers into floats, so that it counts as sample weights.

    A data set object gets no such help, since its third value is often the sample's number.
    """
    if len(columns) == 3 and isinstance(columns[2], np.ndarray | Tensor | list):
        third = np.asarray(columns[2])
        if third.ndim == 1 and third.dtype.kind in "biu":
            return *columns[:2], third.astype(np.float32)
    return columns


def _are_columns(items: list[Any]) -> bool:
    """Say whether a list holds two or three arrays that are equally long and differ in rank, as x and y do."""
    if len(items) not in (2, 3) or not all(isinstance(item, np.ndarray | Tensor) for item in items):
        return False
    return len({item.shape[:1] for item in items}) == 1 and len({item.ndim for item in items}) > 1


def as_source_like(
    data: Any, preprocessing: Preprocessing | None, with_targets: bool = True, form: BatchForm | None = None
) -> Source:
    """Open data as `as_source` does, for a model whose training set had this preprocessing."""
    if not with_targets and (texts := open_strings(data, preprocessing)) is not None:
        return not_empty(texts)
    if isinstance(data, str | os.PathLike):
        location = as_location(data)
        kind = kind_for_model(location, preprocessing)
        return not_empty(kind.reopen(location, preprocessing or {}, with_targets))
    kind, form = kind_of_model(preprocessing), form or BatchForm()
    if isinstance(kind, ListedImageKind) and (is_frame(data) or are_records(data)):
        return images_like(data if is_frame(data) else record_cells(data), preprocessing or {}, with_targets)
    if is_frame(data):
        return _frame_like(data, preprocessing, with_targets)
    if isinstance(kind, TableKind) and are_records(data):
        return read_table_like(record_cells(data), preprocessing or {}, with_targets)
    source = as_source(data, form if with_targets else form.to_predict())
    kind.adapt(source, preprocessing or {})
    own = source.preprocessing or {}
    is_scaled = kind_of_model(own).encodes_inputs or "std" in own.get("target", {})
    if is_scaled and not kind.encodes_inputs and "target" not in (preprocessing or {}):
        warn(
            f"{source.name} is scaled by its own rows, and the model does not say how its training data was. If that "
            "was another table, the results are wrong, and quantities are not in their units. "
            "Use tk.Predictor on the run's folder or checkpoint."
        )
    return source


def _frame_like(frame: Any, preprocessing: Preprocessing | None, with_targets: bool) -> Source:
    """Open a DataFrame by its columns' names. A model that was trained on arrays knows none, and takes its numbers."""
    kind = kind_of_model(preprocessing)
    if isinstance(kind, TableKind):
        return read_table_like(frame, preprocessing or {}, with_targets)
    if with_targets or not isinstance(kind, ArrayKind):
        raise InputError(
            "the model was not trained on a table, so it cannot match a DataFrame's columns by name; "
            "give data in the form that it was trained on, such as (x, y)"
        )
    notify("The model was trained on arrays, so the DataFrame's columns are taken in their order, and not by name.")
    return not_empty(Arrays(frame))


def not_empty(source: Source) -> Source:
    """Return the source, unless it has no samples."""
    if not len(source):
        raise InputError(f"{source.name} is empty: it has no samples. Check how it was made")
    return source


def as_location(given: str | os.PathLike[str]) -> Location:
    """Return a built-in data set's name or a path to read, which for an archive is in the cache. Refuse all else."""
    path = Path(given)
    if given in BUILT_IN_NAMES:
        return str(given)
    if os.path.exists(path := unpacked(path)):
        return path
    if re.fullmatch(r"[\w-]+:\w*|(fashion|mnist)[\w-]*", path.name, re.IGNORECASE):
        raise InputError(f"there is no data set named {brief(path.name)}. {suggestion(path.name, BUILT_IN_NAMES)}")
    raise missing_file(path)


def kind_to_train_on(location: Location, lists_images: bool = False) -> DataKind:
    """Return the kind of the data at a location, or say that there is none. A table may be known to list images."""
    if (kind := kind_at(location)) is None:
        raise InputError(f"{location} is not data that trainkit reads; give an image folder, a table, or a .npz file")
    return ListedImageKind() if lists_images and isinstance(kind, TableKind) else kind


def kind_for_model(location: Location, preprocessing: Preprocessing | None, to_predict: bool = False) -> DataKind:
    """Return the kind of the data at a location, if a model with this preprocessing can take it.

    To predict, a file that no kind recognises is tried as an image.
    """
    trained, kind = kind_of_model(preprocessing), kind_at(location)
    if kind is None:
        kind = ImageKind() if to_predict or trained.encodes_inputs else kind_to_train_on(location)
    if trained.stands_in_for(kind):
        return trained
    if kind.name != trained.name and (kind.encodes_inputs or trained.encodes_inputs):
        problem = f"was trained on {trained.plural}" if trained.encodes_inputs else f"was not trained on a {kind.name}"
        raise InputError(f"the model {problem}, so it cannot take {location}")
    return kind


def missing_file(path: Path) -> InputError:
    """Return the error for a path that does not exist, with the name that was probably meant."""
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    meant = closest(path.name, neighbours[:2000])
    return InputError(f"{path} does not exist. " + (f"Did you mean {meant!r}?" if meant else "Check the path."))
