"""Distributions over numbers whose draws are a formula of standard noise, so that gradients flow through them."""

import math
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.distributions.base import Distribution, Sizes, broadcast_all
from trainkit.ops.creation import empty, full_like, rand, randn, zeros_like

LOG_ROOT_OF_TWO_PI = 0.9189385332046728


class _LocationAndScale(Distribution):
    has_rsample = True
    _shown = "loc", "scale"

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(self.loc == self.loc, "a loc that is a number")
        self._require(self.scale > 0, "a scale above 0")

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc


class Normal(_LocationAndScale):
    """This is the normal distribution with the mean `loc` and the standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        return self.loc + randn(self._extended_shape(sample_shape), dtype=self.loc.dtype) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return ((self._event(value) - self.loc) / self.scale).square() * -0.5 - self.scale.log() - LOG_ROOT_OF_TWO_PI

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_OF_TWO_PI)


class LogNormal(_LocationAndScale):
    """The logarithm of this variable is normal, with the mean `loc` and the standard deviation `scale`."""

    @property
    def base_dist(self) -> Normal:
        """This is the distribution of the logarithm."""
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return (self.scale.square().exp() - 1) * self.mean.square()

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require(value > 0, "values above 0")
        return self.base_dist.log_prob(value.log()) - value.log()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class Laplace(_LocationAndScale):
    """The density of this distribution falls by a factor of e with each `scale` of distance from `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        first, second = empty(2, *self._extended_shape(sample_shape)).exponential_()
        return self.loc + (first - second).to(self.loc.dtype) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -(2 * self.scale).log() - (self._event(value) - self.loc).abs() / self.scale

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


class Uniform(Distribution):
    """All numbers from `low` up to, but not, `high` are equally likely."""

    has_rsample = True
    _shown = "low", "high"

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(self.low < self.high, "a low that is less than high")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return full_like(self.low, math.nan)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        return self.low + rand(self._extended_shape(sample_shape), dtype=self.low.dtype) * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require((self.low <= value) & (value <= self.high), "values from low to high")
        return ((self.low <= value) & (value < self.high)).to(self.low.dtype).log() - self.entropy()

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Exponential(Distribution):
    """This is the time until an event that happens at a constant `rate`."""

    has_rsample = True
    _shown = ("rate",)

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(self.rate > 0, "a rate above 0")

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate.square()

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        return empty(self._extended_shape(sample_shape), dtype=self.rate.dtype).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require(value >= 0, "values of 0 or more")
        return self.rate.log() - self.rate * value

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
