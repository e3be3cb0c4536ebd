"""Ops with several outputs: `split`, `chunk`, `unbind` and iteration, and a `MultiOutputOp` of one's own."""

import numpy as np
import pytest

import trainkit as tk
from trainkit.core.tape import MultiOutputOp
from trainkit.distributed.overlap import _last_uses
from trainkit.evaluation.memory import saved_bytes
from trainkit.kernels import layout

WAYS_TO_ROWS = {
    "unbind": lambda x: x.unbind(),
    "split": lambda x: x.split(1),
    "chunk": lambda x: x.chunk(len(x)),
    "iteration": list,
}


@pytest.fixture
def x():
    return tk.tensor([[1.0, 2], [3, 4], [5, 6]], requires_grad=True)


@pytest.mark.parametrize("way", WAYS_TO_ROWS)
def test_backward_makes_one_array_of_the_inputs_size(way, monkeypatch):
    x, made, make = tk.ones(50, 8, requires_grad=True), [], layout.empty_in_order
    loss = sum(row.sum() * place for place, row in enumerate(WAYS_TO_ROWS[way](x)))

    def counting(shape, *others):
        made.append(tuple(shape))
        return make(shape, *others)

    monkeypatch.setattr(layout, "empty_in_order", counting)
    monkeypatch.setattr("trainkit.ops.indexing.empty_in_order", counting)
    loss.backward()
    assert 1 <= made.count((50, 8)) <= 2  # the leaf's own copy may be the second
    assert x.grad.tolist() == [[place] * 8 for place in range(50)]


@pytest.mark.parametrize("dtype", [tk.float32, tk.float16, tk.bfloat16])
@pytest.mark.parametrize("used", [[1], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("also_whole", [False, True])
def test_gradients_have_the_bits_of_indexing_each_part(used, dtype, also_whole):
    factors = tk.tensor([[-0.0, 0.3], [0.7, -0.0], [-0.0, -1.1]]).to(dtype)

    def gradient(parts_of):
        x = tk.ones(2, 3).to(dtype).requires_grad_()
        parts = parts_of(x)
        loss = sum((parts[place] * factors[place]).sum() for place in used)
        (loss + (x * factors.T).sum() if also_whole else loss).backward()
        return x.grad.numpy().tobytes()

    assert gradient(lambda x: x.unbind(1)) == gradient(lambda x: [x[:, place] for place in range(3)])


def test_each_output_has_its_own_hooks_and_gradient(x):
    first, second, unused = x.unbind()
    first.register_hook(lambda gradient: gradient * 10)
    second.retain_grad()
    unused.register_hook(lambda gradient: pytest.fail("an unused output has no gradient"))
    loss = (first + second * second).sum()
    by_second, by_unused = tk.autograd.grad(loss, [second, unused], retain_graph=True, allow_unused=True)
    assert (by_second.tolist(), by_unused, x.grad) == ([6, 8], None, None)
    second.grad = None
    loss.backward()
    assert (x.grad.tolist(), second.grad.tolist()) == ([[10, 10], [6, 8], [0, 0]], [6, 8])


def test_backward_may_start_at_each_output_in_turn(x):
    for place, value in enumerate(x[:, 0]):
        value.backward(tk.tensor(place + 1.0))
    assert x.grad.tolist() == [[1, 0], [2, 0], [3, 0]]


def test_parts_are_views(x):
    whole = x * 1
    left, right = whole.chunk(2, 1)
    left.mul_(3)
    whole[0] += 1
    assert (whole.tolist(), right.tolist()) == ([[4, 3], [9, 4], [15, 6]], [[3], [4], [6]])
    (left * right).sum().backward()
    assert x.grad.tolist() == [[9, 4], [12, 9], [18, 15]]


def test_a_negative_size_is_refused(x):
    with pytest.raises(RuntimeError, match="cannot be split"):
        x.split([4, -1])


class SumAndProduct(MultiOutputOp):
    def forward(self, a, b):
        self.saved = a, b
        return a + b, a * b, a > b

    def backward(self, grads):
        (a, b), (of_sum, of_product) = self.saved, (np.float32(0) if grad is None else grad for grad in grads[:2])
        return of_sum + of_product * b, of_sum + of_product * a


def test_an_op_of_ones_own(x):
    b = tk.tensor([2.0, 5], requires_grad=True)
    total, product, larger = SumAndProduct.apply(x, b)
    loss = (total + 2 * product).sum()
    assert not larger.requires_grad
    assert saved_bytes(total, tk.nn.Identity()) == (6 + 2) * 4
    assert [len(leaves) for leaves in _last_uses(loss).values()] == [2]
    loss.backward(retain_graph=True)
    assert (x.grad.tolist(), b.grad.tolist()) == ([[5, 11]] * 3, [21, 27])
    total.sum().backward()
    assert b.grad.tolist() == [24, 30]
    with pytest.raises(RuntimeError, match="already run through this SumAndProduct"):
        product.sum().backward()
