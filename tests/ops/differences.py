"""Checking a function of tensors against a float64 twin and that twin's finite differences."""

import numpy as np

import trainkit as tk
from tests.kernels.support import assert_close, laid_out, values, wide

STEP = 1e-6


def inputs_of(shapes):
    """Values between 0.3 and about 3 in size, clear of the poles and kinks at 0."""
    arrays = [values(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    return [np.asarray(x + np.copysign(np.float32(0.3), x)) for x in arrays]


def finite_differences(twin, arrays, weights):
    """The gradient of sum(twin(*arrays) * weights) by each array."""
    points = [wide(x).copy() for x in arrays]
    gradients = [np.zeros(x.shape) for x in arrays]
    for point, gradient in zip(points, gradients, strict=True):
        for at in np.ndindex(point.shape):
            center = point[at]
            for side in 1, -1:
                point[at] = center + side * STEP
                gradient[at] += side * (twin(*points) * weights).sum() / (2 * STEP)
            point[at] = center
    return gradients


def check(function, twin, *shapes, layouts=("c_order",)):
    """In each layout, with gradients wanted for all inputs, and for each one alone."""
    arrays = inputs_of(shapes)
    expected = twin(*map(wide, arrays))
    weights = values(*np.shape(expected), seed=9)
    gradients = finite_differences(twin, arrays, weights)
    places = range(len(arrays))
    for layout in layouts:
        for wanted in {tuple(places), *((place,) for place in places)}:
            leaves = [tk.from_numpy(laid_out(arrays[i].copy(), layout)).requires_grad_(i in wanted) for i in places]
            result = function(*leaves)
            assert result.dtype == tk.float32
            assert_close(result, expected, 2e-6)
            incoming = laid_out(weights.copy(), layout)
            result.backward(incoming)
            assert np.array_equal(incoming, weights)
            for place, leaf in enumerate(leaves):
                assert np.array_equal(leaf.numpy(), arrays[place])
                if place in wanted:
                    assert_close(leaf.grad, gradients[place], 5e-6)
                else:
                    assert leaf.grad is None
