"""Running a model over a whole data set without training it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import Tensor
from trainkit.data.batch import Batch
from trainkit.data.loader import Loader
from trainkit.data.transforms.views import Views
from trainkit.distributed import world
from trainkit.distributed.turns import in_turns, own_turns
from trainkit.errors import InputError, brief
from trainkit.evaluation.joining import join_outputs
from trainkit.evaluation.objective import Objective
from trainkit.nn.modes import dry_run
from trainkit.support.nested import Nested, map_leaves
from trainkit.tasks.metrics import Totals, explain_undefined


class StopRequested(Exception):
    """A signal or a time limit pauses the run. If that happens during validation, a resume validates again."""


def _over_batches(loader: Loader, batches: list[NDArray], use: Callable[[Batch], Any]) -> Iterator[Any]:
    with loader.reading_ahead(batches):
        for indices in batches:
            batch = loader.load(indices)
            with drawing_from(Generator(loader.seed, "evaluation", int(indices[0]))):
                result = use(batch)
            yield result


def evaluate(objective: Objective, loader: Loader, batch_size: int, views: Views | None = None) -> dict[str, float]:
    """Return the scores over all the data, and say why any of them is undefined."""
    return explain_undefined(validate(objective, loader, batch_size, views=views), set())


def validate(
    objective: Objective,
    loader: Loader,
    batch_size: int,
    should_leave: Callable[[], object] = bool,
    views: Views | None = None,
) -> dict[str, float]:
    """Return the scores over all the data. Ranks share the batches. If one should leave, all raise StopRequested."""
    batches, own, totals = loader.ordering.batches(0, batch_size), [], Totals()
    measure = functools.partial(objective.measure, views=views)
    with dry_run(objective.model, trial=False):
        for result in _over_batches(loader.for_views(views), own_turns(batches), measure):
            if should_leave():
                break
            own.append(result.tallies)
    by_rank = world().gather(own)
    if sum(map(len, by_rank)) < len(batches):
        raise StopRequested
    for tallies in in_turns(by_rank):
        totals.add(tallies)
    return objective.scores(totals)


def predict(objective: Objective, loader: Loader, batch_size: int, views: Views | None = None) -> Nested:
    """Return the model's outputs as arrays with a row for each sample, in a dict or tuple if there are several."""

    def outputs(batch: Batch) -> Nested:
        return map_leaves(_as_rows, objective.predicted(objective.forward_on_views(batch.inputs, views)))

    batches = loader.ordering.batches(0, batch_size)
    with dry_run(objective.model, trial=False):
        parts = list(_over_batches(loader.for_views(views), batches, outputs))
    return join_outputs(parts, batches, loader)


def _as_rows(output: Any) -> NDArray:
    if not isinstance(output, Tensor) or not output.ndim:
        raise InputError(f"to predict, each output must be a tensor with a row for each sample; got {brief(output)}")
    return np.array(output.numpy(), order="C")
