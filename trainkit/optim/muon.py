"""Muon (Jordan and others, 2024) steps equally far in every direction of a weight matrix."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any

from trainkit.core.dtypes import NDArray, cast, float32
from trainkit.kernels.layout import contiguous
from trainkit.kernels.muon import frobenius_norm, orthogonalized, weighted_sum
from trainkit.optim.algorithms import Betas, adam_update
from trainkit.optim.optimizer import Group, Optimizer, Params, Update
from trainkit.support.arguments import (
    DECAY,
    NUMBER,
    Flag,
    NonNegative,
    Positive,
    checked,
    one_of,
    several,
    whole,
)
from trainkit.support.registry import register

_FEWEST_DIMS = {"all": 2, "filters": 3, "none": math.inf}  # of a parameter whose steps are orthogonalized
_NOT_IN_PYTORCH = "orthogonalize", "normalize_filters", "adamw_lr_ratio", "adamw_betas", "adamw_eps"


@register("optimizer")
class Muon(Optimizer):
    """Steps matrices and filters by their orthogonalized momentum, and all other parameters as AdamW does.

    A convolution's weight counts as a matrix with a row for each filter. `orthogonalize` leaves matrices to AdamW too
    if it is "filters", and everything if it is "none". AdamW's rate is lr * adamw_lr_ratio, so it follows a schedule.

    With `normalize_filters`, each step first scales a convolution's weight so that its filters' mean square length is
    1. That takes the place of weight decay where a normalisation layer follows, which undoes the scale.
    """

    _arrays_kept = 1

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-3,
        weight_decay: NonNegative = 0.1,
        momentum: Annotated[float, DECAY] = 0.95,
        nesterov: Flag = True,
        ns_coefficients: Annotated[Any, several(NUMBER, 3, single=False)] = (3.4445, -4.775, 2.0315),
        eps: Positive = 1e-7,
        ns_steps: Annotated[int, whole(0, 99)] = 5,
        adjust_lr_fn: Annotated[str | None, one_of("original", "match_rms_adamw", None)] = None,
        *,
        orthogonalize: Annotated[str, one_of(*_FEWEST_DIMS)] = "all",
        normalize_filters: Flag = False,
        adamw_lr_ratio: NonNegative = 1.0,
        adamw_betas: Betas = (0.9, 0.999),
        adamw_eps: NonNegative = 1e-8,
    ) -> None:
        motion = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "nesterov": nesterov}
        iteration = {"ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps}
        shapes = {"adjust_lr_fn": adjust_lr_fn, "orthogonalize": orthogonalize, "normalize_filters": normalize_filters}
        adamw = {"adamw_lr_ratio": adamw_lr_ratio, "adamw_betas": adamw_betas, "adamw_eps": adamw_eps}
        super().__init__(params, motion | iteration | shapes | adamw)

    def _update(self, update: Update, group: Group) -> None:
        if update.parameter.ndim < _FEWEST_DIMS[group["orthogonalize"]]:
            settings = {"betas": group["adamw_betas"], "eps": group["adamw_eps"], "amsgrad": False}
            adam_update(update, group | settings | {"lr": group["lr"] * group["adamw_lr_ratio"]}, decoupled=True)
        elif update.parameter.numel():
            update.run_on_arrays(functools.partial(_orthogonal_step, group, update.buffer("momentum_buffer")))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in what `state_dict` returned. PyTorch's Muon has fewer settings, and the others get this one's."""
        own = {name: self.defaults[name] for name in _NOT_IN_PYTORCH}
        super().load_state_dict({**state_dict, "param_groups": [own | group for group in state_dict["param_groups"]]})


def _orthogonal_step(group: Group, average: Any, weights: NDArray, grad: NDArray) -> None:
    """Move the running `average` of the gradient and the weights, both in place."""
    momentum, grad = group["momentum"], cast(grad, float32)
    direction = weighted_sum(average, grad, momentum, 1 - momentum, out=average)
    if group["nesterov"]:
        direction = weighted_sum(average, grad, momentum, 1 - momentum)
    matrix = contiguous(direction).reshape(len(direction), -1)
    step = orthogonalized(matrix, group["ns_coefficients"], group["ns_steps"], group["eps"]).reshape(weights.shape)
    rows, columns = matrix.shape
    if group["adjust_lr_fn"] == "match_rms_adamw":
        rate = group["lr"] * 0.2 * math.sqrt(max(rows, columns))
    else:
        rate = group["lr"] * math.sqrt(max(1, rows / columns))
    kept = 1 - group["lr"] * group["weight_decay"]
    if group["normalize_filters"] and weights.ndim > 2 and (norm := frobenius_norm(weights)):
        kept = math.sqrt(rows) / norm
    weighted_sum(weights, step, kept, -rate, out=weights)
