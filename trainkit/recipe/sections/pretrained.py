"""This module applies `model.weights` and `model.trainable`, and finds the transforms that go with the weights."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from trainkit import data, nn
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.core.dtypes import NDArray, uint8
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief
from trainkit.history.run_folder import RunFolder
from trainkit.models.base import WEIGHTS
from trainkit.models.weights import load_weights
from trainkit.recipe.components import Component
from trainkit.recipe.sections.model import MODEL_KEYS
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import Document, in_yaml_words
from trainkit.support.notices import warn
from trainkit.support.web import hub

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

    def fill_in(self, model: Component) -> None:
        """Give a built-in model the sizes that the weights state, where the recipe has none."""
        if self.weights is not None and model.is_built_in and hasattr(model.target, "_arguments_for"):
            with self._document.blaming(_WEIGHTS):
                given = {name: value for name, value in model.arguments.items() if value is not None}
                model.arguments |= model.target._arguments_for(self.weights) | given

    def check_vocabulary(self, train: Source) -> None:
        """Refuse a fitted vocabulary, unless it is that of the weights: its numbers would stand for other words."""
        fitted = (train.preprocessing or {}).get("text", {}).get("vocabulary")
        if fitted is None or self.weights is None or self._run is not None:
            return
        with contextlib.suppress(InputError, LookupError, TypeError):  # then they are no run on text
            if open_checkpoint(self.weights).metadata["about"]["preprocessing"]["text"]["vocabulary"] == fitted:
                return
        problem = "know other tokens than the vocabulary that is fitted to this text; name theirs with data.tokenizer"
        self._document.report(_WEIGHTS, problem)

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
    try:
        config = hub.config(source)
    except hub.Unreachable:
        hub.weights_file(source)  # if they are missing as well, that is the thing to say
        warn(
            f"the Hub cannot be reached, and the cache has the weights of {source} but no config.json, so the inputs "
            "get no preprocessing. Write data.transforms."
        )
        return []
    settings = config.get("pretrained_cfg", config) if isinstance(config, dict) else None
    if isinstance(settings, dict) and "vocab_size" in settings:  # a model of text takes its tokens as they are
        return []
    if not isinstance(settings, dict) or not settings.keys() & {"input_size", "mean"}:
        warn(f"{source} does not state its preprocessing, so the inputs get none. Write data.transforms.")
        return []
    example = train._first_input()
    try:
        transforms = _transforms_in(settings, example)
        for item in transforms:
            getattr(data, item["type"])(**{name: value for name, value in item.items() if name != "type"})
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"the preprocessing in the config.json of {source} cannot be used ({error}); write data.transforms"
        ) from None
    return transforms


def _transforms_in(settings: dict[str, Any], example: NDArray) -> list[dict[str, Any]]:
    """Turn timm's settings into transforms for images like `example`."""
    statistics = {name: settings[name] for name in ("mean", "std")} if "mean" in settings else {}
    if example.shape[:1] == (1,):
        statistics = {name: round(math.fsum(values) / len(values), 6) for name, values in statistics.items()}
    transforms = []
    if "input_size" in settings:
        _, height, width = settings["input_size"]
        crop = {"type": "CenterCrop", "size": [height, width]}
        if settings.get("crop_mode") == "border":
            mean = np.array(statistics.get("mean", 0), float)
            crop["fill"] = (np.rint(255 * mean) if example.dtype == uint8 else mean).tolist()
        transforms = [{"type": "Resize", **_resizing_in(settings, height, width)}, crop]
    return transforms + ([{"type": "Normalize", **statistics}] if statistics else [])


def _resizing_in(settings: dict[str, Any], height: int, width: int) -> dict[str, Any]:
    """Return the arguments of `Resize`, with timm's defaults. `crop_pct` is the share of a side that the crop keeps."""
    sides = [math.floor(side / (settings.get("crop_pct") or 0.875)) for side in (height, width)]
    arguments = {"size": sides, "interpolation": settings.get("interpolation") or "bicubic"}
    if settings.get("crop_mode") == "squash":
        return arguments
    if settings.get("crop_mode") == "border":
        return arguments | {"keep_ratio": "fit"}
    if height == width:
        return arguments | {"size": sides[0]}
    return arguments | {"keep_ratio": "cover", "interpolation": "bilinear"}  # timm passes no interpolation on here
