"""This module guesses what the writer of a wrong name or value meant."""

import re
from collections.abc import Collection
from typing import Any

from trainkit.errors import closest, suggestion
from trainkit.support.other_names import our_name_for

_PLAIN_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false", "none": "null"}
_GLUED = re.compile(r"([A-Za-z_]+)(?::(?=[^ ])| *= *)(.+)")


def meant_by(name: str, choices: Collection[str]) -> str | None:
    """Return the one of `choices` that `name` stands for: another tool's name for it, its start, or a misspelling."""
    word = name.lower()
    if ours := our_name_for(name, choices):
        return ours
    longer = [choice for choice in choices if len(word) > 2 and choice.lower().startswith(word)]
    shortest = min(longer, key=len, default="")
    # "cosine" stands for CosineAnnealingLR, of which the other schedules that start so are variants.
    if longer and all(choice.startswith(shortest.removesuffix("LR")) for choice in longer):
        return shortest
    return closest(name, choices)


def nearest(name: str, choices: Collection[str], after_list: str = "") -> str:
    """Return a sentence that says what to write in place of `name`. If it lists the choices, `after_list` follows."""
    word = name.lower()
    if word == "none":
        return "To have none, write null."
    if word.isdecimal():
        return "A comma ends a value; write decimals with a point, and lists in [brackets]."
    if glued := _GLUED.fullmatch(name[:100]):
        return f"Write `{glued[1]}: {glued[2]}`, with a colon and a space."
    meant = meant_by(name, choices)
    return f"Did you mean {meant!r}?" if meant else suggestion(name, choices) + after_list


def respelling(value: Any) -> str:
    """Return how YAML spells a refused value, to end the message about it, or "" if spelling is not the trouble."""
    if isinstance(value, float) and value.is_integer() and 1 <= value < 1e15:
        return f". If it counts something, write {int(value)}"
    text = value.strip() if isinstance(value, str) and len(value) < 100 else ""
    if text.lower() in _PLAIN_WORDS:
        return f". That is text in YAML; write {_PLAIN_WORDS[text.lower()]}"
    if re.fullmatch(r"[-+]?[0-9.]+(e[-+]?[0-9]+)?|true|false|null", text.lower()) and text.count(".") < 2:
        return ". That is text; write it without quotes"
    if re.fullmatch(r"[0-9][0-9.,_ %]*", text):
        return ". That is text; write a number such as 1000 or 0.1, and a list in [brackets]"
    if text.startswith("("):
        return ". Write a list in square brackets, such as [3, 3]"
    if glued := _GLUED.fullmatch(text):
        return f". Write `{glued[1]}: {glued[2]}`, with a colon and a space"
    return ""
