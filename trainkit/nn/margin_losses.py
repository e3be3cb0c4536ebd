"""These losses ask that one score or distance beat another by a margin. Their yes-or-no targets are 1 and -1."""

from collections.abc import Sequence
from typing import Annotated, Any

from trainkit.core.tensor import Tensor
from trainkit.nn.loss import Loss, SeveralOutputsLoss, Weights
from trainkit.ops import margin_losses as functions
from trainkit.ops.distances import NormOrder
from trainkit.ops.loss import Reduction
from trainkit.ops.margin_losses import HingePower
from trainkit.support.arguments import Flag, Number, Positive, Rule, checked
from trainkit.support.registry import register

__all__ = [
    "CosineEmbeddingLoss",
    "HingeEmbeddingLoss",
    "MarginRankingLoss",
    "MultiMarginLoss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]

Distance = Annotated[Any, Rule("a function of two tensors", callable).or_none()]


@register("loss")
class SoftMarginLoss(Loss):
    """Takes log(1 + exp(-target * score)), for raw scores and targets of 1 and -1."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.soft_margin_loss(input, target, reduction=self.reduction)


@register("loss")
class HingeEmbeddingLoss(Loss):
    """Takes a distance where the target is 1, and what it lacks of `margin` where the target is -1."""

    @checked
    def __init__(self, margin: Number = 1.0, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


@register("loss")
class MultiMarginLoss(Loss):
    """Takes the hinge loss of raw scores (N, classes): the label's score must beat the others by `margin`."""

    weight: Tensor | None

    @checked
    def __init__(
        self, p: HingePower = 1, margin: Number = 1.0, weight: Weights = None, *, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.p, self.margin = p, margin
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.multi_margin_loss(input, target, self.p, self.margin, self.weight, reduction=self.reduction)


@register("loss")
class MarginRankingLoss(SeveralOutputsLoss):
    """Asks that the first of two scores beat the second by `margin` if the target is 1, and the reverse for -1."""

    output_names = "first scores", "second scores"

    @checked
    def __init__(self, margin: Number = 0.0, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return functions.margin_ranking_loss(input1, input2, target, self.margin, reduction=self.reduction)


@register("loss")
class CosineEmbeddingLoss(SeveralOutputsLoss):
    """Asks two vectors for a cosine of 1 if the target is 1, and of at most `margin` if it is -1."""

    output_names = "first vectors", "second vectors"

    @checked
    def __init__(self, margin: Number = 0.0, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return functions.cosine_embedding_loss(input1, input2, target, self.margin, reduction=self.reduction)


class TripletLoss(SeveralOutputsLoss):
    """This is the base of losses that compare three vectors with each other, and need no target."""

    output_names = "anchors", "positives", "negatives"

    def _in_order(self, outputs: Sequence[Tensor], target: Tensor) -> Sequence[Tensor]:
        return outputs


@register("loss")
class TripletMarginLoss(TripletLoss):
    """Asks that an anchor lie nearer to a positive than to a negative by `margin`, in the p-norm."""

    @checked
    def __init__(
        self,
        margin: Positive = 1.0,
        p: NormOrder = 2.0,
        eps: Number = 1e-6,
        swap: Flag = False,
        *,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.margin, self.p, self.eps, self.swap = margin, p, eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return functions.triplet_margin_loss(
            anchor, positive, negative, self.margin, self.p, self.eps, self.swap, reduction=self.reduction
        )


@register("loss")
class TripletMarginWithDistanceLoss(TripletLoss):
    """Asks what `TripletMarginLoss` does, by your own `distance_function`."""

    @checked
    def __init__(
        self,
        *,
        distance_function: Distance = None,
        margin: Positive = 1.0,
        swap: Flag = False,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.distance_function, self.margin, self.swap = distance_function, margin, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return functions.triplet_margin_with_distance_loss(
            anchor,
            positive,
            negative,
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )
