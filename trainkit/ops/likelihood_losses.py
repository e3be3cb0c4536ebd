"""These losses take the model's output for probabilities, or for the parameters of a distribution."""

import math
from typing import Annotated, Any

from trainkit.core.dtypes import float32
from trainkit.core.portable_math import log
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.ops.declaration import public
from trainkit.ops.inputs import broadcast_shape, float_input
from trainkit.ops.loss import Reduction, binary_cross_entropy_with_logits, float_pair, reduced
from trainkit.ops.pointwise import where
from trainkit.support.arguments import Flag, NonNegative, one_of

DivergenceReduction = Annotated[str, one_of("mean", "batchmean", "sum", "none")]
_LOWEST_LOG = -100.0
_LEAST_VARIANCE = 1e-12  # of a yes-or-no outcome, in a gradient's denominator
_HALF_LOG_TWO_PI = log(2 * math.pi) / 2


def _check_probabilities(name: str, tensor: Tensor, advice: str) -> None:
    values = tensor._values()
    if (outside := values[(values < 0) | (values > 1)]).size:
        raise InputError(f"BCELoss takes {name} from 0 to 1, got {outside[0]:g}; {advice}")


@public("F")
def binary_cross_entropy(
    input: Any, target: Any, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """Return -weight * (target * log(input) + (1 - target) * log(1 - input)), for probabilities of a yes.

    No logarithm counts below -100, so the loss of a wrong 0 or 1 and its gradient are finite.
    """
    input, target = float_pair("BCELoss", input, target)
    _check_probabilities("probabilities", input, "end the model in Sigmoid, or give raw scores to BCEWithLogitsLoss")
    _check_probabilities("targets", target, "number two classes 0 and 1, and do not normalise the targets")
    if broadcast_shape(input, weight) != input.shape:
        raise ShapeError(f"BCELoss needs weights that broadcast to the output's shape, {input.shape}")
    fixed = input.detach()
    losses = (target - 1) * (-fixed).log1p().clamp(min=_LOWEST_LOG) - target * fixed.log().clamp(min=_LOWEST_LOG)
    # This term is 0, and brings in the gradient. That of the clamped logarithms would be NaN at 0 and 1.
    losses = losses + (input - fixed) * ((fixed - target.detach()) / (fixed * (1 - fixed)).clamp(min=_LEAST_VARIANCE))
    return reduced(losses if weight is None else losses * weight, reduction)


@public("F")
def multilabel_soft_margin_loss(
    input: Any, target: Any, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """Return each sample's mean of `binary_cross_entropy_with_logits` over the labels of (N, labels)."""
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return reduced(losses.mean(-1), reduction)


@public("F")
def kl_div(input: Any, target: Any, *, reduction: DivergenceReduction = "mean", log_target: Flag = False) -> Tensor:
    """Return target * (log(target) - input), for an input of log-probabilities.

    "batchmean" gives the mean Kullback-Leibler divergence of the samples, while "mean" also divides by the number of
    classes. With `log_target`, the target holds logarithms too.
    """
    input, target = float_pair("KLDivLoss", input, target)
    shares, logs = (target.exp(), target) if log_target else (target, where(target == 0, 1.0, target).log())
    losses = shares * (logs - input)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)


@public("F")
def poisson_nll_loss(
    input: Any,
    target: Any,
    log_input: Flag = True,
    full: Flag = False,
    *,
    eps: NonNegative = 1e-8,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return rate - target * log(rate), for counts as targets. The input is the rate, or with `log_input` its log.

    `full` adds Stirling's approximation of log(target!).
    """
    input, target = float_pair("PoissonNLLLoss", input, target)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        counts = where(target > 1, target, 1.0)
        losses = losses + where(target > 1, (counts + 0.5) * counts.log() - counts + _HALF_LOG_TWO_PI, 0.0)
    return reduced(losses, reduction)


@public("F")
def gaussian_nll_loss(
    input: Any, target: Any, var: Any, full: Flag = False, eps: NonNegative = 1e-6, reduction: Reduction = "mean"
) -> Tensor:
    """Return (log(var) + (input - target) ** 2 / var) / 2, for predicted means and variances.

    `var` is a number, or has the input's shape, in which one size may be 1 or the last may be missing. It counts as
    `eps` at least. `full` adds the constant log(2 * pi) / 2.
    """
    owner = "GaussianNLLLoss"
    input, target = float_pair(owner, input, target)
    var = float_input(owner, as_tensor(var, float32))
    var = var.unsqueeze(-1) if input.ndim and var.shape == input.shape[:-1] else var
    if var.ndim not in (0, input.ndim) or broadcast_shape(input, var) != input.shape:
        raise ShapeError(f"{owner} takes variances that fit the means' shape {input.shape}, got {var.shape}")
    if (var._values() < 0).any():
        raise InputError(f"{owner} got a negative variance; put the model's variances through softplus or exp")
    var = where(var < eps, var - var.detach() + eps, var)  # one that is too small keeps its gradient
    losses = (var.log() + (input - target).square() / var) * 0.5
    return reduced(losses + _HALF_LOG_TWO_PI if full else losses, reduction)
