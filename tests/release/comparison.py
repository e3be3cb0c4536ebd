"""Deciding whether today's interface still serves whoever used the release's."""

import ast
import re
from typing import NamedTuple

# What an item may turn into: whoever called a function can call a class, and whoever read a property an attribute.
_ALSO_SERVES = {"function": {"class"}, "method": {"function"}, "property": {"attribute"}}


class _Parameter(NamedTuple):
    name: str
    place: int | None  # None if it goes by name only
    goes_by_name: bool
    default: str | None


def _parse(signature):
    """Return the plain parameters, and the stars of those that take any number of arguments."""
    arguments = ast.parse(f"def f{signature}: pass").body[0].args
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    parameters = [
        _Parameter(
            item.arg,
            place if item in positional else None,
            item not in arguments.posonlyargs,
            default and ast.unparse(default),
        )
        for place, (item, default) in enumerate(zip(positional + arguments.kwonlyargs, defaults, strict=True))
    ]
    return parameters, {star for star, item in (("*", arguments.vararg), ("**", arguments.kwarg)) if item}


def signature_problems(old, new):
    """Yield each way in which a call that fitted `old` may fail, or mean something else, with `new`."""
    (before, old_stars), (after, new_stars) = _parse(old), _parse(new)
    by_name = {item.name: item for item in after if item.goes_by_name}
    by_place = {item.place: item for item in after if item.place is not None}
    kept = set()
    for item in before:
        now = by_name.get(item.name) if item.goes_by_name else by_place.get(item.place)
        kept.add(now)
        if now is None:
            yield f"{item.name} is gone"
        elif item.place is not None and now.place != item.place:
            yield f"{item.name} has lost its place"
        elif item.default is not None and now.default != item.default:
            yield f"{item.name} has lost its default"
    for item in after:
        if item not in kept and item.default is None:
            yield f"{item.name} is new and required"
    for star in sorted(old_stars - new_stars):
        yield f"the {star} parameter is gone"
    if "*" in old_stars & new_stars and len(by_place) != sum(item.place is not None for item in before):
        yield "the * parameter has lost its place"


def _split(description):
    """Return the traits, of which the first says what the item is, and the signature, which may be empty."""
    traits, bracket, rest = description.partition("(")
    return traits.split(", "), bracket + rest


def _item_problems(old, new):
    ((old_kind, *old_traits), old_signature), ((new_kind, *new_traits), new_signature) = _split(old), _split(new)
    if new_kind != old_kind and new_kind not in _ALSO_SERVES.get(old_kind, ()):
        yield "it is another kind of thing"
    elif old_signature and not new_signature:
        yield "its signature cannot be read"
    elif old_signature:
        # "A or B" is a wrapper's signature and the calls that it really takes; serving either is enough.
        problems = [
            list(signature_problems(option, new_signature)) for option in re.split(r" or (?=\()", old_signature)
        ]
        yield from min(problems, key=len)
    if "required" in new_traits and "required" not in old_traits:
        yield "it has become required"
    for trait in old_traits:
        if trait != "required" and trait not in new_traits:
            yield f"it has lost '{trait}'"


def incompatibilities(old, new):
    """Compare two listings, each of descriptions by name, and return a line for each thing that would break."""
    found = []
    for name, description in old.items():
        if name not in new:
            found.append(f"{name} is gone")
            continue
        for problem in _item_problems(description, new[name]):
            found.append(f"{name}: {problem}; it was {description} and is {new[name]}")
    for name, description in new.items():
        owner = re.sub(r"[. ]?[^. ]*$", "", name)
        if name not in old and "required" in _split(description)[0] and (not owner or owner in old):
            found.append(f"{name} is new and required")
    return found
