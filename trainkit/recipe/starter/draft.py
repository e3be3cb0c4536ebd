"""A recipe in the making, and its text with comments."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from trainkit.errors import InputError, printable
from trainkit.recipe.text import yaml_text

Location = str | Path
"""A built-in data set's name, or a path."""

_IMBALANCE = 3  # the commonest class's samples over the rarest one's


class Images(NamedTuple):
    samples: int
    shape: tuple[int, ...]  # after resizing
    outputs: int


@dataclass
class Draft:
    """`model`, `data` and `other` are lines of YAML: of those two sections, and of the top level."""

    about: list[str]
    train: Location
    val: Location | float
    model: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    other: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    monitor: str = "val_loss"
    rate: float = 3e-3
    weight_decay: float = 0.05
    epochs: int = 10
    batch_size: int = 32
    images: Images | None = None

    def score_classes(self, counts: Sequence[int]) -> None:
        present = [count for count in counts if count]
        if len(present) < 2:
            raise InputError(f"{self.train} has one class only, so there is nothing to tell apart; it needs two")
        self.metrics = ["accuracy"]
        if max(present) >= _IMBALANCE * min(present):
            self.metrics.append("balanced_accuracy")
            self.other.append("# loss: {weight: balanced}  # some classes are rare: this makes all count equally")

    def text(self, folder: Path) -> str:
        if isinstance(self.val, float):
            val = f"{self.val}  # this share of train is set aside; or give other data like it"
        else:
            is_test = re.search(r"(^|:)test", Path(self.val).name.lower())
            note = "  # it picks the best epoch; write 0.1 to keep it unseen" if is_test else ""
            val = _location(self.val, folder) + note
        lines = [
            *map(comment, self.about),
            "# Train with `trainkit fit THIS_FILE`. Overrides try other values: fit.epochs=50 optimizer.lr=1e-3",
            "seed: 0  # the same seed gives the same weights",
            "",
            "data:  # paths are relative to this file",
            f"  train: {_location(self.train, folder)}",
            f"  val: {val}",
            *(f"  {line}" for line in self.data),
            "",
            "model:  # each layer's input size is inferred; `trainkit summary THIS_FILE` shows the shapes",
            *(f"  {line}" for line in self.model),
            "",
            *self.other,
            *([f"metrics: [{', '.join(self.metrics)}]"] if self.metrics else []),
            "# If training scores are far better than validation's, raise weight_decay or Dropout's p.",
            f"optimizer: {{type: AdamW, lr: {self.rate}, weight_decay: {self.weight_decay}}}",
            "schedule: OneCycleLR  # the rate rises to lr, then falls to nearly 0 by the last epoch",
            f"fit: {{epochs: {self.epochs}, batch_size: {self.batch_size}}}",
            f"checkpoint: {{monitor: {self.monitor}}}  # picks the epoch that evaluate and predict use",
        ]
        return "\n".join(lines) + "\n"


def validation_share(samples: int) -> float:
    return 0.2 if samples < 10_000 else 0.1


def comment(text: str) -> str:
    """Names from the data must not end the line."""
    return "# " + printable(text).replace("\n", "\\n")


def quoted(text: str) -> str:
    if re.fullmatch(r"[A-Za-z_./][\w./-]*(:[a-z]+)?", text) and yaml_text.scalar(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def _location(location: Location, folder: Path) -> str:
    """Relative, so that a project can move; absolute if the two share no folder. `..` follows links, so we do too."""
    if isinstance(location, str):
        return quoted(location)
    path, folder = location.parent.resolve() / location.name, folder.resolve()
    if path.parts[:2] != folder.parts[:2]:
        return quoted(path.as_posix())
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return quoted(f"./{relative}" if relative.startswith("~") else relative)
