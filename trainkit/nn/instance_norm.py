"""Instance normalisation measures each channel of each sample by itself, so samples do not affect each other."""

from trainkit.core.tensor import Tensor
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.normalization import BatchNorm
from trainkit.ops.normalization import Momentum, instance_norm
from trainkit.support.arguments import Count, Flag, NonNegative, checked
from trainkit.support.registry import register

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class InstanceNorm(BatchNorm):
    """This is the base of instance normalisation. With `track_running_stats`, it evaluates as BatchNorm does."""

    @checked
    def __init__(
        self,
        num_features: Count,
        eps: NonNegative = 1e-5,
        momentum: Momentum = 0.1,
        affine: Flag = False,
        track_running_stats: Flag = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, x: Tensor) -> Tensor:
        self.input_spec.size_of(x, type(self).__name__)  # the op itself takes any rank
        if x.ndim not in self.input_spec.batch_ranks:
            return InstanceNorm.forward(self, x.unsqueeze(0)).squeeze(0)
        measure = (self.training and not self.frozen) or not self.track_running_stats
        running = self.running_mean, self.running_var
        return instance_norm(x, *running, self.weight, self.bias, measure, self.momentum, self.eps)


@register("layer")
class InstanceNorm1d(InstanceNorm):
    """Normalises each channel of each sample of (N, C, L)."""

    input_spec = InputSpec(("N, C, L", "C, L"), size_argument="num_features", size_axis=-2)


@register("layer")
class InstanceNorm2d(InstanceNorm):
    """Normalises each channel of each sample of (N, C, H, W)."""

    input_spec = InputSpec(("N, C, H, W", "C, H, W"), size_argument="num_features", size_axis=-3)


@register("layer")
class InstanceNorm3d(InstanceNorm):
    """Normalises each channel of each sample of (N, C, D, H, W)."""

    input_spec = InputSpec(("N, C, D, H, W", "C, D, H, W"), size_argument="num_features", size_axis=-4)
