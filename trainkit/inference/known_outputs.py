"""This module scores outputs that are already computed, such as the mean of several models'."""

from trainkit import nn
from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.loader import Loader
from trainkit.evaluation.objective import Objective
from trainkit.nn.modes import dry_run
from trainkit.tasks.metrics import Totals, explain_undefined


class _StandIn(nn.Module):
    """This takes a model's place, and answers any input with `outputs`."""

    outputs: NDArray

    def forward(self, *inputs: object) -> Tensor:
        return wrap(self.outputs.astype(float32))


def score_known_outputs(objective: Objective, loader: Loader, outputs: NDArray, batch_size: int) -> dict[str, float]:
    """Return the scores that the objective's model would get if it gave these outputs, in the target's own units."""
    outputs = objective.heads[0].task.in_training_units(outputs)
    model, stand_in, totals = objective.model, _StandIn(), Totals()
    objective.model = stand_in
    try:
        with dry_run(stand_in):
            for indices in loader.ordering.batches(0, batch_size):
                stand_in.outputs = outputs[indices]
                totals.add(objective.measure(loader.load(indices)).tallies)
    finally:
        objective.model = model
    return explain_undefined(objective.scores(totals), set())
