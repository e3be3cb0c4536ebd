import itertools

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.kernels import twins
from tests.kernels.support import assert_close, assert_same_bits, layouts, lengths, values, wide
from trainkit.kernels import folding
from trainkit.kernels.conv import Convolution
from trainkit.kernels.depthwise import Depthwise
from trainkit.kernels.direct import Direct
from trainkit.kernels.epilogue import BARE, RELU, Epilogue
from trainkit.kernels.geometry import Axis
from trainkit.kernels.matmul import matmul
from trainkit.kernels.memory import FLOATS
from trainkit.kernels.product_blocks import CHUNK
from trainkit.kernels.winograd import Winograd
from trainkit.kernels.winograd_matrices import SCHEMES, Scheme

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
    assert_close(matmul(a, b, Epilogue(bias, rectifier=RELU if fused else None)), expected, TOLERANCE)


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
    assert np.array_equal(np.isnan(matmul(a, b, Epilogue(rectifier=RELU))), np.isnan(a @ b))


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
    plan = Convolution(batch, x.shape[1], len(weight), groups, down, across, x.dtype)
    plan.algorithm = Direct(batch, group_inputs, group_outputs, groups, down, across, x.dtype)
    check_passes(plan, x, weight, bias, groups, down, across, layout, TOLERANCE)


@st.composite
def schemes_and_axes(draw):
    scheme = draw(st.sampled_from(SCHEMES))
    before, after = draw(st.integers(0, scheme.taps - 1)), draw(st.integers(0, scheme.taps - 1))
    size = max(1, scheme.taps - before - after) + draw(st.integers(0, 13))
    return scheme, Axis(size, scheme.taps, 1, 1, before, after)


FOUR_OF_3 = Scheme(4, 3), SAME_3
WIDEST = Scheme(6, 3), Axis(6, 3, 1, 1, 1, 1)


@settings(max_examples=120)
@given(st.integers(1, 3), st.tuples(st.integers(1, 2), widths, widths), schemes_and_axes(), schemes_and_axes(), layouts)
@example(31, (2, 17, 20), FOUR_OF_3, FOUR_OF_3, "c_order")  # segments of the weight gradient's sum
@example(3, (1, 150, 270), FOUR_OF_3, WIDEST, "channels_last")  # several panels and blocks each way
@example(2, (1, 512, 512), WIDEST, WIDEST, "c_order")  # the largest error
@example(1, (1, 1024, 1024), (Scheme(4, 3), WIDEST[1]), (Scheme(4, 3), WIDEST[1]), "c_order")  # the most scratch memory
def test_winograd_convolution_and_its_gradients(batch, grouping, vertical, horizontal, layout):
    (groups, group_inputs, group_outputs), (schemes, (down, across)) = grouping, zip(vertical, horizontal, strict=True)
    x = values(batch, groups * group_inputs, down.size, across.size, layout=layout)
    weight = values(groups * group_outputs, group_inputs, down.kernel, across.kernel, layout=layout, seed=1)
    plan = Convolution(batch, x.shape[1], len(weight), groups, down, across, x.dtype)
    plan.algorithm = Winograd(batch, group_inputs, group_outputs, groups, down, across, schemes)
    check_passes(plan, x, weight, values(len(weight)) if batch % 2 else None, groups, down, across, layout, 5e-5)


@settings(max_examples=100)
@given(st.integers(1, 3), st.integers(1, 7), st.integers(1, 9), axes(), axes(), st.integers(2, 4), layouts)
def test_folded_convolution_and_its_gradients(batch, inputs, outputs, down, across, factor, layout):
    across = across._replace(size=across.size * factor)
    across = across._replace(after=across.after + -across.outputs % factor * across.stride)
    assume(folding._folded_axis(across, factor).outputs * factor == across.outputs)
    x = values(batch, inputs, down.size, across.size, layout=layout)
    weight = values(outputs, inputs, down.kernel, across.kernel, layout=layout, seed=1)
    plan = Convolution(batch, inputs, outputs, 1, down, across, x.dtype)
    plan.algorithm = folding.Folded(batch, inputs, outputs, down, across, x.dtype, factor)
    check_passes(plan, x, weight, values(outputs) if batch % 2 else None, 1, down, across, layout, TOLERANCE)


