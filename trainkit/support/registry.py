"""The registry holds the built-in components by kind and name. Recipes and checkpoints find classes in it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from trainkit.errors import InputError, brief, suggestion
from trainkit.support.other_names import our_name_for

Class = TypeVar("Class", bound=type)

_BY_KIND: dict[str, dict[str, type]] = defaultdict(dict)
_KINDS: dict[type, str] = {}


def register(kind: str) -> Callable[[Class], Class]:
    """Return a class decorator that registers a component of this kind, such as "layer".

    The class's name and its constructor's arguments become part of the recipe and checkpoint formats.
    """

    def add(cls: Class) -> Class:
        _BY_KIND[kind][cls.__name__.lower()] = cls
        _KINDS[cls] = kind
        return cls

    return add


def kind_of(cls: type) -> str | None:
    """Return the kind that this very class is registered as, or None."""
    return _KINDS.get(cls)


def classes_of(*kinds: str) -> list[type]:
    """Return all registered classes of these kinds."""
    return [cls for kind in kinds for cls in _BY_KIND[kind].values()]


def find(name: str, *kinds: str) -> Any:
    """Return the class of one of these kinds that has this name, in any letter case."""
    for kind in kinds:
        if name.lower() in _BY_KIND.get(kind, {}):
            return _BY_KIND[kind][name.lower()]
    names = [cls.__name__ for cls in classes_of(*kinds)]
    hint = suggestion(our_name_for(name, names) or name, names)
    raise InputError(f"there is no {kinds[0]} named {brief(name)}. {hint}")
