"""Normalisation. Statistics are float32 whatever the input's dtype."""

import math
from typing import Annotated, Any

import numpy as np

from trainkit.core import running
from trainkit.core.arguments import PROBABILITY, Count, NonNegative, Number, checked, several, whole
from trainkit.core.dtypes import NDArray, Shape, cast, float32
from trainkit.core.tape import Gradients, Op
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels import channel_norm, row_norm
from trainkit.kernels.channel_norm import Grouping
from trainkit.kernels.layout import channels_last, contiguous, in_order
from trainkit.kernels.reduce import column_sums, weighted_deviations
from trainkit.ops.common import Dims, check_shape, dense_floats, float_input

Momentum = Annotated[float | None, PROBABILITY.or_none()]
NormalizedShape = Annotated[Any, several(whole(1))]
_WITH_CHANNELS = range(2, 33)


class ChannelNorm(Op):
    """(x - mean) / sqrt(variance + eps) * weight + bias, then ReLU if asked.

    `statistics` is (mean, variance). If they are `measured` on x, the gradient goes through them too.
    """

    def forward(
        self,
        x: NDArray,
        weight: NDArray | None,
        bias: NDArray | None,
        grouping: Grouping,
        statistics: tuple[NDArray, NDArray],
        measured: bool,
        eps: float,
        relu: bool,
    ) -> NDArray:
        self.grouping, self.measured = grouping, measured
        mean, variance = statistics
        with np.errstate(all="ignore"):
            self.mean, self.inverse_deviation = mean, 1 / np.sqrt(variance + np.float32(eps))
            self.weight = np.float32(1) if weight is None else weight.astype(float32)
            self.scale = self.inverse_deviation * self.weight
        shift = np.zeros_like(mean)
        if bias is not None:
            shift[:] = bias
        y = channel_norm.normalize(x, grouping, mean, self.scale, shift, relu)
        self.saved = x if measured or self.needs[1] else None, y if relu else None
        return y

    def backward(self, grad: NDArray) -> Gradients:
        (x, y), grouping, inverse = self.saved, self.grouping, self.inverse_deviation
        grad = in_order(grad, channels_last(grad.ndim))
        if x is None:  # a frozen layer: x counts for nothing, so any array like it will do
            x = grad
        grad, sums, moments = channel_norm.gradient_sums(x, y, grad, grouping, self.mean)
        to_input = None
        if self.needs[0]:
            slope = offset = np.zeros_like(sums)
            if self.measured:
                slope = -grouping.group_means(moments * self.scale) * inverse * inverse
                offset = -grouping.group_means(sums * self.scale)
            to_input = channel_norm.input_gradient(x, grad, grouping, self.mean, self.scale, slope, offset)
        return to_input, moments * inverse, sums


class ChannelsLast(Op):
    """The same values, in the memory order that `ChannelNorm` and `LocalResponseNorm` read."""

    def forward(self, x: NDArray) -> NDArray:
        return in_order(x, channels_last(x.ndim))

    def backward(self, grad: NDArray) -> Gradients:
        return (grad,)


def _channels_last(owner: str, input: Any, **per_channel: Tensor | None) -> Tensor:
    x = float_input(owner, input, *_WITH_CHANNELS, layout="(N, C, ...)")
    for name, tensor in per_channel.items():
        if tensor is not None and tensor.array.shape != x.array.shape[1:2]:
            wanted = f"(N, {tensor.numel()}, ...)"
            raise ShapeError(f"{owner}, whose {name} has shape {tensor.shape}, takes {wanted}, got {x.shape}")
    return x if x.numpy().transpose(channels_last(x.ndim)).flags.c_contiguous else ChannelsLast.apply(x)


@checked
def batch_norm(
    input: Any,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Momentum = 0.1,
    eps: NonNegative = 1e-5,
) -> Tensor:
    """A batch with one value a channel has no variance, so it uses the running statistics and leaves them be."""
    return fused_batch_norm(input, running_mean, running_var, None, weight, bias, training, momentum, eps, False)


