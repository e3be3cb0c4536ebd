"""These ops compare vectors with each other. They compute in float32."""

from typing import Annotated, Any

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor
from trainkit.ops.declaration import public
from trainkit.ops.inputs import broadcast_shape, float_input
from trainkit.support.arguments import POSITIVE, Flag, Integer, NonNegative, Number, either, one_of

NormOrder = Annotated[float, either(POSITIVE, one_of(float("inf")))]


@public("tk", "F")
def cosine_similarity(x1: Any, x2: Any, dim: Integer = 1, eps: NonNegative = 1e-8) -> Tensor:
    """Return the cosine of the angle between the vectors along `dim`, with broadcasting. No norm counts below `eps`."""
    pair = [float_input("cosine_similarity", x).to(float32) for x in (x1, x2)]
    first, second = (x.expand(broadcast_shape(*pair)) for x in pair)
    first, second = (x / x.norm(2, dim, True).clamp(min=eps) for x in (first, second))
    return (first * second).sum(dim)


@public("F")
def pairwise_distance(x1: Any, x2: Any, p: NormOrder = 2.0, eps: Number = 1e-6, keepdim: Flag = False) -> Tensor:
    """Return the p-norm of x1 - x2 + eps along the last dim, with broadcasting."""
    first, second = (float_input("pairwise_distance", x).to(float32) for x in (x1, x2))
    return (first - second + eps).norm(p, -1, keepdim)
