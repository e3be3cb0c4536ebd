"""Making sense of what the user's own `step` returns: a loss, (loss, weight), or a dict."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, brief, listing
from trainkit.evaluation.losses import one_number
from trainkit.support.arguments import is_real
from trainkit.support.nested import Nested, map_leaves


class StepResult(NamedTuple):
    """What a step returned, in full."""

    loss: Tensor
    weight: float  # the loss's denominator
    output: Nested = None  # for the metrics
    target: Nested = None
    logged: Mapping[str, float] = {}  # further values, each the mean over this batch
    form: type = Tensor  # Tensor, tuple or dict


def read_step_result(result: Any, samples: int, owner: str) -> StepResult:
    """Check what the step called `owner` returned for a batch of this many samples."""
    if isinstance(result, tuple) and len(result) == 2:
        return StepResult(one_number(result[0], owner), _weight(result[1], owner), form=tuple)
    if not isinstance(result, Mapping):
        return StepResult(one_number(result, owner), samples)
    if "loss" not in result:
        raise InputError(f"{owner} returned a dict with no 'loss'; it has {listing(map(repr, result)) or 'no keys'}")
    values = dict(result)
    loss, weight = one_number(values.pop("loss"), owner), _weight(values.pop("weight", samples), owner)
    output, target = (_detached(values.pop(key, None)) for key in ("output", "target"))
    logged = {str(name): _mean(value, name, owner) for name, value in values.items()}
    return StepResult(loss, weight, output, target, logged, dict)


def looks_like_a_score(weight: float, samples: int) -> bool:
    """Say whether a step's second value is more likely an accuracy or another loss than a count of tokens."""
    return not weight.is_integer() or (weight == 1 and samples > 1)


def _weight(value: Any, owner: str) -> float:
    is_number = is_real(value) or (isinstance(value, Tensor | np.ndarray) and math.prod(value.shape) == 1)
    if not is_number or not 0 <= (weight := float(np.asarray(value).item())) < math.inf:
        raise InputError(
            f"{owner} returned the weight {brief(value)}; it must be 0 or more. To return anything else beside the "
            "loss, use a dict: {'loss': loss, 'output': output, ...}"
        )
    return weight


def _detached(value: Nested) -> Nested:
    return None if value is None else map_leaves(lambda leaf: as_tensor(leaf).detach(), value)


def _mean(value: Any, name: str, owner: str) -> float:
    if is_real(value) or isinstance(value, bool | np.bool_):
        return float(value)
    if not isinstance(value, Tensor | np.ndarray):
        raise InputError(f"{owner} returned {brief(value)} as {name!r}, and only numbers and tensors can be logged")
    return as_tensor(value).detach().float().mean().item()
