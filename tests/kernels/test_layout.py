import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.kernels.support import LAYOUTS, assert_same_bits, laid_out, layouts, shapes, values
from trainkit.kernels.layout import CHANNELS_LAST, clone, contiguous, copy_into, in_order, offsets, order_of

large_shapes = st.sampled_from([(9001,), (3, 5000), (257, 33), (1, 97, 1, 95), (5, 3, 31, 23), (2, 17, 16, 17)])


@settings(max_examples=150)
@given(large_shapes | shapes(), layouts, layouts)
@example((2, 17, 16, 17), "c_order", "channels_last")
def test_copy_between_layouts(shape, source_layout, target_layout):
    source, target = values(*shape, layout=source_layout), values(*shape, layout=target_layout, seed=1)
    assert_same_bits(copy_into(target, source), source)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stored", [(5, 19, 11, 13), (1, 19, 1, 1), (5, 1, 11, 1), (1, 1, 1, 13), (1, 1, 1, 1)])
def test_copy_into_the_middle_of_an_array(layout, stored):
    source = np.broadcast_to(values(*stored), (5, 19, 11, 13))
    inside = np.s_[1:6, 2:21, 1:12, 3:16]
    expected = np.zeros((7, 23, 13, 17), np.float32)
    target = laid_out(expected.copy(), layout)
    expected[inside] = source
    copy_into(target[inside], source)
    assert_same_bits(target, expected)


def test_only_what_lies_otherwise_is_copied():
    x = values(2, 3, 4, 5, layout="channels_last")
    assert order_of(x) == order_of(clone(x)) == CHANNELS_LAST
    assert in_order(x, CHANNELS_LAST) is x
    assert contiguous(x).flags.c_contiguous
    assert not np.shares_memory(clone(x), x)
    assert_same_bits(contiguous(x), x)


def test_offsets():
    assert offsets((2, 100), ([3, -1], 10)).tolist() == [30, -10, 130, 90]
    assert offsets((2, 100), (0, 1)).tolist() == []
