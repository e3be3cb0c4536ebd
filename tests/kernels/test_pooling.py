import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.kernels import twins
from tests.kernels.support import assert_close, laid_out, layouts, values, wide
from trainkit.kernels.geometry import Axis
from trainkit.kernels.pooling import Windows, window_maxima, window_maxima_gradient, window_sums

batches, channels, sizes = st.sampled_from([2, 1, 0]), st.sampled_from([1, 3, 16, 19, 0]), st.integers(1, 7)


@st.composite
def axes(draw):
    kernel, dilation = draw(st.integers(1, 4)), draw(st.integers(1, 2))
    margin, size = draw(st.integers(0, kernel // 2)), dilation * (kernel - 1) + draw(sizes)
    return Axis(size, kernel, draw(st.integers(1, 3)), dilation, margin, margin)


def numbered(axis, step):
    starts = axis.stride * np.arange(axis.outputs) - axis.before
    taps = np.arange(axis.kernel)
    return Windows(axis.size, starts[:, None] + taps * axis.dilation, taps * step)


@settings(max_examples=80)
@given(batches, channels, axes(), axes(), layouts, st.booleans())
@example(2, 19, Axis(18, 17, 1, 1, 0, 0), Axis(19, 17, 1, 1, 1, 1), "c_order", False)  # more taps than a byte holds
@example(2, 19, Axis(16, 15, 1, 1, 0, 0), Axis(17, 17, 1, 1, 0, 0), "c_order", True)
def test_maxima_and_their_gradient(batch, depth, down, across, layout, relu):
    x = laid_out(np.round(values(batch, depth, down.size, across.size) * 2), layout)  # with ties
    windows, taps = (numbered(down, across.kernel), numbered(across, 1)), down.kernel * across.kernel
    expected = twins.windows(x, down, across, -np.inf).max(0)
    y, winners = window_maxima(x, *windows, taps, relu, True)
    assert_close(y, np.maximum(expected, 0) if relu else expected, 0)
    assert_close(window_maxima(x, *windows, taps, relu, False)[0], y, 0)
    grad = values(*y.shape, layout=layout, seed=1)
    to_input = twins.max_pool_gradient(x, grad * (expected > 0) if relu else grad, down, across)
    assert_close(window_maxima_gradient(grad, winners, *windows), to_input)


def test_nan_is_the_maximum():
    x, axis = np.float32([[[[1, np.nan, 5, 6], [2, 3, 7, 8]]]]), Axis(2, 2, 2, 1, 0, 0)
    y, _ = window_maxima(x, numbered(axis, 2), numbered(axis._replace(size=4), 1), 4, True, False)
    np.testing.assert_array_equal(y, [[[[np.nan, 8]]]])


def of_matrix(matrix):
    return Windows(matrix.shape[1], np.where(matrix, np.arange(matrix.shape[1]), -1), matrix)


@given(batches, channels, st.tuples(sizes, sizes), st.tuples(sizes, sizes), layouts)
def test_weighted_sums_and_their_gradient(batch, depth, down_shape, across_shape, layout):
    down, across = np.maximum(values(*down_shape), 0), np.maximum(values(*across_shape, seed=1), 0)
    x, grad = (values(batch, depth, down_shape[i], across_shape[i], layout=layout) for i in (1, 0))
    rows, columns = of_matrix(down), of_matrix(across)
    assert_close(window_sums(x, rows, columns), down @ wide(x) @ across.T)
    assert_close(window_sums(grad, rows.reversed, columns.reversed), down.T @ wide(grad) @ across)
