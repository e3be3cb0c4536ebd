"""Normalisation layers bring their input to a common mean and scale. They differ in which values they measure."""

from typing import Any

from trainkit.core.dtypes import int64
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ArgumentError
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.lazy import Lazy, without_size
from trainkit.nn.module import Module
from trainkit.ops import normalization
from trainkit.ops.creation import ones, zeros
from trainkit.ops.epilogues import BARE, Epilogue
from trainkit.ops.normalization import Momentum, NormalizedShape, OptionalEps
from trainkit.support.arguments import Count, Flag, NonNegative, Number, checked
from trainkit.support.registry import register

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "LayerNorm",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LocalResponseNorm",
    "RMSNorm",
]


class _Affine(Module):
    """This is the base of layers that may scale their result by a weight, and shift it by a bias."""

    def _create(self, shape: Any, weight: bool, bias: bool) -> None:
        self.weight = Parameter(ones(shape)) if weight else None
        self.bias = Parameter(zeros(shape)) if bias else None

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        for parameter, value in (self.weight, 1), (self.bias, 0):
            if parameter is not None:
                init.constant_(parameter, value)


class BatchNorm(_Affine):
    """Normalises each channel over the batch in training, and by its running statistics in evaluation.

    While it is `frozen`, as by `nn.freeze`, it uses its running statistics in training too, and keeps them.
    """

    frozen = False
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None
    input_spec: InputSpec

    @checked
    def __init__(
        self,
        num_features: Count,
        eps: NonNegative = 1e-5,
        momentum: Momentum = 0.1,
        affine: Flag = True,
        track_running_stats: Flag = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._create(num_features, affine, affine)
        self.register_buffer("running_mean", zeros(num_features) if track_running_stats else None)
        self.register_buffer("running_var", ones(num_features) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", zeros((), dtype=int64) if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far: the mean becomes 0 and the variance 1."""
        for buffer, value in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Reset the weight, the bias and the running statistics."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_with(x, BARE)

    def _forward_with(self, x: Tensor, epilogue: Epilogue) -> Tensor:
        self.input_spec.size_of(x, type(self).__name__)  # the op itself takes any rank
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if self.training and not self.track_running_stats:
            mean = variance = batches = None
        return normalization.fused_batch_norm(
            x,
            mean,
            variance,
            batches,
            self.weight,
            self.bias,
            self._measures(),
            self.momentum,
            self.eps,
            epilogue.rectifier,
        )

    def _measures(self) -> bool:
        """Say whether the layer now takes its statistics from its input."""
        return (self.training and not self.frozen) or self.running_mean is None


@register("layer")
class BatchNorm1d(BatchNorm):
    """Normalises each channel of (N, C) or (N, C, L) over the batch."""

    input_spec = InputSpec(("N, C", "N, C, L"), size_argument="num_features")


@register("layer")
class BatchNorm2d(BatchNorm):
    """Normalises each channel of (N, C, H, W) over the batch."""

    input_spec = InputSpec(("N, C, H, W",), size_argument="num_features")


@register("layer")
class BatchNorm3d(BatchNorm):
    """Normalises each channel of (N, C, D, H, W) over the batch."""

    input_spec = InputSpec(("N, C, D, H, W",), size_argument="num_features")


@register("layer")
class LazyBatchNorm1d(Lazy, BatchNorm1d):
    """Becomes a `BatchNorm1d`, taking `num_features` from its first input."""

    @without_size(BatchNorm1d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class LazyBatchNorm2d(Lazy, BatchNorm2d):
    """Becomes a `BatchNorm2d`, taking `num_features` from its first input."""

    @without_size(BatchNorm2d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class LazyBatchNorm3d(Lazy, BatchNorm3d):
    """Becomes a `BatchNorm3d`, taking `num_features` from its first input."""

    @without_size(BatchNorm3d.__init__)
    def __init__(self) -> None: ...


@register("layer")
class LayerNorm(_Affine):
    """Normalises each sample over its last dims, whose sizes are `normalized_shape`."""

    @checked
    def __init__(
        self,
        normalized_shape: NormalizedShape,
        eps: NonNegative = 1e-5,
        elementwise_affine: Flag = True,
        bias: Flag = True,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = normalized_shape, eps, elementwise_affine
        self._create(normalized_shape, elementwise_affine, elementwise_affine and bias)

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, in which `bias` is a flag and not the parameter."""
        return super().arguments() | {"bias": self.bias is not None or not self.elementwise_affine}

    def forward(self, x: Tensor) -> Tensor:
        return normalization.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


@register("layer")
class RMSNorm(_Affine):
    """Divides each sample by the root of its mean square over its last dims, whose sizes are `normalized_shape`."""

    @checked
    def __init__(
        self, normalized_shape: NormalizedShape, eps: OptionalEps = None, elementwise_affine: Flag = True
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = normalized_shape, eps, elementwise_affine
        self._create(normalized_shape, elementwise_affine, False)

    def forward(self, x: Tensor) -> Tensor:
        return normalization.rms_norm(x, self.normalized_shape, self.weight, self.eps)


@register("layer")
class GroupNorm(_Affine):
    """Normalises each sample of (N, C, ...) over groups of channels."""

    input_spec = InputSpec(size_argument="num_channels")

    @checked
    def __init__(self, num_groups: Count, num_channels: Count, eps: NonNegative = 1e-5, affine: Flag = True) -> None:
        super().__init__()
        if num_channels % num_groups:
            raise ArgumentError("GroupNorm", {"num_groups": f"must divide {num_channels} channels, got {num_groups}"})
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._create(num_channels, affine, affine)

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_with(x, BARE)

    def _forward_with(self, x: Tensor, epilogue: Epilogue) -> Tensor:
        return normalization.fused_group_norm(x, self.num_groups, self.weight, self.bias, self.eps, epilogue.rectifier)

    def _measures(self) -> bool:
        return True


@register("layer")
class LocalResponseNorm(Module):
    """Computes x * (k + alpha * the mean square over `size` neighbouring channels) ** -beta."""

    @checked
    def __init__(self, size: Count, alpha: Number = 1e-4, beta: Number = 0.75, k: Number = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, x: Tensor) -> Tensor:
        return normalization.local_response_norm(x, self.size, self.alpha, self.beta, self.k)
