"""These losses ask that one score or distance beat another by a margin. Their yes-or-no targets are 1 and -1."""

from collections.abc import Callable
from typing import Annotated, Any

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError
from trainkit.ops.composed_activations import softplus
from trainkit.ops.declaration import public
from trainkit.ops.distances import NormOrder, pairwise_distance
from trainkit.ops.indexing import one_hot
from trainkit.ops.inputs import check_shape, float_input
from trainkit.ops.loss import Reduction, aligned, checked_labels, float_pair, reduced
from trainkit.ops.pointwise import minimum, where
from trainkit.support.arguments import Flag, Number, Positive, one_of

HingePower = Annotated[int, one_of(1, 2)]
_COSINE_EPSILON = 1e-12


def check_signs(owner: str, target: Tensor) -> None:
    """Refuse targets other than 1 and -1. A 0 for "no" would give a loss from which nothing is learned."""
    values = target._values()
    if (others := values[(values != 1) & (values != -1)]).size:
        raise InputError(f"{owner} takes targets of 1 and -1, got {others[0]}; for 0 and 1, write 2 * y - 1")


@public("F")
def soft_margin_loss(input: Any, target: Any, *, reduction: Reduction = "mean") -> Tensor:
    """Return log(1 + exp(-target * input)), for raw scores and targets of 1 and -1."""
    input, target = float_pair("SoftMarginLoss", input, target)
    return reduced(softplus(-target * input), reduction)


@public("F")
def hinge_embedding_loss(input: Any, target: Any, margin: Number = 1.0, *, reduction: Reduction = "mean") -> Tensor:
    """Return the input, a distance, where the target is 1, and max(0, margin - input) where it is -1."""
    input, target = float_pair("HingeEmbeddingLoss", input, target)
    target = target.detach()
    return reduced(where(target == -1, 0.0, input) + where(target == 1, 0.0, (margin - input).clamp(min=0)), reduction)


@public("F")
def margin_ranking_loss(
    input1: Any, input2: Any, target: Any, margin: Number = 0.0, *, reduction: Reduction = "mean"
) -> Tensor:
    """Return max(0, margin - target * (input1 - input2)). A target of 1 ranks `input1` higher, and -1 `input2`."""
    first, second = float_pair("MarginRankingLoss", input1, input2)
    signs = aligned("MarginRankingLoss", first, target).to(float32)
    return reduced((margin - signs * (first - second)).clamp(min=0), reduction)


@public("F")
def cosine_embedding_loss(
    input1: Any, input2: Any, target: Any, margin: Number = 0.0, *, reduction: Reduction = "mean"
) -> Tensor:
    """Return 1 - cosine for the pairs of vectors (N, D) whose target is 1, and max(0, cosine - margin) for -1."""
    owner = "CosineEmbeddingLoss"
    first, second = float_pair(owner, float_input(owner, input1, 1, 2, layout="(N, D) or (D,)"), input2)
    first_square, second_square = (x.square().sum(-1) + _COSINE_EPSILON for x in (first, second))
    cosine = (first * second).sum(-1) / (first_square * second_square).sqrt()
    signs = aligned(owner, cosine, target)
    return reduced(where(signs == 1, 1 - cosine, where(signs == -1, (cosine - margin).clamp(min=0), 0.0)), reduction)


@public("F")
def triplet_margin_with_distance_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: Positive = 1.0,
    swap: Flag = False,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is Euclidean by default.

    With `swap`, the negative's distance is taken to the nearer of the other two.
    """
    distance = pairwise_distance if distance_function is None else distance_function
    apart = distance(anchor, negative)
    if swap:
        apart = minimum(apart, distance(positive, negative))
    return reduced((margin + distance(anchor, positive) - apart).clamp(min=0), reduction)


@public("F")
def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: Positive = 1.0,
    p: NormOrder = 2.0,
    eps: Number = 1e-6,
    swap: Flag = False,
    *,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return `triplet_margin_with_distance_loss` for vectors (N, D), with the p-norm of their difference."""

    def distance(first: Tensor, second: Tensor) -> Tensor:
        return pairwise_distance(first, second, p, eps)

    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=distance, margin=margin, swap=swap, reduction=reduction
    )


@public("F")
def multi_margin_loss(
    input: Any,
    target: Any,
    p: HingePower = 1,
    margin: Number = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the hinge loss of raw scores (N, classes) with labels (N,). `weight` is (classes,).

    weight[label] * the sum over other classes of max(0, margin - input[label] + input[class]) ** p / classes
    """
    owner = "MultiMarginLoss"
    scores = float_input(owner, input, 0, 1, 2, layout="(N, classes) or (classes,)").to(float32)
    scores = scores if scores.ndim else scores.unsqueeze(0)
    labels, classes = checked_labels(owner, scores, target, None), scores.shape[-1]
    check_shape(owner, "class weight", weight, (classes,))
    shortfalls = (margin - scores.gather(-1, labels.unsqueeze(-1)) + scores).relu()
    losses = where(one_hot(labels, classes) == 1, 0.0, shortfalls.pow(p)).mean(-1)
    reduction = "sum" if reduction == "mean" and not losses.numel() else reduction  # PyTorch gives 0, and not NaN
    return reduced(losses if weight is None else losses * weight.detach()[labels], reduction)
