"""Convolution and its two gradients, by the algorithm that suits the shapes.

Images are channels-last. Weights lie as (height, width, input channel, output channel).
"""

import functools
from typing import Any

import numpy as np

from trainkit.kernels.depthwise import Depthwise, suits_depthwise
from trainkit.kernels.direct import Direct
from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.folding import Folded, choose_factor
from trainkit.kernels.geometry import Axis
from trainkit.kernels.layout import CHANNELS_LAST, empty_in_order, in_order, weight_order
from trainkit.kernels.memory import BFLOAT16, FLOAT32, NDArray, dry_run
from trainkit.kernels.rounding import within_range_of
from trainkit.kernels.winograd import Winograd, choose_schemes
from trainkit.kernels.winograd_matrices import Scheme


class Convolution:
    """The three passes for one set of shapes. Images have `dtype`, and weights are rounded to it."""

    def __init__(
        self,
        batch: int,
        inputs: int,
        outputs: int,
        groups: int,
        down: Axis,
        across: Axis,
        dtype: np.dtype[Any] = FLOAT32,
    ) -> None:
        self._input_shape = batch, inputs, down.size, across.size
        self.output_shape = batch, outputs, down.outputs, across.outputs
        self._weight_shape = outputs, inputs // groups, down.kernel, across.kernel
        self.dtype, channels = dtype, (inputs // groups, outputs // groups)
        # Only direct convolution can use the bfloat16 instruction. The choice is the same on CPUs without it.
        schemes = choose_schemes(*channels, down, across, direct_speed=2 if dtype == BFLOAT16 else 1)
        self.algorithm: Depthwise | Direct | Folded | Winograd
        if schemes and batch:
            self.algorithm = Winograd(batch, *channels, groups, down, across, schemes)
        elif channels == (1, 1) and suits_depthwise(groups, down, across, dtype):
            self.algorithm = Depthwise(batch, groups, down, across)
        elif groups == 1 and (factor := choose_factor(inputs, outputs, down, across)) > 1:
            self.algorithm = Folded(batch, inputs, outputs, down, across, dtype, factor)
        else:
            self.algorithm = Direct(batch, *channels, groups, down, across, dtype)

    def prepare(self, x: NDArray) -> NDArray:
        """The input as `forward` and `weight_gradient` take it."""
        return self.algorithm.prepare(x)

    def forward(self, prepared: NDArray, weight: NDArray, epilogue: Epilogue) -> NDArray:
        out = empty_in_order(self.output_shape, CHANNELS_LAST, self.dtype)
        if not dry_run.active:  # the plans grow with the output
            _compile_every_algorithm(self.dtype)
            self.algorithm.forward(prepared, weight, epilogue, out)
        return out

    def weight_gradient(self, prepared: NDArray, grad: NDArray) -> NDArray:
        out = empty_in_order(self._weight_shape, weight_order(4))
        self.algorithm.weight_gradient(prepared, in_order(grad, CHANNELS_LAST), out)
        return within_range_of(prepared, out)

    def input_gradient(self, grad: NDArray, weight: NDArray) -> NDArray:
        out = empty_in_order(self._input_shape, CHANNELS_LAST, self.dtype)
        self.algorithm.input_gradient(in_order(grad, CHANNELS_LAST), weight, out)
        return out


@functools.cache
def _compile_every_algorithm(dtype: np.dtype[Any]) -> None:
    """So that a new shape, which may choose another, compiles nothing. Odd sizes take other bfloat16 kernels."""
    axis = Axis(2, 3, 1, 1, 1, 1)
    for size in 1, 2:
        images = np.zeros((size, 2, 2, size), dtype).transpose(0, 3, 1, 2)
        weight = np.zeros((3, 3, size, size), FLOAT32).transpose(3, 2, 0, 1)
        sizes = size, size, size, 1, axis, axis
        for algorithm in Direct(*sizes, dtype), Winograd(*sizes, (Scheme(2, 3),) * 2):
            algorithm.forward(algorithm.prepare(images), weight, BARE, np.empty_like(images))
            algorithm.weight_gradient(algorithm.prepare(images), images, np.empty_like(weight))
