"""This module reads the `KEY=SPACE` arguments of a sweep. A space is a list of values, or a range of numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainkit.errors import InputError, brief, listing
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import parts_of_key

_FORMS = "a,b,c or 0.1..0.5 or log:1e-4..1e-1 or int:1..4"
_LARGEST_BOUND = 1e38


@dataclass(frozen=True)
class Choices:
    """This is a list of values, each as the YAML text of an override."""

    texts: tuple[str, ...]

    @property
    def size(self) -> float:
        """This is the number of values."""
        return len(self.texts)

    @property
    def extremes(self) -> tuple[str, ...]:
        """If a recipe takes these values, it takes all."""
        return self.texts

    def __str__(self) -> str:
        return ",".join(self.texts)


@dataclass(frozen=True)
class Range:
    """This is all numbers, or all whole numbers, from `low` to `high` with both ends."""

    low: float
    high: float
    is_log: bool
    is_whole: bool

    @property
    def size(self) -> float:
        """This is the number of values."""
        return self.high - self.low + 1 if self.is_whole else math.inf

    @property
    def extremes(self) -> tuple[str, ...]:
        """If a recipe takes these values, it probably takes all."""
        return repr(self.low), repr(self.high)

    def rounded(self, value: float) -> float:
        """Drop the digits that are under a thousandth of the range, and that a CPU's last bits could change."""
        if self.is_whole:
            return value
        scale = min(self.high - self.low, value) if self.is_log else self.high - self.low
        return min(max(round(value, 3 - math.floor(math.log10(scale))), self.low), self.high)

    def __str__(self) -> str:
        return f"{'log:' if self.is_log else ''}{'int:' if self.is_whole else ''}{self.low!r}..{self.high!r}"


Space = Choices | Range
Point = dict[str, str]
"""A point has the YAML text of one value for each swept key."""


def size_of(spaces: Mapping[str, Space]) -> float:
    """Return how many points the spaces make, which is infinite with a range of fractions."""
    return math.prod(space.size for space in spaces.values())


def overrides_of(point: Point) -> list[str]:
    """Return a point as arguments such as optimizer.lr=0.1."""
    return [f"{key}={text}" for key, text in point.items()]


def read_spaces(arguments: Sequence[str]) -> tuple[dict[str, Space], list[str]]:
    """Return the space of each swept key, and the arguments with one value, which are overrides for all trials."""
    spaces, overrides, seen = {}, [], set()
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals or not all(parts := tuple(parts_of_key(key))):
            raise InputError(f"{brief(argument)} is not KEY=SPACE; write one such as optimizer.lr=log:1e-4..1e-1")
        if parts in seen:
            raise InputError(f"{key} is given twice; list all its values in one argument, as in {key}=a,b")
        seen.add(parts)
        try:
            space = _range(text.strip()) or _choices(text.strip())
        except InputError as error:
            raise InputError(f"{key}={brief(text)[1:-1]}: {error}") from None
        if space is None:
            overrides.append(argument)
        else:
            spaces[key.strip()] = space
    if not spaces:
        raise InputError(f"there is nothing to sweep; give some key a space, which is {_FORMS}")
    return spaces, overrides


def _range(text: str) -> Range | None:
    prefix = re.match(r"(log:int:|int:log:|log:|int:)?", text)[0]  # type: ignore[index]
    low, dots, high = text.removeprefix(prefix).partition("..")
    ends = [yaml_text.scalar(end.strip()) for end in (low, high)]
    numbers = [end for end in ends if type(end) in (int, float)]
    if not prefix and not (dots and numbers):  # such as the path ../data
        return None
    if len(numbers) < 2 or "..." in text:
        raise InputError(f"a range has a number at each end, with a point for decimals. A space is {_FORMS}")
    is_log, is_whole = "log" in prefix, "int" in prefix
    if not -_LARGEST_BOUND <= numbers[0] < numbers[1] <= _LARGEST_BOUND:
        raise InputError("a range goes from a lower number to a higher one, and both are finite")
    if is_log and numbers[0] <= 0:
        raise InputError("a log: range starts above 0")
    if is_whole and not all(type(number) is int and abs(number) <= 2**53 for number in numbers):
        raise InputError("an int: range has a whole number at each end, of at most 2**53")
    first, last = numbers if is_whole else map(float, numbers)
    return Range(first, last, is_log, is_whole)


def _choices(text: str) -> Choices | None:
    if "," not in text:
        return None
    try:
        values = yaml_text.Parsed(f"[{text}]").value
    except yaml_text.Unreadable as error:
        raise InputError(error.problem) from None
    if text.endswith(",") or not isinstance(values, list):
        raise InputError("a value is missing; put no space after a comma, or quote the whole argument")
    texts = tuple(map(yaml_text.on_one_line, values))
    if repeated := [item for place, item in enumerate(texts) if item in texts[:place]]:
        raise InputError(f"it lists {listing(repeated, 3)} twice")
    return Choices(texts) if len(texts) > 1 else None
