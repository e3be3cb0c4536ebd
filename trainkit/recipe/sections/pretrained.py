"""This module applies `model.weights` and `model.trainable`, and finds the transforms that go with the weights."""

import math
import os
from pathlib import Path
from typing import Any

from trainkit import data, nn
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief
from trainkit.history.run_folder import RunFolder
from trainkit.models.base import WEIGHTS
from trainkit.models.weights import load_weights
from trainkit.recipe.sections.model import MODEL_KEYS
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import Document, in_yaml_words
from trainkit.support import hub
from trainkit.support.notices import warn

_WEIGHTS, _TRAINABLE = ("model", "weights"), ("model", "trainable")


class StartingWeights:
    """A recipe's model starts from these weights. They stay unread if the folder `resumed` holds a run."""

    def __init__(self, document: Document, resumed: Path | None) -> None:
        section = document.data.get("model")
        given = MODEL_KEYS | (section if isinstance(section, dict) else {})
        self._document, self._trainable = document, given["trainable"]
        self._run = resumed if resumed is not None and RunFolder(resumed).holds_run() else None
        self.weights: str | None = given["weights"]
        if not WEIGHTS.accepts(self.weights):
            document.report(_WEIGHTS, in_yaml_words(f"must be {WEIGHTS.expected}, got {brief(self.weights)}"))
            self.weights = None
        elif self.weights is not None and not hub.is_on_hub(self.weights):
            self.weights = os.path.abspath(document.path(self.weights, _WEIGHTS))

    def transforms(self, train: Source) -> list[Any]:
        """Return the transforms that the weights were trained with, for a recipe that gives none."""
        if self.weights is not None and hub.is_on_hub(self.weights):
            with self._document.blaming(_WEIGHTS):
                return _stored_transforms(self._run) if self._run else _published_transforms(self.weights, train)
        return []

    def apply_to(self, model: nn.Module) -> None:
        """Load the weights into the model, and freeze what is not to be trained."""
        if self.weights is not None and self._run is None and self._document.is_sound(*_WEIGHTS):
            with self._document.blaming(_WEIGHTS):
                load_weights(model, self.weights)
        if self._trainable not in (MODEL_KEYS["trainable"], None):  # by default, what a model has frozen stays so
            with self._document.blaming(_TRAINABLE):
                nn.train_only(model, self._trainable)


def _stored_transforms(run: Path) -> list[Any]:
    """Return a run's transforms, but the built-in ones alone: a checkpoint must not name a file to run."""
    checkpoint = open_checkpoint(run)
    with checkpoint.interpreting():
        text = checkpoint.metadata.get("run", {}).get("recipe")
        try:
            listed = yaml_text.Parsed(text).value["data"]["transforms"] if text else []
        except yaml_text.Unreadable as error:
            raise ValueError(error) from None
        return [item for item in listed if ":" not in str(item["type"])]


def _published_transforms(source: str, train: Source) -> list[Any]:
    config = hub.config(source)
    settings = config.get("pretrained_cfg", config) if isinstance(config, dict) else None
    if not isinstance(settings, dict) or not settings.keys() & {"input_size", "mean"}:
        warn(f"{source} does not state its preprocessing, so the inputs get none. Write data.transforms.")
        return []
    is_grey = train._first_input().shape[:1] == (1,)
    try:
        transforms = _transforms_in(settings, is_grey)
        for item in transforms:
            getattr(data, item["type"])(**{name: value for name, value in item.items() if name != "type"})
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"the preprocessing in the config.json of {source} cannot be used ({error}); write data.transforms"
        ) from None
    return transforms


def _transforms_in(settings: dict[str, Any], is_grey: bool) -> list[dict[str, Any]]:
    """Turn timm's settings into transforms. `crop_pct` is the share of each side that the crop keeps."""
    transforms: list[dict[str, Any]] = []
    if "input_size" in settings:
        _, height, width = settings["input_size"]
        sides = [math.floor(side / (settings.get("crop_pct") or 1)) for side in (height, width)]
        size = sides[0] if height == width and settings.get("crop_mode") != "squash" else sides
        transforms.append({"type": "Resize", "size": size, "interpolation": settings.get("interpolation", "bilinear")})
        transforms.append({"type": "CenterCrop", "size": [height, width]})
    if "mean" in settings:
        statistics = {name: settings[name] for name in ("mean", "std")}
        if is_grey:
            statistics = {name: round(math.fsum(values) / len(values), 6) for name, values in statistics.items()}
        transforms.append({"type": "Normalize", **statistics})
    return transforms
