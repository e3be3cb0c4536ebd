"""This module remembers how a model's training data was prepared, which the bare model from `tk.load` does not say."""

import weakref
from typing import Any, NamedTuple

from trainkit.nn.module import Module


class TrainingData(NamedTuple):
    """These are a checkpoint's `preprocessing` and `classes`."""

    preprocessing: dict[str, Any] | None = None
    classes: list[str] | None = None


# It is no attribute of the model, as those are stored and compared. It goes by id, as a model may have no hash.
_by_model: dict[int, TrainingData] = {}


def remember(model: Module, data: TrainingData) -> None:
    """Note what this model has learned from, for as long as the model lives."""
    if id(model) not in _by_model:
        weakref.finalize(model, _by_model.pop, id(model))
    _by_model[id(model)] = data


def training_data_of(model: Module) -> TrainingData:
    """Return what was last noted of this model, which may be nothing."""
    return _by_model.get(id(model), TrainingData())
