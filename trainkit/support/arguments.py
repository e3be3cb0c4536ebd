"""This module checks arguments by their annotations, for Python callers and recipes alike.

@checked
def __init__(self, out_features: Count, p: Probability = 0.5) -> None: ...
"""

import functools
import inspect
import math
import numbers
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar, cast

import numpy as np

from trainkit.errors import ArgumentError, InputError, OtherSpelling, brief, suggestion
from trainkit.support.other_names import our_name_for
from trainkit.support.signatures import signature_of

Function = TypeVar("Function", bound=Callable[..., Any])

LARGEST_SIZE = 2**31 - 1
_LARGEST_FLOAT32 = 3.4028234663852886e38
_UNCHANGING = int, float, bool, str, type(None)


@dataclass(frozen=True)
class Rule:
    """A rule says what an argument must be, and how to bring it into its usual form.

    `expected` completes the sentence "it must be ...". `schema` is a JSON Schema for editors that check recipes; it may
    allow more than `accepts` does, and by default allows anything.
    """

    expected: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value
    schema: dict[str, Any] = field(default_factory=dict, compare=False)

    def or_none(self) -> "Rule":
        """Return a rule that also accepts None."""
        return Rule(
            f"{self.expected}, or None",
            lambda value: value is None or self.accepts(value),
            lambda value: None if value is None else self.convert(value),
            {"anyOf": [self.schema, {"type": "null"}]},
        )


def is_whole(value: Any) -> bool:
    """Return whether `value` is an integer of Python or NumPy. A bool is not."""
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def is_real(value: Any) -> bool:
    """Return whether `value` is a real number of Python or NumPy. A bool is not."""
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def whole(least: int, most: int = LARGEST_SIZE) -> Rule:
    """Return a rule for whole numbers from `least` to `most`, both included."""
    expected = f"a whole number from {least:,} to {most:,}"
    schema = {"type": "integer", "minimum": least} if least >= 0 else {"type": "integer"}
    return Rule(expected, lambda value: is_whole(value) and least <= value <= most, int, schema)


def real(expected: str, condition: Callable[[float], bool] = lambda value: True, **bounds: float) -> Rule:
    """Return a rule for numbers that fit in a float32 and meet `condition`.

    `bounds` are JSON Schema's keywords, such as `minimum`. They tell editors roughly what `condition` asks.
    """

    def accepts(value: Any) -> bool:
        return is_real(value) and abs(value) <= _LARGEST_FLOAT32 and condition(value)

    return Rule(expected, accepts, float, {"type": "number", **bounds})


def one_of(*choices: Any) -> Rule:
    """Return a rule that accepts these values and no others."""
    expected = " or ".join(map(repr, choices))
    # Only words are listed, since Python takes 0 for False and 1 for True, and JSON Schema does not.
    schema = {"enum": list(choices)} if all(isinstance(choice, str | None) for choice in choices) else {}
    return Rule(expected, lambda value: isinstance(value, str | int | float | None) and value in choices, schema=schema)


def several(item: Rule, length: int | None = None, single: bool = True) -> Rule:
    """Return a rule for a list of items, which becomes a tuple. With `single`, one item can stand for all of them."""

    def accepts(value: Any) -> bool:
        if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
            return length in (None, len(value)) and all(map(item.accepts, value))
        return single and item.accepts(value)

    def convert(value: Any) -> tuple[Any, ...]:
        if isinstance(value, list | tuple | np.ndarray):
            return tuple(map(item.convert, value))
        return (item.convert(value),) * (length or 1)

    if single:
        schema = {"anyOf": [item.schema, {"type": "array"}]}
        return Rule(f"{item.expected}, or a list of {length or 'them'}", accepts, convert, schema)
    return Rule(f"a list of {length or 'values'}, each {item.expected}", accepts, convert, {"type": "array"})


def either(first: Rule, second: Rule) -> Rule:
    """Return a rule that accepts what either rule does. If both accept a value, the first converts it."""
    return Rule(
        f"{first.expected}, or {second.expected}",
        lambda value: first.accepts(value) or second.accepts(value),
        lambda value: (first if first.accepts(value) else second).convert(value),
        {"anyOf": [first.schema, second.schema]},
    )


def only(value: Any, reason: str) -> Rule:
    """Return a rule for an argument of PyTorch's of which trainkit supports one value, for this reason."""
    return replace(one_of(value), expected=f"{value!r} ({reason})")


FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_), bool, {"type": "boolean"})
NUMBER = real("a finite number")
POSITIVE = real("a number above 0", lambda value: value > 0, exclusiveMinimum=0)
NON_NEGATIVE = real("a number of 0 or more", lambda value: value >= 0, minimum=0)
PROBABILITY = real("a number from 0 to 1", lambda value: 0 <= value <= 1, minimum=0, maximum=1)
DECAY = real("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1, minimum=0, maximum=1)
SEED = whole(0, 2**64 - 1)

Flag = Annotated[bool, FLAG]
Integer = Annotated[int, whole(-LARGEST_SIZE)]
Count = Annotated[int, whole(1)]
OptionalCount = Annotated[int | None, whole(1).or_none()]
Natural = Annotated[int, whole(0)]
Number = Annotated[float, NUMBER]
Positive = Annotated[float, POSITIVE]
OptionalPositive = Annotated[float | None, POSITIVE.or_none()]
NonNegative = Annotated[float, NON_NEGATIVE]
Probability = Annotated[float, PROBABILITY]
Decay = Annotated[float, DECAY]
SizePair = Annotated[Any, several(whole(1), 2)]
PaddingPair = Annotated[Any, several(whole(0), 2)]


def rules_of(function: Callable[..., Any]) -> dict[str, Rule]:
    """Return the rules in a function's `Annotated` parameters, by parameter name."""
    return {
        name: extra
        for name, parameter in signature_of(function).parameters.items()
        if typing.get_origin(parameter.annotation) is Annotated
        for extra in parameter.annotation.__metadata__
        if isinstance(extra, Rule)
    }


def problems_with(rules: dict[str, Rule], values: dict[str, Any]) -> dict[str, str]:
    """Return a message for each of `values` that breaks the rule of the same name."""
    return {
        name: f"must be {rules[name].expected}, got {brief(value)}"
        for name, value in values.items()
        if name in rules and not rules[name].accepts(value)
    }


def _converted_defaults(parameters: Mapping[str, inspect.Parameter], rules: dict[str, Rule]) -> dict[str, Any]:
    defaults = {name: item.default for name, item in parameters.items() if item.default is not item.empty}
    return {name: rules[name].convert(value) if name in rules else value for name, value in defaults.items()}


def default_arguments(cls: Any) -> dict[str, Any]:
    """Return the defaults of a class's constructor, converted as the constructor keeps them."""
    return _converted_defaults(parameters_of(cls), rules_of(cls.__init__))


def checked(function: Function) -> Function:
    """Make a function check and convert its arguments that have a rule, and report all mistakes at once."""
    parameters, rules = signature_of(function).parameters, rules_of(function)
    names = [name for name, item in parameters.items() if item.kind is item.POSITIONAL_OR_KEYWORD]
    positions = {name: names.index(name) if name in names else math.inf for name in rules}
    defaults = _converted_defaults(parameters, rules)
    # Each argument's last value, as given and as converted. A loop passes the same object at every call.
    latest: dict[str, tuple[Any, Any]] = dict.fromkeys(rules, (inspect._empty, None))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        values = list(args)
        for name, rule in rules.items():
            holder: Any = values if positions[name] < len(args) else kwargs
            key = positions[name] if holder is values else name
            if holder is kwargs and name not in kwargs:
                if name in defaults:
                    kwargs[name] = defaults[name]
            elif (given := holder[key]) is (known := latest[name])[0]:
                holder[key] = known[1]
            elif rule.accepts(given):
                holder[key] = rule.convert(given)
                if type(given) in _UNCHANGING and type(holder[key]) in (*_UNCHANGING, tuple):
                    latest[name] = given, holder[key]
            else:
                owner = _owner(function, args)
                raise ArgumentError(owner, problems_with(rules, dict(zip(names, args, strict=False)) | kwargs))
        try:
            return function(*values, **kwargs)
        except TypeError:
            for name in kwargs.keys() - parameters.keys():
                if ours := our_name_for(name, parameters):
                    raise OtherSpelling(f"{_owner(function, args)} has no argument {name}; write {ours}=") from None
            raise

    return cast(Function, call)


def _owner(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    return type(args[0]).__name__ if function.__name__ == "__init__" else function.__name__


class Configured:
    """This is the base of objects that keep each constructor argument in an attribute of the same name."""

    _never_stored: tuple[str, ...] = ()  # arguments that act on the world outside, which a file must not direct

    def arguments(self) -> dict[str, Any]:
        """Return the arguments with which the constructor would build this object again."""
        cls: type = type(self)
        names = (name for name in parameters_of(cls) if name not in self._never_stored)
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def describe_arguments(self) -> str:
        """Return the arguments that differ from their defaults, as they would be typed."""
        defaults = default_arguments(type(self))
        return ", ".join(
            f"{name}={value!r}"
            for name, value in self.arguments().items()
            if isinstance(value, int | float | str | tuple | None) and value != defaults.get(name, inspect._empty)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe_arguments()})"


@functools.lru_cache(512)
def parameters_of(cls: type) -> dict[str, inspect.Parameter]:
    """Return the parameters of a class's constructor, without `self`, `*args` and `**kwargs`."""
    parameters = list(signature_of(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    return {item.name: item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}


def configured(cls: Any, given: Any) -> Any:
    """Return `given` if it is an instance of `cls`, or build one from a dict of its arguments, or from None."""
    if isinstance(given, cls):
        return given
    if not isinstance(given, Mapping | None):
        raise InputError(f"expected a {cls.__name__} or a dict of its arguments, got {brief(given)}")
    known = parameters_of(cls)
    if unknown := {key: f"is not a setting. {suggestion(key, known)}" for key in given or () if key not in known}:
        raise ArgumentError(cls.__name__, unknown)
    return cls(**(given or {}))
