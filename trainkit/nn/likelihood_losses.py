"""These losses take the model's output for probabilities, or for the parameters of a distribution."""

from collections.abc import Sequence
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.nn.loss import Loss, SeveralOutputsLoss, Weights
from trainkit.ops import likelihood_losses as functions
from trainkit.ops.ctc import ctc_loss
from trainkit.ops.likelihood_losses import DivergenceReduction
from trainkit.ops.loss import Reduction
from trainkit.support.arguments import Flag, Natural, NonNegative, checked
from trainkit.support.registry import register

__all__ = ["BCELoss", "CTCLoss", "GaussianNLLLoss", "KLDivLoss", "MultiLabelSoftMarginLoss", "PoissonNLLLoss"]


@register("loss")
class BCELoss(Loss):
    """Takes the cross-entropy of a probability with each yes-or-no target. The model ends in Sigmoid."""

    weight: Tensor | None

    @checked
    def __init__(self, weight: Weights = None, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


@register("loss")
class MultiLabelSoftMarginLoss(Loss):
    """Takes each sample's mean of `BCEWithLogitsLoss` over the raw scores (N, labels)."""

    weight: Tensor | None

    @checked
    def __init__(self, weight: Weights = None, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.multilabel_soft_margin_loss(input, target, self.weight, reduction=self.reduction)


@register("loss")
class KLDivLoss(Loss):
    """Compares log-probabilities with target probabilities. The reduction "batchmean" gives their divergence."""

    @checked
    def __init__(self, *, reduction: DivergenceReduction = "mean", log_target: Flag = False) -> None:
        super().__init__()
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


@register("loss")
class PoissonNLLLoss(Loss):
    """Takes minus the log-likelihood of counts. The output is the rate, or with `log_input` its logarithm."""

    @checked
    def __init__(
        self, log_input: Flag = True, full: Flag = False, *, eps: NonNegative = 1e-8, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functions.poisson_nll_loss(
            input, target, self.log_input, self.full, eps=self.eps, reduction=self.reduction
        )


@register("loss")
class GaussianNLLLoss(SeveralOutputsLoss):
    """Takes minus the log-likelihood of the targets under a model that returns (means, variances)."""

    output_names = "means", "variances"

    @checked
    def __init__(self, *, full: Flag = False, eps: NonNegative = 1e-6, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return functions.gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)

    def _in_order(self, outputs: Sequence[Tensor], target: Tensor) -> Sequence[Tensor]:
        return outputs[0], target, outputs[1]


@register("loss")
class CTCLoss(Loss):
    """Scores label sequences by all their alignments to (steps, N, classes). For a `Trainer`, call it in a `step`."""

    @checked
    def __init__(self, blank: Natural = 0, reduction: Reduction = "mean", zero_infinity: Flag = False) -> None:
        super().__init__(reduction=reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any) -> Tensor:
        return ctc_loss(
            log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction, self.zero_infinity
        )
