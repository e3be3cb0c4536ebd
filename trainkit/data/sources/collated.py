"""A batch as a collate_fn made it, seen as the columns that any source gives."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, as_array, float32
from trainkit.core.tensor import Tensor
from trainkit.data.batch import Batch
from trainkit.data.batch_form import EXTRAS, INPUTS, TARGETS, BatchForm, Roles
from trainkit.data.collate import Unstacked
from trainkit.errors import InputError, brief
from trainkit.support.nested import Nested, Path, from_paths, is_container

_NUMBERS = int, float, np.number, np.bool_


class CollatedColumns(list[Nested]):
    """The arrays of a collated batch of `size` samples, by column. It keeps the batch too, which a step gets.

    `left_out` has the keys of a dict whose tensors have no use.
    """

    def __init__(self, batch: Any, size: int, form: BatchForm, owner: str) -> None:
        self._batch, self.size, self.is_for_step = batch, size, form.has_step
        self._is_bare = not (isinstance(batch, Mapping) or is_container(batch))
        self._values = _values_by_path((batch,) if self._is_bare else batch)
        self._arrays = {path: rows for path, value in self._values.items() if (rows := _as_rows(value)) is not None}
        self._paths: dict[Any, list[Path]] = {}  # of the leaves, by the batch's key or position
        for path in self._values:
            self._paths.setdefault(path[0], []).append(path)
        self.left_out: list[Any] = []
        self._only_step_can_read = False
        self._origins = self._origins_for_step(form) if form.has_step else self._origins_for_loss(form, owner)
        arrays = {path: self._arrays[origin] for path, origin in self._origins.items()}
        if all(path[0] != INPUTS for path in arrays):
            arrays[INPUTS,], self._only_step_can_read = np.empty((size, 0), float32), True
        self._untransformed = arrays
        super().__init__(() if column is None else column for column in _by_place(arrays))

    def _roles(self, form: BatchForm) -> Roles:
        if isinstance(self._batch, Mapping):
            return form.roles_in_dict(list(self._paths), list(filter(self._is_numeric, self._paths)))
        return form.roles_in_tuple(len(self._paths), starts_with_several=(0,) not in self._values)

    def _is_numeric(self, key: Any) -> bool:
        return all(path in self._arrays for path in self._paths[key])

    def _origins_of(self, roles: Roles) -> dict[Path, Path]:
        """Return, for each array's path among the columns, its path in the batch."""
        return {(*place, *path[1:]): path for place, key in roles.items() for path in self._paths[key]}

    def _origins_for_loss(self, form: BatchForm, owner: str) -> dict[Path, Path]:
        roles = self._roles(form) if self._values else {}
        needed = [key for place, key in roles.items() if place[0] in (INPUTS, TARGETS)]
        unfit = [self._values[path] for key in needed for path in self._paths[key] if path not in self._arrays]
        if unfit or not roles:
            raise InputError(
                f"{owner} gives {brief(unfit[0] if unfit else self._batch)} where a tensor of inputs or targets "
                "belongs. Convert it in the data set or in a collate_fn, which returns (x, y) or a dict. "
                "Only a step of your own takes other batches"
            )
        # Columns after one of text are dropped with it, or the next would move up and pass for sample weights.
        roles = dict(itertools.takewhile(lambda role: self._is_numeric(role[1]), roles.items()))
        if form.has_targets and isinstance(self._batch, Mapping):
            self.left_out = [key for key in self._paths if key not in roles.values() and self._is_numeric(key)]
        return self._origins_of(roles)

    def _origins_for_step(self, form: BatchForm) -> dict[Path, Path]:
        """Find what the transforms and the metrics should take. A step needs neither, so nothing is refused."""
        self._arrays = {path: rows for path, rows in self._arrays.items() if _has_rows(rows)}
        try:
            roles = self._roles(form)
        except InputError:
            roles, self._only_step_can_read = {(INPUTS, str(key)): key for key in self._paths}, True
        roles = {place: key for place, key in roles.items() if place[0] in (INPUTS, TARGETS) and self._is_numeric(key)}
        others = [path for path in self._arrays if path[0] not in roles.values()]
        return self._origins_of(roles) | {(EXTRAS, number): path for number, path in enumerate(others)}

    def with_weights(self, weights: NDArray) -> list[Nested]:
        """Add sample weights to the inputs and the targets. A step then gets the tuple (x, y, weights)."""
        if not self.is_for_step:
            self.append(weights)
            return self
        if self._only_step_can_read or not isinstance(self._batch, tuple | list) or len(self._batch) != 2:
            raise InputError("sample_weight needs a step whose batch is (x, y); put the weights into the samples")
        return [*self, weights]

    def batch_for_step(self, arrays: Mapping[Path, Any], tensors: Mapping[Path, Tensor]) -> Batch:
        """Return the `Batch`, given its arrays after the transforms, and the tensors that were made of those."""
        given, tensors = self._batch, dict(tensors)
        for path, origin in self._origins.items():
            if arrays[path] is not self._untransformed[path] or isinstance(arrays[path], Unstacked):
                given = tensors[path] if self._is_bare else _replaced(given, origin, tensors[path])
            elif path[0] == INPUTS and isinstance(self._values[origin], Tensor):
                tensors[path] = self._values[origin]  # by this very object the step's call of the model is recognised
        inputs, targets, *_ = *_by_place(tensors), None
        return Batch(inputs, targets, samples=self.size, collated=(given,), only_step_can_read=self._only_step_can_read)


def _values_by_path(value: Any, path: Path = ()) -> dict[Path, Any]:
    """Return a batch's leaves. Unlike in other nests, a list of numbers or of text is one leaf."""
    if isinstance(value, Mapping) and (value or not path):
        items = list(value.items())
    elif is_container(value) and not (path and all(isinstance(item, (*_NUMBERS, str, bytes)) for item in value)):
        items = list(enumerate(value))
    else:
        return {path: value}
    return {inner: leaf for key, item in items for inner, leaf in _values_by_path(item, (*path, key)).items()}


def _as_rows(value: Any) -> NDArray | Unstacked | None:
    """Return a leaf as an array, or None if it is not numbers."""
    if isinstance(value, Unstacked):
        return value
    if isinstance(value, Tensor):
        return value.array
    is_list_of_numbers = isinstance(value, list | tuple) and value and all(isinstance(x, _NUMBERS) for x in value)
    if is_list_of_numbers or isinstance(value, _NUMBERS) or hasattr(value, "__array__"):
        array = np.asarray(value)
        return None if array.dtype.kind in "OSUMmc" else as_array(array)
    return None


def _has_rows(rows: NDArray | Unstacked) -> bool:
    return isinstance(rows, Unstacked) or (rows.ndim > 0 and len(rows) > 0)


def _by_place(by_path: Mapping[Path, Any]) -> list[Nested]:
    """Return the columns that have these leaves, with None for a place that has none."""
    places = range(max(int(path[0]) for path in by_path) + 1)
    columns = [{path[1:]: leaf for path, leaf in by_path.items() if path[0] == place} for place in places]
    return [from_paths(column) if column else None for column in columns]


def _replaced(nest: Any, path: Path, leaf: Any) -> Any:
    """Return a copy of a nest that has another leaf at this path."""
    if not path:
        return leaf
    changed = copy.copy(nest) if isinstance(nest, Mapping) else list(nest)
    changed[path[0]] = _replaced(nest[path[0]], path[1:], leaf)  # type: ignore[index]
    return changed if isinstance(nest, Mapping) else getattr(nest, "_make", type(nest))(changed)
