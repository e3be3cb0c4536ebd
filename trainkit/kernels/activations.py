"""Activation functions, each with its gradient. `x` is the input and `y` the output."""

from trainkit.kernels import elementary
from trainkit.kernels.elementwise import elementwise
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.vector import Vector, fma, where

_NORMAL_PEAK = 0.3989422804014327
_GELU_LINEAR, _GELU_CUBIC = 1.5957691216057308, 0.07135481627260025  # 2 * sqrt(2 / pi), and 0.044715 times that


@elementwise
def relu(x: Vector) -> Vector:
    return where(x <= 0, 0, x)


@elementwise
def relu_gradient(y: Vector, grad: Vector) -> Vector:
    return where(y <= 0, 0, grad)


@elementwise
def hardtanh(x: Vector, low: float, high: float) -> Vector:
    return where(x <= low, low, where(x >= high, high, x))


@elementwise
def hardtanh_gradient(y: Vector, grad: Vector, low: float, high: float) -> Vector:
    return where((y <= low) | (y >= high), 0, grad)


@elementwise
def leaky_relu(x: Vector, slope: float) -> Vector:
    return where(x > 0, x, x * slope)


@elementwise
def leaky_relu_gradient(x: Vector, grad: Vector, slope: float) -> Vector:
    return where(x > 0, grad, grad * slope)


@elementwise
def tanh(x: Vector) -> Vector:
    return elementary.tanh(x)


@elementwise
def tanh_gradient(y: Vector, grad: Vector) -> Vector:
    return grad * fma(-y, y, 1)


@elementwise
def sigmoid(x: Vector) -> Vector:
    return elementary.sigmoid(x)


@elementwise
def sigmoid_gradient(y: Vector, grad: Vector) -> Vector:
    return grad * (y * (1 - y))


@elementwise
def silu(x: Vector) -> Vector:
    return x * elementary.sigmoid(x)


@elementwise
def silu_gradient(x: Vector, grad: Vector) -> Vector:
    gate = elementary.sigmoid(x)
    return grad * (gate * fma(x, 1 - gate, 1))


@elementwise
def gelu(x: Vector) -> Vector:
    return x * elementary.normal_cdf(x)


@elementwise
def gelu_gradient(x: Vector, grad: Vector) -> Vector:
    return grad * fma(x * _NORMAL_PEAK, elementary.exp_of_negative(x * x * -0.5), elementary.normal_cdf(x))


@inline
def _tanh_gelu_gate(x: Vector) -> Vector:
    return elementary.sigmoid(x * fma(x * x, _GELU_CUBIC, _GELU_LINEAR))


@elementwise
def tanh_gelu(x: Vector) -> Vector:
    return x * _tanh_gelu_gate(x)


@elementwise
def tanh_gelu_gradient(x: Vector, grad: Vector) -> Vector:
    gate = _tanh_gelu_gate(x)
    return grad * fma(x * gate * (1 - gate), fma(x * x, 3 * _GELU_CUBIC, _GELU_LINEAR), gate)
