import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.kernels import twins
from tests.kernels.support import assert_close, assert_same_bits, layouts, lengths, values, wide
from trainkit.kernels.conv import Axis, convolution
from trainkit.kernels.matmul import matmul
from trainkit.kernels.product import CHUNK

TOLERANCE = 2e-6
depths = lengths | st.sampled_from([CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK + 5])


@settings(max_examples=200)
@given(st.sampled_from([(), (), (1,), (3,), (2, 3), (0,)]), lengths, depths, lengths, layouts, layouts, st.booleans())
@example((), 409, 530, 277, "c_order", "reversed_axes", True)  # several blocks each way
@example((2,), 800, 3, 600, "reversed_axes", "c_order", False)
def test_matmul(batch, rows, depth, columns, a_layout, b_layout, fused):
    a, b = values(*batch, rows, depth, layout=a_layout), values(*batch, depth, columns, layout=b_layout, seed=1)
    bias = values(columns) if fused else None
    expected = np.maximum(wide(a) @ wide(b) + bias, 0) if fused else wide(a) @ wide(b)
    assert_close(matmul(a, b, bias, fused), expected, TOLERANCE)


@given(lengths, st.sampled_from([0, 1, 1023, 2048, 2049, 5000]), lengths, layouts)
@example(3, 70_001, 17, "reversed_axes")  # the most segments
def test_matmul_with_a_split_sum(rows, depth, columns, layout):
    a, b = values(rows, depth, layout=layout), values(depth, columns, seed=1)
    assert_close(matmul(a, b, weight_gradient=True), wide(a) @ wide(b), TOLERANCE)


@pytest.mark.parametrize("b_shape", [(1, 1), (40, 1), (1, 19)])
def test_matmul_of_broadcast_operands(b_shape):
    a, b = np.broadcast_to(values(1, 40), (7, 40)), np.broadcast_to(values(*b_shape), (40, 19))
    assert_close(matmul(a, b), wide(a) @ wide(b), TOLERANCE)


def test_a_sum_is_chains_of_fused_multiply_adds_added_in_order():
    a, b = values(5, 2 * CHUNK + 9), values(2 * CHUNK + 9, 18)
    total = np.zeros((5, 18), np.float32)
    for first in range(0, len(b), CHUNK):
        chain = np.zeros_like(total)
        for k in range(first, min(first + CHUNK, len(b))):
            chain = (np.outer(wide(a[:, k]), wide(b[k])) + chain).astype(np.float32)
        total += chain
    assert_same_bits(matmul(a, b), total)


def test_a_nan_reaches_its_own_row_and_column_only():
    a, b = values(29, 7), values(7, 35)
    a[28, 3] = b[0, 34] = np.nan
    assert np.array_equal(np.isnan(matmul(a, b, relu=True)), np.isnan(a @ b))


@st.composite
def axes(draw):
    kernel, stride, dilation = draw(st.integers(1, 5)), draw(st.integers(1, 4)), draw(st.integers(1, 3))
    before, after = draw(st.integers(0, 4)), draw(st.integers(0, 4))
    least = max(1, dilation * (kernel - 1) + 1 - before - after)
    return Axis(least + draw(st.integers(0, 8)), kernel, stride, dilation, before, after)


widths = st.sampled_from([1, 2, 3, 7, 17, 33])
groupings = st.tuples(st.integers(1, 3), widths, widths) | st.tuples(widths, st.just(1), st.sampled_from([1, 1, 2]))
SAME_3 = Axis(24, 3, 1, 1, 1, 1)


@settings(max_examples=150)
@given(st.sampled_from([2, 1, 3, 0]), groupings, axes(), axes(), layouts, st.booleans())
@example(9, (1, 3, 20), SAME_3, SAME_3, "c_order", True)  # a split sum in the weight's gradient
@example(5, (2, 3, 5), SAME_3, SAME_3, "channels_last", False)
@example(5, (19, 1, 1), SAME_3, SAME_3, "c_order", True)
@example(1, (300, 1, 1), Axis(4, 3, 1, 1, 1, 1), Axis(5, 3, 2, 1, 1, 1), "c_order", True)  # two blocks of columns
@example(1, (3, 1, 1), Axis(20, 17, 1, 1, 8, 8), Axis(21, 17, 1, 1, 8, 8), "c_order", True)  # two chunks of taps
@example(1, (1, 270, 290), Axis(3, 2, 1, 1, 1, 0), Axis(2, 1, 1, 1, 0, 0), "c_order", True)
def test_convolution_and_its_gradients(batch, grouping, down, across, layout, fused):
    groups, group_inputs, group_outputs = grouping
    x = values(batch, groups * group_inputs, down.size, across.size, layout=layout)
    weight = values(groups * group_outputs, group_inputs, down.kernel, across.kernel, layout=layout, seed=1)
    bias = values(len(weight)) if fused else None
    plan = convolution(batch, x.shape[1], len(weight), groups, down, across)

    expected = twins.conv(x, weight, groups, down, across)
    if fused:
        expected = np.maximum(expected + bias[:, None, None], 0)
    assert_close(plan.forward(plan.pad(x), weight, bias, fused), expected, TOLERANCE)

    grad = values(*expected.shape, layout=layout, seed=2)
    to_input, to_weight = twins.conv_gradients(x, weight, grad, groups, down, across)
    assert_close(plan.input_gradient(grad, weight), to_input, TOLERANCE)
    assert_close(plan.weight_gradient(plan.pad(x), grad), to_weight, TOLERANCE)


def test_a_sample_has_the_same_bits_in_any_batch():
    x, weight = values(7, 40, 24, 24), values(21, 40, 3, 3)
    whole, single = (convolution(batch, 40, 21, 1, SAME_3, SAME_3) for batch in (7, 1))
    in_batch = whole.forward(whole.pad(x), weight, None, False)
    assert_same_bits(single.forward(single.pad(x[6:]), weight, None, False), in_batch[6:])
    a, b = values(101, 700), values(700, 37)
    assert_same_bits(matmul(a[100:], b), matmul(a, b)[100:])
