"""Saving and restoring what the user's modules, losses, steps, optimizers and schedulers keep in their attributes.

A module's plain data and arrays are `history.attributes`' job. This has all else, such as a Counter or an object.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from trainkit.history import attributes
from trainkit.history.outside import contents
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.optim.schedules import LRScheduler
from trainkit.run.record import Run, named

_KEPT_BY_BASE_CLASSES = {
    Module: {*dir(Module), *vars(Module())},
    Optimizer: {"defaults", "param_groups", "state", "_given_settings"},
    LRScheduler: {"optimizer", "base_lrs", "last_epoch", "_run_length", "_first_arguments"},
}


@functools.lru_cache(512)
def _names_in_our_code(cls: Any) -> frozenset[str]:
    """Return the attribute names that trainkit's part of a class mentions. Any others on an instance are the user's."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("trainkit.")]
    functions = [inspect.unwrap(item) for base in ours for item in vars(base).values() if inspect.isfunction(item)]
    return frozenset(name for function in functions for name in function.__code__.co_names)


def _is_built_in(item: Any) -> bool:
    return type(item).__module__.startswith("trainkit.")


def our_names(owner: Any) -> frozenset[str]:
    """Return the attribute names that a built-in object's own code uses. The user's objects have none."""
    cls: Any = type(owner)
    return _names_in_our_code(cls) if _is_built_in(owner) else frozenset()


def _users_attributes(owner: Any) -> dict[str, Any]:
    """Return the attributes that are the user's. Of a built-in helper, those are the objects that it calls."""
    left_out = {name for cls, names in _KEPT_BY_BASE_CLASSES.items() if isinstance(owner, cls) for name in names}
    if isinstance(owner, Module):
        left_out |= {*owner._own_state(), *our_names(owner)}
    elif _is_built_in(owner):
        left_out |= {name for name, value in vars(owner).items() if not callable(value)}
    return {name: item for name, item in vars(owner).items() if name not in left_out and not isinstance(item, Module)}


def helpers_of(run: Run) -> dict[str, Any]:
    """Return the run's losses, steps, optimizers and schedulers that are not modules, by their names in a setup."""
    found: dict[str, Any] = {}
    for update in run.updates:
        found |= {update.key("optimizer"): update.optimizer, update.key("schedule"): update.schedule.scheduler}
    for owner, objective in run.objectives.items():
        found[named(owner, "step")] = objective.step
        for head in objective.heads:
            found[named(owner, f"loss.{head.name}" if objective.has_several_losses else "loss")] = head.loss
    found |= {f"state.{name}": item for name, item in run.outside.items() if isinstance(item, Optimizer | LRScheduler)}
    waiting, found = list(found.items()), {}
    while waiting:
        key, item = waiting.pop()
        if item is not None and not isinstance(item, Module):
            found[key] = item
        if isinstance(item, LRScheduler) and _is_built_in(item):
            waiting += [(f"{key}.{place}", part) for place, part in enumerate(getattr(item, "schedulers", ()))]
    return found


class OwnState:
    """Knows how those attributes stood when the run began. `modules` returns the run's modules by name."""

    def __init__(self, run: Run, modules: Callable[[], Mapping[str, Module]]) -> None:
        self._run, self._modules = run, modules
        self._first = {key: contents.digest(contents.describe(value)) for key, value in self._values()}

    def _owners(self) -> dict[str, Any]:
        helpers = {key: getattr(item, "__self__", item) for key, item in helpers_of(self._run).items()}
        owners = {key: item for key, item in helpers.items() if not (inspect.isroutine(item) or inspect.ismodule(item))}
        roots = dict(self._modules()) | {key: item for key, item in owners.items() if isinstance(item, Module)}
        owners = {key: item for key, item in owners.items() if hasattr(item, "__dict__") and not inspect.isclass(item)}
        return owners | {path: module for name, root in roots.items() for path, module in root.named_modules(name)}

    def _values(self) -> Iterator[tuple[str, Any]]:
        followed = attributes.followed_keys(self._modules())
        for path, owner in self._owners().items():
            for name, value in _users_attributes(owner).items():
                if f"{path}.{name}" not in followed:
                    yield f"{path}.{name}", value
            if isinstance(owner, Optimizer) and not _is_built_in(owner):
                trained = set(map(id, owner._parameters()))  # `state_dict` has the entries of these alone
                yield f"{path}.state", {key: item for key, item in owner.state.items() if id(key) not in trained}

    def changed(self) -> dict[str, Any]:
        """Return the description of each attribute that the run has changed, with its first digest, by key."""
        found = {}
        for key, value in self._values():
            description, first = contents.describe(value), self._first.get(key)
            if not first or contents.digest(description) != first:
                found[key] = {"first": first, "value": description}
        return dict(sorted(found.items()))

    def restore(self, stored: Mapping[str, Any], is_replaced: Callable[[str], bool]) -> list[str]:
        """Put back what `changed` returned, and return the keys of the attributes for which that is impossible.

        `is_replaced` says of a key whether the user has given its owner other settings, so that it starts afresh.
        """
        owners, present, failed = self._owners(), dict(self._values()), []
        for key, entry in stored.items():
            path, _, name = key.rpartition(".")
            if path not in owners or is_replaced(key) or name.startswith("__"):
                continue
            owner, self._first[key] = owners[path], entry["first"]
            if key not in present and _is_built_in(owner) and name in {*vars(owner), *our_names(owner)}:
                continue  # a file must not undo what our constructors have checked
            try:
                value = contents.restored(present.get(key, vars(owner).get(name)), entry["value"])
            except contents.Unrestorable:
                failed.append(key)
                continue
            if isinstance(owner, Optimizer) and name == "state":
                owner.state.update(value)
            else:
                vars(owner)[name] = value
        return failed
