"""Inputs and comparisons that the kernel and op tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

ROOT = Path(__file__).parents[2]
LAYOUTS = "c_order", "reversed_axes", "channels_last", "gaps", "backwards"

layouts = st.sampled_from(LAYOUTS)
# On both sides of a vector, a tile, a strip and a panel.
lengths = st.sampled_from([0, 1, 2, 3, 5, 7, 15, 16, 17, 23, 25, 33, 49, 64, 65, 81])


def shapes(least_rank=0, most_rank=4):
    return st.lists(st.sampled_from([1, 2, 3, 5, 17, 0]), min_size=least_rank, max_size=most_rank).map(tuple)


def values(*shape, layout="c_order", seed=0):
    """Normal float32 values, which depend on the shape and the seed but not on the layout."""
    return laid_out(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32), layout)


def laid_out(x, layout):
    if layout == "c_order" or not x.ndim:
        return x
    if layout == "reversed_axes":
        return np.asfortranarray(x)
    if layout == "channels_last":
        return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 1 else x
    if layout == "backwards":
        return np.flip(np.flip(x).copy())
    spaced = np.full([2 * length for length in x.shape], np.nan, x.dtype)[(slice(None, None, 2),) * x.ndim]
    spaced[...] = x
    return spaced


def wide(x):
    return np.asarray(x, np.float64)


def assert_close(actual, expected, tolerance=1e-6):
    """The same shape, and no error above `tolerance` times the largest finite value (or 1)."""
    actual, expected = np.asarray(actual), wide(expected)
    assert actual.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(wide(actual), expected, rtol=0, atol=tolerance * largest)


def assert_same_bits(a, b):
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    assert a.tobytes() == b.tobytes()


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What a process that must succeed wrote to stdout and to stderr."""
    try:
        out, errors = process.communicate(timeout=500)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out, errors


def run_python(code, **environment):
    return output_of(start_python(code, **environment))
