"""`Predictions` is what a `Predictor` returns: a row for each sample, and the same results as arrays or a table."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.labels import values_of_names
from trainkit.errors import InputError
from trainkit.support.extras import import_extra
from trainkit.support.nested import Nested, Path, from_paths, leaves_by_path, name_of_path
from trainkit.tasks import Task


class Prediction(NamedTuple):
    """The result for one sample. With several outputs, `label` and `confidence` are dicts or tuples."""

    input: str
    label: Any  # a class's name, a list of names, a number, or an array
    confidence: Any  # a class's probability, or None


class Predictions(list[Prediction]):
    """A list with a `Prediction` for each sample. `outputs` has the model's own, with a table's target in its units.

    For a model with several outputs, each of the arrays is a dict or a tuple of such.
    """

    _index: Any = None  # that of the pandas DataFrame that was predicted
    _masks: Sequence[NDArray] = ()  # each input's classes at its own size

    def __init__(
        self, rows: Iterable[Prediction], outputs: Nested, tasks: Mapping[Path, Task], quantities: Sequence[str] = ()
    ) -> None:
        super().__init__(rows)
        self.outputs, self._tasks = outputs, dict(tasks)
        self._quantities = list(quantities)  # the names of a table's targets, if they are several quantities

    def _for_each_output(self, read: Callable[[Task, NDArray], Any]) -> Any:
        return from_paths({path: read(self._tasks[path], rows) for path, rows in leaves_by_path(self.outputs).items()})

    def _take_masks(self, masks: Sequence[NDArray]) -> None:
        """Put each input's classes at its own size in the place of those at the model's."""
        self._masks = masks
        self[:] = [row._replace(label=mask) for row, mask in zip(self, masks, strict=True)]
        by_class = values_of_names(self.classes)
        values = [by_class[mask] for mask in masks]
        self.values = np.stack(values) if len({mask.shape for mask in masks}) == 1 else values

    @property
    def labels(self) -> list[Any]:
        """Each sample's label."""
        return [row.label for row in self]

    @functools.cached_property
    def values(self) -> Any:
        """The predictions as an array, in the target's own type: class 3 is the number 3, and not its name."""
        return self._for_each_output(lambda task, outputs: task.values(outputs))

    @functools.cached_property
    def probabilities(self) -> Any:
        """An array of shape (N, classes), or None for quantities. Masks add their own axes."""
        return self._for_each_output(lambda task, outputs: task.probabilities(outputs))

    @functools.cached_property
    def classes(self) -> Any:
        """The names of the classes, in the order of `probabilities`, or None for quantities."""
        return self._for_each_output(lambda task, outputs: task.classes_of(outputs))

    def _probability_columns(self) -> dict[str, NDArray]:
        """Return a column `p_CLASS` for each class of each output that has one probability for it."""
        columns: dict[str, NDArray] = {}
        for path, outputs in leaves_by_path(self.outputs).items():
            task = self._tasks[path]
            if not task.evidence.is_per_pixel and (found := task.probabilities(outputs)) is not None:
                names = (f"{column_prefix(path)}p_{name}" for name in task.classes_of(outputs) or ())
                columns.update(zip(names, found.T, strict=True))
        return columns

    def to_pandas(self) -> Any:
        """Return the columns of `trainkit predict --probabilities` as a DataFrame, with the input's index if any."""
        pandas = import_extra("pandas", "to_pandas()")
        if any(len(outputs) != len(self) for outputs in leaves_by_path(self.outputs).values()):
            raise InputError("rows were added to this list or removed from it; call to_pandas() first")
        columns: dict[str, Any] = {"input": [row.input for row in self]}
        if self._quantities:
            return pandas.DataFrame(columns | dict(zip(self._quantities, self.values.T, strict=True)), self._index)
        for path, outputs in leaves_by_path(self.outputs).items():
            task, prefix = self._tasks[path], column_prefix(path)
            labels, confidences = zip(*task.decode(outputs), strict=True)
            values = task.values(outputs)
            columns[f"{prefix}label"] = values if values.ndim == 1 else list(self._masks or labels)
            columns[f"{prefix}confidence"] = np.array(confidences, np.float64)
        return pandas.DataFrame(columns | self._probability_columns(), self._index)


def column_prefix(path: Path) -> str:
    """Return what the names of an output's columns begin with, which is nothing for a model's only output."""
    return f"{name_of_path(path, 'output')}_" if path else ""
