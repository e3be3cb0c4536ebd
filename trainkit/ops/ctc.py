"""Connectionist temporal classification scores a label sequence by all of its alignments (Graves et al., 2006)."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.ops.declaration import public
from trainkit.ops.indexing import IndexOutOfRange, first_outside, whole_numbers
from trainkit.ops.inputs import float_input
from trainkit.ops.loss import Reduction, reduced
from trainkit.ops.pointwise import where
from trainkit.ops.shape import pad, stack
from trainkit.support.arguments import Flag, Natural

_IMPOSSIBLE = -1e30  # as a logarithm; with minus infinity, gradients would be NaN


def _lengths(name: str, given: Any, samples: int, most: int) -> NDArray:
    lengths = whole_numbers("CTCLoss", name, given).numpy().reshape(-1)
    if len(lengths) != samples or first_outside(lengths, most + 1) is not None:
        raise InputError(f"CTCLoss takes {samples} {name} from 0 to {most}, got {lengths.tolist()[:20]}")
    return lengths


def _states(targets: NDArray, lengths: NDArray, blank: int, classes: int) -> NDArray:
    """Return each sample's labels with a blank before, between and after them, padded with blanks."""
    is_label = np.arange(lengths.max(initial=0)) < lengths[:, None]
    labels = targets if targets.ndim == 1 else targets[:, : is_label.shape[1]][is_label]
    if len(labels) != np.count_nonzero(is_label):
        raise ShapeError(f"CTCLoss got {len(labels)} joined labels, and target_lengths that add up to another count")
    if blank >= classes or first_outside(labels, classes) is not None:
        raise IndexOutOfRange(f"CTCLoss takes labels and a blank from 0 to {classes - 1}, one for each output")
    states = np.full((len(lengths), 2 * is_label.shape[1] + 1), blank)
    states[:, 1::2][is_label] = labels
    return states


def _log_likelihoods(scores: Tensor, states: NDArray, steps: NDArray, lengths: NDArray) -> Tensor:
    """Add up the alignments step by step. A state is reached from itself, the one before, or across a blank."""
    width = states.shape[1]
    may_skip = states != np.pad(states, ((0, 0), (2, 0)), "edge")[:, :width]
    emitted = scores.gather(2, np.broadcast_to(states, (len(scores), *states.shape)).copy()).clamp(min=_IMPOSSIBLE)
    reached = as_tensor(np.where(np.arange(width) == np.zeros_like(states), 0, _IMPOSSIBLE), float32)
    for step, logs in enumerate(emitted.unbind(0)):
        earlier = pad(reached, (2, 0), value=_IMPOSSIBLE)
        ways = stack([reached, earlier[:, 1:-1], where(may_skip, earlier[:, :-2], _IMPOSSIBLE)])
        reached = where((step < steps)[:, None], ways.logsumexp(0) + logs, reached)
    ends = np.stack([2 * lengths, 2 * lengths + 1], 1)  # the last label and the last blank, after the padding
    return pad(reached, (1, 0), value=_IMPOSSIBLE).gather(1, ends).logsumexp(1)


@public("F")
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: Natural = 0,
    reduction: Reduction = "mean",
    zero_infinity: Flag = False,
) -> Tensor:
    """Return minus the log-likelihood of label sequences, under log-probabilities (steps, N, classes).

    `targets` is (N, longest), or one vector of all labels. "mean" first divides each loss by its target's length. A
    target that needs more steps than it has gets an infinite loss, or with `zero_infinity` 0, and no gradient.
    """
    scores = float_input("CTCLoss", log_probs, 2, 3, layout="(steps, N, classes) or (steps, classes)").to(float32)
    batch = scores if scores.ndim == 3 else scores.unsqueeze(1)
    labels, (most_steps, samples, classes) = whole_numbers("CTCLoss", "targets", targets).numpy(), batch.shape
    if labels.ndim != 1 and labels.shape[:-1] != (samples,):
        raise ShapeError(f"CTCLoss takes targets of shape ({samples}, longest) or one vector, got {labels.shape}")
    steps = _lengths("input_lengths", input_lengths, samples, most_steps)
    lengths = _lengths("target_lengths", target_lengths, samples, labels.shape[-1])
    labels = labels if scores.ndim == 3 else labels.reshape(1, labels.size)
    losses = -_log_likelihoods(batch, _states(labels, lengths, blank, classes), steps, lengths)
    # PyTorch's gradient also holds that of the probabilities' sum, which is 0 once it has passed a log-softmax.
    total = where((np.arange(most_steps)[:, None] < steps)[..., None], batch.exp(), 0.0).sum((0, 2))
    losses = where(losses > -_IMPOSSIBLE / 2, 0.0 if zero_infinity else math.inf, losses + (total - total.detach()))
    losses = losses / np.maximum(lengths, 1) if reduction == "mean" else losses
    return reduced(losses if scores.ndim == 3 else losses.squeeze(0), reduction)
