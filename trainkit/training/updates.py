"""Pairing the `Trainer`'s optimizers with their losses or steps, to make the updates that each step runs."""

from collections.abc import Mapping
from typing import Any

from trainkit.amp import Precision
from trainkit.errors import InputError, brief, listing, suggestion
from trainkit.evaluation.objective import Objective
from trainkit.nn.module import Module
from trainkit.run.record import Update
from trainkit.support.nested import Nested, is_container, leaves


def keyed(given: Any) -> dict[str, Any]:
    """Return a dict or a list of things by name. Those in a list go by their places, and a lone one has no name."""
    if isinstance(given, Mapping):
        return {str(name): item for name, item in given.items()}
    return {str(place): item for place, item in enumerate(given)} if isinstance(given, list | tuple) else {"": given}


def make_objectives(
    model: Module, loss: Nested, step: Any, metrics: Any, precision: Precision, loss_weights: Nested
) -> dict[str, Objective]:
    """Return an objective for each step, by its name. A loss, or a lone step, makes one with no name."""
    steps = keyed(step)
    if is_container(loss) and (step is not None or all(item is None for item in leaves(loss))):
        raise InputError("a dict or tuple of losses needs at least one, and no `step`, which computes the loss itself")
    for kind, parts, example in ("loss", leaves(loss), "nn.MSELoss()"), ("step", steps.values(), "fn(model, batch)"):
        for part in parts:
            if part is not None and (isinstance(part, type) or not callable(part)):
                raise InputError(f"the {kind} must be something to call, such as {example}; got {brief(part)}")
    if not is_container(step):
        return {"": Objective(model, loss, step, metrics, precision, loss_weights)}
    if loss is not None or not steps or None in steps.values() or any(not name or "/" in name for name in steps):
        raise InputError("several steps each need a function and a plain name, and no loss: step={'d': d_step, ...}")
    if not isinstance(metrics, Mapping):
        metrics = dict.fromkeys(steps, metrics)
    for name in metrics.keys() - steps.keys():
        raise InputError(
            f"with several steps, metrics go by the step's name, and none is {name!r}. {suggestion(name, steps)}"
        )
    return {
        name: Objective(model, None, function, metrics.get(name), precision, loss_weights, is_one_of_several=True)
        for name, function in steps.items()
    }


def make_updates(optimizer: Any, schedule: Any, objectives: dict[str, Objective]) -> list[Update]:
    """Return the updates, in the optimizers' order. Optimizers with no step of their own share the one objective."""
    schedules, first = keyed(schedule), next(iter(objectives.values()))
    return [Update(name, item, schedules[name], objectives.get(name, first)) for name, item in keyed(optimizer).items()]


def check_optimizers(optimizer: Any, objectives: dict[str, Objective], model: Module) -> None:
    """Refuse optimizers that do not fit the steps, the model or each other."""
    if optimizer is None:
        return
    optimizers = keyed(optimizer)
    if "" not in objectives and objectives.keys() != optimizers.keys():
        found = "one optimizer" if "" in optimizers else f"the optimizers {listing(map(repr, optimizers))}"
        raise InputError(
            f"each step needs an optimizer of its own name: got the steps {listing(map(repr, objectives))} and {found}"
        )
    parameters = [parameter for item in optimizers.values() for parameter in item._parameters()]
    if set(model.parameters()).isdisjoint(parameters):
        raise InputError("the optimizer holds none of this model's parameters; build it from model.parameters()")
    if "" in objectives and len(set(parameters)) < len(parameters):
        raise InputError(
            "several optimizers share one loss, and a parameter is in two of them. Give each its own parameters, "
            "or its own step"
        )
