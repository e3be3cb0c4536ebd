import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices, mutually_broadcastable_shapes

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels.support import LAYOUTS, assert_close, values, wide
from tests.ops.cases import BLOCK, CASES
from tests.ops.differences import check, inputs_of
from trainkit.core.tape import Op, Output
from trainkit.ops import gradients
from trainkit.ops.normalization import LayerNorm


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    check(*CASES[name], layouts=LAYOUTS)


def leaf_classes(cls):
    ours = [child for child in cls.__subclasses__() if child.__module__.startswith("trainkit.")]
    return set().union(*map(leaf_classes, ours)) or {cls}


def test_every_op_with_a_gradient_has_a_case():
    waiting, seen = [], set()
    for function, _, *shapes in CASES.values():
        waiting.append(function(*(tk.tensor(x, requires_grad=True) for x in inputs_of(shapes))).grad_fn)
    while waiting:
        op = waiting.pop()
        if isinstance(op, Op):
            seen.add(type(op))
            waiting += op.parents
    ops = leaf_classes(Op) | {LayerNorm}  # it is an op as well as a base
    assert {cls for cls in ops if cls.backward is not Op.backward} == seen - {Output}  # it has no backward


def test_the_check_notices_a_wrong_gradient():
    with pytest.raises(AssertionError):
        check(lambda x: x * 0.9999 + x.detach() * 0.0001, lambda x: x, BLOCK)


@given(mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=4))
def test_broadcasting(shapes):
    check(*[lambda a, b: (a + b) * a / b - b] * 2, *shapes.input_shapes)


@given(basic_indices(BLOCK, allow_newaxis=True))
def test_any_basic_index(key):
    check(lambda x: x[key], lambda x: x[key], BLOCK)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (tk.relu, [0.0], [0]),
        (tk.abs, [0.0], [0]),
        (tk.norm, [0.0, 0.0], [0, 0]),
        (tk.std, [2.0, 2.0], [0, 0]),
        (lambda x: x**0 + x**2, [0.0], [0]),
        (lambda x: 0**x, [2.0], [0]),
        (tk.max, [3.0, 1.0, 3.0], [0.5, 0, 0.5]),
        (lambda x: x.max(0).values, [3.0, 1.0, 3.0], [1, 0, 0]),
        (lambda x: x.maximum(1), [0.0, 1.0, 2.0], [0, 0.5, 1]),
        (lambda x: x.clamp(0, 1), [-1.0, 0.0, 1.0, 2.0], [0, 1, 1, 0]),
        (lambda x: x.logsumexp(0), [-np.inf, 500.0], [0, 1]),
        (lambda x: F.embedding([0, 1, 1], x, padding_idx=0), [[1.0], [2.0]], [[0], [2]]),
        (lambda x: F.cross_entropy(x, [-100]), [[1.0, 2.0]], [[0, 0]]),
        (lambda x: F.binary_cross_entropy_with_logits(x, [0.0, 1.0]), [1e4, -1e4], [0.5, -0.5]),
        (lambda x: x.half().float() * 3, [1.0], [3]),
    ],
)
def test_gradients_at_ties_and_edges(function, x, expected):
    leaf = tk.tensor(x, requires_grad=True)
    function(leaf).sum().backward()
    assert leaf.grad.tolist() == expected


@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
def test_the_norm_of_all_gradients_and_scaling_them(order):
    arrays = [
        values(*shape, layout=layout)
        for shape, layout in [((5, 3, 2, 2), "gaps"), ((7,), "backwards"), ((), "c_order")]
    ]
    flat, leaves = np.concatenate([wide(x).ravel() for x in arrays]), [tk.zeros(x.shape) for x in arrays]
    for leaf, array in zip(leaves, arrays, strict=True):
        leaf.grad = tk.from_numpy(array)
    dense = gradients.dense_gradients([*leaves, tk.zeros(2)])
    assert_close(gradients.total_norm(dense, order), np.linalg.norm(flat, order))
    gradients.scale_in_place(dense, 0.5)
    assert_close(tk.cat([leaf.grad.flatten() for leaf in leaves]), flat / 2, 0)
