import traceback

import pytest

import trainkit as tk
from tests.ops.degenerate import CALLS, cases, run


@pytest.mark.parametrize("call", CALLS)
def test_no_dims_or_no_values_give_a_result_or_our_own_error(call):
    results = 0
    for shape, dim in cases(call):
        try:
            outputs, gradients = run(tk, call, shape, dim)
        except (tk.InputError, IndexError) as error:
            assert traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise"), (shape, error)
            continue
        results += 1
        assert gradients[0].shape == shape
        assert not any(gradient.isnan().any() for gradient in gradients) or any(x.isnan().any() for x in outputs)
    assert results or "double" in call
