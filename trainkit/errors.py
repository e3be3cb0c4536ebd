"""This module has the errors that trainkit raises on purpose, and the pieces that their messages are made of."""

import difflib
import os
import re
import traceback
from collections.abc import Iterable


class InputError(ValueError):
    """The user's arguments, recipe, data or files are wrong. Commands exit with 2."""


class ShapeError(InputError, RuntimeError):
    """Shapes or dtypes do not fit together. It is a RuntimeError too, as in PyTorch.

    The message may come in pieces, with the input's shape as one of them: ShapeError("... got ", x.shape, "; do this").
    A recipe can then write that shape in its own way.
    """

    layer = ""

    def inside(self, name: str) -> None:
        """Put a container's name for the layer in front of `layer`. Each container that the error leaves calls this."""
        self.layer = f"{name}.{self.layer}" if self.layer else name

    def __str__(self) -> str:
        message = "".join(map(str, self.args))
        return f"layer {self.layer}: {message}" if self.layer else message


class ArgumentError(InputError):
    """Arguments are out of range. `problems` has a message for each one's name."""

    def __init__(self, owner: str, problems: dict[str, str]) -> None:
        self.owner, self.problems = owner, problems
        super().__init__(f"{owner}: " + "; ".join(f"{name} {message}" for name, message in problems.items()))

    def __reduce__(self) -> tuple[type, tuple[str, dict[str, str]]]:
        return type(self), (self.owner, self.problems)


class FolderUnavailable(InputError):
    """A run cannot begin, as its folder is in use or cannot be written."""


class OtherSpelling(InputError, TypeError, AttributeError):
    """An argument or a method has Keras's name, and not ours. It is also the error that Python would have raised."""


class RunError(RuntimeError):
    """A run that had started could not go on. Commands exit with 1."""


class Diverged(RunError):
    """A run's loss or weights became NaN or infinite."""


class FolderError(RunError):
    """A run could not write in its folder, which is no fault of its settings."""


def closest(name: object, choices: Iterable[str]) -> str | None:
    """Return the one of `choices` that `name` is probably a misspelling of, or None if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggestion(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the one of `choices` that is closest to `name`, or else lists them."""
    choices = sorted(set(choices))
    if meant := closest(name, choices):
        return f"Did you mean {meant!r}?"
    return f"Choose from: {listing(choices, 60)}." if choices else "It takes none."


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    texts = [str(item) for item in items]
    return one_line(", ".join(texts[:most])) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def brief(value: object) -> str:
    """Return the repr of `value`, cut to a length that suits a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def printable(text: str) -> str:
    """Spell out the control codes in `text`, so that text from a file cannot act on a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def one_line(text: object) -> str:
    """Spell out line breaks and tabs as well, so that a name or a path cannot pass for a line of ours."""
    return printable(str(text)).replace("\n", "\\n").replace("\t", "\\t")


class Lines(str):
    """This is a message that is fit for a terminal: it is printable, and its line breaks are meant."""


def lines(*parts: str) -> Lines:
    """Return a message with each part on a new line.

    Within a part, a break counts only before an indented line, as in a list. Any other is taken for the user's text.
    """
    shown = (part if isinstance(part, Lines) else re.sub(r"\n(?!  )", r"\\n", printable(part)) for part in parts)
    return Lines("\n".join(shown))


def has_lines(error: BaseException) -> bool:
    """Say whether the line breaks in the error's message are meant."""
    return bool(error.args) and isinstance(error.args[0], Lines)


def place_in_user_code(error: BaseException) -> str:
    """Return " (at file:line, in function)" for the user's innermost line in the traceback, or "" if it has none."""
    libraries = os.path.dirname(__file__) + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries) and "site-packages" not in frame.filename:
            return f" (at {frame.filename}:{frame.lineno}, in {frame.name})"
    return ""


_originals: dict[str, str] = {}


def stand_in_for(original: os.PathLike[str], copy: os.PathLike[str]) -> None:
    """Record that the folder `copy` in the cache is read in place of the user's archive, which messages should name."""
    _originals[os.fspath(copy)] = as_given(os.fspath(original))  # one archive may lie in another


def as_given(text: str) -> str:
    """Return a path or a message with each archive's name in place of its unpacked copy's."""
    for copy, original in tuple(_originals.items()):
        if copy in text:
            text = type(text)(text.replace(copy, original))
    return text
