import decimal
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainkit.core.portable_math import cos_pi, exp, log, power


@given(st.floats(-700, 700), st.floats(1e-300, 1e300))
def test_exp_and_log(x, positive):
    assert math.isclose(exp(x), math.exp(x), rel_tol=3e-16)
    assert math.isclose(log(positive), math.log(positive), rel_tol=3e-16)


@given(st.floats(0.01, 100), st.floats(-20, 20) | st.integers(-100, 100))
def test_power(base, exponent):
    assert math.isclose(power(base, exponent), base**exponent, rel_tol=5e-14)


@given(st.floats(-4, 4))
def test_cos_pi(turn):
    assert math.isclose(cos_pi(turn), math.cos(math.pi * turn), abs_tol=2e-15)


@pytest.mark.parametrize(
    ("function", "arguments", "result"),
    [
        (exp, [0], 1),
        (exp, [np.float32(1)], math.e),
        (exp, [1e9], math.inf),
        (exp, [-math.inf], 0),
        (log, [0], -math.inf),
        (log, [-1], math.nan),
        (power, [0, 0], 1),
        (power, [0, 0.5], 0),
        (power, [0, -1], math.inf),
        (power, [-2, 3], -8),
        (power, [-2, -3], -0.125),
        (power, [0.999, 10**9], 0),
        (power, [0.5, math.inf], 0),
        (cos_pi, [0], 1),
        (cos_pi, [-3], -1),
    ],
)
def test_exact_results(function, arguments, result):
    np.testing.assert_equal(function(*arguments), result)


def test_the_users_decimal_settings_change_nothing():
    with decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]):
        assert (exp(1.0), log(2.0)) == (math.e, 0.6931471805599453)
