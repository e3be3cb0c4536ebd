"""Losses are computed in float32. They never broadcast: (N,) is aligned with (N, 1), and other mismatches fail."""

from typing import Annotated, Any

import numpy as np

from trainkit.core.dtypes import FLOATS, NDArray, cast, float32
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.errors import ShapeError
from trainkit.kernels import activations, elementwise
from trainkit.kernels.layout import contiguous
from trainkit.kernels.reduce import row_sums
from trainkit.kernels.softmax import label_losses, label_losses_gradient, softmax
from trainkit.ops.activation import log_softmax
from trainkit.ops.declaration import public
from trainkit.ops.indexing import IndexOutOfRange, first_outside, whole_numbers
from trainkit.ops.inputs import broadcast_shape, check_shape, dense_floats, float_input
from trainkit.ops.pointwise import where
from trainkit.support.arguments import Integer, NonNegative, Positive, Probability, one_of

Reduction = Annotated[str, one_of("mean", "sum", "none")]
_ANY_RANK = tuple(range(1, 33))


class NegativeLogLikelihood(Op):
    """This op picks each label's score from the last axis. Scores that are `raw` go through log-softmax first."""

    def forward(
        self, scores: NDArray, labels: NDArray, weight: NDArray | None, ignored: int, reduction: str, raw: bool
    ) -> NDArray:
        labels, scores = contiguous(labels), softmax(contiguous(scores), True) if raw else contiguous(scores)
        rows = label_losses(scores, labels, dense_floats(weight), ignored)
        self.input_shape, self.divisor = scores.shape, 1.0
        self.saved = labels, rows[1], scores if raw else None
        if reduction == "none":
            return rows[0].reshape(labels.shape).copy()  # the user may change it, and its memory holds what is saved
        total, denominator = row_sums(rows, 2, labels.size).tolist()
        if reduction == "sum":
            return np.array(total, float32)
        self.divisor = denominator or 1.0
        return np.array(total / denominator if denominator else np.nan, float32)

    def backward(self, grad: NDArray) -> Gradients:
        labels, weights, logs = self.saved
        return (label_losses_gradient(self.input_shape, labels, weights, contiguous(grad), self.divisor, logs),)


class BinaryCrossEntropy(Op):
    def forward(self, logits: NDArray, target: NDArray, positive_weight: NDArray) -> NDArray:
        self.saved = logits, target, positive_weight
        return elementwise.binary_cross_entropy(logits, target, np.broadcast_to(positive_weight, logits.shape))

    def backward(self, grad: NDArray) -> Gradients:
        logits, target, positive_weight = self.saved
        yes, no = activations.sigmoid(logits), activations.sigmoid(np.asarray(-logits))
        slope = (1 - target) * yes - positive_weight * target * no
        if not self.needs[1]:
            return (grad * slope,)
        weights = np.broadcast_to(positive_weight, logits.shape)
        as_no, as_yes = (elementwise.binary_cross_entropy(logits, np.full_like(logits, y), weights) for y in (0, 1))
        return grad * slope, grad * (as_yes - as_no)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """Return the losses' "mean" or "sum", or for "none" the losses themselves."""
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.mean()


def aligned(owner: str, input: Tensor, target: Any) -> Tensor:
    """Return the target in the input's shape. The two may differ only by a last dim of size 1."""
    target = as_tensor(target)
    if input.shape == target.shape:
        return target
    if (*input.shape, 1) == target.shape or input.shape == (*target.shape, 1):
        return target.reshape(input.shape)
    raise ShapeError(
        f"{owner} takes an output and a target of one shape, got {input.shape} and {target.shape}; "
        "change the last layer's size, or reshape the target"
    )


