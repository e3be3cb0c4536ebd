"""These functions draw from distributions whose parameters are tensors. No gradient flows through a draw."""

from typing import Any, Unpack

import numpy as np

from trainkit.core.dtypes import DType, NDArray, boolean, float32, int64
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.kernels import elementwise
from trainkit.kernels.memory import dry_run
from trainkit.ops.creation import Options, OptionsWithDType, randint, randn
from trainkit.ops.declaration import public
from trainkit.ops.filling import copy_
from trainkit.ops.inputs import broadcast_shape, float_input
from trainkit.support.arguments import Count, Flag, Number, Positive

_WHOLE_FLOAT_BITS = {"float32": 24, "float16": 11, "bfloat16": 8}  # up to 2 to this power, they hold every whole number


def _require(holds: Any, message: str) -> None:
    if not dry_run.active and not np.all(holds):  # a dry run's tensors have no values
        raise ShapeError(message)


def _exponentials(generator: Generator, shape: tuple[int, ...]) -> NDArray:
    """Draw from the exponential distribution of rate 1. No value is 0, since callers divide by it or take its log."""
    uniform = np.asarray(np.maximum(generator.random(shape), np.float32(2**-25)))
    return -elementwise.log(uniform)


@public("tk", "Tensor")
def multinomial(
    input: Tensor, num_samples: Count, replacement: Flag = False, *, generator: Generator | None = None
) -> Tensor:
    """Draw `num_samples` indices from each row of weights, (classes,) or (N, classes), which need not sum to 1.

    Without `replacement`, no index comes twice in a row.
    """
    input = float_input("multinomial", input, 1, 2, layout="(classes,) or (N, classes)")
    weights = np.atleast_2d(input.numpy()).astype(np.float64)
    _require(np.isfinite(weights) & (weights >= 0), "multinomial takes probabilities, got a negative one, inf or NaN")
    possible = np.count_nonzero(weights, axis=1)
    _require(possible > 0, "multinomial needs a probability above 0 in each row")
    if replacement or num_samples == 1:
        picks = _with_replacement(weights, (generator or rng())._fractions((len(weights), num_samples)))
    else:
        advice = "ask for fewer, or pass replacement=True"
        _require(possible >= num_samples, f"a row has fewer than {num_samples} probabilities above 0; {advice}")
        # Each class waits for an exponential time at its own rate, and they are drawn in their order of arrival.
        with np.errstate(divide="ignore"):
            arrivals = _exponentials(generator or rng(), weights.shape) / np.abs(weights)
        picks = np.argsort(arrivals, axis=1, kind="stable")[:, :num_samples]
    return wrap(np.ascontiguousarray(picks if input.ndim == 2 else picks[0], int64))


def _with_replacement(weights: NDArray, fractions: NDArray) -> NDArray:
    """Return the first class whose running total exceeds each fraction of its row's sum, by bisecting all at once."""
    totals = np.add.accumulate(weights, axis=1)
    wanted, rows = fractions * totals[:, -1:], np.arange(len(weights))[:, None]
    low, high = np.zeros(wanted.shape, int64), np.full(wanted.shape, weights.shape[1] - 1)
    for _ in range((weights.shape[1] - 1).bit_length()):
        middle = (low + high) // 2
        exceeds = totals[rows, middle] > wanted
        low, high = np.where(exceeds, low, np.minimum(middle + 1, high)), np.where(exceeds, middle, high)
    return low


def _coin_flips(p: Any, shape: tuple[int, ...], generator: Generator | None) -> Tensor:
    chances = as_tensor(p).numpy().astype(float32)
    _require((chances >= 0) & (chances <= 1), "bernoulli takes probabilities from 0 to 1")
    if broadcast_shape(np.broadcast_to(False, shape), chances) != shape:
        raise ShapeError(f"bernoulli cannot fill a tensor of shape {shape} from probabilities of {chances.shape}")
    return wrap(np.asarray((generator or rng()).random(shape) < chances))


@public("tk", "Tensor")
def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Return 1 with each of the input's probabilities, and else 0. Given `p`, the input only lends shape and dtype."""
    return _coin_flips(float_input("bernoulli", input) if p is None else p, input.shape, generator).to(input.dtype)


