"""The mathematical functions over the whole range of float32, beside PyTorch's in float64. Its samples stay near 1."""

import numpy as np
import pytest
import torch

import trainkit as tk

EDGES = np.float32([0, -0.0, 1, -1, 0.5, 3e38, -3e38, 1e-40, np.inf, -np.inf, np.nan])
SIZES = np.concatenate([np.logspace(-30, 30, 4001), np.linspace(0, 10, 4001), 1 - np.logspace(-7, 0, 500)])
VALUES = np.concatenate([EDGES, SIZES, -SIZES], dtype=np.float32)
NAMES = "expm1 exp2 log2 log10 erf erfinv atan asin acos sinh cosh asinh acosh atanh trunc frac reciprocal"


def assert_near(name, *arrays, tolerance=1e-6, floor=2e-38):
    expected = getattr(torch, name)(*(torch.tensor(array).double() for array in arrays)).float().numpy()
    np.testing.assert_allclose(getattr(tk, name)(*map(tk.tensor, arrays)).numpy(), expected, tolerance, floor)


@pytest.mark.parametrize("name", NAMES.split())
def test_the_relative_error_is_small_everywhere(name):
    assert_near(name, VALUES)


def test_tan_is_precise_while_float32_can_count_turns():
    assert_near("tan", VALUES[~(np.abs(VALUES) > 2**22)])


def test_erfc_keeps_its_digits_far_into_the_tail():
    assert_near("erfc", VALUES, tolerance=1e-5)


@pytest.mark.parametrize("name", ["atan2", "hypot", "fmod", "logaddexp", "xlogy"])
def test_functions_of_two_values(name):
    some = np.concatenate([EDGES, VALUES[::97]])
    assert_near(name, some[:, None], some, floor=1e-7 if name == "logaddexp" else 2e-38)


def test_a_power_of_the_base_has_a_whole_logarithm():
    assert tk.log2(tk.tensor([2.0**n for n in range(-149, 128)])).tolist() == list(range(-149, 128))
    assert tk.log10(tk.tensor([10.0**n for n in range(-37, 39)])).tolist() == list(range(-37, 39))
