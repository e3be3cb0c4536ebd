"""This module lists the built-in components and their arguments, as a recipe sees them."""

import inspect
from typing import Any, NamedTuple

from trainkit.recipe import experiment  # noqa: F401  (importing registers every component)
from trainkit.recipe.components import Component
from trainkit.support import registry
from trainkit.support.arguments import Rule, rules_of

KINDS = "model", "layer", "transform", "loss", "optimizer", "schedule", "callback"
_BLOCKS = "Sequential", "Residual"


class Argument(NamedTuple):
    """This describes one argument of a component. `is_inferred` means that it can follow from the data."""

    name: str
    default: Any
    rule: Rule | None
    is_inferred: bool

    @property
    def has_default(self) -> bool:
        """Tell whether the constructor has a default for it."""
        return self.default is not inspect.Parameter.empty

    @property
    def is_required(self) -> bool:
        """Tell whether a recipe must give it."""
        return not (self.has_default or self.is_inferred)


class Entry(NamedTuple):
    """This describes one component. `summary` is the first paragraph of its docstring."""

    name: str
    summary: str
    arguments: list[Argument]


def arguments_of(cls: type, kind: str) -> list[Argument]:
    """Return the arguments that a recipe can give to a component of this kind."""
    rules, component = rules_of(cls), Component((), kind, cls.__name__, cls, {}, {})
    parameters, inferred = component.parameters, component.inferable
    return [Argument(name, item.default, rules.get(name), name in inferred) for name, item in parameters.items()]


def entries(kind: str) -> list[Entry]:
    """Return the components of a kind in alphabetical order, without the blocks, whose arguments are other layers."""
    classes = sorted(registry.classes_of(kind), key=lambda cls: cls.__name__.lower())
    return [
        Entry(cls.__name__, " ".join((inspect.getdoc(cls) or "").split("\n\n")[0].split()), arguments_of(cls, kind))
        for cls in classes
        if cls.__name__ not in _BLOCKS
    ]
