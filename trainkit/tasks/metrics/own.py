"""The user's own metrics: a function of one batch, or an object that sees the whole data.

An object is not fed as the batches come. They are kept, like any other tally, and shown to it in one go when its score
is due. So it needs no way to be saved, merged across ranks, or shared between training and validation.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, wrap
from trainkit.errors import InputError, brief, listing
from trainkit.support.arguments import is_real
from trainkit.tasks.metrics.metric import Metric, Undefined, ratio
from trainkit.tasks.metrics.totals import KeptBatches

_METHODS = "update", "compute", "reset"
_ROWS_FOR_AN_UPDATE = 256


def is_metric_object(given: Any) -> bool:
    """Say whether this is meant as a metric over the whole data. One that can be called must have all three methods."""
    found = [callable(getattr(given, method, None)) for method in _METHODS]
    if callable(given):
        return all(found)
    return not isinstance(given, dict | set) and (any(found) or hasattr(given, "update_state"))


def function_metric(function: Callable[[Tensor, Tensor], Any], name: str) -> Metric:
    """Make a metric of a function (output, target) that gives the batch's mean."""

    def tally(output: Tensor, target: Tensor) -> Any:
        return float(function(output, target)) * len(target), len(target)

    return Metric(name, tally, ratio, _stated_direction(function, name))


def object_metric(given: Any) -> Metric:
    """Make a metric of an object with `update`, `compute` and `reset`. Without a `name`, it goes by its class's."""
    if isinstance(given, type):
        raise InputError(f"the metric {given.__name__} is a class; give an object of it, as in {given.__name__}()")
    if missing := [method for method in _METHODS if not callable(getattr(given, method, None))]:
        raise InputError(
            f"a metric object has name, update(output, target), compute() and reset(); {name_of(given)} lacks "
            f"{listing(missing)}"
        )
    name = getattr(given, "name", name_of(given))
    if not isinstance(name, str) or not name:
        raise InputError(f"the `name` of the metric {name_of(given)} must be some text, got {brief(name)}")
    replay = _Replay(given, name)
    return Metric(name, replay.tally, replay.score, _stated_direction(given, name), sees_ignored_labels=True)


def _stated_direction(given: Any, name: str) -> bool | None:
    owner = given.func if isinstance(given, functools.partial) and not hasattr(given, "higher_is_better") else given
    stated = getattr(owner, "higher_is_better", None)
    if not isinstance(stated, bool | None):
        raise InputError(f"higher_is_better of the metric {name} must be True or False, got {brief(stated)}")
    return stated


class _Replay:
    """Keeps the batches for the user's object, and shows them to it."""

    def __init__(self, metric: Any, name: str) -> None:
        self._metric, self._name, self._is_tried = metric, name, False

    def tally(self, output: Tensor, target: Tensor) -> KeptBatches:
        """Keep a batch. The first is also tried, so that a mistake in `update` shows before an epoch is spent."""
        kept = KeptBatches.of(output.numpy(), target.numpy())
        if not self._is_tried:
            with no_grad(), drawing_from(Generator()):
                self._show(kept)
                self._metric.reset()
            self._is_tried = True
        return kept

    def score(self, kept: KeptBatches) -> float:
        """Return what the object computes for these batches."""
        with no_grad(), drawing_from(Generator()):
            self._show(kept)
            score = self._metric.compute()
        if isinstance(score, Tensor | np.ndarray) and math.prod(score.shape) == 1:
            score = score.item()
        if not is_real(score):
            raise InputError(f"compute() of the metric {self._name} must return one number, got {brief(score)}")
        return Undefined("its compute() returned that") if math.isnan(score) else float(score)

    def _show(self, kept: KeptBatches) -> None:
        self._metric.reset()
        for output, target in _even_pieces(kept):
            self._metric.update(wrap(output), wrap(target))


def _even_pieces(kept: KeptBatches) -> Iterator[tuple[NDArray, ...]]:
    """Yield copies of the data in pieces of a fixed size, so that not even rounding depends on the batch size.

    A piece ends early where the samples' shape changes. A batch with no target row for each output row stays whole.
    """
    for shapes, batches in itertools.groupby(kept.batches, _row_shapes):
        if shapes is None:
            yield from ((output.copy(), target.copy()) for output, target in batches)
            continue
        outputs, targets = (np.concatenate(column) for column in zip(*batches, strict=True))
        for start in range(0, len(outputs), _ROWS_FOR_AN_UPDATE):
            yield outputs[start : start + _ROWS_FOR_AN_UPDATE], targets[start : start + _ROWS_FOR_AN_UPDATE]


def _row_shapes(batch: tuple[NDArray, ...]) -> tuple[Any, ...] | None:
    output, target = batch
    return (output.shape[1:], target.shape[1:]) if output.ndim and output.shape[:1] == target.shape[:1] else None