@public("Tensor")
def bernoulli_(target: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Set each value to 1 with the probability `p`, a number or a tensor, and else to 0. Return this tensor."""
    return copy_(target, _coin_flips(p, target.shape, generator))


@public("tk")
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[OptionsWithDType],
) -> Tensor:
    """Draw from normal distributions. `mean` and `std` are tensors that broadcast, or numbers with a `size`."""
    tensors = [item for item in (mean, std) if isinstance(item, Tensor)]
    if size is None and not tensors:
        raise InputError("normal needs a size when mean and std are numbers, as in tk.normal(0.0, 1.0, size=(3,))")
    mean, std = (item.detach() if isinstance(item, Tensor) else item for item in (mean, std))
    _require(as_tensor(std).numpy() >= 0, "normal takes a std of 0 or more")
    noise = randn(
        broadcast_shape(mean, std) if size is None else size, generator=generator, device=options.get("device")
    )
    dtype = options.get("dtype") or (tensors[0].dtype if tensors and tensors[0].is_floating_point() else float32)
    return (noise * std + mean).to(dtype).requires_grad_(options.get("requires_grad", False))


@public("tk")
def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Call `randint` with the input's shape and, unless `dtype` is given, its dtype. A single bound is `high`."""
    bounds = (low,) if high is None else (low, high)
    return randint(*bounds, size=input.shape, generator=generator, dtype=dtype or input.dtype, **options)


@public("Tensor")
def random_(target: Tensor, start: int = 0, to: int | None = None, *, generator: Generator | None = None) -> Tensor:
    """Fill this tensor with whole numbers from `start` up to, but not, `to`, and return it.

    A single bound is `to`. With none, they are all from 0 on that the dtype holds exactly.
    """
    if to is None:
        start, to = 0, start or _whole_numbers_in(target.dtype)
    return copy_(target, wrap(np.asarray((generator or rng()).integers(start, to, target.shape))))


def _whole_numbers_in(dtype: DType) -> int:
    if dtype.name in _WHOLE_FLOAT_BITS:
        return (1 << _WHOLE_FLOAT_BITS[dtype.name]) + 1
    return 2 if dtype == boolean else int(np.iinfo(dtype).max) + 1


@public("Tensor")
def exponential_(target: Tensor, lambd: Positive = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill this tensor with draws from the exponential distribution whose mean is 1 / lambd, and return it."""
    draws = _exponentials(generator or rng(), float_input("exponential_", target).shape)
    return copy_(target, wrap(np.asarray(draws)) / lambd)


@public("Tensor")
def log_normal_(
    target: Tensor, mean: Number = 1.0, std: Positive = 2.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill this tensor with numbers whose logarithms are normal, with this `mean` and `std`, and return it."""
    return copy_(target, normal(mean, std, float_input("log_normal_", target).shape, generator=generator).exp())


def log_of_gamma_draws(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    """Draw from gamma distributions of rate 1, and return the logarithms, since the draws themselves can underflow.

    This is Marsaglia and Tsang's method (2000). It needs a shape of 1 or more, so a smaller one is raised by 1, and its
    draw is multiplied by u ** (1 / shape).
    """
    own, shapes = (generator or rng()).spawn(), concentration.numpy().astype(float32).ravel()
    _require(np.isfinite(shapes) & (shapes > 0), "a concentration must be a finite number above 0")
    centres = np.where(shapes < 1, shapes + 1, shapes) - np.float32(1 / 3)
    logs, waiting = np.zeros_like(shapes), np.arange(0 if dry_run.active else len(shapes))
    while len(waiting):
        centre, noise = centres[waiting], own.normal(size=len(waiting))
        step = noise / np.sqrt(9 * centre)
        log_cube = 3 * elementwise.log1p(np.maximum(step, np.float32(-1)))
        bound = noise * noise / 2 + centre * (log_cube - step * (3 + step * (3 + step)))
        accepted = -_exponentials(own, noise.shape) < bound
        logs[waiting[accepted]] = (elementwise.log(centre) + log_cube)[accepted]
        waiting = waiting[~accepted]
    logs -= np.where(shapes < 1, _exponentials(own, shapes.shape) / shapes, 0)
    return wrap(logs.reshape(concentration.shape))
