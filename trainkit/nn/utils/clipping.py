"""These functions clip gradients, by their joint norm or value by value."""

import math
from collections.abc import Iterable
from typing import Annotated

from trainkit.core.tensor import Tensor
from trainkit.ops import gradients
from trainkit.ops.creation import full
from trainkit.support.arguments import Rule, checked, is_real

_Limit = Annotated[float, Rule("a number of 0 or more", lambda value: is_real(value) and value >= 0, float)]
_Order = Annotated[
    float, Rule("above 0, or inf", lambda value: value == "inf" or (is_real(value) and value > 0), float)
]


@checked
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: _Limit,
    norm_type: _Order = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`, and return the norm they had."""
    arrays = gradients.dense_gradients(parameters)
    norm = gradients.total_norm(arrays, norm_type)
    if error_if_nonfinite and not math.isfinite(norm):
        raise RuntimeError(f"the gradients' norm is {norm}, so they cannot be clipped; lower the learning rate")
    factor = max_norm / (norm + 1e-6)
    if not factor >= 1:
        gradients.scale_in_place(arrays, factor)
    return full((), norm)


@checked
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: _Limit, foreach: bool | None = None) -> None:
    """Bring every gradient value within plus or minus `clip_value`."""
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        if parameter.grad is not None:
            parameter.grad.clamp_(-clip_value, clip_value)