def fused_batch_norm(
    input: Any,
    mean: Tensor | None,
    variance: Tensor | None,
    batches: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | None,
    eps: float,
    relu: bool,
) -> Tensor:
    x = _channels_last("BatchNorm", input, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    grouping = Grouping(1, x.shape[0] * math.prod(x.shape[2:]), x.shape[1], 1)
    if mean is not None and variance is not None and not (training and grouping.rows > 1):
        stored = tuple(item.numpy().astype(float32)[None] for item in (mean, variance))
        return ChannelNorm.apply(x, weight, bias, grouping, stored, False, eps, relu)
    if not training:
        raise InputError("batch_norm needs running_mean and running_var unless training=True")
    statistics = channel_norm.moments(x.array, grouping)
    if mean is not None and variance is not None:
        unbiased = np.concatenate(statistics)
        with np.errstate(over="ignore"):
            unbiased[1] *= np.float32(grouping.rows / (grouping.rows - 1))
        running.submit(running.RunningUpdate(mean, variance, batches, momentum, unbiased))
    return ChannelNorm.apply(x, weight, bias, grouping, statistics, True, eps, relu)


@checked
def group_norm(
    input: Any, num_groups: Count, weight: Tensor | None = None, bias: Tensor | None = None, eps: NonNegative = 1e-5
) -> Tensor:
    x = _channels_last("GroupNorm", input, weight=weight, bias=bias)
    batch, channels, *sizes = x.shape
    if channels % num_groups or not channels:
        raise ShapeError(f"GroupNorm cannot divide the {channels} channels of shape {x.shape} into {num_groups} groups")
    grouping = Grouping(batch, math.prod(sizes), channels, channels // num_groups)
    return ChannelNorm.apply(x, weight, bias, grouping, channel_norm.moments(x.array, grouping), True, eps, False)


class LayerNorm(Op):
    def forward(self, x: NDArray, weight: NDArray | None, bias: NDArray | None, shape: Shape, eps: float) -> NDArray:
        x, self.normalized_shape = contiguous(x), shape
        weight = np.ones(shape, float32) if weight is None else contiguous(cast(weight, float32))
        y, statistics = row_norm.layer_norm(x, weight.size, weight, dense_floats(bias), eps)
        self.saved = x, weight, statistics
        return y

    def backward(self, grad: NDArray) -> Gradients:
        (x, weight, statistics), grad = self.saved, contiguous(grad)
        to_input, normalized = row_norm.layer_norm_gradient(x, grad, weight, statistics)
        matrix, shape = (1, len(statistics), weight.size), self.normalized_shape
        return (
            to_input,
            column_sums(normalized, *matrix, weighted_deviations, grad).reshape(shape) if self.needs[1] else None,
            column_sums(grad, *matrix).reshape(shape) if self.needs[2] else None,
        )


@checked
def layer_norm(
    input: Any,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: NonNegative = 1e-5,
) -> Tensor:
    x = float_input("LayerNorm", input)
    if x.shape[-len(normalized_shape) :] != normalized_shape:
        raise ShapeError(f"LayerNorm takes an input whose shape ends in {normalized_shape}, got {x.shape}")
    check_shape("LayerNorm", "weight", weight, normalized_shape)
    check_shape("LayerNorm", "bias", bias, normalized_shape)
    return LayerNorm.apply(x, weight, bias, normalized_shape, eps)


class LocalResponseNorm(Op):
    def forward(self, x: NDArray, size: int, alpha: float, beta: float, k: float) -> NDArray:
        self.saved, self.settings = (x,), (size, alpha, beta, k)
        return row_norm.local_response_norm(x, None, *self.settings)

    def backward(self, grad: NDArray) -> Gradients:
        return (row_norm.local_response_norm(self.saved[0], in_order(grad, channels_last(grad.ndim)), *self.settings),)


@checked
def local_response_norm(input: Any, size: Count, alpha: Number = 1e-4, beta: Number = 0.75, k: Number = 1.0) -> Tensor:
    """x * (k + alpha * the mean square over `size` neighbouring channels) ** -beta."""
    x = _channels_last("LocalResponseNorm", input)
    if x.shape[1] + size > row_norm.LONGEST_RESPONSE_ROW:
        raise ShapeError(f"LocalResponseNorm takes channels and a size up to {row_norm.LONGEST_RESPONSE_ROW:,} in all")
    return LocalResponseNorm.apply(x, size, alpha, beta, k)


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """The input over its p-norm along `dim`."""
    return input / input.to(float32).norm(p, dim, True).clamp(min=eps)
