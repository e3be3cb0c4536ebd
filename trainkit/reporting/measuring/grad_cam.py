"""Grad-CAM (Selvaraju and others, 2017) shows which parts of an image raise one of a model's outputs.

It weighs the last feature map by the output's gradient, and adds the channels up. The paper averages that gradient over
all places. That changes nothing for a model that pools them, and for one that flattens them it loses what the model
uses, and often leaves an empty map. So each place keeps its own gradient here.
"""

from typing import Any

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, float32
from trainkit.core.observers import Observer, observing
from trainkit.core.tensor import Tensor, wrap
from trainkit.errors import InputError
from trainkit.evaluation.heads import main_output
from trainkit.nn.modes import dry_run
from trainkit.ops.autograd import grad

_USEFUL_SIDE = 4  # a smaller map says little about where


class _FeatureMaps(Observer):
    """This notes the layers' outputs that have channels, a height and a width, and the scores before a last softmax."""

    def __init__(self) -> None:
        self.maps: list[Tensor] = []
        self.before_activation: dict[Tensor, Tensor] = {}
        self._has_convolved, self._inputs = False, tuple[Any, ...]()

    def module_entered(self, module: Any, args: tuple[Any, ...]) -> None:
        self._inputs = args

    def module_left(self, module: Any, output: Any) -> None:
        self._has_convolved |= isinstance(module, nn.Conv2d)
        if not isinstance(output, Tensor):
            return
        if isinstance(module, nn.Softmax | nn.LogSoftmax | nn.Sigmoid) and self._inputs:
            self.before_activation[output] = self._inputs[0]  # a sure answer has no gradient after it
        if self._has_convolved and output.ndim == 4 and output.requires_grad and output.shape[2] * output.shape[3] > 1:
            self.maps.append(output)


def grad_cam(model: nn.Module, image: NDArray, direction: NDArray) -> NDArray:
    """Return a coarse map from 0 to 1 of what raises the outputs, weighted by `direction`, for an input (C, H, W)."""
    inputs = wrap(image[None].astype(float32)).requires_grad_()  # so that frozen layers are on the tape too
    try:
        with dry_run(model, gradients=True), observing(_FeatureMaps()) as seen:
            scores = main_output(model(inputs * 1))  # a layer may work in place, which a leaf forbids
            if not seen.maps:
                raise InputError("the model has no Conv2d layer whose output keeps a height and a width")
            features = ([found for found in seen.maps if min(found.shape[2:]) >= _USEFUL_SIDE] or seen.maps)[-1]
            values = np.array(features.detach().numpy()[0], np.float64)
            scores = seen.before_activation.get(scores, scores).reshape(-1)
            (gradient,) = grad((scores * wrap(direction.astype(float32))).sum(), features)
    except RuntimeError as error:
        raise InputError(f"the model gives no gradient for its last feature map ({error})") from None
    assert gradient is not None
    heat = np.maximum((gradient.numpy()[0] * values).sum(0), 0)
    return heat / heat.max() if heat.max() > 0 else heat
