"""A `Document` is a recipe as it was written, with its overrides and the mistakes found in it so far."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trainkit import errors
from trainkit.data.opening import missing_file
from trainkit.errors import ArgumentError, InputError, RunError, brief, place_in_user_code
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.yaml_text import Key
from trainkit.support.shell import command_line

_MOST_PROBLEMS_SHOWN = 40
_IN_YAML = {"True": "true", "False": "false", "None": "null"}


class RecipeError(InputError):
    """A recipe has mistakes. The message lists all that were found."""


class Reported(Exception):
    """A mistake was reported, and nothing that depends on it can be known."""


def describe_failure(error: BaseException) -> str:
    """Describe an error in the user's code by its type, message and place."""
    return f"{type(error).__name__}: {error}{place_in_user_code(error)}"


def in_yaml_words(message: str) -> str:
    """Spell Python's True, False and None in a message as YAML does. Text in quotes is the user's, and stays."""
    return re.sub(r"(?<!\w)'[^']*'|\w+", lambda word: _IN_YAML.get(word[0], word[0]), message)


def parts_of_key(name: str) -> list[str]:
    """Split an override's key, such as model.layers[0].bias, into its parts."""
    return re.sub(r"\[(-?[0-9]+)\]", r".\1", name.strip()).split(".")


