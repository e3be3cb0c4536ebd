"""These ops normalise their input. Statistics are float32 whatever the input's dtype."""

import math
from typing import Annotated, Any

import numpy as np

from trainkit.core import strides
from trainkit.core.dtypes import NDArray, Shape, cast, float32
from trainkit.core.running_statistics import RunningUpdate, submit
from trainkit.core.tape import Gradients, Op, PassesGradient
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels import channel_norm, channel_statistics, row_norm
from trainkit.kernels.channel_statistics import Grouping
from trainkit.kernels.epilogue import Rectifier
from trainkit.kernels.layout import channels_last, contiguous, in_order
from trainkit.kernels.reduce import sum_of_rows, through_rectifier
from trainkit.ops.declaration import public
from trainkit.ops.inputs import Dims, check_shape, dense_floats, float_input
from trainkit.support.arguments import NON_NEGATIVE, PROBABILITY, Count, NonNegative, Number, several, whole

Momentum = Annotated[float | None, PROBABILITY.or_none()]
NormalizedShape = Annotated[Any, several(whole(1))]
OptionalEps = Annotated[float | None, NON_NEGATIVE.or_none()]
_FLOAT32_EPSILON = 2.0**-23
_WITH_CHANNELS = range(2, 33)


class ChannelNorm(Op):
    """This op computes (x - mean) / sqrt(variance + eps) * weight + bias, then applies the rectifier, if any.

    `statistics` is (mean, variance). If they are `measured` on x, the gradient goes through them too.
    """

    stride_rule = strides.like_images

    def forward(
        self,
        x: NDArray,
        weight: NDArray | None,
        bias: NDArray | None,
        grouping: Grouping,
        statistics: tuple[NDArray, NDArray],
        measured: bool,
        eps: float,
        rectifier: Rectifier | None,
    ) -> NDArray:
        self.grouping, self.measured, self.rectifier = grouping, measured, rectifier
        self.table = channel_statistics.coefficients(
            *statistics, dense_floats(weight), dense_floats(bias), grouping, eps
        )
        y = channel_norm.normalize(x, grouping, self.table, rectifier)
        self.saved = (x, None) if measured or self.needs[1] else (None, None if rectifier is None else y)
        return y

    def backward(self, grad: NDArray) -> Gradients:
        (x, y), grouping, table, rectifier = self.saved, self.grouping, self.table, self.rectifier
        grad = in_order(grad, channels_last(grad.ndim))
        if x is None:  # a frozen layer, whose input may have changed since: any array like it will do
            x = grad = through_rectifier(rectifier, y, grad, grouping.channels, False)[0]
            rectifier = None
        sums = channel_norm.gradient_sums(x, grad, grouping, table, rectifier)
        slopes, *to_parameters = channel_statistics.gradients(sums, table, grouping, self.measured)
        if grouping.outer != 1:
            to_parameters = [sum_of_rows(each, each.shape[1:]) for each in to_parameters]
        to_input = channel_norm.input_gradient(x, grad, grouping, table, slopes, rectifier) if self.needs[0] else None
        return to_input, *to_parameters


class ChannelsLast(PassesGradient):
    """This op puts the same values in the memory order that `ChannelNorm` and `LocalResponseNorm` read."""

    stride_rule = strides.like_images

    def forward(self, x: NDArray) -> NDArray:
        return in_order(x, channels_last(x.ndim))


def _channels_last(owner: str, input: Any, **per_channel: Tensor | None) -> Tensor:
    x = float_input(owner, input, *_WITH_CHANNELS, layout="(N, C, ...)")
    for name, tensor in per_channel.items():
        if tensor is not None and tensor._array.shape != x._array.shape[1:2]:
            wanted = f"(N, {tensor.numel()}, ...)"
            raise ShapeError(f"{owner}, whose {name} has shape {tensor.shape}, takes {wanted}, got ", x.shape)
    return x if x._values().transpose(channels_last(x.ndim)).flags.c_contiguous else ChannelsLast.apply(x)


