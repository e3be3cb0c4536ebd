import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import trainkit as tk
from trainkit.core import dtypes
from trainkit.core.tensor import Parameter
from trainkit.errors import InputError, ShapeError


@pytest.mark.parametrize(
    ("make", "shares"),
    [(tk.from_numpy, True), (tk.as_tensor, True), (Parameter, True), (tk.tensor, False), (tk.Tensor, False)],
)
def test_which_constructors_share_memory(make, shares):
    array = np.zeros((2, 3), np.float32).T
    assert np.shares_memory(make(array).numpy(), array) == shares


def test_an_array_outlives_its_tensor_and_the_pool_leaves_it_alone():
    kept = (tk.ones(100_000) * 2).numpy()[5:]
    for _ in range(5):
        tk.ones(100_000) * 3
    assert (kept == 2).all()


def test_sizes():
    x = tk.zeros(2, 3, 4)
    assert (x.shape, x.size(), x.size(-1), x.dim(), len(x)) == ((2, 3, 4), (2, 3, 4), 4, 3, 2)
    assert (x.numel(), x.shape.numel(), x.element_size()) == (24, 24, 4)
    assert [part.shape for part in x] == [(3, 4)] * 2


def test_one_value_acts_as_a_number():
    half, two = tk.tensor([0.5]), tk.tensor(2)
    assert (float(half), int(two), bool(half), "abc"[two], f"{half:.2f} {two}") == (0.5, 2, True, "c", "0.50 2")


def test_tensors_are_keys_by_identity_and_equal_by_value():
    a, b = tk.ones(2), tk.ones(2)
    assert len({a, b, a}) == 2
    assert a.equal(b) and a.allclose(b + 1e-6)
    assert not (a.equal(tk.ones(1)) or a.allclose(b + 1e-3) or a in (None, "text"))


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (tk.tensor([[1], [2]]), "tensor([[1],\n        [2]])"),
        (tk.tensor([1], dtype=tk.uint8), "tensor([1], dtype=uint8)"),
        (tk.tensor(0.5, requires_grad=True), "tensor(0.5, requires_grad=True)"),
        (tk.tensor(0.5, requires_grad=True) + 1, "tensor(1.5, grad_fn=Add)"),
    ],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_leaves_the_tape(duplicate):
    x = (Parameter([1.0, 2.0]) * 2)[:1]
    other = duplicate(x)
    assert (other.tolist(), other.is_leaf, other.requires_grad) == ([2], True, True)
    assert not np.shares_memory(other.numpy(), x.numpy())


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: bool(tk.ones(2)), ShapeError, "not one number"),
        (lambda: "abc"[tk.ones(1)], TypeError, "one whole number"),
        (lambda: tk.tensor([1], requires_grad=True), ShapeError, "only floating-point"),
        (lambda: (Parameter([1.0]) * 2).requires_grad_(False), RuntimeError, r"\.detach\(\)"),
        (lambda: tk.Tensor(3, -1), ShapeError, "no negative sizes"),
        (lambda: tk.device("cuda"), InputError, "CPU only"),
        (lambda: tk.zeros(1, dtype="real"), InputError, "not a dtype"),
        (lambda: tk.tensor([1j]), InputError, "complex"),
    ],
)
def test_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize(
    ("given", "dtype"),
    [(float, tk.float32), (">f4", tk.float32), (np.uint16, tk.int64), (bool, tk.bool), (tk.bfloat16, tk.bfloat16)],
)
def test_as_dtype(given, dtype):
    assert dtypes.as_dtype(given) == dtype


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (np.zeros(1, tk.float16), np.zeros(1, tk.bfloat16), tk.float32),
        (np.zeros(1, tk.float16), np.zeros((), tk.float32), tk.float16),
        (np.zeros(1, tk.int64), np.zeros((), tk.float16), tk.float16),
        (np.zeros(1, tk.int8), np.zeros(1, tk.int32), tk.int32),
        (np.zeros(1, tk.bool), True, tk.bool),
    ],
)
def test_promotion(a, b, dtype):
    assert dtypes.promote(a, b) == dtypes.promote(b, a) == dtype


@pytest.mark.slow
def test_an_unpickled_tensor_has_its_operators_with_no_other_import():
    code = "import pickle, sys; print((pickle.load(sys.stdin.buffer) + 1).sum().item())"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(tk.ones(2)), capture_output=True)
    assert done.stdout.strip() == b"4.0", done.stderr
