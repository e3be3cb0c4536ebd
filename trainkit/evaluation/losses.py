"""Calling a loss on a batch, with or without a weight for each sample.

A mean is a sum over a denominator, and the denominator is also what a batch counts for among other batches. It is the
number of samples, unless class weights, ignored labels or sample weights change it.
"""

import copy
import math
from typing import Any

import numpy as np

from trainkit.core.determinism import guarding, name_of
from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.errors import InputError, ShapeError, brief
from trainkit.nn.loss import Loss, SeveralOutputsLoss
from trainkit.ops.margin_losses import check_signs
from trainkit.ops.shape import cat, stack
from trainkit.support.nested import Nested, leaves, map_leaves
from trainkit.tasks.base import LABEL_LOSSES, SIGN_LOSSES


def is_sum(loss: Any) -> bool:
    """Say whether a loss adds its samples' values, where most take their mean."""
    return getattr(loss, "reduction", None) == "sum"


def denominator(loss: Any, target: Nested, weights: Tensor | None) -> float:
    """Return how much a batch with these targets counts in the mean of this loss."""
    if weights is not None:
        return math.fsum(_checked(weights).astype(np.float64) * _sample_denominators(loss, target))
    return loss.denominator(target) if isinstance(loss, Loss) and not is_sum(loss) else len(leaves(target)[0])


def call_loss(loss: Any, output: Nested, target: Nested, weights: Tensor | None) -> tuple[Tensor, float]:
    """Return the loss and its denominator. With weights, a mean is sum(weight * loss) / sum(weight)."""
    with guarding("the loss {}", loss):
        if weights is None:
            value = one_number(_apply(loss, output, target), f"the loss {name_of(loss)}")
            return value, denominator(loss, target, None)
        total = (_sample_losses(loss, output, target) * wrap(_checked(weights))).sum()
    count = denominator(loss, target, weights)
    return (total if is_sum(loss) else total / (count or 1)), count


def blend_losses(parts: list[tuple[float, Tensor, float]], is_summed: bool) -> tuple[Tensor, float]:
    """Join what `call_loss` gave for several sets of labels, each with its share in front, into one such result.

    The sums and the denominators are blended apart, so that micro-batches add up to what the whole batch gives.
    """
    whole = math.fsum(share * count for share, _, count in parts)
    terms = [loss * (share if is_summed else share * count / whole) for share, loss, count in parts if share * count]
    return (sum(terms[1:], terms[0]) if terms else parts[0][1]), whole


def _apply(loss: Any, output: Nested, target: Nested) -> Any:
    if type(loss) in SIGN_LOSSES:
        check_signs(name_of(loss), target)
    return loss.of_outputs(output, target) if isinstance(loss, SeveralOutputsLoss) else loss(output, target)


def outputs_of_members(outputs: Tensor, members: NDArray) -> Tensor:
    """Pick from an ensemble's outputs (members, N, ...). Each column of `members` names those for one sample."""
    return outputs.flatten(0, 1)[wrap(members * outputs.shape[1] + np.arange(outputs.shape[1]))]


def call_loss_on_members(loss: Any, outputs: Tensor, target: Tensor, weights: Tensor | None) -> tuple[Tensor, float]:
    """Do as `call_loss` for an ensemble's outputs (members, N, ...), and return the mean of the members' losses."""
    members = len(outputs)
    repeated = None if weights is None else cat([weights] * members)
    value, _ = call_loss(loss, outputs.flatten(0, 1), cat([target] * members), repeated)
    return (value / members if is_sum(loss) else value), denominator(loss, target, weights)


def one_number(value: Any, owner: str) -> Tensor:
    """Refuse what a loss or a step returned, unless it is a tensor of one number."""
    if not isinstance(value, Tensor):
        raise InputError(f"{owner} must return a tensor, got {brief(value)}; do not call .item() on it")
    if value.numel() != 1:
        raise ShapeError(f"{owner} must return one number, got shape {value.shape}; use the reduction 'mean' or 'sum'")
    return value


def _checked(weights: Tensor) -> NDArray:
    values = weights.numpy().reshape(-1).astype(float32)
    if values.min() < 0:
        raise InputError(
            f"the data's third column weighs its samples, and holds {values.min():g}; weights are 0 or more"
        )
    return values


def _counts_labels(loss: Any, target: Nested) -> bool:
    return isinstance(loss, LABEL_LOSSES) and isinstance(target, Tensor) and not target.is_floating_point()


def _sample_denominators(loss: Any, target: Nested) -> NDArray:
    samples = len(leaves(target)[0])
    if is_sum(loss) or not _counts_labels(loss, target):
        return np.ones(samples, float32)
    labels = target.numpy().reshape(samples, -1)
    shares = (labels != loss.ignore_index).astype(float32)
    if loss.weight is not None:
        shares *= loss.weight.float().numpy().take(labels, mode="clip")
    return wrap(shares).sum(1).numpy()


def _sample_losses(loss: Any, output: Nested, target: Nested) -> Tensor:
    """Return each sample's part of the loss's sum, in the shape (N,)."""
    samples = len(leaves(target)[0])
    if isinstance(loss, Loss):
        unreduced = copy.copy(loss)
        unreduced.reduction = "none"
        values = _apply(unreduced, output, target)
        if values.shape[:1] == (samples,):  # else a subclass has reduced them itself
            rows = values.reshape(samples, -1)
            adds_up = loss.reduction in ("sum", "batchmean") or _counts_labels(loss, target)
            return rows.sum(1) if adds_up else rows.mean(1)
    # The user's own loss gives one number for whatever it gets, so it gets one sample at a time.
    pieces = [
        leaf.split(1) if np.shape(leaf)[:1] == (samples,) else [leaf] * samples for leaf in leaves((output, target))
    ]
    each = [
        one_number(loss(*_refilled((output, target), row)), f"the loss {name_of(loss)}")
        for row in zip(*pieces, strict=True)
    ]
    return stack([value.reshape(()) for value in each]) * wrap(_sample_denominators(loss, target))


def _refilled(nest: Nested, new_leaves: tuple[Any, ...]) -> Nested:
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), nest)
