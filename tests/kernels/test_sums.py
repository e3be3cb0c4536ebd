import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.kernels.support import assert_close, assert_same_bits, layouts, lengths, shapes, values, wide
from trainkit.kernels.reduce import column_sums, partial_sums, row_sums, squared_deviations, sum_over
from trainkit.kernels.scatter import scatter_rows


@given(st.integers(0, 3), lengths | st.sampled_from([255, 256, 257, 700]), lengths)
@example(2, 300, 1030)  # two bands
def test_column_sums(outer, rows, columns):
    x, centers = values(outer, rows, columns), values(outer, columns, seed=2)
    assert_close(column_sums(x, *x.shape), wide(x).sum(1), 2e-6)
    squares = partial_sums(x, *x.shape, squared_deviations, centers)
    assert_close(wide(squares).sum(1), ((wide(x) - centers[:, None]) ** 2).sum(1), 2e-6)


def test_a_column_of_more_chunks_than_a_chunk_has_terms():
    x = np.round(values(2, 66_000, 3) * 10)  # whole numbers add up exactly
    assert_close(column_sums(x, *x.shape), wide(x).sum(1), 0)


@given(st.integers(0, 4), lengths | st.sampled_from([4095, 4096, 4097, 20_001]))
def test_row_sums(rows, length):
    x = values(rows, length) + 1
    assert_close(row_sums(x, rows, length), wide(x).sum(1))
    assert_close(row_sums(x, rows, length, squares=True), (wide(x) ** 2).sum(1))


def test_a_long_sum_does_not_stall_at_two_to_the_24():
    count = 2**24 + 2**13
    ones = np.ones(count, np.float32)
    assert row_sums(ones, 1, count).item() == column_sums(ones, 1, count, 1).item() == count


@settings(max_examples=120)
@given(shapes(most_rank=5), st.sets(st.integers(0, 4)), layouts)
def test_sum_over_any_axes_in_any_layout(shape, chosen, layout):
    axes, x = tuple(axis for axis in range(len(shape)) if axis in chosen), values(*shape)
    assert_close(sum_over(x, axes), wide(x).sum(axes, keepdims=True), 4e-6)
    assert_same_bits(sum_over(values(*shape, layout=layout), axes), sum_over(x, axes))


@given(lengths, lengths.filter(bool), lengths)
@example(2000, 301, 33)
def test_scatter_rows(count, rows, length):
    x, indices = values(count, length), np.random.default_rng(0).integers(rows, size=count)
    expected = np.zeros((rows, length))
    for row, index in zip(x, indices, strict=True):
        expected[index] += row
    assert_close(scatter_rows(x, indices, rows, length), expected)
