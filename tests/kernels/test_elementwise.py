import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings

from tests.kernels import twins
from tests.kernels.support import assert_close, layouts, shapes, values, wide
from trainkit.errors import ShapeError
from trainkit.kernels import activations, angles, elementwise
from trainkit.kernels.reduce import row_sums

INF, NAN = np.inf, np.nan


def slope(function):
    return lambda x, grad: grad * (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


# The kernel, its twin, how many arrays they take, and their settings.
FORMULAS = {
    "add": (elementwise.add, np.add, 2),
    "multiply": (elementwise.multiply, np.multiply, 2),
    "scale": (elementwise.scale, np.multiply, 1, 0.3),
    "add_scaled": (elementwise.add_scaled, lambda total, x, factor: total + x * factor, 2, -0.3),
    "binary_cross_entropy": (elementwise.binary_cross_entropy, twins.binary_cross_entropy, 3),
    "relu": (activations.relu, lambda x: np.maximum(x, 0), 1),
    "relu_gradient": (activations.relu_gradient, lambda y, grad: grad * (y > 0), 2),
    "hardtanh": (activations.hardtanh, np.clip, 1, -0.5, 1),
    "hardtanh_gradient": (activations.hardtanh_gradient, lambda y, g, a, b: g * (a < y) * (y < b), 2, -0.5, 1),
    "leaky_relu": (activations.leaky_relu, lambda x, leak: np.maximum(x, leak * x), 1, 0.2),
    "leaky_gradient": (activations.leaky_relu_gradient, lambda x, g, leak: g * np.where(x > 0, 1, leak), 2, 0.2),
    "tanh_gradient": (activations.tanh_gradient, lambda y, grad: grad * (1 - y * y), 2),
    "sigmoid_gradient": (activations.sigmoid_gradient, lambda y, grad: grad * y * (1 - y), 2),
    "silu": (activations.silu, lambda x: x * twins.sigmoid(x), 1),
    "silu_gradient": (activations.silu_gradient, slope(lambda x: x * twins.sigmoid(x)), 2),
    "gelu": (activations.gelu, twins.gelu, 1),
    "gelu_gradient": (activations.gelu_gradient, slope(twins.gelu), 2),
    "tanh_gelu": (activations.tanh_gelu, twins.tanh_gelu, 1),
    "tanh_gelu_gradient": (activations.tanh_gelu_gradient, slope(twins.tanh_gelu), 2),
}


@pytest.mark.parametrize("name", FORMULAS)
@settings(max_examples=12)
@given(shapes(), layouts, layouts)
@example((3, 19, 25, 27), "channels_last", "c_order")  # several tasks
def test_formula(name, shape, first_layout, other_layout):
    kernel, twin, count, *numbers = FORMULAS[name]
    arrays = [values(*shape, layout=other_layout if i else first_layout, seed=i) for i in range(count)]
    assert_close(kernel(*arrays, *numbers), twin(*map(wide, arrays), *numbers))


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17])
def test_nothing_is_written_past_the_end(count):
    memory = np.full(count + 32, 7, np.float32)
    elementwise.scale(np.ones(count, np.float32), 2, out=memory[16 : 16 + count])
    assert memory.tolist() == [7] * 16 + [2] * count + [7] * 16


def test_a_dtype_with_no_kernel_is_refused_in_words():
    with pytest.raises(ShapeError, match=r"int16.*\.float\(\)"):
        elementwise.exp(np.ones(3, np.int16))


def between(low, high):
    """Evenly spread values, and values of every size, that lie in the range."""
    every_size = np.arange(0, 0x7F800000, 9973, dtype=np.uint32).view(np.float32)
    x = np.concatenate([np.linspace(low, high, 200_001).astype(np.float32), every_size, -every_size])
    return x[(low <= x) & (x <= high)]


def ulps(actual, exact):
    return np.abs(actual - exact) / wide(np.spacing(np.abs(exact).astype(np.float32)))


