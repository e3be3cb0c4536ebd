"""The gamma distribution, and the beta and Dirichlet distributions, which are gamma draws as shares of their sum."""

import math
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.distributions.base import Distribution, Sizes, broadcast_all, floats, x_log_y
from trainkit.errors import ShapeError
from trainkit.ops.gamma import digamma, lgamma
from trainkit.ops.sampling import log_of_gamma_draws
from trainkit.ops.shape import stack

_SMALLEST, _BELOW_ONE = 1.1754943508222875e-38, 1 - 1 / (1 << 24)  # draws stay inside, so their log_prob is finite


def log_beta(concentration: Tensor) -> Tensor:
    """Return the logarithm of the beta function of the values along the last dim."""
    return lgamma(concentration).sum(-1) - lgamma(concentration.sum(-1))


class Gamma(Distribution):
    """This is the gamma distribution with the shape `concentration`. Its mean is `concentration / rate`."""

    _shown = "concentration", "rate"

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require((self.concentration > 0) & (self.rate > 0), "a concentration and a rate above 0")

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        logs = log_of_gamma_draws(self.concentration.expand(self._extended_shape(sample_shape)))
        return (logs.exp() / self.rate.detach()).clamp(min=_SMALLEST).to(self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        shape, value = self.concentration, self._event(value)
        self._require(value >= 0, "values of 0 or more")
        return shape * self.rate.log() + x_log_y(*broadcast_all(shape - 1, value)) - self.rate * value - lgamma(shape)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + lgamma(shape) + (1 - shape) * digamma(shape)


class Dirichlet(Distribution):
    """This draws vectors of probabilities. Their mean is in proportion to `concentration`, along its last dim."""

    _shown = ("concentration",)

    def __init__(self, concentration: Any, validate_args: bool | None = None) -> None:
        self.concentration = floats(concentration)
        if not self.concentration.ndim:
            raise ShapeError("Dirichlet needs a dim for the classes, got one number")
        super().__init__(self.concentration.shape[:-1], self.concentration.shape[-1:], validate_args)
        self._require(self.concentration > 0, "concentrations above 0")

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        logs = log_of_gamma_draws(self.concentration.expand(self._extended_shape(sample_shape)))
        return logs.softmax(-1).clamp(_SMALLEST, _BELOW_ONE).to(self.concentration.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require((value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-5), "values of 0 or more that sum to 1")
        return x_log_y(*broadcast_all(self.concentration - 1, value)).sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        return log_beta(self.concentration) - ((self.concentration - 1) * self._mean_logs()).sum(-1)

    def _mean_logs(self) -> Tensor:
        """Return the expected logarithm of each share."""
        return digamma(self.concentration) - digamma(self.concentration.sum(-1, True))


class Beta(Distribution):
    """This draws numbers from 0 to 1. `concentration1` pulls them towards 1, and `concentration0` towards 0."""

    _shown = "concentration1", "concentration0"

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = pair = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)
        self._dirichlet = Dirichlet(stack(pair, -1), validate_args=False)
        self._require(self._dirichlet.concentration > 0, "concentrations above 0")

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        ones, zeros = (self.concentration1 - 1).clamp(min=0), (self.concentration0 - 1).clamp(min=0)
        return (ones / (ones + zeros)).masked_fill(ones + zeros == 0, math.nan)

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        return self._dirichlet.sample(sample_shape)[..., 0].clone()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require((value >= 0) & (value <= 1), "values from 0 to 1")
        return self._dirichlet.log_prob(stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
