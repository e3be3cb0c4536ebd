import sys

import numpy as np
import pytest

from trainkit.errors import ShapeError
from trainkit.kernels import elementwise, optimizers


class Subclass(np.ndarray):
    pass


def descend(weights, size=3, lr=1.0, velocity=None, nesterov=False):
    optimizers.sgd(1, weights, np.ones(3, np.float32), size, 1, 0, lr, velocity, 0.5, 1, nesterov)
    return weights.tolist()


@pytest.mark.parametrize("size", [2, np.int64(2), np.uint8(2), 2.0])
@pytest.mark.parametrize("lr", [2, 2.0, np.float32(2), np.int64(2)])
def test_numbers_may_be_pythons_or_numpys(size, lr):
    assert descend(np.zeros(3, np.float32), size, lr) == [-2, -2, 0]


@pytest.mark.parametrize(("flag", "step"), [(True, 1.5), (np.True_, 1.5), (2, 1.5), (False, 1), (None, 1)])
def test_a_flag_is_any_truth_value(flag, step):
    assert descend(np.zeros(3, np.float32), velocity=np.zeros(3, np.float32), nesterov=flag) == [-step] * 3


def test_an_array_may_be_of_a_subclass():
    assert descend(np.zeros(3, np.float32).view(Subclass)) == [-1] * 3


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"size": None}, TypeError),
        ({"size": 2**63}, OverflowError),
        ({"lr": "fast"}, TypeError),
        ({"nesterov": np.ones(2)}, ValueError),
        ({"velocity": np.zeros(3)}, ShapeError),
    ],
)
def test_a_wrong_argument_is_an_error_and_runs_nothing(wrong, error):
    weights = np.zeros(3, np.float32)
    with pytest.raises(error):
        descend(weights, **wrong)
    assert descend(weights) == [-1] * 3


def test_too_few_arguments_are_an_error():
    with pytest.raises(ValueError):
        optimizers.sgd(1, np.zeros(3, np.float32))


def test_a_call_keeps_no_reference_to_its_arguments():
    x, size, factor = np.ones(3, np.float32), np.int64(3), 1.25
    large = int("1000000")
    before = [sys.getrefcount(item) for item in (x, size, factor, large)]
    elementwise.scale(x, factor)
    descend(x, size)
    optimizers.sgd(0, x, x, large, 1, 0, 1, None, 0, 0, False)
    assert [sys.getrefcount(item) for item in (x, size, factor, large)] == before