@pytest.mark.parametrize(
    ("kernel", "exact", "low", "high", "bound"),
    [
        (elementwise.exp, np.exp, -87.29, 88.72, 1),
        (elementwise.log, np.log, 1e-45, 3e38, 3),
        (elementwise.log, np.log, 0.25, 4, 3),
        (elementwise.log1p, np.log1p, -0.99999, 4, 5),
        (elementwise.log1p, np.log1p, 4, 3e38, 3),
        (angles.sin, np.sin, -10, 10, 2),
        (angles.cos, np.cos, -10, 10, 2),
        (angles.sin, np.sin, -(2**22), 2**22, 3),
        (angles.cos, np.cos, -(2**22), 2**22, 3),
        (activations.tanh, np.tanh, -12, 12, 4),
        (activations.sigmoid, twins.sigmoid, -87, 30, 3),
        (activations.gelu, twins.gelu, -2, 10, 8),
        (activations.gelu, twins.gelu, -10, -2, 40),  # rounding x * x costs about x * x / 2 ulps
    ],
)
def test_error_in_ulps(kernel, exact, low, high, bound):
    x = between(low, high)
    assert ulps(kernel(x), exact(wide(x))).max() <= bound


@pytest.mark.parametrize("widest_log", [0.01, 0.4, 3, 80])
def test_error_of_power_in_ulps(widest_log):
    generator = np.random.default_rng(0)
    x = np.exp(generator.uniform(-widest_log, widest_log, 200_000)).astype(np.float32)
    x = x[x != 1]
    y = (generator.uniform(-87, 88, x.size) / np.log(wide(x))).astype(np.float32)
    assert ulps(elementwise.power(x, y), wide(x) ** wide(y)).max() <= 4


def test_powers_of_two_are_exact():
    exponents = np.arange(-125, 128, dtype=np.float32)
    assert np.array_equal(elementwise.power(np.full_like(exponents, 2), exponents), 2 ** wide(exponents))


@pytest.mark.parametrize(
    ("kernel", "results"),
    [
        (elementwise.exp, {0: 1, -INF: 0, INF: INF, 88.73: INF, 1e30: INF, -88: 0, -1e30: 0}),
        (elementwise.log, {1: 0, 0: -INF, INF: INF, -1: NAN, -INF: NAN, -1e-45: NAN}),
        (elementwise.log1p, {0: 0, -1: -INF, INF: INF, -2: NAN, -INF: NAN, 1e-30: 1e-30}),
        (angles.sin, {0: 0, INF: NAN, -INF: NAN}),
        (angles.cos, {0: 1, INF: NAN, -INF: NAN}),
        (activations.tanh, {0: 0, INF: 1, -INF: -1, 50: 1, -3e38: -1}),
        (activations.sigmoid, {0: 0.5, INF: 1, -INF: 0, 200: 1, -200: 0}),
        (activations.relu, {INF: INF, -INF: 0}),
        (activations.silu, {INF: INF, -3e38: 0, 3e38: 3e38}),
        (activations.gelu, {INF: INF, -3e38: 0, 3e38: 3e38}),
        (activations.tanh_gelu, {INF: INF, -3e38: 0, 3e38: 3e38}),
    ],
)
def test_special_values(kernel, results):
    np.testing.assert_array_equal(kernel(np.float32([*results, NAN])), np.float32([*results.values(), NAN]))


def test_special_values_of_power():
    sizes = [0, 0.5, 1, 2, 3, 2**22 + 0.5, 2**22 + 1, 2**23 + 1, 2**24 + 2, 3e38, INF]
    x, y = np.float32(list(itertools.product([*sizes, *(-np.float32(sizes)), NAN], repeat=2))).T
    with np.errstate(all="ignore"):
        exact = (wide(x) ** wide(y)).astype(np.float32)
    np.testing.assert_allclose(elementwise.power(x, y), exact, rtol=3e-7, atol=1.2e-38)


@pytest.mark.parametrize(("kernel", "exact"), [(angles.sin, np.sin), (angles.cos, np.cos)])
def test_angles_of_any_size(kernel, exact):
    x = np.geomspace(1e6, 3e38, 5000).astype(np.float32) * np.resize(np.float32([1, -1]), 5000)
    np.testing.assert_allclose(kernel(x), exact(wide(x)), rtol=0, atol=3e-7)
    assert kernel(np.array(x[-1])) == kernel(x)[-1]


def test_a_numpy_scalar_is_taken_as_an_array_whatever_the_last_call_took():
    one = np.ones((), np.float32)
    assert elementwise.add(one, one) == elementwise.add(one * 1, one * 1) == 2
    assert row_sums(np.float32(3), 1, 1) == row_sums(one * 3, 1, 1) == 3
