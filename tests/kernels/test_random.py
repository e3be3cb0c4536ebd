import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.kernels import twins
from tests.kernels.support import assert_close, layouts, lengths, shapes, values
from trainkit.kernels import random
from trainkit.kernels.layout import canonical_order
from trainkit.kernels.random import Stream

words = st.integers(-(2**63), 2**63 - 1)
streams = st.builds(Stream, words, words)


def joined(low, high):
    return int(np.uint32([low, high]).view(np.int64)[0])


# The known answers for Philox4x32-10 that its authors publish with Random123.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_known_answers(counter, key, answer):
    stream, position = Stream(joined(*key), joined(*counter[2:])), joined(*counter[:2])
    assert random.bits(stream, np.array([position])).view(np.uint32).tolist() == answer[:2]
    assert twins.philox(*stream, position) == answer


@given(streams, st.lists(words, max_size=20))
def test_bits(stream, positions):
    expected = [twins.philox(*stream, position)[:2] for position in positions]
    assert random.bits(stream, np.array(positions, np.int64)).view(np.uint32).reshape(-1, 2).tolist() == expected


@given(streams, lengths | st.just(300))
def test_uniform(stream, count):
    assert_close(random.uniform(stream, (count,), 0, 1), twins.uniform(stream, count), 0)
    assert_close(random.uniform(stream, (count,), -2, 3), twins.uniform(stream, count) * 5 - 2)


@given(streams, lengths | st.just(300))
def test_normal(stream, count):
    draws = twins.uniform(stream, 320).reshape(-1, 2, 16)
    radius, angle = np.sqrt(-2 * np.log(1 - draws[:, 0])), 2 * np.pi * draws[:, 1]
    expected = np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1).ravel()[:count]
    assert_close(random.normal(stream, (count,), 1, 2), 1 + 2 * expected)


@given(streams, shapes(most_rank=3), layouts, st.sampled_from([0.25, 0.5, 0, 1]))
@example(Stream(1, 2), (2, 3, 5, 7), "c_order", 0.25)
@example(Stream(1, 2), (2, 3, 5, 7), "channels_last", 0.25)
def test_dropout(stream, shape, layout, p):
    x, order = values(*shape, layout=layout), canonical_order(len(shape))
    visited = x.transpose(order)
    kept = twins.uniform(stream, x.size).reshape(visited.shape) >= p
    assert_close(random.dropout(x, stream, p).transpose(order), visited * kept / (1 - p or 1))
