"""A linear layer, which Keras calls Dense, connects every input feature to every output feature."""

import math
from typing import Any

from trainkit.core.dtypes import Shape
from trainkit.core.random import rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.lazy import Lazy, without_size
from trainkit.nn.module import Module
from trainkit.ops import creation
from trainkit.ops.epilogues import BARE, Epilogue
from trainkit.ops.linear import bilinear, fused_linear
from trainkit.support.arguments import Count, Flag, checked
from trainkit.support.registry import register

__all__ = ["Bilinear", "LazyLinear", "Linear"]


class Weighted(Module):
    """This is the base of layers with a weight and perhaps a bias, which start uniform within 1 / sqrt(fan-in)."""

    def _create(self, weight_shape: tuple[int, ...], bias_size: int | None) -> None:
        self.weight = Parameter(creation.empty_weight(*weight_shape))
        self.bias = None if bias_size is None else Parameter(creation.zeros(bias_size))
        Weighted.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again."""
        generator, bound = rng().spawn(), 1 / math.sqrt(self._fan_in())
        for parameter in self.weight, self.bias:
            if parameter is not None:
                init.uniform_(parameter, -bound, bound, generator)

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, in which `bias` is a flag and not the parameter."""
        return super().arguments() | {"bias": self.bias is not None}


@register("layer")
class Linear(Weighted):
    """Computes x @ weight.T + bias: (..., in_features) to (..., out_features)."""

    input_spec = InputSpec(size_argument="in_features", size_axis=-1)

    @checked
    def __init__(self, in_features: Count, out_features: Count, bias: Flag = True) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features if bias else None)

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_with(x, BARE)

    def _forward_with(self, x: Tensor, epilogue: Epilogue) -> Tensor:
        return fused_linear(x, self.weight, self.bias, epilogue)

    def _output_shape(self, x: Tensor) -> Shape:
        return *x.shape[:-1], len(self.weight)


@register("layer")
class LazyLinear(Lazy, Linear):
    """Becomes a `Linear`, taking `in_features` from its first input."""

    @without_size(Linear.__init__)
    def __init__(self) -> None: ...


@register("layer")
class Bilinear(Weighted):
    """Takes (..., in1_features) and (..., in2_features), and gives x1 @ weight[k] @ x2 + bias[k] for each output k."""

    @checked
    def __init__(self, in1_features: Count, in2_features: Count, out_features: Count, bias: Flag = True) -> None:
        super().__init__()
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self._create((out_features, in1_features, in2_features), out_features if bias else None)

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)