@public("F")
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
    """Normalise each channel of (N, C, ...) as (input - mean) / sqrt(variance + eps) * weight + bias.

    If `training`, the mean and variance are the batch's, and `running_mean` and `running_var` move towards them by the
    share `momentum`. Otherwise the running ones are used. All four tensors are (C,). A batch with one value for each
    channel has no variance, so it uses the running statistics and leaves them as they are.
    """
    return fused_batch_norm(input, running_mean, running_var, None, weight, bias, training, momentum, eps, None)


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
    rectifier: Rectifier | None,
) -> Tensor:
    """Compute `batch_norm`, counting the batch in `batches`, and apply the rectifier in the same pass."""
    x = _channels_last("BatchNorm", input, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    batch, channels, *sizes = x._array.shape
    grouping = Grouping(1, batch * math.prod(sizes), channels, 1)
    if mean is not None and variance is not None and not (training and grouping.rows > 1):
        stored = dense_floats(mean.numpy()), dense_floats(variance.numpy())
        return ChannelNorm.apply(x, weight, bias, grouping, stored, False, eps, rectifier)
    if not training:
        raise InputError("batch_norm needs running_mean and running_var unless training=True")
    statistics = channel_norm.moments(x._array, grouping)
    if mean is not None and variance is not None:
        submit(RunningUpdate(mean, variance, batches, momentum, statistics, grouping.rows))
    return ChannelNorm.apply(x, weight, bias, grouping, statistics, True, eps, rectifier)


@public("F")
def group_norm(
    input: Any, num_groups: Count, weight: Tensor | None = None, bias: Tensor | None = None, eps: NonNegative = 1e-5
) -> Tensor:
    """Normalise each sample of (N, C, ...) to mean 0 and variance 1 within each of `num_groups` groups of channels.

    `eps` is added to the variance. The result is then scaled by `weight` and shifted by `bias`, which are (C,).
    """
    return fused_group_norm(input, num_groups, weight, bias, eps, None)


def fused_group_norm(
    input: Any, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, rectifier: Rectifier | None
) -> Tensor:
    """Compute `group_norm`, and apply the rectifier in the same pass."""
    x = _channels_last("GroupNorm", input, weight=weight, bias=bias)
    batch, channels, *sizes = x._array.shape
    if channels % num_groups or not channels:
        raise ShapeError(f"GroupNorm cannot divide the {channels} channels of ", x.shape, f" into {num_groups} groups")
    grouping = Grouping(batch, math.prod(sizes), channels, channels // num_groups)
    return ChannelNorm.apply(x, weight, bias, grouping, channel_norm.moments(x._array, grouping), True, eps, rectifier)


@public("F")
def instance_norm(
    input: Any,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: Momentum = 0.1,
    eps: NonNegative = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample of (N, C, ...) by itself, then scale it by `weight` and add `bias`.

    `running_mean` and `running_var` move towards the means of the samples' statistics by the share `momentum`. Without
    `use_input_stats`, they normalise the input.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    per_channel = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    x = _channels_last("InstanceNorm", input, **per_channel)
    batch, channels, *sizes = x._array.shape
    grouping = Grouping(batch, math.prod(sizes), channels, 1)
    if grouping.rows < 2 or not channels:
        raise ShapeError("InstanceNorm needs channels of two values or more to measure, got shape ", x.shape)
    statistics = channel_norm.moments(x._array, grouping)
    if running_mean is not None and running_var is not None and batch:
        mean, variance = (sum_of_rows(each.reshape(batch, channels), (channels,)) / batch for each in statistics)
        submit(RunningUpdate(running_mean, running_var, None, momentum, (mean, variance), grouping.rows))
    return ChannelNorm.apply(x, weight, bias, grouping, statistics, True, eps, None)


class LayerNorm(Op):
    centers = True

    def forward(self, x: NDArray, weight: NDArray | None, bias: NDArray | None, shape: Shape, eps: float) -> NDArray:
        x = contiguous(x)
        weight = np.ones(shape, float32) if weight is None else contiguous(cast(weight, float32))
        y, statistics = row_norm.layer_norm(x, weight.size, weight, dense_floats(bias), eps, self.centers)
        self.saved = x, weight, statistics
        return y

    def backward(self, grad: NDArray) -> Gradients:
        x, weight, statistics = self.saved
        return row_norm.layer_norm_gradient(x, contiguous(grad), weight, statistics, self.centers)


class RMSNorm(LayerNorm):
    centers = False


@public("F")
def layer_norm(
    input: Any,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: NonNegative = 1e-5,
) -> Tensor:
    """Normalise the input to mean 0 and variance 1 over its last dims, whose sizes are `normalized_shape`.

    `eps` is added to the variance. The result is then scaled by `weight` and shifted by `bias`, which have that shape.
    """
    return _over_last_dims(LayerNorm, input, normalized_shape, weight, bias, eps)


@public("F")
def rms_norm(
    input: Any, normalized_shape: NormalizedShape, weight: Tensor | None = None, eps: OptionalEps = None
) -> Tensor:
    """Divide the input by the root of its mean square over the last dims, whose sizes are `normalized_shape`.

    `eps` is added to the mean square, and defaults to float32's epsilon. The result is then scaled by `weight`.
    """
    return _over_last_dims(RMSNorm, input, normalized_shape, weight, None, _FLOAT32_EPSILON if eps is None else eps)


def _over_last_dims(op: type[Op], input: Any, shape: Shape, weight: Any, bias: Any, eps: float) -> Tensor:
    x = float_input(op.__name__, input)
    if x._array.shape[-len(shape) :] != shape:
        raise ShapeError(f"{op.__name__} takes an input whose shape ends in {shape}, got ", x.shape)
    check_shape(op.__name__, "weight", weight, shape)
    check_shape(op.__name__, "bias", bias, shape)
    return op.apply(x, weight, bias, shape, eps)


class LocalResponseNorm(Op):
    def forward(self, x: NDArray, size: int, alpha: float, beta: float, k: float) -> NDArray:
        self.saved, self.settings = (x,), (size, alpha, beta, k)
        return row_norm.local_response_norm(x, None, *self.settings)

    def backward(self, grad: NDArray) -> Gradients:
        return (row_norm.local_response_norm(self.saved[0], in_order(grad, channels_last(grad.ndim)), *self.settings),)


@public("F")
def local_response_norm(input: Any, size: Count, alpha: Number = 1e-4, beta: Number = 0.75, k: Number = 1.0) -> Tensor:
    """Damp each value of (N, C, ...) by its neighbours in `size` adjacent channels.

    input * (k + alpha * the mean of their squares) ** -beta
    """
    x = _channels_last("LocalResponseNorm", input)
    if x.shape[1] + size > row_norm.LONGEST_RESPONSE_ROW:
        raise ShapeError(f"LocalResponseNorm takes channels and a size up to {row_norm.LONGEST_RESPONSE_ROW:,} in all")
    return LocalResponseNorm.apply(x, size, alpha, beta, k)


@public("F")
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide the input by its p-norm along `dim`, or by `eps` where that is larger."""
    return input / input.to(float32).norm(p, dim, True).clamp(min=eps)
