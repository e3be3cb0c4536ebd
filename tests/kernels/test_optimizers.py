import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels.support import assert_close, lengths, values, wide
from trainkit.kernels import optimizers

DECAY, LR, EPS = 0.1, 0.05, 1e-3
signs, flags, task_counts = st.sampled_from([1, -1]), st.booleans(), st.integers(1, 4)


class Step:
    """A kernel's first arguments and three arrays of state, beside float64 copies."""

    def __init__(self, size, sign, tasks):
        self.weights, grad = values(size), values(size, seed=1)
        self.arguments = tasks, self.weights, grad, size, sign, DECAY, LR
        self.state = [values(size, seed=seed) ** 2 + floor for seed, floor in ((2, 0.1), (3, 0.1), (4, 0.1))]
        self.old_weights, self.old_state = wide(self.weights), [wide(item) for item in self.state]
        self.slope = sign * grad + DECAY * self.old_weights

    def check(self, weights, *state):
        assert_close(self.weights, weights, 2e-6)
        for actual, old, expected in zip(self.state, self.old_state, state, strict=True):
            assert_close(actual, old if expected is None else expected, 2e-6)


@given(lengths, signs, task_counts, flags, flags)
def test_sgd(size, sign, tasks, moving, nesterov):
    step = Step(size, sign, tasks)
    optimizers.sgd(*step.arguments, step.state[0] if moving else None, 0.9, 0.7, nesterov)
    velocity = 0.9 * step.old_state[0] + 0.7 * step.slope if moving else None
    change = step.slope if not moving else step.slope + 0.9 * velocity if nesterov else velocity
    step.check(step.old_weights - LR * change, velocity, None, None)


@given(lengths, signs, task_counts, flags)
def test_adam(size, sign, tasks, amsgrad):
    step = Step(size, sign, tasks)
    means, squares, largest = step.state
    optimizers.adam(*step.arguments, means, squares, largest if amsgrad else None, 0.9, 0.1, 0.8, 0.2, 1.5, EPS, 0.99)
    mean, square = 0.9 * step.old_state[0] + 0.1 * step.slope, 0.8 * step.old_state[1] + 0.2 * step.slope**2
    used = np.maximum(square, step.old_state[2]) if amsgrad else square
    weights = 0.99 * step.old_weights - LR * mean / (1.5 * np.sqrt(used) + EPS)
    step.check(weights, mean, square, used if amsgrad else None)


@given(lengths, signs, task_counts, flags, flags)
def test_rmsprop(size, sign, tasks, centered, moving):
    step = Step(size, sign, tasks)
    squares, means, velocity = step.state
    squares += means**2  # as in a real run, the mean square is above the squared mean
    step.old_state[0] = wide(squares)
    optional = means if centered else None, velocity if moving else None
    optimizers.rmsprop(*step.arguments, squares, *optional, 0.8, 0.2, EPS, 0.9)
    square, mean = 0.8 * step.old_state[0] + 0.2 * step.slope**2, 0.8 * step.old_state[1] + 0.2 * step.slope
    change = step.slope / (np.sqrt(square - centered * mean**2) + EPS) + moving * 0.9 * step.old_state[2]
    step.check(step.old_weights - LR * change, square, mean if centered else None, change if moving else None)


@given(lengths, signs, task_counts)
def test_adadelta(size, sign, tasks):
    step = Step(size, sign, tasks)
    optimizers.adadelta(*step.arguments, *step.state[:2], 0.8, 0.2, EPS)
    square = 0.8 * step.old_state[0] + 0.2 * step.slope**2
    change = np.sqrt((step.old_state[1] + EPS) / (square + EPS)) * step.slope
    step.check(step.old_weights - LR * change, square, 0.8 * step.old_state[1] + 0.2 * change**2, None)


@pytest.mark.parametrize(("velocity", "expected"), [(2.0**-126, 0), (-(2.0**-126), 0), (2.0**-125, 2.0**-126)])
def test_state_that_turns_subnormal_is_flushed(velocity, expected):
    state = np.float32([velocity])
    optimizers.sgd(1, np.float32([1]), np.float32([0]), 1, 1, 0, LR, state, 0.5, 1, False)
    assert state.item() == expected
