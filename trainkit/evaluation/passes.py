"""Running a model over data without training it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import collecting
from trainkit.core.tape import no_grad
from trainkit.data.loader import Batch, Loader, pieces
from trainkit.distributed import world
from trainkit.distributed.turns import in_turns, own_turns
from trainkit.evaluation.objective import Objective, main_output
from trainkit.nn.modes import in_mode
from trainkit.tasks.metrics import Totals


class StopRequested(Exception):
    """A signal or a time limit pauses the run. If that happens during validation, a resume validates again."""


def _over_batches(loader: Loader, batches: list[NDArray], use: Callable[[Batch], Any]) -> Iterator[Any]:
    with loader.reading_ahead(batches):
        for indices in batches:
            batch = loader.load(indices)
            with no_grad(), collecting(), drawing_from(Generator(loader.seed, "evaluation", int(indices[0]))):
                result = use(batch)
            yield result


def evaluate(
    objective: Objective, loader: Loader, batch_size: int, should_leave: Callable[[], object] = bool
) -> dict[str, float]:
    """Ranks share out the batches. It raises `StopRequested` on all of them if one should leave."""
    batches, own, totals = pieces(np.arange(len(loader)), batch_size), [], Totals()
    with in_mode(objective.model, training=False):
        for measured in _over_batches(loader, own_turns(batches), objective.measure):
            if should_leave():
                break
            own.append(measured.tallies)
    by_rank = world().gather(own)
    if sum(map(len, by_rank)) < len(batches):
        raise StopRequested
    for tallies in in_turns(by_rank):
        totals.add(tallies)
    return totals.scores(objective.metrics)


def predict(objective: Objective, loader: Loader, batch_size: int) -> NDArray:
    def outputs(batch: Batch) -> NDArray:
        output = main_output(objective.forward(batch[0]))
        return np.array((output.float() if output.is_floating_point() else output).numpy(), order="C")

    with in_mode(objective.model, training=False):
        return np.concatenate(list(_over_batches(loader, pieces(np.arange(len(loader)), batch_size), outputs)))
