"""What a batch costs: its loss, that loss's weight among other batches', and the metrics' tallies."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from trainkit.amp import Precision, autocast
from trainkit.core.determinism import guarding, name_of
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.loader import Batch
from trainkit.errors import InputError, ShapeError, brief
from trainkit.evaluation import float32_outputs
from trainkit.nn.loss import CrossEntropyLoss, Loss, NLLLoss, ReconstructionLoss
from trainkit.nn.module import Module
from trainkit.tasks.metrics import Metric, Totals, score_names, tally_in_own_units


class Measured(NamedTuple):
    loss: Tensor | None
    weight: float
    tallies: dict[str, Any]


class Objective:
    def __init__(
        self, model: Module, loss: Any, step: Callable[..., Any] | None, metrics: list[Metric], precision: Precision
    ) -> None:
        self.model, self.loss, self.step, self.metrics, self.precision = model, loss, step, metrics, precision
        self.is_sum = step is None and getattr(loss, "reduction", None) == "sum"
        self.preprocessing: dict[str, Any] | None = None  # of the training set

    def forward(self, x: Tensor) -> Any:
        """Outside training, samples that overflow float16 are computed again in float32."""
        with self.precision.computing(), guarding("a hook or function in {}", self.model):
            output = self.model(x)
        output = float32_outputs.in_float32(output)
        if self._may_widen() and float32_outputs.has_overflowed(output):
            return float32_outputs.repaired(output, self.model(x), len(x))
        return output

    def score_names(self, validated: bool) -> list[str]:
        """Return the names of the scores that a run with this objective reports."""
        return score_names(self.metrics, validated)

    def scores(self, totals: Totals) -> dict[str, float]:
        """Turn summed tallies into scores by name."""
        return totals.scores(self.metrics)

    def _may_widen(self) -> bool:
        return self.precision.compute_dtype == "float16" and not self.model.training

    def measure(self, batch: Batch) -> Measured:
        """Data with no targets is its own target, as an autoencoder's is."""
        if isinstance(self.loss, ReconstructionLoss):
            if "target" in (self.preprocessing or {}):
                raise InputError("ReconstructionLoss takes no table, as a table's model predicts a column; use a .npz")
            batch = batch[:1]
        target = batch[1] if len(batch) > 1 else batch[0]
        loss: Tensor | None
        if self.step is not None:
            output, loss, weight = self._custom(self.step, batch)
        elif len(batch) == 1 and isinstance(self.loss, CrossEntropyLoss | NLLLoss):
            raise InputError(f"the data has no targets, which {name_of(self.loss)} needs; give (x, y), or use predict")
        else:
            output = self.forward(batch[0])
            loss, weight = self._standard(output, target)
        tallies = self._tally(output, target)
        if loss is not None:
            tallies["loss"] = (loss.item() * (1 if self.is_sum else weight) if weight else 0.0), weight
        return Measured(loss, weight, tallies)

    def _standard(self, output: Any, target: Tensor) -> tuple[Tensor | None, float]:
        if self.loss is None:
            return None, len(target)
        with guarding("the loss {}", self.loss):
            loss = self.loss(output, target)
        weight = self.loss.denominator(target) if isinstance(self.loss, Loss) and not self.is_sum else len(target)
        return _one_number(loss, f"the loss {name_of(self.loss)}"), weight

    def _custom(self, step: Callable[..., Any], batch: Batch) -> tuple[Any, Tensor, float]:
        """Metrics use the model's output for the batch's own input. In training, the step may not compute that."""
        outputs: list[Any] = []

        def note(module: Module, inputs: tuple[Any, ...], output: Any) -> None:
            if inputs and inputs[0] is batch[0]:
                outputs.append(output)

        for computing in self.precision.computing(), autocast(enabled=False):
            outputs.clear()
            with self.model.register_forward_hook(note), guarding("the step {}", step), computing:
                result = step(self.model, batch if len(batch) > 1 else batch[0])
            loss, weight = result if isinstance(result, tuple) and len(result) == 2 else (result, len(batch[0]))
            loss = _one_number(loss, f"the step {name_of(step)}")
            if not self._may_widen() or math.isfinite(loss.item()):
                break
        if not 0 <= float(weight) < math.inf:
            raise InputError(f"the step {name_of(step)} returned the weight {brief(weight)}; it must be 0 or more")
        if self.metrics and not outputs and not self.model.training:
            outputs.append(self.forward(batch[0]))
        return outputs[0] if outputs else None, loss, float(weight)

    def _tally(self, output: Any, target: Tensor) -> dict[str, Any]:
        if output is None or not self.metrics:
            return {}
        ignored = getattr(self.loss, "ignore_index", -1)
        if ignored >= 0 and not target.is_floating_point():
            target = wrap(target.numpy().copy())
            target.array[target.array == ignored] = -1
        with no_grad():
            first = main_output(output)
            return {item.name: tally_in_own_units(item, first, target, self.preprocessing) for item in self.metrics}


def main_output(output: Any) -> Tensor:
    """Of a model that returns several, the first."""
    first = output[0] if isinstance(output, tuple | list) and output else output
    if not isinstance(first, Tensor):
        raise InputError(f"the model must return a tensor, or a tuple that starts with one; got {brief(output)}")
    return first


def _one_number(loss: Any, owner: str) -> Tensor:
    if not isinstance(loss, Tensor):
        raise InputError(f"{owner} must return a tensor, got {brief(loss)}; do not call .item() on it")
    if loss.numel() != 1:
        raise ShapeError(f"{owner} must return one number, got shape {loss.shape}; use the reduction 'mean' or 'sum'")
    return loss
