"""`Distribution`, the base of all distributions, and `Independent`, which reads some batch dims as one event."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.tape import no_grad
from trainkit.core.tensor import Size, Tensor, as_tensor
from trainkit.errors import InputError, ShapeError
from trainkit.kernels.memory import dry_run
from trainkit.ops.inputs import broadcast_shape

Sizes = Sequence[int]


def floats(value: Any) -> Tensor:
    """Return a number or a tensor as a tensor of floats."""
    tensor = as_tensor(value)
    return tensor if tensor.is_floating_point() else tensor.float()


def broadcast_all(*values: Any) -> list[Tensor]:
    """Return numbers and tensors as float tensors of one shape."""
    tensors = [floats(value) for value in values]
    shape = broadcast_shape(*tensors)
    return [tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors]


def x_log_y(x: Tensor, y: Tensor) -> Tensor:
    """Return x * log(y), which is 0 where both are 0."""
    return x * y.masked_fill((x == 0) & (y == 0), 1).log()


class Distribution:
    """A distribution stands for a batch of random variables. One draw has the shape `batch_shape + event_shape`.

    Parameters and the values given to `log_prob` are checked, unless `validate_args` is False.
    """

    has_rsample = False
    _validate_args = True
    _shown: tuple[str, ...] = ()  # the parameters that the repr lists

    def __init__(self, batch_shape: Sizes = (), event_shape: Sizes = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Say whether distributions check their arguments when `validate_args` is not given."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """This is the shape of the batch of variables."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """This is the shape of one variable."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """This is each variable's expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def mode(self) -> Tensor:
        """This is each variable's most likely value."""
        raise NotImplementedError(f"{type(self).__name__} has no mode")

    @property
    def variance(self) -> Tensor:
        """This is each variable's variance."""
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        """This is each variable's standard deviation."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        """Return draws of shape `sample_shape + batch_shape + event_shape`, through which no gradient flows."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        """Return draws through which gradients reach the parameters. `has_rsample` says whether that is possible."""
        raise NotImplementedError(f"trainkit's {type(self).__name__} has no rsample; use sample, with log_prob")

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the probability, or of the density, of each event in `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def entropy(self) -> Tensor:
        """Return each variable's entropy, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    def perplexity(self) -> Tensor:
        """Return e to the power of the entropy."""
        return self.entropy().exp()

    def _extended_shape(self, sample_shape: Sizes = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, holds: Tensor, wanted: str) -> None:
        """Refuse values for which `holds` is false. NaN fails every comparison, and so is refused too."""
        if self._validate_args and not dry_run.active and not np.all(holds._values()):
            raise InputError(f"{type(self).__name__} needs {wanted}; a NaN here often comes from a diverged model")

    def _event(self, value: Any) -> Tensor:
        """Return an argument of `log_prob` as floats, if its shape fits."""
        value = floats(value)
        if value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ShapeError(f"{type(self).__name__} has events of shape {self.event_shape}, got {value.shape}")
        self._require(value == value, "values that are numbers")
        return value

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._shown}
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"


class Independent(Distribution):
    """This takes the last dims of another distribution's batch as one event, so `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        base, kept = base_distribution, len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if not 0 <= kept <= len(base.batch_shape):
            raise InputError(f"a batch of shape {base.batch_shape} has no last {reinterpreted_batch_ndims} dims")
        super().__init__(base.batch_shape[:kept], (*base.batch_shape[kept:], *base.event_shape), validate_args)
        self.base_dist, self.reinterpreted_batch_ndims = base, reinterpreted_batch_ndims
        self.has_rsample = base.has_rsample

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._over_events(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._over_events(self.base_dist.entropy())

    def _over_events(self, values: Tensor) -> Tensor:
        return values.flatten(-self.reinterpreted_batch_ndims).sum(-1) if self.reinterpreted_batch_ndims else values

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