@settings(max_examples=100)
@given(st.integers(1, 3), st.sampled_from([16, 17, 40]), axes(), axes())
@example(9, 24, SAME_3, SAME_3)  # a split sum in the weight's gradient
@example(1, 1030, Axis(4, 3, 1, 1, 1, 1), Axis(5, 3, 2, 1, 1, 1))  # several bands of channels
def test_depthwise_convolution_has_the_bits_of_the_direct_one(batch, channels, down, across):
    x, weight = values(batch, channels, down.size, across.size), values(channels, 1, down.kernel, across.kernel, seed=1)
    plan, results = Convolution(batch, channels, channels, channels, down, across), []
    grad, epilogue = values(*plan.output_shape, seed=2), Epilogue(values(channels), rectifier=RELU)
    for algorithm in Depthwise(batch, channels, down, across), Direct(batch, 1, 1, channels, down, across, x.dtype):
        plan.algorithm = algorithm
        gradients = plan.input_gradient(grad, weight), plan.weight_gradient(plan.prepare(x), grad)
        results.append((plan.forward(plan.prepare(x), weight, epilogue), *gradients))
    for own, direct in zip(*results, strict=True):
        assert_same_bits(own, direct)


def test_winograd_is_chosen_by_shape_class():
    def algorithm(inputs, outputs, axis, groups=1):
        return {type(Convolution(n, inputs, outputs, groups, axis, axis).algorithm) for n in (1, 2, 77)}

    assert algorithm(64, 64, SAME_3) == algorithm(33, 95, Axis(13, 5, 1, 1, 2, 2)) == {Winograd}
    assert algorithm(3, 64, SAME_3) == algorithm(8, 8, SAME_3._replace(stride=2), groups=8) == {Direct}
    assert algorithm(64, 64, SAME_3, groups=64) == {Depthwise}
    assert algorithm(64, 64, SAME_3._replace(stride=2)) == algorithm(64, 64, Axis(24, 1, 1, 1, 0, 0)) == {Direct}


def check_passes(plan, x, weight, bias, groups, down, across, layout, tolerance):
    fused = bias is not None
    expected = twins.conv(x, weight, groups, down, across)
    if fused:
        expected = np.maximum(expected + bias[:, None, None], 0)
    assert_close(
        plan.forward(plan.prepare(x), weight, Epilogue(bias, rectifier=RELU if fused else None)), expected, tolerance
    )

    grad = values(*expected.shape, layout=layout, seed=2)
    to_input, to_weight = twins.conv_gradients(x, weight, grad, groups, down, across)
    assert_close(plan.input_gradient(grad, weight), to_input, tolerance)
    assert_close(plan.weight_gradient(plan.prepare(x), grad), to_weight, tolerance)


def test_a_sample_has_the_same_bits_in_any_batch():
    x, weight = values(7, 40, 24, 24), values(21, 40, 3, 3)
    whole, single = (Convolution(batch, 40, 21, 1, SAME_3, SAME_3) for batch in (7, 1))
    in_batch = whole.forward(whole.prepare(x), weight, BARE)
    assert_same_bits(single.forward(single.prepare(x[6:]), weight, BARE), in_batch[6:])
    for dtype, depth, columns in itertools.product(FLOATS, (700, 513, 1), (37, 700, 4500)):  # wide ones are streamed
        a, b, bias = values(31, depth).astype(dtype), values(depth, columns), values(columns)
        assert_same_bits(
            matmul(a[29:], b, Epilogue(bias, rectifier=RELU)), matmul(a, b, Epilogue(bias, rectifier=RELU))[29:]
        )


@pytest.mark.parametrize("across", [Axis(24, 1, 2, 1, 0, 0), Axis(24, 2, 3, 1, 0, 0), Axis(24, 2, 2, 2, 2, 0)], ids=str)
def test_a_nan_that_no_window_reads_stays_out_of_a_folded_convolution(across):
    down, x, weight = Axis(3, 1, 1, 1, 0, 0), values(2, 2, 3, 24), values(2, 2, 1, across.kernel)
    plan = Convolution(2, 2, 2, 1, down, across, x.dtype)
    assert isinstance(plan.algorithm, folding.Folded)
    spoiled = x.copy()
    spoiled[..., 5] = np.nan
    y = plan.forward(plan.prepare(x), weight, BARE)
    assert_same_bits(plan.forward(plan.prepare(spoiled), weight, BARE), y)
    assert_same_bits(plan.weight_gradient(plan.prepare(spoiled), y), plan.weight_gradient(plan.prepare(x), y))


@pytest.mark.parametrize("is_upright", [False, True])
def test_the_tables_of_an_input_gradient_grow_with_the_kernel_and_not_its_square(is_upright):
    def entries(kernel):
        axes = Axis(1, 1, 1, 1, 0, 0), Axis(3 * kernel, kernel, 1, 1, 0, 0)
        plan = Direct(1, 4, 4, 1, *(axes[::-1] if is_upright else axes), np.dtype("f"))
        return sum(table.size for table in plan._input_gradient._tables)

    assert entries(400) < 11 * entries(40)
