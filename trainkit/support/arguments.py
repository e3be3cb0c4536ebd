"""Checking arguments from their annotations, for Python callers and recipes alike.

@checked
def __init__(self, out_features: Count, p: Probability = 0.5) -> None: ...
"""

import functools
import inspect
import math
import numbers
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast

import numpy as np

from trainkit.errors import ArgumentError, InputError, brief, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])

LARGEST_SIZE = 2**31 - 1
_LARGEST_FLOAT32 = 3.4028234663852886e38
_UNCHANGING = int, float, bool, str, type(None)


@dataclass(frozen=True)
class Rule:
    """What an argument must be, and how to bring it into its usual form."""

    expected: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value

    def or_none(self) -> "Rule":
        return Rule(
            f"{self.expected}, or None",
            lambda value: value is None or self.accepts(value),
            lambda value: None if value is None else self.convert(value),
        )


def is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def is_real(value: Any) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def whole(least: int, most: int = LARGEST_SIZE) -> Rule:
    expected = f"a whole number from {least:,} to {most:,}"
    return Rule(expected, lambda value: is_whole(value) and least <= value <= most, int)


def real(expected: str, condition: Callable[[float], bool] = lambda value: True) -> Rule:
    return Rule(expected, lambda value: is_real(value) and abs(value) <= _LARGEST_FLOAT32 and condition(value), float)


def one_of(*choices: Any) -> Rule:
    expected = " or ".join(map(repr, choices))
    return Rule(expected, lambda value: isinstance(value, str | int | float | None) and value in choices)


def several(item: Rule, length: int | None = None, single: bool = True) -> Rule:
    """A list of items, as a tuple. With `single`, one item stands for all of them."""

    def accepts(value: Any) -> bool:
        if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
            return length in (None, len(value)) and all(map(item.accepts, value))
        return single and item.accepts(value)

    def convert(value: Any) -> tuple[Any, ...]:
        if isinstance(value, list | tuple | np.ndarray):
            return tuple(map(item.convert, value))
        return (item.convert(value),) * (length or 1)

    items = f"a list of {length or 'values'}, each {item.expected}"
    return Rule(f"{item.expected}, or a list of {length or 'them'}" if single else items, accepts, convert)


def either(first: Rule, second: Rule) -> Rule:
    return Rule(
        f"{first.expected}, or {second.expected}",
        lambda value: first.accepts(value) or second.accepts(value),
        lambda value: (first if first.accepts(value) else second).convert(value),
    )


def only(value: Any, reason: str) -> Rule:
    """For an argument of PyTorch's that has one supported value."""
    return Rule(f"{value!r} ({reason})", one_of(value).accepts)


FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_), bool)
NUMBER = real("a finite number")
POSITIVE = real("a number above 0", lambda value: value > 0)
NON_NEGATIVE = real("a number of 0 or more", lambda value: value >= 0)
PROBABILITY = real("a number from 0 to 1", lambda value: 0 <= value <= 1)
DECAY = real("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)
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
Bound = Annotated[float, Rule("a number", lambda value: is_real(value) and not math.isnan(value), float)]
SizePair = Annotated[Any, several(whole(1), 2)]
PaddingPair = Annotated[Any, several(whole(0), 2)]


def rules_of(function: Callable[..., Any]) -> dict[str, Rule]:
    return {
        name: extra
        for name, parameter in inspect.signature(function).parameters.items()
        if typing.get_origin(parameter.annotation) is Annotated
        for extra in parameter.annotation.__metadata__
        if isinstance(extra, Rule)
    }


def problems_with(rules: dict[str, Rule], values: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"must be {rules[name].expected}, got {brief(value)}"
        for name, value in values.items()
        if name in rules and not rules[name].accepts(value)
    }


def checked(function: Function) -> Function:
    """Check and convert the arguments that have a rule, defaults too, and report all mistakes at once."""
    parameters, rules = inspect.signature(function).parameters, rules_of(function)
    names = [name for name, item in parameters.items() if item.kind is item.POSITIONAL_OR_KEYWORD]
    positions = {name: names.index(name) if name in names else math.inf for name in rules}
    defaults = {name: parameters[name].default for name in rules}
    defaults = {name: rules[name].convert(value) for name, value in defaults.items() if value is not inspect._empty}
    latest: dict[str, tuple[Any, Any]] = dict.fromkeys(rules, (inspect._empty, None))  # given, and converted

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
                owner = type(args[0]).__name__ if function.__name__ == "__init__" else function.__name__
                raise ArgumentError(owner, problems_with(rules, dict(zip(names, args, strict=False)) | kwargs))
        return function(*values, **kwargs)

    return cast(Function, call)


class Configured:
    """An object that keeps each constructor argument in an attribute of the same name."""

    _never_stored: tuple[str, ...] = ()  # arguments that act on the world outside, which a file must not direct

    def arguments(self) -> dict[str, Any]:
        """What the constructor would take to build this again."""
        cls: type = type(self)
        names = (name for name in parameters_of(cls) if name not in self._never_stored)
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def describe_arguments(self) -> str:
        """Those that are not the default, as they would be typed."""
        cls: type = type(self)
        parameters, rules, shown = parameters_of(cls), rules_of(type(self).__init__), []
        for name, value in self.arguments().items():
            default = parameters[name].default
            if default is not inspect._empty and name in rules:
                default = rules[name].convert(default)
            if isinstance(value, int | float | str | tuple | None) and value != default:
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe_arguments()})"


@functools.lru_cache(512)
def parameters_of(cls: type) -> dict[str, inspect.Parameter]:
    """The constructor's named parameters."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    return {item.name: item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}


def configured(cls: Any, given: Any) -> Any:
    """An instance of `cls`, from one or from a dict of its arguments."""
    if isinstance(given, cls):
        return given
    if not isinstance(given, Mapping | None):
        raise InputError(f"expected a {cls.__name__} or a dict of its arguments, got {brief(given)}")
    known = parameters_of(cls)
    if unknown := {key: f"is not a setting. {suggestion(key, known)}" for key in given or () if key not in known}:
        raise ArgumentError(cls.__name__, unknown)
    return cls(**(given or {}))
