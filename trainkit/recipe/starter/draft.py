"""A `Draft` collects the parts of a first recipe, and writes them as YAML with comments."""

import json
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from trainkit.data.kinds.base import Location
from trainkit.errors import InputError, as_given, brief, printable
from trainkit.recipe.text import yaml_text


class Images(NamedTuple):
    """These are the facts about the data that decide the size of a network for images."""

    samples: int
    shape: tuple[int, ...]  # after resizing
    outputs: int


@dataclass
class Draft:
    """A draft is a recipe in the making. Each list holds a section's lines of YAML, and `other` the top level's."""

    about: list[str]
    train: Location
    val: Location | float
    test: Location | None = None
    splits_by_column: bool = False
    model: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    transforms: list[str] = field(default_factory=list)
    augment: list[str] = field(default_factory=list)
    other: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    monitor: str = "val_loss"
    rate: float = 3e-3
    weight_decay: float = 0.05
    epochs: int = 10
    batch_size: int = 32
    images: Images | None = None
    reads_image_files: bool = False
    model_comment: str = "each layer's input size is inferred; `trainkit summary THIS_FILE` shows the shapes"
    dropout_setting: str = "Dropout's p"
    betas: list[float] | None = None
    optimizer: list[str] = field(default_factory=list)  # without any, AdamW gets `rate`, `weight_decay` and `betas`
    schedule: str = "OneCycleLR"

    def text(self, folder: Path) -> str:
        """Return the recipe as the text of a file in this folder."""
        data = list(self.data)
        if self.test is not None:
            data.insert(0, f"test: {_location(self.test, folder)}  # scored once, when the run ends")
        if self.transforms:
            data += ["transforms:  # for every input; stored with the model", *_indented(self.transforms)]
        if self.augment:
            data += ["augment:  # in training only", *_indented(self.augment)]
        if isinstance(self.val, float):
            val = f"{self.val}  # this share of train is set aside; or give other data like it"
        else:
            is_test = re.search(r"(^|:)test", Path(self.val).name.lower())
            note = "  # it picks the best epoch; write 0.1 to keep it unseen" if is_test else ""
            val = _location(self.val, folder) + note
        lines = [
            *(with_comment("", sentence) for sentence in self.about),
            "# Train with `trainkit fit THIS_FILE`. Overrides try other values: fit.epochs=50 optimizer.lr=1e-3",
            "seed: 0  # the same seed gives the same weights",
            "",
            "data:  # paths are relative to this file",
            f"  train: {_location(self.train, folder)}",
            f"  val: {val}",
            *_indented(data),
            "",
            f"model:  # {self.model_comment}",
            *_indented(self.model),
            "",
            *self.other,
            f"metrics: [{', '.join(self.metrics)}]",
            *self._optimizer_section(),
            f"schedule: {self.schedule}  # the rate rises to lr, then falls to nearly 0 by the last epoch",
            f"fit: {{epochs: {self.epochs}, batch_size: {self.batch_size}}}",
            f"checkpoint: {{monitor: {self.monitor}}}  # picks the epoch that evaluate and predict use",
        ]
        return "\n".join(lines) + "\n"

    def _optimizer_section(self) -> list[str]:
        if self.optimizer:
            return ["optimizer:", *_indented(self.optimizer)]
        betas = f", betas: {self.betas}" if self.betas else ""
        return [
            f"# If training scores are far better than validation's, raise weight_decay or {self.dropout_setting}.",
            f"optimizer: {{type: AdamW, lr: {self.rate}, weight_decay: {self.weight_decay}{betas}}}",
        ]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def with_comment(line: str, comment: str) -> str:
    """Add a comment to a line of YAML. It may hold names from the data, which must not end the line."""
    return (f"{line}  # " + printable(comment).replace("\n", "\\n")).removeprefix("  ") if comment else line


def as_yaml(value: Any) -> str:
    """Return a value as YAML on one line. Text gets quotes unless it is a plain name or path."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return f"[{', '.join(map(as_yaml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z_./][\w./-]*(:[a-z]+)?", value) and yaml_text.scalar(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()


def _location(location: Location, folder: Path) -> str:
    """Return a path relative to the recipe's folder, so that a project can move, unless the two share no folder."""
    if isinstance(location, str):
        return as_yaml(location)
    location = Path(as_given(str(location)))
    path, folder = location.parent.resolve() / location.name, folder.resolve()  # as `..` follows links
    text = (Path(os.path.relpath(path, folder)) if path.parts[:2] == folder.parts[:2] else path).as_posix()
    if re.search("[\\ud800-\\udfff]", text):  # Python's stand-ins for bytes that are no text
        raise InputError(f"the path {brief(text)} is not valid Unicode, so no recipe can hold it; rename it")
    return as_yaml(f"./{text}" if text.startswith("~") else text)
