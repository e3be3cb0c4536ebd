import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.kernels import twins
from tests.kernels.support import assert_close, lengths, values, wide
from trainkit.kernels import channel_norm, channel_statistics, row_norm
from trainkit.kernels.channel_statistics import Grouping
from trainkit.kernels.epilogue import RELU
from trainkit.kernels.reduce import row_sums
from trainkit.kernels.softmax import label_losses, label_losses_gradient, softmax, softmax_gradient

filled = lengths.filter(bool)


@given(st.integers(0, 3), filled | st.just(600), st.sampled_from([1, 2, 17]), st.sampled_from([1, 3, 16]))
def test_channel_norm(outer, rows, groups, group_size):
    channels = groups * group_size
    grouping = Grouping(outer, rows, channels, group_size)
    x, grad = (values(outer, rows, channels, seed=seed) for seed in (0, 1))
    by_group = wide(x).reshape(outer, rows, groups, group_size)
    mean, variance = channel_norm.moments(x, grouping)
    assert_close(mean, by_group.mean((1, 3)).repeat(group_size, 1))
    assert_close(variance, by_group.var((1, 3)).repeat(group_size, 1))

    weight, bias = values(channels, seed=2), values(channels, seed=3)
    table = channel_statistics.coefficients(mean, variance, weight, bias, grouping, 0.5)
    normalized = twins.standardized(by_group, (1, 3), 0.5).reshape(x.shape)
    for rectifier in None, RELU:
        y = channel_norm.normalize(x, grouping, table, rectifier)
        assert_close(y, np.maximum(normalized * weight + bias, 0 if rectifier is RELU else -np.inf))
        gated = wide(grad) * (y > 0 if rectifier is RELU else 1)
        sums = channel_norm.gradient_sums(x, grad, grouping, table, rectifier)
        through_statistics = twins.standardized_gradient(
            by_group, (gated * weight).reshape(by_group.shape), (1, 3), 0.5
        )
        past_them = gated * weight / np.sqrt(wide(variance) + 0.5)[:, None]
        for measured, expected in (True, through_statistics.reshape(x.shape)), (False, past_them):
            slopes, *to_parameters = channel_statistics.gradients(sums, table, grouping, measured)
            found = np.reshape(to_parameters, (2, outer, channels))
            assert_close(found, [(gated * normalized).sum(1), gated.sum(1)], 2e-6)
            assert_close(channel_norm.input_gradient(x, grad, grouping, table, slopes, rectifier), expected)


def test_a_group_of_more_channels_than_a_chunk_is_summed_as_a_row():
    x = values(2, 1, 70_001) + 1
    mean = channel_norm.moments(x, Grouping(2, 1, 70_001, 70_001))[0]
    assert np.array_equal(mean[:, -1], row_sums(x, 2, 70_001) / np.float32(70_001))


def test_a_large_mean_does_not_swamp_the_variance():
    x = values(1, 3000, 5) + 10_000
    assert_close(channel_norm.moments(x, Grouping(1, 3000, 5, 1))[1], wide(x).var(1), 1e-4)
    row = x.reshape(5, 3000)
    assert_close(row_norm.layer_norm(row, 3000, np.ones(3000, np.float32), None, 0)[0].std(1), np.ones(5), 1e-4)


@given(lengths, st.sampled_from([1, 5, 15, 16, 17, 49, 1000]), st.booleans())
@example(2100, 17, True)
def test_layer_norm(rows, length, biased):
    x, grad, weight = values(rows, length), values(rows, length, seed=1), values(length)
    bias = values(length, seed=1) if biased else None
    y, statistics = row_norm.layer_norm(x, length, weight, bias, 1e-2)
    assert_close(y, twins.standardized(x, -1, 1e-2) * weight + (bias if biased else 0))
    to_input, *to_parameters = row_norm.layer_norm_gradient(x, grad, weight, statistics)
    assert_close(to_parameters, [(grad * twins.standardized(x, -1, 1e-2)).sum(0), wide(grad).sum(0)], 2e-6)
    assert_close(to_input, twins.standardized_gradient(x, wide(grad) * weight, -1, 1e-2), 2e-6)


@given(lengths, filled, st.sampled_from([1, 2, 4, 5, 40]), st.sampled_from([0.75, 0.4]))
@example(500, 33, 5, 0.75)
def test_local_response_norm(rows, channels, size, beta):
    x, grad, settings = values(rows, channels), values(rows, channels, seed=1), (size, 0.8, beta, 1.5)
    assert_close(row_norm.local_response_norm(x, None, *settings), twins.local_response(wide(x), *settings))
    slopes = [twins.local_response(x + step, *settings).imag / 1e-20 for step in np.eye(channels) * 1e-20j]
    assert_close(row_norm.local_response_norm(x, grad, *settings), (np.stack(slopes) * grad).sum(2).T)


@given(lengths, lengths | st.just(1000), st.sampled_from([0, -1000, 1000]))
def test_softmax(rows, length, offset):
    x, grad = values(rows, length) * 3 + offset, values(rows, length, seed=1)
    logs = twins.log_softmax(x)
    shares, y, log_y = np.exp(logs), softmax(x, False), softmax(x, True)
    assert_close(y, shares)
    assert_close(log_y, logs)
    assert_close(softmax_gradient(y, grad, False), shares * (grad - (grad * shares).sum(1, keepdims=True)))
    assert_close(softmax_gradient(log_y, grad, True), grad - shares * wide(grad).sum(1, keepdims=True), 2e-6)


@pytest.mark.parametrize(
    ("row", "shares"),
    [([0, -np.inf, 0], [0.5, 0, 0.5]), ([3e38, -3e38, 0], [1, 0, 0]), ([0, np.nan, 0], [np.nan] * 3)],
)
def test_softmax_of_extremes(row, shares):
    np.testing.assert_array_equal(softmax(np.float32([row]), False), [shares])


@given(lengths, filled, st.booleans(), st.sampled_from([-100, 0]))
def test_label_losses(rows, classes, weighted, ignored):
    scores, weight, factors = values(rows, classes), values(classes) if weighted else None, values(rows, seed=1)
    labels = np.random.default_rng(0).choice([ignored, *range(classes)], rows)
    chosen = labels[:, None] == np.arange(classes)
    weights = (chosen * (weight if weighted else 1)).sum(1) * (labels != ignored)
    assert_close(label_losses(scores, labels, weight, ignored), [-weights * (chosen * wide(scores)).sum(1), weights])
    for grad in values(rows, seed=2), values(1):
        expected = chosen * -(wide(factors) * grad / 3)[:, None]
        assert_close(label_losses_gradient(scores.shape, labels, factors, grad, 3, None), expected)
