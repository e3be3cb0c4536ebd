"""Building the `Trainer`'s parts from names, as a recipe gives them: "adam", or {"type": "Adam", "lr": 0.01}."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from trainkit.errors import InputError, OtherSpelling, brief, suggestion
from trainkit.nn.freezing import matching
from trainkit.nn.module import Module
from trainkit.optim import Adam, Optimizer
from trainkit.optim.schedules import LRScheduler
from trainkit.run.schedule import Schedule
from trainkit.support import registry
from trainkit.support.arguments import parameters_of
from trainkit.support.nested import Nested
from trainkit.support.other_names import CALLBACKS, our_name_for
from trainkit.training.callbacks import averaging, early_stopping, tensorboard  # noqa: F401  (this registers them)


def is_component(given: Any) -> bool:
    """Say whether this names a built-in component, with or without arguments."""
    return isinstance(given, str) or (isinstance(given, Mapping) and isinstance(given.get("type"), str))


def build(given: Any, kind: str, *first: Any) -> Any:
    """Build the component of this kind that `given` names. `first` are the arguments that go before its own."""
    arguments = {"type": given} if isinstance(given, str) else dict(given)
    cls = registry.find(arguments.pop("type"), kind)
    parameters = dict(list(parameters_of(cls).items())[len(first) :])
    for name in arguments.keys() - parameters.keys():
        ours = our_name_for(name, parameters)
        hint = f"Write {ours!r}." if ours else suggestion(name, parameters)
        raise InputError(f"{cls.__name__} has no argument {brief(name)}. {hint}")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"{cls.__name__} needs {name}; write {{'type': {cls.__name__!r}, {name!r}: ...}}")
    return cls(*first, **arguments)


def build_losses(given: Nested) -> Nested:
    """Build a loss that is given by name, or each such loss in a dict or a tuple."""
    if is_component(given):
        if isinstance(given, Mapping) and isinstance(given.get("weight"), str):
            raise InputError("in Python, classes are balanced by fit: trainer.fit(x, y, class_weight='balanced')")
        return build(given, "loss")
    if isinstance(given, dict):
        return {key: build_losses(item) for key, item in given.items()}
    return tuple(map(build_losses, given)) if isinstance(given, list | tuple) else given


def build_callbacks(given: Any) -> list[Any]:
    """Return a list of callbacks, with those that are given by name built."""
    if given is None:
        return []
    listed = given if isinstance(given, Iterable) and not is_component(given) else [given]
    return [_callback(item) if is_component(item) else item for item in listed]


def _callback(given: Any) -> Any:
    name = given if isinstance(given, str) else given["type"]
    if name.lower() in CALLBACKS:
        raise OtherSpelling(f"{name} is not a callback in trainkit; write {CALLBACKS[name.lower()]}")
    return build(given, "callback")


def names_optimizers(given: Any) -> bool:
    """Say whether a mapping holds several optimizers by their names, and not one optimizer's arguments."""
    if not isinstance(given, Mapping) or not given or given.keys() & {"type", "groups", *parameters_of(Adam)}:
        return False
    is_one_typing_mistake = len(given) == 1 and isinstance(next(iter(given.values())), str)
    return not is_one_typing_mistake and all(isinstance(item, str | Mapping | Optimizer) for item in given.values())


def build_optimizers(given: Any, model: Module) -> Any:
    """Build an optimizer that is given by name, or each such optimizer in a dict or a list.

    Among several, one that is given by name trains what its "match" names, or else the part that has its own name.
    """
    if names_optimizers(given):
        return {name: _optimizer(item, model, name) for name, item in given.items()}
    if isinstance(given, list | tuple):
        return [_optimizer(item, model, "*") for item in given]
    return None if given is None else _optimizer(given, model, "*")


