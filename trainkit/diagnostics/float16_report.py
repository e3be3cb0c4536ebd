"""This module reports which of a model's values float16 cannot hold, layer by layer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainkit.amp import Precision
from trainkit.core.dtypes import NDArray
from trainkit.core.observers import observing
from trainkit.core.tape import propagate
from trainkit.data.batch import Batch
from trainkit.diagnostics.layer_values import Watch
from trainkit.evaluation.objective import Objective
from trainkit.nn.modes import dry_run
from trainkit.support.text import table

_ROUNDS_TO_ZERO, _ROUNDS_TO_INFINITY = 2.0**-25, 65520.0


class Row(NamedTuple):
    """This is the gradient of one layer's output or one parameter. Shares are of its values that are not zero."""

    layer: str
    largest_output: float | None  # None for a parameter
    underflow_unscaled: float
    underflow: float
    overflow: float


@dataclass(frozen=True)
class Float16Report:
    """A report has a row for each layer and parameter at one loss scale, and prints as a table with advice."""

    scale: float
    rows: list[Row]

    def __str__(self) -> str:
        lines = [
            [row.layer, "" if row.largest_output is None else f"{row.largest_output:.3g}", *map(_percent, row[2:])]
            for row in self.rows
        ]
        at_scale = f"at scale {self.scale:g}"
        header = [
            "gradient of",
            "largest output",
            "underflow unscaled",
            f"underflow {at_scale}",
            f"overflow {at_scale}",
        ]
        return "\n".join([table(header, lines), *self._advice()])

    def _advice(self) -> list[str]:
        too_large = [row.layer for row in self.rows if not (row.largest_output or 0) < _ROUNDS_TO_INFINITY]
        if too_large:
            return [f"The output of {too_large[0]} is too large for float16, at any loss scale; use mixed_bfloat16."]
        if any(row.overflow for row in self.rows):
            return ["This scale overflows; a dynamic one will back off."]
        return []


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def report(objective: Objective, batch: Batch, scale: float) -> Float16Report:
    """Return what float16 would lose at that loss scale, from one training pass in float32 that changes nothing."""

    def summarize(values: NDArray) -> tuple[float, float, float, float]:
        """Return the largest size, and the shares that underflow unscaled, underflow scaled and overflow scaled."""
        sizes = np.abs(values[values != 0].astype(np.float64))
        lost = sizes <= _ROUNDS_TO_ZERO, sizes * scale <= _ROUNDS_TO_ZERO, ~(sizes * scale < _ROUNDS_TO_INFINITY)
        unscaled, under, over = (int(np.count_nonzero(flags)) / max(sizes.size, 1) for flags in lost)
        return float(sizes.max(initial=0)), unscaled, under, over

    model, of_parameters = objective.model, {}
    exact = Objective(model, objective.loss, objective.step, [], Precision(), objective.loss_weights)
    for head, known in zip(exact.heads, objective.heads, strict=False):
        head.task = known.task
    with dry_run(model, training=True, gradients=True), observing(Watch(model, summarize)) as watch:
        loss = exact.measure(batch).loss
        assert loss is not None
        seed = np.ones(loss.shape, loss.dtype)
        propagate(loss, seed, False, lambda leaf, gradient, _: of_parameters.update({leaf: summarize(gradient)}))
    found = {(kind, name): summary for kind, name, summary in watch.records}
    rows = []
    for name, module in model.named_modules():
        if ("output", name) in found and not module._children():
            shares = found.get(("gradient", name), (0.0,) * 4)[1:]
            rows.append(Row(f"{name} ({type(module).__name__})".strip(), found["output", name][0], *shares))
        own = module.named_parameters(name, recurse=False)
        rows += [Row(key, None, *of_parameters[parameter][1:]) for key, parameter in own if parameter in of_parameters]
    return Float16Report(scale, rows)
