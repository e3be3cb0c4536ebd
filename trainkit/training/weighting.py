"""`fit`'s `sample_weight` and `class_weight`, which both end as a batch's weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.fingerprints import fingerprint
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.batch import Batch
from trainkit.data.loader import Loader
from trainkit.data.sources import Column, Position, Source, Subset
from trainkit.data.sources.collated import CollatedColumns
from trainkit.errors import InputError, brief, suggestion
from trainkit.support.arguments import NON_NEGATIVE, is_whole
from trainkit.tasks.base import are_probabilities, balanced_weights


class Weighted(Subset):
    """Another source's samples, with a third column of weights."""

    def __init__(self, source: Source, weights: Any) -> None:
        super().__init__(source, np.arange(len(source)))
        self.weights, self.split = np.asarray(weights), source.split
        if self.weights.dtype.kind not in "biuf" or self.weights.shape not in ((len(source),), (len(source), 1)):
            raise InputError(
                f"sample_weight needs a number for each of the {len(source):,} samples, got {brief(weights)}"
            )
        self.weights = self.weights.astype(float32).reshape(-1)
        if not (np.isfinite(self.weights).all() and self.weights.min() >= 0):
            raise InputError("sample_weight holds a weight that is negative, NaN or infinite; weights are 0 or more")

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        columns = self.source.fetch(indices, position)
        if isinstance(columns, CollatedColumns) and len(columns) == 2:
            return columns.with_weights(self.weights[indices])
        if len(columns) != 2:
            problem = "no targets" if len(columns) < 2 else "a third column already"
            raise InputError(f"sample_weight is for data of the form (x, y), and {self.name} has {problem}")
        return [*columns, self.weights[indices]]

    def fingerprint(self) -> str:
        return fingerprint({self.source.fingerprint(): self.weights})

    def parts(self, kept: NDArray, held: NDArray) -> tuple[Source, Source]:
        train, val = self.source.parts(kept, held)  # a table fits its scales to the first part
        return Weighted(train, self.weights[kept]), Weighted(val, self.weights[held])

    def _reader(self, transforms: Any, rows: NDArray | None = None) -> None:
        return None  # a reader would give the source's own columns alone


def class_weights(given: Any, train: Source) -> tuple[float, ...]:
    """Return a weight for each class, from "balanced" or from a dict by the classes' numbers or names."""
    if not isinstance(given, Mapping) and not (isinstance(given, str) and given == "balanced"):
        raise InputError(f"class_weight is 'balanced', or a dict such as {{0: 1.0, 1: 5.0}}; got {brief(given)}")
    targets = train.targets
    if targets is None:  # a data set object shows its labels only as they are loaded
        loader = Loader(train, (), 0)
        labels = np.concatenate([_labels(loader.load(np.array([index])).targets) for index in range(len(train))])
    else:
        labels = _labels(targets)
    count = max(len(train.classes or ()), int(labels.max()) + 1)
    if not isinstance(given, Mapping):
        return tuple(balanced_weights(labels, count))
    weights, names = [1.0] * count, train.classes or []
    for key, weight in given.items():
        place = names.index(str(key)) if str(key) in names else _as_label(key)
        if not (is_whole(place) and 0 <= place < count):
            hint = suggestion(key, names) if names else f"The labels go from 0 to {count - 1}."
            raise InputError(f"class_weight names the class {brief(key)}, which the training data lacks. {hint}")
        if not NON_NEGATIVE.accepts(weight):
            raise InputError(f"the weight of class {brief(key)} must be {NON_NEGATIVE.expected}, got {brief(weight)}")
        weights[place] = float(weight)
    if not any(weights):
        raise InputError("class_weight gives every class the weight 0, so there is nothing to learn from")
    return tuple(weights)


def _as_label(key: Any) -> Any:
    """Return 1.0 or True as the label 1, since keys often come from np.unique of the targets."""
    is_number = isinstance(key, bool | np.bool_ | float | np.floating)
    return int(key) if is_number and float(key).is_integer() else key


def with_class_weights(batch: Batch, weights: tuple[float, ...]) -> Batch:
    """Multiply each sample's weight by that of its class. A label that is no class, such as -100, keeps its weight."""
    labels = _labels(batch.targets)
    is_class = (labels >= 0) & (labels < len(weights))
    factors = np.where(is_class, np.array(weights, float32).take(labels, mode="clip"), float32.type(1))
    return batch._replace(
        weights=wrap(factors if batch.weights is None else factors * batch.weights.numpy().reshape(-1))
    )


def _labels(targets: Any) -> NDArray:
    values = np.asarray(targets) if isinstance(targets, np.ndarray | Tensor) else np.zeros((1, 0))
    if values.size == len(values) and not (values % 1).any():
        return values.reshape(-1).astype(np.int64)
    if values.ndim == 2 and are_probabilities(values):
        return values.argmax(1)
    raise InputError(
        "class_weight needs one class for each sample. For masks or several outputs, give the loss its `weight`; "
        "for several labels, its `pos_weight`"
    )
