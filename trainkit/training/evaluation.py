"""Running a model over data without training it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running import collecting
from trainkit.core.tape import no_grad
from trainkit.data.loader import Batch, Loader, pieces
from trainkit.training.metrics import Totals
from trainkit.training.objective import Objective, evaluating, main_output


def _over_batches(objective: Objective, loader: Loader, size: int, use: Callable[[Batch], Any]) -> Iterator[Any]:
    batches = pieces(np.arange(len(loader)), size)
    with loader.reading_ahead(batches):
        for indices in batches:
            batch = loader.load(indices)
            with no_grad(), collecting(), drawing_from(Generator(loader.seed, "evaluation", int(indices[0]))):
                result = use(batch)
            yield result


def evaluate(
    objective: Objective, loader: Loader, batch_size: int, between_batches: Callable[[], None] = lambda: None
) -> dict[str, float]:
    totals = Totals()
    with evaluating(objective.model):
        for measured in _over_batches(objective, loader, batch_size, objective.measure):
            totals.add(measured.tallies)
            between_batches()
    return totals.scores(objective.metrics)


def predict(objective: Objective, loader: Loader, batch_size: int) -> NDArray:
    def outputs(batch: Batch) -> NDArray:
        output = main_output(objective.forward(batch[0]))
        return np.array((output.float() if output.is_floating_point() else output).numpy(), order="C")

    with evaluating(objective.model):
        return np.concatenate(list(_over_batches(objective, loader, batch_size, outputs)))
