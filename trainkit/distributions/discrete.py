"""Distributions over classes. Each takes probabilities or logits, and derives the other when it is asked for."""

import math
from functools import cached_property
from typing import Any

from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor
from trainkit.distributions.base import Distribution, Sizes, broadcast_all, floats
from trainkit.errors import InputError, ShapeError
from trainkit.ops.creation import arange
from trainkit.ops.inputs import broadcast_shape
from trainkit.ops.loss import binary_cross_entropy_with_logits

_EPSILON = 1 / (1 << 23)  # float32's; probabilities are kept this far from 0 and 1, so that their logits are finite
_LOWEST = -3.4e38  # it stands for a logit of -inf, so that 0 times it is 0


def _check_one_given(owner: Distribution, probs: Any, logits: Any) -> None:
    if (probs is None) == (logits is None):
        raise InputError(f"{type(owner).__name__} takes either probs or logits")


class Categorical(Distribution):
    """This draws a class's number. The last dim of `probs` or `logits` is the classes; `probs` need not sum to 1."""

    _shown = ("probs",)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        _check_one_given(self, probs, logits)
        given = floats(logits if probs is None else probs)
        if not given.ndim:
            raise ShapeError("Categorical needs a dim for the classes, got one number")
        super().__init__(given.shape[:-1], (), validate_args)
        self._classes = given.shape[-1]
        if probs is None:
            self.logits = given.log_softmax(-1)
            self._require(self.logits == self.logits, "logits that are finite or -inf, with a finite one in each row")
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self._require((self.probs >= 0) & (given >= 0), "probs of 0 or more, with one above 0 in each row")

    @cached_property
    def probs(self) -> Tensor:
        """These are the probabilities, which sum to 1 along the last dim."""
        return self.logits.softmax(-1)

    @cached_property
    def logits(self) -> Tensor:
        """These are the logarithms of the probabilities."""
        return self.probs.clamp(_EPSILON, 1 - _EPSILON).log()

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._classes)  # not under no_grad, as `probs` is kept for later
        return rows.multinomial(math.prod(sample_shape), True).t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        is_class = (value >= 0) & (value < self._classes) & (value == value.floor())
        self._require(is_class, f"values that are whole numbers from 0 to {self._classes - 1}")
        shape = broadcast_shape(value, self.logits.detach()[..., 0])
        return self.logits.expand(*shape, self._classes).gather(-1, value.long().expand(shape)[..., None]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.float().clamp(min=_LOWEST) * self.probs).sum(-1).to(self.probs.dtype)


class OneHotCategorical(Distribution):
    """This draws as `Categorical` does, and gives a vector with 1 at the class's place and 0 elsewhere."""

    _shown = ("probs",)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, (self._categorical._classes,), validate_args)

    @property
    def probs(self) -> Tensor:
        """These are the probabilities, which sum to 1 along the last dim."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """These are the logarithms of the probabilities."""
        return self._categorical.logits

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        classes = self._event(value).argmax(-1)
        self._require(self._one_hot(classes) == value, "values with a single 1 in each row, and else 0")
        return self._categorical.log_prob(classes)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def _one_hot(self, classes: Tensor) -> Tensor:
        return (classes[..., None] == arange(self.event_shape[0])).to(self.probs.dtype)


class Bernoulli(Distribution):
    """This draws 1 with the probability `probs`, or the sigmoid of `logits`, and else 0."""

    _shown = ("probs",)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        _check_one_given(self, probs, logits)
        given = floats(logits if probs is None else probs)
        super().__init__(given.shape, (), validate_args)
        if probs is None:
            self.logits = given
            self._require(given == given, "logits that are numbers")
        else:
            self.probs = given
            self._require((given >= 0) & (given <= 1), "probs from 0 to 1")

    @cached_property
    def probs(self) -> Tensor:
        """These are the probabilities of a 1."""
        return self.logits.sigmoid()

    @cached_property
    def logits(self) -> Tensor:
        """These are the logarithms of the odds of a 1."""
        probs = self.probs.clamp(_EPSILON, 1 - _EPSILON)
        return probs.log() - (-probs).log1p()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        probs = self.probs  # it is kept for later, so it must not be computed under no_grad
        with no_grad():
            return probs.expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._event(value)
        self._require((value == 0) | (value == 1), "values that are 0 or 1")
        logits, value = broadcast_all(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
