"""What the writer of a wrong name or value probably meant."""

import re
from collections.abc import Iterable
from typing import Any

from trainkit.errors import suggestion

# Names from Keras and from other tools' files, which no spelling distance would find.
_OUR_NAMES = {
    "dense": "Linear",
    "globalaveragepooling2d": "AdaptiveAvgPool2d",
    "filters": "out_channels",
    "units": "out_features",
    "pool_size": "kernel_size",
    "rate": "p",
    "learning_rate": "lr",
    "test": "val",
    "validation": "val",
    "validation_split": "val",
    "criterion": "loss",
    **dict.fromkeys(("name", "class", "kind", "_target_"), "type"),
}
_PLAIN_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false", "none": "null"}
_GLUED = re.compile(r"([A-Za-z_]+)(?::(?=[^ ])| *= *)(.+)")


def nearest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the one of `choices` that `name` stands for, or lists them."""
    choices, word = list(choices), name.lower()
    if word == "none":
        return "To have none, write null."
    if word == "totensor":
        return "Leave it out: uint8 pixels are scaled to 0-1 already."
    if word.isdecimal():
        return "A comma ends a value; write decimals with a point, and lists in [brackets]."
    if glued := _GLUED.fullmatch(name[:100]):
        return f"Write `{glued[1]}: {glued[2]}`, with a colon and a space."
    longer = [choice for choice in choices if len(word) > 2 and choice.lower().startswith(word)]
    meant = [_OUR_NAMES[word]] if _OUR_NAMES.get(word) in choices else longer
    return f"Did you mean {meant[0]!r}?" if len(meant) == 1 else suggestion(name, choices)


def respelling(value: Any) -> str:
    """The end of a message about a value that was refused: how YAML spells it, if that is the trouble."""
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