def _optimizer(given: Any, model: Module, default_match: str) -> Optimizer:
    if isinstance(given, Optimizer):
        return given
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"the optimizer must be one such as 'adam' or optim.SGD(model.parameters()); got {brief(given)}"
        )
    settings = {"type": given} if isinstance(given, str) else {"type": "Adam", **given}
    parameters = dict(model.named_parameters())
    if (patterns := settings.pop("match", default_match)) != "*":
        parameters = {name: parameters[name] for name in matching_any(patterns, list(parameters))}
    groups, names = [], list(parameters)
    for group in settings.pop("groups", None) or ():
        if not isinstance(group, Mapping) or "match" not in group:
            raise InputError('an optimizer\'s groups are a list such as [{"match": "fc.*", "lr": 0.1}]')
        own = [parameters.pop(name) for name in matching_any(group["match"], names) if name in parameters]
        if not own:
            raise InputError(f"the group {group['match']!r} has only parameters of earlier groups; put it before them")
        groups.append({"params": own} | {name: value for name, value in group.items() if name != "match"})
    rest = [{"params": list(parameters.values())}] if parameters else []
    return build(settings, "optimizer", [*rest, *groups])


def matching_any(patterns: Any, names: list[str]) -> list[str]:
    """Return the parameters' names that match a pattern, or any of a list of them."""
    listed = patterns if isinstance(patterns, list | tuple) and patterns else [patterns]
    return list(dict.fromkeys(name for pattern in listed for name in matching(pattern, names)))


def build_schedules(given: Any, optimizer: Any) -> Any:
    """Return a `Schedule` for the optimizer, or for several a dict or a list of them in the same form."""
    if not isinstance(optimizer, dict | list):
        return _schedule(given, optimizer)
    by_key = optimizer if isinstance(optimizer, dict) else dict(enumerate(optimizer))
    choose = _chooser(given, by_key)
    schedules = {key: _schedule(choose(key), item) for key, item in by_key.items()}
    return schedules if isinstance(optimizer, dict) else list(schedules.values())


def _chooser(given: Any, optimizers: dict[Any, Optimizer]) -> Callable[[Any], Any]:
    """Return a function that gives each optimizer's part of the `schedule` argument, by that optimizer's key."""
    scheduler = given.scheduler if isinstance(given, Schedule) else given
    if isinstance(scheduler, LRScheduler):  # it was built on one of them, and the others get none
        owners = [key for key, item in optimizers.items() if item is scheduler.optimizer]
        return {owners[0] if owners else next(iter(optimizers)): given}.get
    if isinstance(given, Schedule):  # a warm-up alone, which each counts for itself
        return lambda key: Schedule(warmup_steps=given.warmup_steps)
    if isinstance(given, list | tuple):
        if len(given) != len(optimizers):
            raise InputError(
                f"there are {len(given)} schedules for {len(optimizers)} optimizers; give None for no schedule"
            )
        return dict(zip(optimizers, given, strict=True)).get
    if isinstance(given, Mapping) and not given.keys() & {"type", *parameters_of(Schedule)}:
        for key in given.keys() - optimizers.keys():
            raise InputError(f"the schedule {key!r} has no optimizer. {suggestion(key, map(str, optimizers))}")
        return given.get
    return lambda key: given


def _schedule(given: Any, optimizer: Optimizer | None) -> Schedule:
    if isinstance(given, str | Mapping):
        if optimizer is None:
            raise InputError("a schedule needs an optimizer: tk.Trainer(model, loss, 'adam', schedule=...)")
        settings: dict[str, Any] = {"type": given} if isinstance(given, str) else dict(given)
        own = {name: settings.pop(name) for name in ("interval", "warmup_steps", "monitor") if name in settings}
        if settings and "type" not in settings:
            raise InputError("a schedule needs its 'type', as in {'type': 'StepLR', 'step_size': 3}")
        return Schedule(build(settings, "schedule", optimizer) if settings else None, **own)
    schedule = given if isinstance(given, Schedule) else Schedule(given)
    if schedule.scheduler is not None and schedule.scheduler.optimizer is not optimizer:
        raise InputError("the schedule belongs to another optimizer; build it on the one that the Trainer gets")
    return schedule