class Document:
    """This holds a recipe's values in `data`, and collects mistakes so that they can be reported together.

    `name` is what messages call the recipe, and paths in it are relative to `folder`. Each override is
    `key.path=value`.
    """

    def __init__(self, text: str, name: str, folder: Path, overrides: Sequence[str] = ()) -> None:
        self.text, self.name, self.folder = text, name, folder
        self.overridden: list[Key] = []
        self.runs_own_code = False
        self._problems: list[tuple[Key, int, str]] = []
        try:
            parsed = yaml_text.Parsed(text)
        except yaml_text.Unreadable as error:
            raise RecipeError(f"{name}:{error.line}: {error.problem}") from None
        if not isinstance(parsed.value, dict):
            found = "is empty" if parsed.value is None else f"holds {brief(parsed.value)}"
            raise RecipeError(f"{name}:1: a recipe is a mapping with the keys `model` and `data`, and this {found}")
        self.data: dict[str, Any] = parsed.value
        self._lines = parsed.lines
        for key, line, first in parsed.repeated:
            self._problems.append((key, line, f"is repeated: it is on line {first} too. Keep one"))
        # Whole sections first, so that `optimizer.lr=0.1 optimizer=SGD` keeps its rate.
        for override in sorted(overrides, key=lambda text: len(re.findall(r"[.\[]", text.partition("=")[0]))):
            self._override(override)

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str] = ()) -> "Document":
        """Read a recipe's file, and apply the overrides."""
        if not os.path.exists(path):
            raise missing_file(path)
        if path.is_dir() or path.suffix == ".safetensors":
            resume = command_line("trainkit", "resume", path)
            raise RecipeError(f"{path} is not a recipe; give a YAML file. To go on with a run: {resume}")
        try:
            with path.open("rb") as file:
                content = file.read(yaml_text.LARGEST_FILE + 1)
        except OSError as error:
            raise RecipeError(f"cannot read {path}: {error.strerror}") from None
        if len(content) > yaml_text.LARGEST_FILE:
            raise RecipeError(f"{path} is larger than the limit for a recipe, 256 KiB; use `repeat` for like layers")
        return cls(yaml_text.text_of(content, str(path)), str(path), path.parent, overrides)

    def _override(self, override: str) -> None:
        name, equals, text = override.partition("=")
        parts = parts_of_key(name)
        if not equals or not all(parts) or len(parts) > yaml_text.DEEPEST_NESTING:
            raise RecipeError(f"{brief(override)} is not an override; write key.path=value, such as optimizer.lr=0.01")
        try:
            value = yaml_text.Parsed(text).value
        except yaml_text.Unreadable as error:
            raise RecipeError(f"command line: {name}: {error.problem}") from None
        holder: Any = self.data
        key: Key = ()
        while parts:
            slot: Any = self._slot(holder, parts.pop(0), name)
            key += (slot,)
            inner = holder[slot] if isinstance(holder, list) else holder.get(slot)
            if key[0] == "model" and slot != "layers" and isinstance(inner, list) and parts[:1] == ["layers"]:
                del parts[0]  # the list stands for `layers`, which is what messages and stored recipes call it
            if parts:
                if not isinstance(inner, dict | list):  # a bare name, such as `optimizer: SGD`, takes arguments too
                    named = {"policy" if key == ("precision",) else "type": inner} if isinstance(inner, str) else {}
                    holder[slot] = named
                holder = holder[slot]
        holder[key[-1]] = value
        self.overridden.append(key)

    @staticmethod
    def _slot(holder: Any, part: str, name: str) -> str | int:
        """Return the dict key or list index that one part of the override `name` stands for."""
        if not isinstance(holder, list):
            return part
        if not re.fullmatch(r"-?[0-9]{1,9}", part) or not -len(holder) <= int(part) < len(holder):
            raise RecipeError(f"command line: {name}: {part!r} is no place in a list of {len(holder)}; count from 0")
        return int(part) % len(holder)

    def is_overridden(self, key: Key) -> bool:
        """Return whether the value at `key` comes from an override."""
        written = self._as_written(key)
        return any(written[: len(given)] == given for given in self.overridden)

    def _as_written(self, key: Key) -> Key:
        """Leave out the parts of `key` that are only implied: `layers` before a list, and 0 for a lone item."""
        holder: Any = self.data
        written: Key = ()
        for part in key:
            if part == ("layers" if isinstance(holder, list) else 0):
                continue
            written += (part,)
            if isinstance(holder, list):
                holder = holder[part] if isinstance(part, int) and part < len(holder) else None
            else:
                holder = holder.get(part) if isinstance(holder, dict) else None
        return written

    def path(self, text: str, key: Key) -> Path:
        """Return the path `text`, relative to the recipe. One from an override is tried in the current folder first."""
        path = Path(os.path.expanduser(text if os.path.exists(self.folder / text) else text.replace("\\", "/")))
        beside_recipe = self.folder / path
        typed_here = self.is_overridden(key) and (os.path.exists(path) or not os.path.exists(beside_recipe))
        return path if typed_here else beside_recipe

    def _line_of(self, key: Key) -> int:
        """Return the line of `key`, or of the nearest key above it that is written. The command line is 0."""
        in_file: Key = ()
        for part in (written := self._as_written(key)):
            if (*in_file, part) not in self._lines:
                break
            in_file += (part,)
        is_implied = in_file != written and any(given[: len(written)] == written for given in self.overridden)
        return 0 if self.is_overridden(key) or is_implied else self._lines[in_file]

    def report(self, key: Key, message: str) -> None:
        """Record a mistake at `key`, for `raise_problems` to show."""
        if (problem := (key, self._line_of(key), message)) not in self._problems:
            self._problems.append(problem)

    def report_arguments(self, key: Key, problems: dict[str, str]) -> None:
        """Record mistakes in the arguments of the component at `key`. `problems` has a message for each name."""
        for name, message in problems.items():
            self.report((*key, name), in_yaml_words(message))

    @contextlib.contextmanager
    def blaming(self, key: Key) -> Iterator[None]:
        """Record an error in this block as a mistake at `key`. It ends the block, but not the search for others."""
        try:
            yield
        except InputError as error:
            place = place_in_user_code(error) if self.runs_own_code else ""
            if isinstance(error, ArgumentError) and not place:
                self.report_arguments(key, error.problems)
            else:
                self.report(key, f"{error}{place}")
        except Exception as error:
            if isinstance(error, RunError | Reported) or not self.runs_own_code:  # then the recipe is not at fault
                raise
            self.report(key, f"your code failed with {describe_failure(error)}")

    def is_sound(self, *key: str | int) -> bool:
        """Return whether no mistake was found at or under `key`."""
        return not any(found[: len(key)] == key for found, _, _ in self._problems)

    def raise_problems(self) -> None:
        """Raise a RecipeError with the recorded mistakes in the order of their lines, if there are any."""
        lines = [
            f"{f'{self.name}:{line}' if line else 'command line'}: {'.'.join(map(str, key))}: {message}"
            for key, line, message in sorted(self._problems, key=lambda problem: problem[1])
        ]
        count = len(lines)
        if count > _MOST_PROBLEMS_SHOWN:
            lines[_MOST_PROBLEMS_SHOWN:] = ["and more"]
        if count > 1:
            lines.insert(0, f"the recipe has {count} mistakes")
        if lines:
            raise RecipeError(errors.lines(*lines))
