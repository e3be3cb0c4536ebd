"""A loss is a module that takes a model's output and the target, and says in a number how far apart they are."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import FLOATS
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError
from trainkit.nn.module import Module
from trainkit.ops import loss
from trainkit.ops.loss import Reduction
from trainkit.support.arguments import NON_NEGATIVE, Integer, NonNegative, Positive, Probability, Rule, checked, several
from trainkit.support.registry import register

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HuberLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "ReconstructionLoss",
    "SmoothL1Loss",
]


def _are_weights(value: Any) -> bool:
    try:
        values = np.asarray(value)
    except ValueError:
        return False
    return values.dtype.kind in "fiu" and bool(np.all(np.isfinite(values) & (values >= 0)))


def _as_weights(value: Any) -> Tensor:
    return Tensor(np.asarray(value))


_WEIGHTS = Rule("a list (or a tensor) of numbers of 0 or more", _are_weights, _as_weights, several(NON_NEGATIVE).schema)
Weights = Annotated[Any, _WEIGHTS.or_none()]


class Loss(Module):
    """This is the base of the losses. `reduction` joins the values of a batch: "mean", "sum", or "none" to keep all."""

    @checked
    def __init__(self, *, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def denominator(self, target: Tensor) -> float:
        """Return what this batch's mean loss was divided by, which is its weight in a mean over several batches."""
        return float(len(target))


class SeveralOutputsLoss(Loss):
    """This is the base of losses that take more than one output. For a `Trainer`, the model returns them as a tuple."""

    output_names: tuple[str, ...]

    def of_outputs(self, outputs: Any, target: Tensor) -> Tensor:
        """Return the loss of what the model has returned."""
        if not isinstance(outputs, tuple | list) or len(outputs) != len(self.output_names):
            raise InputError(f"{type(self).__name__} needs a model that returns ({', '.join(self.output_names)})")
        return self(*self._in_order(outputs, target))

    def _in_order(self, outputs: Sequence[Tensor], target: Tensor) -> Sequence[Tensor]:
        return *outputs, target


class _ClassLoss(Loss):
    weight: Tensor | None

    @checked
    def __init__(self, weight: Weights = None, *, ignore_index: Integer = -100, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.ignore_index = ignore_index
        self.register_buffer("weight", weight)

    def denominator(self, target: Tensor) -> float:
        """Return the summed class weights of the labels not ignored, or for probabilities the number of samples."""
        if as_tensor(target).dtype in FLOATS:
            return super().denominator(target)
        return loss.label_denominator(target, self.weight, self.ignore_index)


@register("loss")
class NLLLoss(_ClassLoss):
    """Takes minus the log-probability of each label from (N, classes, ...). The model must end in LogSoftmax."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.nll_loss(input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


@register("loss")
class CrossEntropyLoss(_ClassLoss):
    """Takes the cross-entropy of raw scores (N, classes, ...) with labels, or with probabilities of the same shape."""

    @checked
    def __init__(
        self,
        weight: Weights = None,
        *,
        ignore_index: Integer = -100,
        reduction: Reduction = "mean",
        label_smoothing: Probability = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


@register("loss")
class MSELoss(Loss):
    """Takes the squared error."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.mse_loss(input, target, reduction=self.reduction)


@register("loss")
class ReconstructionLoss(MSELoss):
    """Takes the squared error to the model's input, as an autoencoder needs. Training ignores any labels."""


@register("loss")
class L1Loss(Loss):
    """Takes the absolute error."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.l1_loss(input, target, reduction=self.reduction)


@register("loss")
class HuberLoss(Loss):
    """Takes half the squared error up to `delta`, and grows linearly beyond it."""

    @checked
    def __init__(self, reduction: Reduction = "mean", delta: Positive = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.huber_loss(input, target, self.reduction, self.delta)


@register("loss")
class SmoothL1Loss(Loss):
    """Takes half the squared error over `beta` up to `beta`, and grows as the absolute error does beyond it."""

    @checked
    def __init__(self, *, reduction: Reduction = "mean", beta: NonNegative = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


@register("loss")
class BCEWithLogitsLoss(Loss):
    """Takes the cross-entropy of a raw score with each yes-or-no target. `pos_weight` multiplies the yes terms."""

    weight: Tensor | None
    pos_weight: Tensor | None

    @checked
    def __init__(self, weight: Weights = None, *, reduction: Reduction = "mean", pos_weight: Weights = None) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return loss.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
