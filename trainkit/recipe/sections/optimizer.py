"""This module builds the optimizer and the schedule from a recipe's `optimizer` and `schedule` sections."""

import dataclasses
from typing import Any

from trainkit import nn
from trainkit.errors import InputError
from trainkit.ops.creation import zeros
from trainkit.optim import Optimizer
from trainkit.recipe.components import Component, Components
from trainkit.recipe.text.document import Document
from trainkit.recipe.text.hints import nearest
from trainkit.recipe.text.yaml_text import Key
from trainkit.run.schedule import Schedule
from trainkit.support.arguments import problems_with, rules_of
from trainkit.training.by_name import matching_any, names_optimizers

OPTIMIZER_KEYS = {"groups": None}
SCHEDULE_KEYS: dict[str, Any] = {"interval": None, "warmup_steps": 0, "monitor": None}


def read_optimizers(given: Any, components: Components) -> dict[str, Component | None]:
    """Read the `optimizer` section: one with no name, or several by name. One that has mistakes is None."""
    if not names_optimizers(given):
        return {"": _read_optimizer(given, ("optimizer",), OPTIMIZER_KEYS, components)}
    return {
        name: _read_optimizer(item, ("optimizer", name), OPTIMIZER_KEYS | {"match": name}, components)
        for name, item in given.items()
    }


def _read_optimizer(given: Any, key: Key, extras: dict[str, Any], components: Components) -> Component | None:
    given = {"type": "Adam", **(given or {})} if isinstance(given, dict | None) else given
    return components.read(given, key, ("optimizer",), extras)


def state_copies(optimizer: Component | None) -> int:
    """Return how many arrays of the weights' size the optimizer will keep. The user's own counts as none."""
    if optimizer is None or not optimizer.is_built_in:
        return 0
    cls: Any = optimizer.target
    return cls._arrays_kept + sum(1 for name in cls._settings_with_array if optimizer.arguments.get(name))


def build_optimizer(component: Component, model: nn.Module | None, document: Document) -> Optimizer | None:
    """Build the optimizer with its `groups`, or report its mistakes and return None.

    Without a model it is built on a stand-in parameter, so that its mistakes are found all the same.
    """
    parameters = dict(model.named_parameters()) if model is not None else {"": nn.Parameter(zeros(1))}
    if model is not None and "match" in component.extras:
        with document.blaming((*component.key, "match")):
            parameters = {name: parameters[name] for name in matching_any(component.extras["match"], list(parameters))}
    given, groups = component.extras["groups"] or [], []
    given = [given] if isinstance(given, dict) else given
    if not isinstance(given, list) or not all(isinstance(group, dict) and "match" in group for group in given):
        document.report((*component.key, "groups"), 'must be a list such as [{match: "fc.*", lr: 0.1}]')
        return None
    if not parameters:
        document.report(("model",), "has no parameters to train; add a layer such as Linear")
        return None
    names = list(parameters)
    for place, group in enumerate(given):
        key, settings = (*component.key, "groups", place), {name: group[name] for name in group if name != "match"}
        as_component = dataclasses.replace(component, arguments=settings, extras={})
        document.report_arguments(key, as_component.problems(supplied=component.parameters))
        with document.blaming((*key, "match")):
            matched = matching_any(group["match"], names) if model is not None else []
            own = [parameters.pop(name) for name in matched if name in parameters]
            if matched and not own:
                raise InputError("matches only parameters that earlier groups have taken; put it before them")
            groups.append({"params": own, **settings})
    if document.is_sound(*component.key):
        with document.blaming(component.key):
            rest = [{"params": list(parameters.values())}] if parameters else []
            optimizer = component.build([*rest, *groups] if groups else list(parameters.values()))
            if not isinstance(optimizer, Optimizer):
                raise InputError(f"{component.name} must be a subclass of tk.optim.Optimizer")
            return optimizer
    return None


def build_schedules(
    given: Any, optimizers: dict[str, Optimizer | None], components: Components
) -> dict[str, tuple[Schedule | None, Any]]:
    """Return each optimizer's schedule with its section filled in. Several optimizers may share the settings of one."""
    if "" in optimizers or not isinstance(given, dict) or given.keys() & {"type", *SCHEDULE_KEYS}:
        return {name: _build_schedule(given, ("schedule",), item, components) for name, item in optimizers.items()}
    for name in given.keys() - optimizers.keys():
        components.document.report(("schedule", name), f"has no optimizer. {nearest(name, optimizers)}")
    return {
        name: _build_schedule(given.get(name), ("schedule", name), item, components)
        for name, item in optimizers.items()
    }


def _build_schedule(
    given: Any, key: Key, optimizer: Optimizer | None, components: Components
) -> tuple[Schedule | None, Any]:
    """Return the schedule and its filled-in section, or two Nones. With no `type`, the schedule is a warm-up alone."""
    document = components.document
    if given is None:
        return None, None
    component, own = None, SCHEDULE_KEYS | (given if isinstance(given, dict) else {})
    if isinstance(given, dict) and "type" not in given:
        for name in sorted(given.keys() - SCHEDULE_KEYS.keys()):
            document.report((*key, name), f"needs the schedule's `type`. {nearest(name, ['type', *SCHEDULE_KEYS])}")
    else:
        component = components.read(given, key, ("schedule",), SCHEDULE_KEYS)
    own = {name: own[name] for name in SCHEDULE_KEYS}
    document.report_arguments(key, problems_with(rules_of(Schedule), own))
    if optimizer is not None and document.is_sound(*key):
        with document.blaming(key):
            schedule = Schedule(component.build(optimizer) if component else None, **own)
            return schedule, (component.filled() if component else own) | {"interval": schedule.interval}
    return None, None
