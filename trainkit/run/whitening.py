"""Fitting a model's whitening layers to the training data, before a run's first step."""

import contextlib
import itertools
from collections.abc import Collection, Iterator

from trainkit.core.dtypes import NDArray
from trainkit.data.batch import Batch
from trainkit.data.loader import Loader
from trainkit.data.order import pieces
from trainkit.distributed import world
from trainkit.evaluation.objective import Objective
from trainkit.nn.modes import dry_run
from trainkit.nn.module import Module
from trainkit.nn.whitening import NotFittedError, PatchWhitening

_MOST_IMAGES, _IMAGES_AT_ONCE = 2_048, 32


def fit_whitening(model: Module, objectives: Collection[Objective], train: Loader) -> None:
    """Fit each layer that is not fitted yet to what reaches it of the first epoch's samples, in shuffled order.

    Every rank does all of the work, and so gets the same bits.
    """
    if not _unfitted(model):
        return
    batches = world().from_first(lambda: _first_batches(train))
    for objective in objectives:
        while _unfitted(model) and (first := _stop_at_unfitted(objective, train.load(batches[0]))):
            stops = (_stop_at_unfitted(objective, train.load(indices)) for indices in batches[1:])
            same_layer = (stop for stop in stops if stop is not None and stop.layer is first.layer)
            first.layer.fit(stop.images for stop in itertools.chain([first], same_layer))


@contextlib.contextmanager
def whitening_fitted(objective: Objective, loader: Loader) -> Iterator[None]:
    """Fit the layers for a block that must leave the model as it was."""
    layers = _unfitted(objective.model)
    try:
        fit_whitening(objective.model, [objective], loader)
        yield
    finally:
        for layer in layers:
            layer.reset_parameters()


def _unfitted(model: Module) -> list[PatchWhitening]:
    return [layer for layer in model.modules() if isinstance(layer, PatchWhitening) and not layer.is_fitted]


def _first_batches(train: Loader) -> list[NDArray]:
    """Return the samples to fit to. A sampler's batches are kept apart, as theirs may not stack."""
    chosen, count = [], 0
    for batch in train.ordering.batches(0, _IMAGES_AT_ONCE, shuffle=True):
        if count >= _MOST_IMAGES:
            break
        chosen += pieces(batch[: _MOST_IMAGES - count], _IMAGES_AT_ONCE)
        count += len(batch)
    return chosen


def _stop_at_unfitted(objective: Objective, batch: Batch) -> NotFittedError | None:
    """Run the model up to its first layer that is not fitted, whose error holds that layer and its input."""
    try:
        with dry_run(objective.model, gradients=True, trial=False):
            objective.measure(batch)
    except NotFittedError as stop:
        return stop
    return None
