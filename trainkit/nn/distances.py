"""These modules compare two batches of vectors with each other."""

from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.ops import distances
from trainkit.ops.distances import NormOrder
from trainkit.support.arguments import Flag, Integer, NonNegative, Number, checked
from trainkit.support.registry import register

__all__ = ["CosineSimilarity", "PairwiseDistance"]


@register("layer")
class CosineSimilarity(Module):
    """Takes two inputs, and gives the cosine of the angle between their vectors along `dim`."""

    @checked
    def __init__(self, dim: Integer = 1, eps: NonNegative = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return distances.cosine_similarity(x1, x2, self.dim, self.eps)


@register("layer")
class PairwiseDistance(Module):
    """Takes two inputs (N, D), and gives the p-norm of their difference: (N,)."""

    @checked
    def __init__(self, p: NormOrder = 2.0, eps: Number = 1e-6, keepdim: Flag = False) -> None:
        super().__init__()
        self.p, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return distances.pairwise_distance(x1, x2, self.p, self.eps, self.keepdim)
