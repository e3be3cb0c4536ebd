"""Checking that `MixUp` or `CutMix` suits a run's data and tasks, before its first step."""

from collections.abc import Sequence
from typing import Any

from trainkit.core.determinism import name_of
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.transforms.mixing.in_training import mixing_in
from trainkit.errors import InputError
from trainkit.evaluation.objective import Objective
from trainkit.tasks import Classification, Multilabel


def check_mixing(objective: Objective, train: Loader, augment: Sequence[Any]) -> None:
    """Refuse to blend where a blend, or its loss, would mean nothing. The heads' tasks must be known."""
    if (mixing := mixing_in(augment)) is None:
        return
    if objective.step is not None:
        raise InputError(
            f"the step {name_of(objective.step)} computes its own loss, which would miss the second label of "
            f"{mixing.name}; call that in the step, as in x, y = mix(x, y)"
        )
    inputs = train.probe().inputs
    if problem := _unsuited_task(objective) or _unsuited_inputs(objective, inputs):
        raise InputError(f"{mixing.name} cannot be used here: {problem}. Leave it out")
    for mixer in mixing.mixers:
        mixer._check_inputs(inputs)


def _unsuited_task(objective: Objective) -> str | None:
    for head in objective.heads:
        owner = f"the task of {head.name!r}" if head.path else "the task"
        if not isinstance(head.task, Classification | Multilabel) or head.task.evidence.is_per_pixel:
            task = "to label each pixel or place" if head.task.evidence.is_per_pixel else head.task.name
            return f"it needs classes of whole samples, and {owner} is {task}"
    return None


def _unsuited_inputs(objective: Objective, inputs: Any) -> str | None:
    if not isinstance(inputs, Tensor):
        return "it blends one input, and the model has several"
    if inputs.ndim == 2 and "target" in (objective.preprocessing or {}):
        return "a table's categories and words cannot be blended"
    if getattr(objective.model, "_is_ensemble", False):
        return "an ensemble's members are each scored on plain samples"
    return None
