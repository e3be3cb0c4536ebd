"""Regression: the outputs are quantities. An autoencoder is one too, whose target is its own input."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.errors import InputError
from trainkit.support.registry import register
from trainkit.tasks.base import Answer, Evidence, Task
from trainkit.tasks.metrics import METRICS, Metric


@register("task")
class Regression(Task):
    """The model gives numbers in the targets' shape. A table's target is standardized for the loss alone."""

    name, default_metrics = "regression", ("mae",)

    @classmethod
    def recognises(cls, evidence: Evidence) -> bool:
        return True  # it is asked last

    def default_loss(self) -> str:
        return "MSELoss"

    def report_metrics(self) -> tuple[str, ...]:
        reconstructs = self.evidence.targets is None or isinstance(self.evidence.loss, nn.ReconstructionLoss)
        # r2 is a mean over outputs, which pixels that barely vary would rule.
        return ("mae", "rmse") if reconstructs or self.evidence.is_per_pixel else ("mae", "rmse", "r2")

    def describe(self) -> str:
        if self.evidence.targets is None:
            return "with no targets, so the model learns to reconstruct them"
        return "with quantities to predict"

    @property
    def _scale(self) -> dict[str, Any] | None:
        column = (self.evidence.preprocessing or {}).get("target", {})
        return column if "std" in column else None

    def check_targets(self, owner: str, sample_numbers: NDArray | None) -> None:
        if self._scale and isinstance(loss := self.evidence.loss, nn.PoissonNLLLoss | nn.KLDivLoss):
            raise InputError(
                f"a table's target is standardized, and {type(loss).__name__} needs it as it is; use a .npz"
            )

    def in_own_units(self, outputs: NDArray) -> NDArray:
        scale = self._scale
        return outputs if scale is None else outputs.astype(np.float64) * scale["std"] + scale["mean"]

    def in_training_units(self, outputs: NDArray) -> NDArray:
        scale = self._scale
        return outputs if scale is None else (outputs - scale["mean"]) / scale["std"]

    def tally(self, metric: Metric, output: Tensor, target: Tensor) -> Any:
        if (scale := self._scale) is None:
            return metric.tally(output, target)
        mean = 0.0 if METRICS.get(metric.name) is metric else scale["mean"]  # ours ignore a shift, which costs digits
        unscaled = (item.numpy().astype(np.float64) * scale["std"] + mean for item in (output, target))
        return metric.tally(*(wrap(values.astype(float32)) for values in unscaled))

    def decode(self, outputs: NDArray) -> Iterator[Answer]:
        return map(Answer, outputs.reshape(-1).tolist() if outputs.size == len(outputs) else outputs)
