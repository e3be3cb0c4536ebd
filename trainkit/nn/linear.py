"""Linear and Embedding."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from trainkit.core.dtypes import Shape
from trainkit.core.random import rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError
from trainkit.nn import init
from trainkit.nn.lazy import Lazy, size_in
from trainkit.nn.module import Module
from trainkit.ops import creation, indexing
from trainkit.ops.inputs import float_input
from trainkit.ops.linear import fused_linear
from trainkit.support.arguments import Count, Flag, checked, whole
from trainkit.support.registry import register


class Weighted(Module):
    """A weight and perhaps a bias, both uniform within 1 / sqrt(fan-in) at first."""

    def _create(self, weight_shape: tuple[int, ...], bias_size: int | None) -> None:
        self.weight = Parameter(creation.empty_weight(*weight_shape))
        self.bias = None if bias_size is None else Parameter(creation.zeros(bias_size))
        Weighted.reset_parameters(self)

    def reset_parameters(self) -> None:
        generator, bound = rng().spawn(), 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        for parameter in self.weight, self.bias:
            if parameter is not None:
                init.uniform_(parameter, -bound, bound, generator)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"bias": self.bias is not None}


@register("layer")
class Linear(Weighted):
    """x @ weight.T + bias: (..., in_features) to (..., out_features)."""

    @checked
    def __init__(self, in_features: Count, out_features: Count, bias: Flag = True) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features if bias else None)

    def forward(self, x: Tensor, _relu: bool = False) -> Tensor:
        return fused_linear(x, self.weight, self.bias, _relu)


@register("layer")
class LazyLinear(Lazy, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    @checked
    def __init__(self, out_features: Count, bias: Flag = True) -> None:
        self._defer(1, out_features, bias)

    def _input_size(self, x: Tensor) -> int:
        return float_input("LazyLinear", x, *range(1, 33), layout="(..., in_features)").shape[-1]

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        if size := size_in(shapes, "weight", 2, 1):
            self._materialize(size)


@register("layer")
class Embedding(Module):
    """A learned vector for each index: (...) to (..., embedding_dim). Row `padding_idx` stays as it is."""

    @checked
    def __init__(
        self,
        num_embeddings: Count,
        embedding_dim: Count,
        padding_idx: Annotated[int | None, whole(-(2**31)).or_none()] = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ArgumentError("Embedding", {"padding_idx": f"must be below num_embeddings, got {padding_idx}"})
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = Parameter(creation.zeros(num_embeddings, embedding_dim))
        Embedding.reset_parameters(self)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, x: Tensor) -> Tensor:
        return indexing.embedding(x, self.weight, self.padding_idx)
