"""These optimizers are relatives of Adam and RMSprop. Their formulas, defaults and state names are PyTorch's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, cast, float32
from trainkit.core.portable_math import power
from trainkit.core.tensor import wrap
from trainkit.kernels import optimizers as kernels
from trainkit.kernels.layout import copy_into
from trainkit.optim.algorithms import Betas
from trainkit.optim.optimizer import Group, Hint, Optimizer, Params, Update
from trainkit.support.arguments import Flag, NonNegative, checked
from trainkit.support.registry import register

_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def _flushed(values: Any) -> NDArray:
    return np.where(np.abs(values) < _SMALLEST_NORMAL, np.float32(0), values)


def _decay_towards(state: Any, keep: float, value: NDArray) -> NDArray:
    state[...] = _flushed(state * keep + value * (1 - keep))
    return state


def _as_kernel(step_for: Callable[[NDArray], NDArray]) -> Callable[..., None]:
    """Make a function from the gradient to the step serve as a kernel. It may only use exactly rounded arithmetic."""

    def kernel(
        tasks: int, weights: NDArray, grad: NDArray, size: int, sign: float, decay: float, shrink: float
    ) -> None:
        exact = cast(weights, float32)
        with np.errstate(all="ignore"):
            step = step_for(cast(grad, float32) * sign + exact * decay)
            copy_into(weights, _flushed(exact * shrink - step))

    return kernel


def _decay_and_shrink(group: Group) -> tuple[float, float]:
    """Return the weight decay that joins the gradient, and the factor that shrinks the weights directly."""
    decay = group["weight_decay"]
    return (0.0, 1 - group["lr"] * decay) if group["decoupled_weight_decay"] else (decay, 1.0)


@register("optimizer")
class Adagrad(Optimizer):
    """Steps by the gradient over the root of the sum of all its squares so far (Duchi et al., 2011)."""

    _arrays_kept = 1

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-2,
        lr_decay: NonNegative = 0.0,
        weight_decay: NonNegative = 0.0,
        initial_accumulator_value: NonNegative = 0.0,
        eps: NonNegative = 1e-10,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
        fused: Hint = None,
    ) -> None:
        sums = {"lr_decay": lr_decay, "eps": eps, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(params, {"lr": lr, **sums, "weight_decay": weight_decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        step, squares = update.count_step(), update.buffer("sum")
        if step == 1 and squares is not None:
            squares.fill(group["initial_accumulator_value"])
        lr = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        update.run(kernels.rmsprop, group["weight_decay"], lr, squares, None, None, 1.0, 1.0, group["eps"], 0.0)


@register("optimizer")
class RAdam(Optimizer):
    """Steps as Adam does, but damps the first steps, when the mean square is still uncertain (Liu et al., 2020)."""

    _arrays_kept = 2

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 0.0,
        decoupled_weight_decay: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
    ) -> None:
        decay = {"weight_decay": weight_decay, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, **decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        step, (beta1, beta2), (decay, shrink) = update.count_step(), group["betas"], _decay_and_shrink(group)
        step_size, faded, longest = group["lr"] / (1 - power(beta1, step)), power(beta2, step), 2 / (1 - beta2) - 1
        length = longest - 2 * step * faded / (1 - faded)  # of a plain average that is as certain as the running one
        root_scale, eps = 0.0, 1.0  # the first steps divide by 1, in place of the root mean square
        if length > 5:
            damping = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
            step_size, root_scale, eps = step_size * math.sqrt(damping * (1 - faded)), 1.0, group["eps"]
        moments = update.buffer("exp_avg"), update.buffer("exp_avg_sq"), None, beta1, 1 - beta1, beta2, 1 - beta2
        update.run(kernels.adam, decay, step_size, *moments, root_scale, eps, shrink)


@register("optimizer")
class NAdam(Optimizer):
    """Steps as Adam does, with Nesterov's momentum (Dozat, 2016)."""

    _arrays_kept = 2

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 0.0,
        momentum_decay: NonNegative = 4e-3,
        decoupled_weight_decay: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
    ) -> None:
        moments = {"betas": betas, "eps": eps, "momentum_decay": momentum_decay}
        decay = {"weight_decay": weight_decay, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, {"lr": lr, **moments, **decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        step, (beta1, beta2), lr = update.count_step(), group["betas"], float(group["lr"])
        now, following = (beta1 * (1 - _fading(count * group["momentum_decay"]) / 2) for count in (step, step + 1))
        update.state["mu_product"] = wrap(np.array(float(update.state.get("mu_product", 1.0)) * now, float32))
        product = float(update.state["mu_product"])
        of_slope, of_mean = lr * (1 - now) / (1 - product), lr * following / (1 - product * following)
        means, squares = update.buffer("exp_avg"), update.buffer("exp_avg_sq")

        def step_for(slope: NDArray) -> NDArray:
            root = np.sqrt(_decay_towards(squares, beta2, slope * slope) / (1 - power(beta2, step))) + group["eps"]
            return (slope * of_slope + _decay_towards(means, beta1, slope) * of_mean) / root

        update.run(_as_kernel(step_for), *_decay_and_shrink(group))


@functools.lru_cache(8)
def _fading(exponent: float) -> float:
    """Return NAdam's 0.96 ** exponent. It is slow to compute portably, and the same for all parameters of a step."""
    return power(0.96, exponent)


@register("optimizer")
class Adamax(Optimizer):
    """Steps by the gradient's running mean over its largest recent size (Kingma and Ba, 2015)."""

    _arrays_kept = 2

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 0.0,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
    ) -> None:
        moments = {"betas": betas, "eps": eps}
        super().__init__(params, {"lr": lr, **moments, "weight_decay": weight_decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        step, (beta1, beta2) = update.count_step(), group["betas"]
        means, step_size = update.buffer("exp_avg"), float(group["lr"]) / (1 - power(beta1, step))
        peaks: Any = update.buffer("exp_inf")

        def step_for(slope: NDArray) -> NDArray:
            peaks[...] = _flushed(np.maximum(peaks * beta2, np.abs(slope) + group["eps"]))
            return _decay_towards(means, beta1, slope) / peaks * step_size

        update.run(_as_kernel(step_for), group["weight_decay"], 1.0)