def float_pair(owner: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Return an output and its target in float32, and in one shape."""
    input = float_input(owner, input).to(float32)
    return input, aligned(owner, input, target).to(float32)


def _classes_last(owner: str, input: Any, weight: Tensor | None) -> Tensor:
    scores = float_input(owner, input, *_ANY_RANK, layout="(N, classes, ...) or (classes,)")
    scores = scores.movedim(1, -1) if scores.ndim > 2 else scores
    check_shape(owner, "class weight", weight, scores._array.shape[-1:])
    return scores


def checked_labels(owner: str, scores: Tensor, target: Any, ignored: int | None) -> Tensor:
    """Return the target as int64 labels for scores whose classes are on the last axis, or refuse it."""
    labels, (*places, classes) = whole_numbers(owner, "labels", target), scores._array.shape
    if labels._array.shape == (*places, 1):
        labels = labels.squeeze(-1)
    if labels._array.shape != tuple(places):
        hint = "; is a Flatten missing?" if len(places) > labels.ndim else ""
        raise ShapeError(
            f"{owner} takes labels of shape {tuple(places)} for an output with {classes} classes, "
            f"got {labels.shape}{hint}"
        )
    if (bad := first_outside(labels.numpy(), classes, ignored)) is not None:
        raise IndexOutOfRange(
            f"{owner} got the label {bad}, but the model's {classes} outputs stand for classes 0 to {classes - 1}; "
            "give the last layer an output for each class, and number the classes from 0"
        )
    return labels


def label_denominator(target: Any, weight: Tensor | None, ignored: int) -> float:
    """Return what the mean loss over these labels divides by: their count, or the sum of their class weights."""
    labels = as_tensor(target).numpy().reshape(-1)
    is_counted = labels != ignored
    if weight is None or not is_counted.any():
        return float(np.count_nonzero(is_counted))
    counted = labels[is_counted]
    return float(row_sums(cast(weight.numpy(), float32)[counted.astype(np.int64)], 1, counted.size)[0])


@public("F")
def nll_loss(
    input: Any,
    target: Any,
    weight: Tensor | None = None,
    *,
    ignore_index: Integer = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the negative log-likelihood, -input[label], of log-probabilities such as `log_softmax` gives.

    The shapes and the other arguments are those of `cross_entropy` with labels.
    """
    scores = _classes_last("NLLLoss", input, weight).to(float32)
    labels = checked_labels("NLLLoss", scores, target, ignore_index)
    return NegativeLogLikelihood.apply(scores, labels, weight, ignore_index, reduction, False)


@public("F")
def cross_entropy(
    input: Any,
    target: Any,
    weight: Tensor | None = None,
    *,
    ignore_index: Integer = -100,
    reduction: Reduction = "mean",
    label_smoothing: Probability = 0.0,
) -> Tensor:
    """Return the cross-entropy, -log(softmax(input)[label]), of raw scores (N, classes, ...) or (classes,).

    `target` holds labels (N, ...), or probabilities in the input's shape. `weight` is (classes,) and scales each
    class's losses; the mean over labels then divides by their total weight. Labels equal to `ignore_index` do not
    count. `label_smoothing` spreads that share of each target evenly over all classes. `reduction` is "mean", "sum" or
    "none".
    """
    owner, target = "CrossEntropyLoss", as_tensor(target)
    scores = _classes_last(owner, input, weight)
    classes = scores._array.shape[-1]
    if target.dtype in FLOATS and target.shape == np.shape(input):
        wanted = _classes_last(owner, target, None).to(float32)
        if label_smoothing:
            wanted = wanted * (1 - label_smoothing) + label_smoothing / classes
        return reduced(-(log_softmax(scores, -1) * (wanted if weight is None else wanted * weight)).sum(-1), reduction)
    labels = checked_labels(owner, scores, target, ignore_index)
    loss = NegativeLogLikelihood.apply(scores, labels, weight, ignore_index, reduction, True)
    if not label_smoothing:
        return loss
    scores = log_softmax(scores, -1)
    spread = where(labels.ne(ignore_index), -(scores if weight is None else scores * weight).sum(-1), 0.0)
    spread = spread if reduction == "none" else spread.sum()
    if reduction == "mean":
        spread = spread / (label_denominator(labels, weight, ignore_index) or 1)
    return loss * (1 - label_smoothing) + spread * (label_smoothing / classes)


@public("F")
def mse_loss(input: Any, target: Any, *, reduction: Reduction = "mean") -> Tensor:
    """Return the squared errors (input - target) ** 2, reduced by "mean", "sum" or "none"."""
    input, target = float_pair("MSELoss", input, target)
    return reduced((input - target).square(), reduction)


@public("F")
def l1_loss(input: Any, target: Any, *, reduction: Reduction = "mean") -> Tensor:
    """Return the absolute errors |input - target|, reduced by "mean", "sum" or "none"."""
    input, target = float_pair("L1Loss", input, target)
    return reduced((input - target).abs(), reduction)


@public("F")
def huber_loss(input: Any, target: Any, reduction: Reduction = "mean", delta: Positive = 1.0) -> Tensor:
    """Return a loss that is quadratic for small errors and linear for large ones, reduced by "mean", "sum" or "none".

    With e = |input - target|, it is e**2 / 2 where e < delta, and delta * (e - delta / 2) elsewhere.
    """
    input, target = float_pair("HuberLoss", input, target)
    error = (input - target).abs()
    return reduced(where(error < delta, error.square() * 0.5, (error - delta / 2) * delta), reduction)


@public("F")
def smooth_l1_loss(input: Any, target: Any, *, reduction: Reduction = "mean", beta: NonNegative = 1.0) -> Tensor:
    """Return `huber_loss` with a delta of `beta`, divided by `beta`. For a `beta` of 0 that is `l1_loss`."""
    input, target = float_pair("SmoothL1Loss", input, target)
    return huber_loss(input, target, reduction, beta) / beta if beta else l1_loss(input, target, reduction=reduction)


@public("F")
def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return the cross-entropy of raw yes-or-no scores against targets from 0 to 1 of the same shape.

        -weight * (pos_weight * target * log(sigmoid(input)) + (1 - target) * log(sigmoid(-input)))

    Both weights are broadcast to the input's shape. `reduction` is "mean", "sum" or "none".
    """
    input, target = float_pair("BCEWithLogitsLoss", input, target)
    if broadcast_shape(input, weight, pos_weight) != input.shape:
        raise ShapeError(f"BCEWithLogitsLoss needs weights that broadcast to the output's shape, {input.shape}")
    positive_weight = wrap(np.ones((), float32)) if pos_weight is None else pos_weight.detach().to(float32)
    losses = BinaryCrossEntropy.apply(input, target, positive_weight)
    return reduced(losses if weight is None else losses * weight, reduction)
