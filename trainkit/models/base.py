"""The built-in models share a base, which gives them their initial or trained weights."""

import os
from typing import Annotated, Any

from trainkit import nn
from trainkit.core.dtypes import Shape
from trainkit.models.weights import load_weights
from trainkit.nn.input_spec import InputSpec
from trainkit.support.arguments import Rule

WEIGHTS = Rule(
    "a safetensors file, a run folder or 'hf:OWNER/REPO'",
    lambda value: isinstance(value, str | os.PathLike) and value != "",
    schema={"type": "string"},
).or_none()
Weights = Annotated[Any, WEIGHTS]


class Pretrained(nn.Module):
    """This is the base of models that can start from trained weights.

    The constructor's `weights` reads files and the network, so no checkpoint stores it or may give it.
    """

    _never_stored = ("weights",)

    @classmethod
    def _arguments_for(cls, weights: Any) -> dict[str, Any]:
        """Return the constructor's arguments that the source of the weights states."""
        return {}

    def _start_from(self, weights: Weights) -> None:
        if weights is not None:
            load_weights(self, weights)


class ImageClassifier(Pretrained):
    """This is the base of models that turn images (N, in_channels, H, W) into scores (N, num_classes)."""

    in_channels: int
    input_spec = InputSpec(("N, C, H, W",), size_argument="in_channels")

    @property
    def input_shape(self) -> Shape:
        """This is the usual (C, H, W) of one image."""
        return self.in_channels, 224, 224

    def _initialize(self, linear_std: float | None = None) -> None:
        """Give the convolutions He's initial weights, and with `linear_std` the Linear layers small normal ones."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(layer, nn.Linear) and linear_std is not None:
                nn.init.normal_(layer.weight, std=linear_std)
            else:
                continue
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
