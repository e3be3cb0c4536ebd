"""What a product's kernel does with each sum before it stores it, which saves a pass over memory for each step.

Each step rounds as its own layer would, so the bits are those of the layers run one by one.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trainkit.kernels.launch import kernel
from trainkit.kernels.memory import FLOAT32, NDArray
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.bulk import store_output
from trainkit.kernels.simd.formats import rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, splat, sqrt, where

Rectifier: TypeAlias = NDArray
"""An activation that bends at 0, as two numbers: the ceiling of its outputs, and its slope below 0.

Its gradient follows from its output, so its input need never be stored.
"""
_CEILING, _SLOPE = range(2)
RELU: Rectifier = np.array([math.nan, 0], FLOAT32)  # not even infinity reaches a ceiling of NaN
RELU6: Rectifier = np.array([6, 0], FLOAT32)


def leaky(slope: float) -> Rectifier | None:
    """LeakyReLU, unless its slope is such that the output does not tell the input's sign."""
    return np.array([math.nan, slope], FLOAT32) if 1e-30 < slope < 1e30 else None


class Epilogue(NamedTuple):
    """rectifier((sum + bias - means) * scales + shifts + residual), without the steps that are None.

    The first four have a float32 value for each channel, and `residual` lies as the output does. `means`, `scales` and
    `residual` are for float32 outputs alone. A kernel takes the fields as arguments, and puts them together again.
    """

    bias: Array = None
    means: Array = None
    scales: Array = None
    shifts: Array = None
    residual: Array = None
    rectifier: Array = None

    def with_bias(self, bias: NDArray | None) -> "Epilogue":
        return self if bias is None else Epilogue(bias, *self[1:])

    def of_channels(self, channels: slice) -> "Epilogue":
        """For one group's part of images (N, C, H, W)."""
        bias, means, scales, shifts = (None if values is None else values[channels] for values in self[:4])
        residual = None if self.residual is None else self.residual[:, channels]
        return Epilogue(bias, means, scales, shifts, residual, self.rectifier)

    def repeated(self, times: int) -> "Epilogue":
        """For the same memory, with that many pixels read as one."""
        bias, means, scales, shifts = (None if each is None else np.concatenate([each] * times) for each in self[:4])
        return Epilogue(bias, means, scales, shifts, self.residual, self.rectifier)


BARE = Epilogue()


def scales_of(variance: NDArray, weight: NDArray | None, eps: float) -> NDArray:
    """A normalisation's factor for each channel: weight / sqrt(variance + eps)."""
    scales = np.empty(len(variance), FLOAT32)
    _scales(1, variance, weight, scales, len(scales), eps)
    return scales


@kernel
def _scales(task: Task, variance: Array, weight: Array, out: Array, channels: int, eps: float) -> None:
    for c in range(0, channels, LANES):
        inverse = 1 / sqrt(load(variance, c, channels - c) + eps)
        store(out, c, channels - c, inverse * load(weight, c, channels - c) if weight else inverse)


@inline
def rectified(x: Vector, rectifier: Array, like: Array) -> Vector:
    """The rectifier's output for an x that would have been stored in the array `like`."""
    if not rectifier:
        return x
    if rectifier[_SLOPE]:
        return where(x > 0, x, rounded_as(like, x) * rectifier[_SLOPE])
    return where(x <= 0, 0, where(x > rectifier[_CEILING], rectifier[_CEILING], x))


@inline
def before_rectifier(grad: Vector, value: Vector, rectifier: Array, like: Array) -> Vector:
    """The gradient of the rectifier's input, from that of its output. `value` is either of the two, as stored."""
    if rectifier[_SLOPE]:
        return where(value > 0, grad, rounded_as(like, grad * rectifier[_SLOPE]))
    return where((value <= 0) | (value >= rectifier[_CEILING]), 0, grad)


@inline
def _vector(values: Array, channel: int, count: int) -> Vector:
    return load(values, channel, count) if values else splat(0)


@inline
def channel_terms(epilogue: Epilogue, channel: int, count: int) -> tuple[Vector, Vector, Vector, Vector]:
    """What `finish` needs for a vector of channels. All their pixels share it."""
    bias, mean = _vector(epilogue.bias, channel, count), _vector(epilogue.means, channel, count)
    return bias, mean, _vector(epilogue.scales, channel, count), _vector(epilogue.shifts, channel, count)


@inline
def finish(epilogue: Epilogue, terms: Any, total: Vector, out: Array, at: int, count: int, huge: bool) -> None:
    """Take a vector of sums through the epilogue, and store it at out[at]. `huge` is as for `store_output`."""
    bias, mean, scale, shift = terms
    value = total + bias
    if epilogue.scales:
        value = fma(value - mean, scale, shift)
    if epilogue.residual:
        value += load(epilogue.residual, at, count)
    store_output(out, at, count, rectified(value, epilogue.rectifier, out), huge)
