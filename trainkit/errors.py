"""The errors that trainkit raises on purpose, and the pieces that their messages are made of."""

import difflib
import os
import traceback
from collections.abc import Iterable


class InputError(ValueError):
    """The user's arguments, recipe, data or files are wrong. Commands exit with 2."""


class ShapeError(InputError, RuntimeError):
    """Shapes or dtypes do not fit together. It is a RuntimeError too, as in PyTorch."""

    layer = ""

    def inside(self, name: str) -> None:
        """Each container that the error passes through adds its part of the layer's name."""
        self.layer = f"{name}.{self.layer}" if self.layer else name

    def __str__(self) -> str:
        return f"layer {self.layer}: {super().__str__()}" if self.layer else super().__str__()


class ArgumentError(InputError):
    """Arguments are out of range. `problems` has a message for each one's name."""

    def __init__(self, owner: str, problems: dict[str, str]) -> None:
        self.owner, self.problems = owner, problems
        super().__init__(f"{owner}: " + "; ".join(f"{name} {message}" for name, message in problems.items()))

    def __reduce__(self) -> tuple[type, tuple[str, dict[str, str]]]:
        return type(self), (self.owner, self.problems)


class RunError(RuntimeError):
    """A run that had started could not go on. Commands exit with 1."""


def suggestion(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {listing(sorted(by_lower_case.values()), 60)}." if by_lower_case else "It takes none."


def listing(items: Iterable[object], most: int = 8) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def brief(value: object) -> str:
    """A value as a message shows it."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def printable(text: str) -> str:
    """Text from a file, with its control codes spelled out so that they cannot act on a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def place_in_user_code(error: BaseException) -> str:
    """The user's innermost line on the error's way, for a message that shows no traceback."""
    libraries = os.path.dirname(__file__) + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries) and "site-packages" not in frame.filename:
            return f" (at {frame.filename}:{frame.lineno}, in {frame.name})"
    return ""
